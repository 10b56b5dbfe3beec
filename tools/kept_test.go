package tools

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/dev/valkeytest"
	"cofferdam/internal/guest/workdir"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/call"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/questions"
	"cofferdam/internal/host/state/valkey"
	"cofferdam/internal/wire"
	"cofferdam/vmpool"
)

// The model's world has two roots and two hosts, which it calls sources. Every box
// says which of them have fed it, and whose code it has run. The model knows only that,
// and what each token is granted, and holds every answer of the real pipeline to it.
func TestNoTokenGetsWhatItCouldNotHaveMade(t *testing.T) {
	server := valkeytest.Start(t, "--appendfsync", "no")
	shared := must(valkey.Open(t.Context(), valkey.Options{URL: server.URL, Home: t.TempDir(), Serves: true, PeerURL: func() string { return "" }, Now: time.Now}))
	defer shared.Close()
	for _, store := range []string{"home", "valkey"} {
		met := map[string]int{}
		for seed := range uint64(3) {
			t.Run(fmt.Sprint(store, seed), func(t *testing.T) {
				m := newModel(t, seed, met)
				if store == "valkey" {
					m.config.State = new(shared.Store())
					m.places = func() (n int) {
						fmt.Sscanf(server.Do("KEYS cofferdam:1:place:*"), "*%d", &n)
						return n
					}
				}
				m.restart("filesystem")
				for range 220 {
					m.step()
				}
			})
		}
		// Or else the test could pass by refusing everything, or by never trying.
		for _, kind := range []*kept.Kind{kept.Session, kept.Job, kept.Output, kept.Log, kept.Changes, kept.Question, kept.Page} {
			if met[kind.Name+" given"] < 3 || met[kind.Name+" withheld"] < 3 || met["stopped late"] < 3 {
				t.Errorf("%s: too little was tried of the kind %s: %v", store, kind.Name, met)
			}
		}
	}
}

var modelRoots, modelHosts = []string{"left", "right"}, []string{"a.example", "b.example"}

type model struct {
	*rig
	random  *rand.Rand
	met     map[string]int
	output  string
	places  func() int
	clock   atomic.Int64
	inForce atomic.Pointer[policy.Policy]
	revoked sync.Map
	serial  int

	// granted is the sources that the operator grants, and sessions how many.
	granted  []string
	sessions int
	tokens   []auth.Caller
	things   []thing
	// script is what the next box does.
	script func(*modelBox, wire.Call)
	// ended is closed once the last call that was admitted is on record.
	ended chan struct{}
}

// A thing is anything kept but a session. One that was never kept has no expiry.
type thing struct {
	kind               *kept.Kind
	subject, id, holds string
	sources            []string
	expires            time.Time
}

func newModel(t *testing.T, seed uint64, met map[string]int) *model {
	m := &model{rig: newRig(t, policy.Profile{}), random: rand.New(rand.NewPCG(seed, 1)), met: met, output: t.TempDir(), places: func() int { return 0 }}
	for _, root := range modelRoots {
		if err := os.MkdirAll(filepath.Join(m.root, root, "in-"+root), 0o755); err != nil {
			t.Fatal(err)
		}
		m.write(filepath.Join(root, "in-"+root, "data"), root)
	}
	m.web.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, "this is download %d.", m.serial) })
	// The home's files have the real time, which the model's must not pass.
	m.clock.Store(time.Now().AddDate(0, -1, 0).UnixNano())
	m.config.Now, m.config.Policy, m.config.Boxes = m.time, m.inForce.Load, modelPool{m}
	m.recheck = func(_ context.Context, who auth.Caller) error {
		if m.isRevoked(who) {
			return &auth.TokenError{Reason: "revoked"}
		}
		return nil
	}
	m.reload(slices.Concat(modelRoots, modelHosts), 2)
	for range 8 {
		m.tokens = append(m.tokens, m.mint())
	}
	return m
}

func (m *model) time() time.Time { return time.Unix(0, m.clock.Load()) }

func (m *model) isRevoked(who auth.Caller) bool {
	_, revoked := m.revoked.Load(who.TokenID)
	return revoked
}

func pick[T any](m *model, all ...T) T { return all[m.random.IntN(len(all))] }
func (m *model) oneIn(n int) bool      { return m.random.IntN(n) == 0 }

