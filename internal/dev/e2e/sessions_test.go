package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

// step runs Python in a session, and checks which of its calls that was.
func step(t *testing.T, c *harness.Client, name string, call int, code string, more ...harness.Args) harness.Result {
	t.Helper()
	args := harness.Args{"session": name, "code": code}
	for _, each := range more {
		for key, value := range each {
			args[key] = value
		}
	}
	result := c.Call(t, "run_code", args)
	if got := result.Meta.Session; got == nil || *got != (tools.SessionMeta{Name: name, Call: call}) {
		t.Fatalf("want call %d of %s, got %+v:\n%s", call, name, got, result.Text)
	}
	return result
}

func TestSessionsAreOffUntilTheOperatorTurnsThemOn(t *testing.T) {
	home := harness.NewHome(t)
	s := harness.HTTP(t, harness.Options{Home: home, Config: "sessions = 1\n[profiles.guests]\nsubjects = ['guest']\n"})
	guest := s.Connect(t, harness.Token(home.Token(t, "--subject", "guest")))
	if _, offered := guest.Tools(t)["run_code"].InputSchema.Properties["session"]; offered {
		t.Error("a profile inherited sessions")
	}
	guest.Call(t, "run_code", harness.Args{"code": "1", "session": "a"}).Want(t, tools.Invalid, "--sessions")

	c := s.Connect(t)
	if _, offered := c.Tools(t)["run_code"].InputSchema.Properties["end_session"]; !offered {
		t.Error("end_session is not offered")
	}
	c.Call(t, "run_code", harness.Args{"code": "1", "session": "a/b"}).Want(t, tools.Invalid, "64 letters")
	c.Call(t, "run_code", harness.Args{"code": "1", "end_session": true}).Want(t, tools.Invalid, "needs session")
	step(t, c, "a", 1, "1").Want(t, tools.OK)
}

func TestASessionKeepsItsStateForItsSubjectAlone(t *testing.T) {
	s := harness.HTTP(t, harness.Options{Args: []string{"--sessions", "1"}})
	c := s.Connect(t)
	first := step(t, c, "work", 1, "x = 41").Want(t, tools.OK, "new session")
	// Another MCP session, revision and token of the same subject.
	again := s.Connect(t, harness.Revision(harness.Modern), harness.Token(s.Home.Token(t)))
	step(t, again, "work", 2, "x += 1; 1 / 0").Want(t, tools.Failed, "ZeroDivisionError")
	step(t, c, "work", 3, "import time; time.sleep(600)", harness.Args{"timeout_seconds": 1}).Want(t, tools.Limit, "session goes on")

	ctx, cancel := context.WithCancel(t.Context())
	earlier := len(again.Progress())
	go again.Try(ctx, "run_code", harness.Args{"session": "work", "code": "time.sleep(601)"})
	harness.Eventually(t, "the call has begun", func() bool { return slices.Contains(again.Progress()[earlier:], "running the code") })
	cancel()
	step(t, c, "work", 5, "print(x)").Want(t, tools.OK, "42")

	c.Call(t, "run_code", harness.Args{"code": "print(x)"}).Want(t, tools.Failed, "NameError")
	c.Call(t, "run_code", harness.Args{"code": "1", "session": "other"}).Want(t, tools.Denied, "work", "--sessions")
	bob := s.Connect(t, harness.Token(s.Home.Token(t, "--subject", "bob")))
	step(t, bob, "work", 1, "print(x)", harness.Args{"end_session": true}).Want(t, tools.Failed, "NameError", "has ended")

	c.Call(t, "run_code", harness.Args{"session": "work", "end_session": true}).Want(t, tools.OK, "Ended")
	step(t, c, "work", 1, "print(x)").Want(t, tools.Failed, "new session", "end_session", "NameError")

	story := s.Home.Run(t, "audit", "show", s.Home.Record(t, first.Meta.CallID).Session.ID).Stdout
	for _, text := range []string{"x = 41", "print(x)", "end_session"} {
		if !strings.Contains(story, text) {
			t.Errorf("%q is not in the session's story:\n%s", text, story)
		}
	}
}

