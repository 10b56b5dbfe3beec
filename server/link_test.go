package server

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"

	"cofferdam/auth"
	"cofferdam/internal/host/listen"
)

const legacy, modern = mcp.ProtocolVersion20251125, mcp.ProtocolVersion20260728

const mcpPath = listen.MCPPath

type object = map[string]any

// A link is a client that sends whatever a test likes, on either transport.
type link struct {
	t        testing.TB
	revision string
	can      object
	lastID   int
	// send does not wait for an answer; every message from the server comes on inbox.
	send  func(line string)
	inbox chan string
}

// everywhere runs a test on both transports, before and after 2026-07-28.
func everywhere(t *testing.T, test func(*testing.T, *fixture, connector)) {
	onBoth(t, legacy, test)
	onBoth(t, modern, test)
}

// A connector returns an initialized link, for a client with these capabilities.
type connector func(token string, can object) *link

func onBoth(t *testing.T, revision string, test func(*testing.T, *fixture, connector)) {
	t.Run("stdio/"+revision, func(t *testing.T) {
		f := newFixture(t)
		test(t, f, func(token string, can object) *link { return f.stdio(t, fixed(token)).hello(revision, can) })
	})
	t.Run("http/"+revision, func(t *testing.T) {
		f := newFixture(t)
		site := f.listen(t, listen.Settings{})
		test(t, f, func(token string, can object) *link { return site.link(token).hello(revision, can) })
	})
}

func (l *link) hello(revision string, can object) *link {
	l.t.Helper()
	l.revision, l.can = revision, object{}
	maps.Copy(l.can, can)
	if revision != modern {
		has(l.t, l.ask("initialize", object{"protocolVersion": revision, "capabilities": l.can}), `"protocolVersion":"`+revision)
	}
	return l
}

// request builds a message with the next ID, in the link's revision.
func (l *link) request(method string, params object) string {
	l.lastID++
	all, meta := object{}, object{}
	maps.Copy(all, params)
	if sent, ok := params["_meta"].(object); ok {
		maps.Copy(meta, sent)
	}
	if l.revision == modern {
		meta[mcp.MetaKeyProtocolVersion], meta[mcp.MetaKeyClientCapabilities] = modern, l.can
	}
	all["_meta"] = meta
	line, _ := json.Marshal(object{"jsonrpc": "2.0", "id": l.lastID, "method": method, "params": all})
	return string(line)
}

func (l *link) next() string {
	l.t.Helper()
	return await(l.t, "a message", l.inbox)
}

// ask sends a request, and returns the next message whatever that is.
func (l *link) ask(method string, params object) string {
	l.t.Helper()
	l.send(l.request(method, params))
	return l.next()
}

func (l *link) call(tool, do string) string {
	l.t.Helper()
	return l.ask("tools/call", callParams(tool, do))
}

func callParams(tool, do string, more ...object) object {
	params := object{"name": tool, "arguments": object{"do": do}}
	for _, extra := range more {
		maps.Copy(params, extra)
	}
	return params
}

// answer replies to a request of the server's with a result or an error, given
// as JSON members, and returns the next message.
func (l *link) answer(request, members string) string {
	l.t.Helper()
	var m struct{ ID json.RawMessage }
	must(l.t, json.Unmarshal([]byte(request), &m))
	l.send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,%s}`, m.ID, members))
	return l.next()
}

func cancellation(id int) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%d}}`, id)
}

type stdioLink struct {
	*link
	in, out *os.File
	stop    context.CancelFunc
	// ended is closed when ServeStdio has returned.
	ended chan struct{}
}