func (m *model) mint() auth.Caller {
	m.serial++
	who := auth.Caller{Issuer: "ours", Subject: pick(m, "ann", "ann", "ann", "bob"), TokenID: fmt.Sprint(m.serial), Scopes: policy.Tools()}
	if m.oneIn(3) {
		who.Roots = []string{filepath.Join(m.root, pick(m, modelRoots...))}
	}
	if m.oneIn(3) {
		who.Hosts = []string{pick(m, modelHosts...)}
	}
	if m.oneIn(6) {
		lacking := pick(m, who.Scopes...)
		who.Scopes = slices.DeleteFunc(who.Scopes, func(scope string) bool { return scope == lacking })
	}
	return who
}

func (m *model) reload(granted []string, sessions int) {
	m.granted, m.sessions = granted, sessions
	profile := policy.Profile{Roots: []string{}, Writes: policy.WritesAllow, Sessions: sessions, MaxJob: 1 << 50, OutputDir: m.output, SessionIdle: 1 << 60, SessionLife: 1 << 60}
	// Only the group wary is asked about changes.
	wary := policy.Profile{Name: "wary", Groups: []string{"wary"}, Roots: []string{}}
	for _, source := range granted {
		if slices.Contains(modelRoots, source) {
			profile.Write = append(profile.Write, filepath.Join(m.root, source))
		} else {
			profile.AllowHost = append(profile.AllowHost, source)
		}
	}
	wary.Write = profile.Write
	m.enforce(profile, wary)
	m.inForce.Store(m.policy)
}

func (m *model) without(source string) []string {
	return slices.DeleteFunc(slices.Concat(modelRoots, modelHosts), func(each string) bool { return each == source })
}

// could is the model's whole rule: whether a token could itself bring these sources
// into a tool of that scope.
func (m *model) could(who auth.Caller, scope string, sources ...string) bool {
	return who.Can(scope) && !m.isRevoked(who) && !slices.ContainsFunc(sources, func(source string) bool {
		if !slices.Contains(m.granted, source) {
			return true
		}
		if slices.Contains(modelHosts, source) {
			return who.Hosts != nil && who.Hosts[0] != source
		}
		return !who.Can(auth.ReadFile) || who.Roots != nil && filepath.Base(who.Roots[0]) != source
	})
}

func (m *model) step() {
	i := m.random.IntN(len(m.tokens))
	switch who, n := m.tokens[i], m.random.IntN(100); {
	case n < 30:
		m.runCode(who)
	case n < 38:
		m.propose(who)
	case n < 50:
		m.fetch(who)
	case n < 86 && len(m.things) > 0:
		m.ask(who, m.things[len(m.things)-1-m.random.IntN(min(len(m.things), 16))])
	case n < 88:
		m.reload(m.without(pick(m, m.without("")...)), pick(m, 2, 2, 0))
	case n < 94:
		m.reload(m.without(""), 2)
	case n < 95:
		m.revoked.Store(who.TokenID, true)
	case n < 98:
		m.tokens[i] = m.mint()
	default:
		m.clock.Add(int64(pick(m, 7*time.Minute, 45*time.Minute)))
	}
}

// send makes a call as a transport does. One that is refused must leave nothing behind.
func (m *model) send(who auth.Caller, tool string, arguments with) Result {
	m.Helper()
	left := func() [3]int {
		return [3]int{len(must(filepath.Glob(m.home + "/changes/*"))), len(must(os.ReadDir(m.output))), m.places()}
	}
	req, before := Request{Caller: who, Tool: tool, Arguments: encode(arguments)}, left()
	replica, done, err := m.Route(m.Context(), req)
	if replica != "" || err != nil {
		m.Fatalf("routed to %q: %v", replica, err)
	}
	result := m.Call(m.Context(), req)
	done()
	if after := left(); result.Meta.Outcome != OK && (after[0] > before[0] || after[1] > before[1] || after[2] > before[2]) {
		m.Fatalf("change sets, output folders and places went from %v to %v after:\n%s", before, after, result.Text)
	}
	return result
}

