package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cofferdam/auth"
	"cofferdam/fixtures/standin"
	"cofferdam/internal/host/listen"
	"cofferdam/internal/host/peers"
	"cofferdam/tools"
)

// A directory is one replica's view of a table that all of them share.
type directory struct {
	*sync.Map
	self string
}

func (d directory) Self() string { return d.self }

func (d directory) Peer(ctx context.Context, id string) (string, bool, error) {
	sealed, err := d.Locate(ctx, "url "+id)
	return sealed, sealed != "", err
}

func (d directory) Place(_ context.Context, key string, _ time.Duration) (string, error) {
	holder, _ := d.LoadOrStore(key, d.self)
	return holder.(string), nil
}

func (d directory) Locate(_ context.Context, key string) (string, error) {
	holder, _ := d.Load(key)
	text, _ := holder.(string)
	return text, nil
}

// Route takes the argument "at" for where a call's session is.
func (f *fixture) Route(_ context.Context, req tools.Request) (string, func(), error) {
	replica, err := f.holder(req)
	return replica, func() {}, err
}

func (f *fixture) holder(req tools.Request) (string, error) {
	var args struct{ At string }
	switch json.Unmarshal(req.Arguments, &args); args.At {
	case "unknown":
		return "", errors.New("private detail")
	case "the other":
		return map[string]string{"a": "b", "b": "a"}[f.cfg.Peers.Self()], nil
	}
	return args.At, nil
}

func (f *fixture) LocateOutput(context.Context, auth.Caller, string) (string, error) { return "b", nil }

// A pair is the replicas a and b. Its site is a balancer, which sends to the one in next.
type pair struct {
	*testSite
	a, b         *fixture
	siteA, siteB *testSite
	next         atomic.Pointer[testSite]
	table        sync.Map
	secret       []byte
}

func newPair(t *testing.T) *pair {
	p := &pair{secret: []byte("shared")}
	start := func(id string, adjust func(*Config)) (*fixture, *testSite) {
		f := newFixture(t, adjust, func(c *Config) { c.Peers = peers.New(directory{&p.table, id}, func() []byte { return p.secret }) })
		f.lameDuck = 0
		s := f.listen(t, listen.Settings{})
		p.table.Store("url "+id, peers.Seal(p.secret, s.base))
		return f, s
	}
	p.a, p.siteA = start("a", func(*Config) {})
	p.b, p.siteB = start("b", func(c *Config) { c.Verifier, c.Drain = p.a.cfg.Verifier, patience })
	p.next.Store(p.siteA)
	balancer := httptest.NewServer(&httputil.ReverseProxy{Transport: &http.Transport{DisableKeepAlives: true}, Rewrite: func(r *httputil.ProxyRequest) {
		target, _ := url.Parse(p.next.Load().base)
		r.SetURL(target)
	}})
	t.Cleanup(balancer.Close)
	p.testSite = &testSite{t: t, base: balancer.URL, client: balancer.Client()}
	return p
}

func at(replica, do string) object {
	return object{"name": "run_code", "arguments": object{"do": do, "at": replica}}
}

func TestARequestGoesToTheReplicaThatHasItsSubject(t *testing.T) {
	for _, revision := range []string{legacy, modern} {
		p := newPair(t)
		l := p.link(p.a.token(t, "alice"))
		l.hello(revision, nil)
		has(t, l.ask("tools/call", at("b", "file")), "resource_link")
		has(t, l.ask("resources/read", object{"uri": alicesFile}), "# Q3")
		has(t, l.ask("tools/call", at("the other", "")), "just moved", "nothing was run")
		has(t, l.ask("tools/call", at("c", "")), "cannot be reached", "nothing was run")
		reply := l.ask("tools/call", at("unknown", ""))
		has(t, reply, "cannot reach the state")
		lacks(t, reply, "private detail")
		if a, b := noted(p.a, &p.a.calls), noted(p.b, &p.b.calls); len(a) != 0 || len(b) != 1 || b[0].Caller.Subject != "alice" {
			t.Errorf("a ran %v, and b ran %v", a, b)
		}

		l.send(l.request("tools/call", at("b", "block")))
		await(t, "the call to start", p.b.started)
		l.disconnect()
		await(t, "the call to be cancelled", p.b.cancelled)
	}
}

func TestTheSecondReplicaChecksTheTokenAgain(t *testing.T) {
	p := newPair(t)
	status, err := p.a.cfg.Peers.Forward(httptest.NewRecorder(), httptest.NewRequest(post, mcpPath, nil), "b", []byte(initialize))
	if must(t, err); status != http.StatusUnauthorized {
		t.Errorf("a replica with no token got %d", status)
	}
}

func TestAProxyIsToldNotToBufferAStream(t *testing.T) {
	p := newPair(t)
	token := p.a.token(t, "alice")
	l := p.siteA.link(token)
	l.hello(legacy, nil)
	for _, replica := range []string{"a", "b"} {
		call := l.request("tools/call", callParams("run_code", "", at(replica, "report"), object{"_meta": object{"progressToken": 1}}))
		reply := p.siteA.want(http.StatusOK, post, mcpPath, call, bearer(token, "Mcp-Session-Id", l.session)...)
		has(t, fmt.Sprint(reply.Header), "Content-Type:["+eventStream+"]", "X-Accel-Buffering:[no]")
	}
}