func (f *fixture) stdio(t testing.TB, source auth.TokenSource) *stdioLink {
	serverIn, in, err := os.Pipe()
	must(t, err)
	out, serverOut, err := os.Pipe()
	must(t, err)
	ctx, stop := context.WithCancel(context.Background())
	l := &stdioLink{link: &link{t: t, inbox: make(chan string, 2000)}, in: in, out: out, stop: stop, ended: make(chan struct{})}
	l.send = func(line string) { io.WriteString(in, line+"\n") }
	go func() {
		defer close(l.ended)
		defer serverIn.Close()
		defer serverOut.Close()
		if err := f.ServeStdio(ctx, serverIn, serverOut, source); err != nil {
			t.Error(err)
		}
	}()
	go func() {
		defer close(l.inbox)
		for lines := bufio.NewScanner(out); lines.Scan(); {
			l.inbox <- lines.Text()
		}
	}()
	t.Cleanup(func() {
		in.Close()
		out.Close()
		stop()
		<-l.ended
	})
	return l
}

type testSite struct {
	t      testing.TB
	base   string
	client *http.Client
	stop   context.CancelFunc
	ended  chan struct{}
}

func (f *fixture) listen(t testing.TB, settings listen.Settings) *testSite {
	settings.Addr = ":0"
	l, err := listen.Open(settings)
	must(t, err)
	ctx, stop := context.WithCancel(context.Background())
	s := &testSite{t: t, base: "http://" + l.Socket.Addr().String(), client: &http.Client{Transport: &http.Transport{}}, stop: stop, ended: make(chan struct{})}
	go func() {
		defer close(s.ended)
		if err := f.Serve(ctx, l); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(func() {
		stop()
		<-s.ended
		s.client.CloseIdleConnections()
	})
	return s
}

// open sends a request whose headers are names and values in turn.
func (s *testSite) open(ctx context.Context, method, path, body string, headers ...string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, s.base+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Add(pair[0], pair[1])
	}
	req.Host = cmp.Or(req.Header.Get("Host"), req.Host)
	return s.client.Do(req)
}

type reply struct {
	http.Header
	body string
}

// want sends a request, and fails unless it gets this status.
func (s *testSite) want(status int, method, path, body string, headers ...string) reply {
	s.t.Helper()
	resp, err := s.open(s.t.Context(), method, path, body, headers...)
	must(s.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	must(s.t, err)
	if resp.StatusCode != status {
		s.t.Fatalf("%s %s %.100s: status %d, want %d: %.300s", method, path, body, resp.StatusCode, status, text)
	}
	return reply{resp.Header, string(text)}
}

const initialize = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}`

func bearer(token string, more ...string) []string {
	return append([]string{"Authorization", "Bearer " + token}, more...)
}

type httpLink struct {
	*link
	session    string
	disconnect context.CancelFunc
}

func (s *testSite) link(token string) *httpLink {
	ctx, disconnect := context.WithCancel(context.Background())
	l := &httpLink{link: &link{t: s.t, inbox: make(chan string, 2000)}, disconnect: disconnect}
	var posts sync.WaitGroup
	s.t.Cleanup(func() {
		disconnect()
		posts.Wait()
	})
	l.send = func(line string) {
		var m message
		json.Unmarshal([]byte(line), &m)
		var named struct{ Params struct{ URI string } }
		json.Unmarshal([]byte(line), &named)
		headers := bearer(token, "Mcp-Session-Id", l.session, "Mcp-Protocol-Version", l.revision)
		if l.revision == modern {
			headers = append(headers, "Mcp-Method", string(m.Method), "Mcp-Name", m.Params.Name+named.Params.URI)
		}
		post := func() {
			resp, err := s.open(ctx, http.MethodPost, mcpPath, line, headers...)
			if err != nil {
				return
			}
			defer resp.Body.Close()
			if id := resp.Header.Get("Mcp-Session-Id"); id != "" {
				l.session = id
			}
			for lines := bufio.NewScanner(resp.Body); lines.Scan(); {
				if text := strings.TrimPrefix(lines.Text(), "data: "); text != "" && text != "event: message" {
					l.inbox <- text
				}
			}
		}
		// Waiting for a notification's 202 keeps it ahead of what is sent next.
		if m.ID.IsNil() {
			post()
		} else {
			posts.Go(post)
		}
	}
	return l
}