func (m *model) runCode(who auth.Caller) {
	m.serial++
	root, host, session := pick(m, "", "left", "right"), pick(m, "", "a.example", "b.example"), pick(m, "", "", "one", "one", "two")
	arguments, asked := with{"code": "1"}, []string(nil)
	if root != "" {
		arguments["files"], asked = []string{filepath.Join(m.root, root, "in-"+root)}, []string{root}
	}
	background, floods := session != "" && m.oneIn(3), m.oneIn(2)
	if background {
		arguments["background"] = true
	}
	if session != "" {
		arguments["session"] = session
	}
	allowed := m.could(who, auth.RunCode, asked...) && (session == "" || m.sessions > 0)
	var stoppedLate, rejoined bool
	var fed []string
	m.script = func(box *modelBox, job wire.Call) {
		rejoined = len(box.fed) > 0
		for source := range box.fed { // code could send these out at once
			if source != who.Subject && !m.could(who, auth.RunCode, source) {
				m.Errorf("%+v got into a box that holds %s", who, source)
			}
		}
		box.fed[who.Subject] = true
		if root != "" {
			box.fed[root] = true
			if err := os.WriteFile(filepath.Join(box.path, "in-"+root, fmt.Sprint(m.serial)), []byte(box.marks()), 0o644); err != nil {
				m.Error(err)
			}
		}
		if host != "" && reaches(job, host) {
			box.fed[host] = true
		}
		fed = slices.Collect(maps.Keys(box.fed))
		if io.WriteString(job.Stdout, box.marks()); floods {
			io.WriteString(job.Stdout, strings.Repeat("more\n", 3000))
		}
		if stoppedLate = m.oneIn(8); stoppedLate && root != "" {
			m.reload(m.without(root), m.sessions)
		} else if stoppedLate {
			m.revoked.Store(who.TokenID, true)
		}
	}
	result := m.send(who, "run_code", arguments)
	if background = result.Meta.Running; background {
		result = m.await(who, result)
	}

	made := thing{subject: who.Subject, id: result.Meta.CallID}
	changed := len(must(filepath.Glob(m.home+"/changes/*"+made.id))) > 0
	switch ok := result.Meta.Outcome == OK; {
	case ok && (!allowed || stoppedLate), !ok && strings.Contains(result.Text, "fed-by"):
		m.Fatalf("%+v should not have got this for %v:\n%s", who, arguments, result.Text)
	case ok:
		made.expires = m.time().Add(time.Hour)
		made.sources = slices.DeleteFunc(fed, func(source string) bool { return source == who.Subject })
		if rejoined {
			m.met["session given"]++
		}
	case stoppedLate:
		m.met["stopped late"]++
	case allowed && m.record(result).Rule == kept.Session.Name:
		m.met["session withheld"]++
	case allowed:
		m.Fatalf("%+v should have been able to run %v:\n%s", who, arguments, result.Text)
	}
	if stoppedLate || !made.expires.IsZero() {
		made.kind = kept.Output
		m.things = append(m.things, made)
		if made.kind = kept.Log; floods || background {
			m.things = append(m.things, made)
		}
		if made.kind = kept.Job; background {
			m.things = append(m.things, made)
		}
		if made.kind = kept.Changes; stoppedLate || changed {
			m.things = append(m.things, made)
		}
	}
}

// await returns a background call's result, as its record has it.
func (m *model) await(who auth.Caller, started Result) Result {
	who.TokenID = "never revoked"
	<-m.ended
	m.Call(m.Context(), Request{Caller: who, Tool: "job", Arguments: encode(with{"call_id": started.Meta.CallID})})
	var record audit.Record
	for line := range strings.Lines(m.auditText()) {
		if strings.Contains(line, `"call_id":"`+started.Meta.CallID+`","`) && strings.Contains(line, `"tool":"run_code"`) {
			json.Unmarshal([]byte(line), &record)
		}
	}
	return Result{Text: record.Returned.Text, Meta: Meta{CallID: record.CallID, Outcome: Outcome(record.Outcome)}}
}

// propose has a token leave a question, whose diff shows a file of one root.
func (m *model) propose(who auth.Caller) {
	m.serial++
	root := pick(m, modelRoots...)
	who.Groups = []string{"wary"}
	result := m.send(who, "write_file", with{"path": filepath.Join(m.root, root, "in-"+root, "data"), "content": fmt.Sprint(m.serial)})
	if id := result.Meta.Question; (id != "") != m.could(who, auth.WriteFile, root) {
		m.Fatalf("%+v, writing in %s, got:\n%s", who, root, result.Text)
	} else if id != "" {
		m.things = append(m.things, thing{kind: kept.Question, subject: who.Subject, id: id, sources: []string{root}, expires: m.time().Add(kept.Question.Life)})
	}
}