func TestCallsSentTogetherRunInTheOrderSent(t *testing.T) {
	s := harness.Stdio(t, harness.Options{Args: []string{"--sessions", "1"}})
	s.Send(t, `{"jsonrpc":"2.0","id":"hello","method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"a","version":"1"}}}`)
	s.Receive(t)
	const calls = 20
	var all []string
	for i := range calls {
		all = append(all, fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"run_code","arguments":`+
			`{"session":"s","code":"n = globals().get('n', -1) + 1; assert n == %[1]d, n"}}}`, i))
	}
	s.Send(t, strings.Join(all, "\n"))
	for range calls {
		if answer := fmt.Sprint(s.Receive(t)); !strings.Contains(answer, "exit code 0") {
			t.Fatal(answer)
		}
	}
}

func TestASessionThatHasEndedNeverComesBackInSilence(t *testing.T) {
	site := standIn(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), nil)
	used, unused := folderWith(t, map[string]string{"a.txt": "a"}), folderWith(t, nil)
	host := strings.TrimPrefix(site.URL, "http://")
	settings := func(more string, roots ...string) string {
		return fmt.Sprintf("sessions = 1\nroots = [\"%s\"]\n%s\n", strings.Join(roots, `","`), more)
	}
	allowed := fmt.Sprintf("allow_host = [%q]", host)
	s := harness.HTTP(t, harness.Options{Config: settings(allowed, used, unused)})
	reloads := 0
	reload := func(config string) {
		s.Home.WriteConfig(t, config)
		s.Signal(syscall.SIGHUP)
		reloads++
		harness.Eventually(t, "the reload", func() bool { return strings.Count(s.Log(), "reloaded the policy") == reloads })
	}
	listed := func() bool { return strings.Contains(s.Home.Run(t, "session", "list").Stdout, "work") }
	c := s.Connect(t)
	anew := func(why string, more ...harness.Args) {
		t.Helper()
		harness.Eventually(t, "the session has ended because "+why, func() bool { return !listed() })
		step(t, c, "work", 1, "assert 'x' not in dir(); x = 1", more...).Want(t, tools.OK, "new session", why)
	}

	step(t, c, "work", 1, "x = 1").Want(t, tools.OK)
	if out := s.Home.Run(t, "session", "end", "work", "--subject", "somebody"); out.Code == 0 || !listed() {
		t.Fatalf("another subject's: %+v", out)
	}
	if out := s.Home.Run(t, "session", "end", "work"); out.Code != 0 || listed() {
		t.Fatalf("session end: %+v", out)
	}
	anew("the operator ended it", harness.Args{"files": []string{"a.txt"}})

	// What the session holds is not for a narrower token, and outlasts what it never used.
	narrow := s.Connect(t, harness.Token(s.Home.Token(t, "--root", unused)))
	narrow.Call(t, "run_code", harness.Args{"session": "work", "code": "x"}).Want(t, tools.Denied, "a.txt")
	reload(settings("", used))
	step(t, c, "work", 2, "x").Want(t, tools.OK)
	reload(settings(allowed, unused))
	anew("withdrawn access to")

	step(t, c, "work", 2, "curl -sf "+site.URL, harness.Args{"language": "bash"}).Want(t, tools.OK)
	reload(settings("", unused))
	anew("withdrawn the host")

	token := s.Home.Token(t)
	last := step(t, s.Connect(t, harness.Token(token)), "work", 2, "x")
	s.Home.Run(t, "token", "revoke", s.Home.Record(t, last.Meta.CallID).TokenID)
	anew("revoked")

	step(t, c, "work", 2, "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)").Want(t, tools.OK)
	step(t, c, "work", 3, "while True:\n try: sum(range(10**12))\n except BaseException: pass", harness.Args{"timeout_seconds": 1}).Want(t, tools.Limit, "has ended")
	reload(settings(`session_idle = "300ms"`, unused))
	anew("would not stop")
	reload(settings("", unused))
	anew("idle")

	s.Signal(syscall.SIGKILL)
	s.Wait(t)
	c = harness.HTTP(t, harness.Options{Home: s.Home}).Connect(t)
	anew("server that held it stopped")
}