func TestAReplicaThatCannotJudgeATokenDoesNotBlameIt(t *testing.T) {
	p := newPair(t)
	token := p.a.token(t, "alice")
	p.want(http.StatusOK, post, mcpPath, initialize, bearer(token)...)
	must(t, os.WriteFile(filepath.Join(p.a.home, "issuer", "keys.json"), []byte("damaged"), 0o600))
	p.want(http.StatusServiceUnavailable, post, mcpPath, initialize, bearer(token)...)
}

func TestAnMCPSessionRoamsWithItsAnswersAndCancellations(t *testing.T) {
	p := newPair(t)
	token := p.a.token(t, "alice")
	l := p.link(token)
	l.hello(legacy, object{"elicitation": object{}, "roots": object{"listChanged": true}})
	bob := p.link(p.a.token(t, "bob"))
	bob.hello(legacy, nil)
	p.want(http.StatusNotFound, post, mcpPath, ping, bearer(p.a.token(t, "bob"), "Mcp-Session-Id", l.session)...)

	for _, holder := range []string{"a", "b"} {
		p.next.Store(p.siteA)
		question := l.ask("tools/call", at(holder, "ask"))
		has(t, bob.answer(question, `"result":{"action":"decline"}`), "no request waits")
		p.next.Store(p.siteB)
		request := l.answer(question, `"result":{"action":"accept","content":{"allow":true}}`)
		p.next.Store(p.siteA)
		has(t, l.answer(request, `"result":{"roots":[{"uri":"file:///a"}]}`), "roots: file:///a")
	}

	l.send(l.request("tools/call", at("a", "block")))
	await(t, "the call to start", p.a.started)
	p.next.Store(p.siteB)
	if bob.send(cancellation(l.lastID)); len(p.a.cancelled) > 0 {
		t.Fatal("another subject cancelled the call")
	}
	l.send(cancellation(l.lastID))
	has(t, l.next(), "cancelled")

	p.siteA.stop()
	await(t, "the replica that it began on to end", p.siteA.ended)
	has(t, l.call("run_code", "file"), "resource_link")
}

func TestNothingIsSentToWhatIsNotTheReplica(t *testing.T) {
	p := newPair(t)
	token := p.a.token(t, "alice")
	l := p.link(token).hello(modern, nil)
	eavesdropper, err := standin.Serve(http.NotFoundHandler(), nil)
	must(t, err)
	defer eavesdropper.Close()
	impostor := newFixture(t, func(c *Config) {
		c.Peers = peers.New(directory{&p.table, "b"}, func() []byte { return []byte("guessed") })
	})
	impostor.lameDuck = 0
	_, mac, _ := strings.Cut(peers.Seal(p.secret, p.siteB.base), "#")

	for _, entry := range []string{eavesdropper.URL, eavesdropper.URL + "#" + mac, peers.Seal([]byte("guessed"), eavesdropper.URL)} {
		p.table.Store("url b", entry)
		has(t, l.ask("tools/call", at("b", "")), "cannot be reached")
	}
	if eavesdropper.Connections() > 0 {
		t.Error("an address that no replica sealed was dialled")
	}
	// A sealed address can pass to a stranger, or to another replica.
	for _, address := range []string{eavesdropper.URL, impostor.listen(t, listen.Settings{}).base, p.siteA.base} {
		p.table.Store("url b", peers.Seal(p.secret, address))
		has(t, l.ask("tools/call", at("b", "")), "cannot be reached")
	}
	if eavesdropper.Connections() != 1 || eavesdropper.Saw(token) || len(noted(impostor, &impostor.refusals)) > 0 {
		t.Error("the request reached a stranger")
	}
	p.table.Store("url b", peers.Seal(p.secret, p.siteB.base))
	has(t, l.ask("tools/call", at("b", "")), "for alice")
}

func TestALostReplicasCallIsNotRepeated(t *testing.T) {
	for _, progress := range []object{nil, {"_meta": object{"progressToken": 1}}} {
		p := newPair(t)
		target, _ := url.Parse(p.siteB.base)
		wire, cut := context.WithCancel(t.Context())
		between := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r.WithContext(wire))
		}))
		p.table.Store("url b", peers.Seal(p.secret, between.URL))
		l := p.link(p.a.token(t, "alice")).hello(legacy, nil)
		l.send(l.request("tools/call", callParams("run_code", "", at("b", "block"), progress)))
		if await(t, "the call to start", p.b.started); progress != nil {
			noted(p.b, &p.b.calls)[0].Progress("under way")
			has(t, l.next(), "under way")
		}
		cut()
		between.Close()
		has(t, l.next(), fmt.Sprint(`"id":`, l.lastID), "was not repeated")
		await(t, "the call to be cancelled", p.b.cancelled)
	}
}

func TestADrainingReplicaIsNotReadyButStillServes(t *testing.T) {
	p := newPair(t)
	l := p.link(p.a.token(t, "alice")).hello(legacy, canAsk)
	p.next.Store(p.siteB)
	question := l.call("fetch", "ask")
	p.siteB.stop()
	for ready := true; ready; time.Sleep(time.Millisecond) {
		resp, err := p.siteB.open(t.Context(), get, "/readyz", "")
		must(t, err)
		resp.Body.Close()
		ready = resp.StatusCode == http.StatusOK
	}
	has(t, p.siteB.want(http.StatusServiceUnavailable, get, "/readyz", "").body, "shutting down")
	has(t, l.call("run_code", ""), "for alice")
	p.next.Store(p.siteA)
	has(t, l.answer(question, ticked), "for alice")
	await(t, "the replica to end", p.siteB.ended)
}