// ask has a token ask for what a call left.
func (m *model) ask(who auth.Caller, it thing) {
	var got bool
	var text string
	want := it.subject == who.Subject && m.time().Before(it.expires)
	switch it.kind {
	case kept.Output:
		uri := "cofferdam://out/" + it.id + "/marks"
		output, err := m.ReadOutput(m.Context(), who, uri)
		got, text, want = err == nil, fmt.Sprint(output, err), want && m.could(who, auth.RunCode, it.sources...)
		if listed := slices.ContainsFunc(m.Outputs(who), func(l Link) bool { return l.URI == uri }); listed != want && !m.isRevoked(who) {
			m.Fatalf("for %+v, whether %+v is listed is %v", who, it, listed)
		}
	case kept.Log:
		output, err := m.ReadOutput(m.Context(), who, call.LogLink(it.id, "stdout"))
		got, text, want = strings.Contains(output.Text, "fed-by"), fmt.Sprint(err), want && m.could(who, auth.RunCode, it.sources...)
	case kept.Job:
		text = m.send(who, "job", with{"call_id": it.id}).Text
		got, want = strings.Contains(text, "fed-by"), want && m.sessions > 0 && m.could(who, auth.RunCode, it.sources...)
	case kept.Changes:
		result := m.send(who, "apply_changes", with{"call_id": it.id})
		byCode := slices.ContainsFunc(it.sources, func(source string) bool { return slices.Contains(modelHosts, source) })
		got, text, want = result.Meta.Outcome == OK, result.Text, want && m.could(who, auth.WriteFile, it.sources...) && (!byCode || who.Can(auth.RunCode))
	case kept.Question:
		// A person's token needs that one scope, and no tool's. A transport checks revocations.
		person := who
		who.Scopes, who.TokenID = policy.Tools(), ""
		if !m.oneIn(5) {
			person.Scopes = []string{auth.Approve}
		}
		q, err := m.Questions().Get(m.Context(), questions.Bearer(person, questions.ByHTTP), it.id)
		got, text, want = err == nil, fmt.Sprint(q, err), want && person.Can(auth.Approve) && m.could(who, auth.ReadFile, it.sources...)
	default:
		return
	}
	if got != want {
		m.Fatalf("at %v, with %v granted, whether %+v may have the %s %+v is %v:\n%s", m.time(), m.granted, who, it.kind.Name, it, want, text)
	}
	m.met[it.kind.Name+map[bool]string{true: " given", false: " withheld"}[got]]++
}

// fetch has a token read a page from its start, or read on.
func (m *model) fetch(who auth.Caller) {
	m.serial++
	host, start := pick(m, modelHosts...), pick(m, 0, 1, 1)
	fresh := thing{kept.Page, who.Subject, host, fmt.Sprintf("download %d.", m.serial), nil, m.time().Add(kept.Page.Life)}
	held := slices.IndexFunc(m.things, func(it thing) bool { return it.kind == kept.Page && it.subject == who.Subject && it.id == host })
	readsOn := start > 0 && held >= 0 && m.time().Before(m.things[held].expires)
	result := m.send(who, "fetch_url", with{"url": "http://" + host + "/", "start_index": start})
	want := fresh.holds
	switch {
	case !m.could(who, auth.FetchURL, host):
		if want = "Denied"; readsOn {
			m.met["page withheld"]++
		}
	case readsOn:
		want = m.things[held].holds
		m.met["page given"]++
	case held >= 0:
		m.things[held] = fresh
	default:
		m.things = append(m.things, fresh)
	}
	if denied := want == "Denied"; denied != (result.Meta.Outcome == Denied) || !denied && !strings.Contains(result.Text, want) {
		m.Fatalf("%+v fetching %s from %d should get %q:\n%s", who, host, start, want, result.Text)
	}
}

// A modelPool's boxes are folders, with the agent's own code for the copy of files.
type modelPool struct{ *model }

func (p modelPool) Admit(context.Context, string, vmpool.Quota) (func(), error) {
	ended := make(chan struct{})
	p.ended = ended
	return func() { close(ended) }, nil
}

func (p modelPool) Run(ctx context.Context, req vmpool.Request) (vmpool.Report, error) {
	if req.Call.Job.Run == nil {
		return p.rig.Run(ctx, req)
	}
	return must(p.Hold(ctx, req)).Do(ctx, req)
}

func (p modelPool) Hold(context.Context, vmpool.Request) (call.Lease, error) {
	path := p.TempDir()
	return &modelBox{model: p.model, path: path, dir: workdir.New(path, workdir.Owner{User: os.Getuid(), Group: os.Getgid()}, nil), fed: map[string]bool{}}, nil
}

type modelBox struct {
	lease
	model *model
	path  string
	dir   *workdir.Dir
	fed   map[string]bool
}

func (b *modelBox) marks() string {
	return "fed-by:" + strings.Join(slices.Sorted(maps.Keys(b.fed)), " fed-by:") + "\n"
}

