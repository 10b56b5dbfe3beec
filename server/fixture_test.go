package server

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"cofferdam/auth"
	"cofferdam/internal/host/door"
	"cofferdam/internal/host/state"
	"cofferdam/tools"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = time.Minute

// A fixture is a Server with a real issuer, in front of a scripted pipeline.
type fixture struct {
	*Server
	issuer *auth.Issuer
	home   string
	// started and cancelled get a value for each call that blocks; release lets
	// one of them finish.
	started, cancelled, release chan struct{}

	mu       sync.Mutex
	skew     time.Duration
	calls    []tools.Request
	denials  []tools.Request
	refusals []Refusal
	tabs     []*door.Tab
}

func newFixture(t testing.TB, adjust ...func(*Config)) *fixture {
	t.Helper()
	f := &fixture{started: make(chan struct{}, 100), cancelled: make(chan struct{}, 100), release: make(chan struct{})}
	var err error
	f.home = t.TempDir()
	now := func() time.Time {
		f.mu.Lock()
		defer f.mu.Unlock()
		return time.Now().Add(f.skew)
	}
	f.issuer, err = auth.OpenIssuer(t.Context(), f.home, state.Embedded(f.home, now), now)
	must(t, err)
	verifier, err := auth.NewVerifier(f.issuer, auth.OIDC{}, auth.Options{})
	must(t, err)
	cfg := Config{Version: "test", Tools: f, Verifier: verifier, Refused: func(r Refusal) { note(f, &f.refusals, r) }}
	for _, change := range adjust {
		change(&cfg)
	}
	f.Server = New(cfg)
	return f
}

func note[T any](f *fixture, list *[]T, item T) {
	f.mu.Lock()
	defer f.mu.Unlock()
	*list = append(*list, item)
}

func noted[T any](f *fixture, list *[]T) []T {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(*list)
}

func (f *fixture) mint(t testing.TB, subject string, scopes ...string) (token, id string) {
	t.Helper()
	token, minted, err := f.issuer.Mint(auth.Grant{Subject: subject, Scopes: scopes, TTL: time.Hour})
	must(t, err)
	return token, minted.ID
}

func (f *fixture) token(t testing.TB, subject string, scopes ...string) string {
	t.Helper()
	token, _ := f.mint(t, subject, scopes...)
	return token
}

func (f *fixture) Definitions(caller auth.Caller) []tools.Definition {
	if caller.Subject == "unlucky" {
		panic("private detail")
	}
	schema := json.RawMessage(`{"type":"object"}`)
	return []tools.Definition{
		{Name: "run_code", Scope: auth.RunCode, Schema: schema, Description: "for " + caller.Subject, Destructive: true},
		{Name: "fetch", Scope: auth.FetchURL, Schema: schema, ReadOnly: true, OpenWorld: true},
		{Name: "read_file", Scope: auth.ReadFile, Schema: schema, ReadOnly: true},
	}
}

func (f *fixture) Scope(tool string) (string, bool) {
	scope, ok := map[string]string{"run_code": auth.RunCode, "fetch": auth.FetchURL, "read_file": auth.ReadFile}[tool]
	return scope, ok
}

func (f *fixture) UsesRoots(req tools.Request) bool {
	return req.Tool == "read_file" || strings.Contains(string(req.Arguments), "files")
}

func (f *fixture) Refuse(req tools.Request, reason string) tools.Result {
	note(f, &f.denials, req)
	return outcome(tools.Denied, reason)
}

func outcome(o tools.Outcome, text string) tools.Result {
	return tools.Result{Text: text, Meta: tools.Meta{CallID: "call", Outcome: o}}
}

// Call does what the argument "do" says. A url stands for it in the prompt.
func (f *fixture) Call(ctx context.Context, req tools.Request) tools.Result {
	note(f, &f.calls, req)
	note(f, &f.tabs, visitOf(ctx).tab)
	if req.Placed != nil {
		req.Placed()
	}
	var args struct{ Do, URL string }
	json.Unmarshal(req.Arguments, &args)
	question := tools.Result{Question: &tools.Question{Message: "May it?", State: "signed"}}
	switch args.Do + args.URL {
	case "panic":
		panic("private detail")
	case "picture":
		result := outcome(tools.OK, "a picture")
		result.Images = []tools.Image{{MIME: "image/png", Data: []byte("png")}}
		return result
	case "megabyte":
		return outcome(tools.OK, strings.Repeat("x", 1<<20))
	case "file":
		result := outcome(tools.OK, "a file")
		result.Links = f.Outputs(req.Caller)
		return result
	case "block":
		f.started <- struct{}{}
		select {
		case <-ctx.Done():
			f.cancelled <- struct{}{}
			return outcome(tools.Error, "cancelled")
		case <-f.release:
		}
	case "report":
		for n := range 20 {
			if req.Progress != nil {
				req.Progress(fmt.Sprint("step ", n))
			}
		}
	case "answered elsewhere":
		if req.Answer != nil {
			return outcome(tools.OK, fmt.Sprintf("went on with %+v", *req.Answer))
		}
		question.Question.Await = func(context.Context) {}
		return question
	case "nag":
		return question
	case "ask":
		switch {
		case !req.CanAsk:
			return outcome(tools.Denied, "cannot ask")
		case req.Answer == nil:
			return question
		case req.Answer.State != "signed" || !req.Answer.Approved:
			return outcome(tools.Denied, "not approved")
		}
		fallthrough
	case "roots":
		if req.ClientRoots != nil {
			urls, err := req.ClientRoots(ctx)
			if err != nil {
				return outcome(tools.Error, err.Error())
			}
			return outcome(tools.OK, "roots: "+strings.Join(urls, " "))
		}
	}
	return outcome(tools.OK, req.Tool+" for "+req.Caller.Subject)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await[T any](t testing.TB, what string, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(patience):
		t.Fatalf("gave up waiting for %s", what)
		panic("unreachable")
	}
}

// has fails unless text holds every part, and lacks is its opposite.
func has(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("want %q in %.2000s", part, text)
		}
	}
}

func lacks(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Fatalf("do not want %q in %.2000s", part, text)
		}
	}
}