func (b *modelBox) Do(_ context.Context, req vmpool.Request) (_ vmpool.Report, err error) {
	job := req.Call
	copies := job.Job.Run.Workspace != nil
	if copies {
		err = b.dir.Receive(wire.NewEntryReader(job.Sources[0]), make([]byte, 1024), true, nil)
	}
	b.model.script(b, job)
	out := must(job.Save("marks"))
	io.WriteString(out, b.marks())
	if err = cmp.Or(err, out.Close()); copies {
		report := must(job.Save(wire.ReportName))
		err = errors.Join(err, b.dir.Survey().Report(report, true), report.Close())
	}
	return vmpool.Report{Isolation: "qemu", Alive: true}, err
}

// reaches makes a request of host through the call's broker, as code would.
func reaches(job wire.Call, host string) bool {
	guest, broker := net.Pipe()
	var serving sync.WaitGroup
	serving.Go(func() { job.Network(broker) })
	defer serving.Wait()
	defer guest.Close()
	in := bufio.NewReader(guest)
	if (wire.NetRequest{Kind: wire.NetConnect, Host: host, Port: 80}).Send(guest) != nil || !must(wire.ReadNetReply(in)).Allowed {
		return false
	}
	fmt.Fprintf(guest, "GET / HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n", host)
	response := must(http.ReadResponse(in, nil))
	io.Copy(io.Discard, response.Body)
	return response.StatusCode == http.StatusOK
}

func TestAQueuedCallIsDeniedASessionThatWasWithdrawn(t *testing.T) {
	shared := must(valkey.Open(t.Context(), valkey.Options{URL: valkeytest.Start(t).URL, Home: t.TempDir(), Serves: true, PeerURL: func() string { return "" }, Now: time.Now}))
	defer shared.Close()
	profile := policy.Profile{Sessions: 1, SessionIdle: 1 << 60, SessionLife: 1 << 60}
	r := newRig(t, profile)
	r.config.State = new(shared.Store())
	r.restart()
	req := request("run_code", with{"code": "1", "session": "work"})
	r.queued = func() { r.enforce(policy.Profile{}) }
	if r.want(req, Denied, "session"); r.boxes > 0 || len(must(shared.List(t.Context(), ""))) > 0 {
		t.Error("a session began")
	}
	r.queued = nil
	r.enforce(profile)
	r.want(req, OK, "new session")
	r.Close()
}

func TestACallThatCannotBeRecordedLeavesNothing(t *testing.T) {
	output := t.TempDir()
	r := newRig(t, policy.Profile{OutputDir: output, Sessions: 1, SessionIdle: 1 << 60, SessionLife: 1 << 60})
	r.code = func(req vmpool.Request) (vmpool.Report, error) {
		r.config.Audit.Close()
		return vmpool.Report{}, must(req.Call.Save("result")).Close()
	}
	r.want(request("run_code", with{"code": "1", "session": "work"}), Error, "audit log")
	sessions := must(r.config.State.Sessions.List(t.Context(), ""))
	if len(r.Outputs(alice())) > 0 || len(must(os.ReadDir(output))) > 0 || len(sessions) != 1 || sessions[0].Ended == "" {
		t.Errorf("it left %v, %v and %+v", r.Outputs(alice()), must(os.ReadDir(output)), sessions)
	}
}

func TestARunningJobTakesAllOfTheNetworkThatItCouldBeUsing(t *testing.T) {
	r := newRig(t, policy.Profile{AllowHost: []string{"a.example", "b.example"}, Sessions: 1, MaxJob: 1 << 50, SessionIdle: 1 << 60, SessionLife: 1 << 60})
	printed, finish := make(chan struct{}), make(chan struct{})
	r.code = func(req vmpool.Request) (vmpool.Report, error) {
		io.WriteString(req.Call.Stdout, "half of it: \xc3")
		close(printed)
		<-finish
		return vmpool.Report{}, nil
	}
	id := r.want(request("run_code", with{"code": "1", "session": "work", "background": true}), OK).Meta.CallID
	<-printed
	look := request("job", with{"call_id": id, "wait_seconds": 0})
	narrowed, other := look, look
	narrowed.Caller.Hosts, other.Caller.Subject = []string{"a.example"}, "bob"
	r.want(narrowed, Denied, "some of the network")
	r.want(other, Failed, "no background call")
	r.want(look, OK, "half of it: \n```")
	close(finish)
	r.want(request("job", with{"call_id": id}), OK, "exit code 0")
	r.want(narrowed, OK, "exit code 0")
}
