package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

func TestThreeToolsOnEveryTransport(t *testing.T) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<!doctype html><h1>Heading</h1><p>Some <b>bold</b> words.</p>")
	}))
	defer site.Close()
	root := t.TempDir()
	if err := os.WriteFile(filepath.Join(root, "notes.txt"), []byte("a note\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	options := harness.Options{Args: []string{"--allow-host", strings.TrimPrefix(site.URL, "http://"), root}}
	for name, start := range map[string]func(testing.TB, harness.Options) *harness.Server{"stdio": harness.Stdio, "http": harness.HTTP} {
		for _, revision := range []string{harness.Legacy, harness.Modern} {
			t.Run(name+"/"+revision, func(t *testing.T) {
				s := start(t, options)
				c := s.Connect(t, harness.Revision(revision), harness.Roots("file://"+root))
				for _, r := range []harness.Result{
					c.Call(t, "run_code", harness.Args{"code": "print(6 * 7)"}).Want(t, tools.OK, "\n42\n"),
					c.Call(t, "fetch_url", harness.Args{"url": site.URL}).Want(t, tools.OK, "**bold**"),
					c.Call(t, "read_file", harness.Args{"path": "notes.txt"}).Want(t, tools.OK, "a note"),
				} {
					if record := s.Home.Record(t, r.Meta.CallID); record.Isolation == "" || record.Isolation == "process" {
						t.Errorf("%s ran with the isolation %q", record.Tool, record.Isolation)
					}
				}
			})
		}
	}
}

func TestInitializeIsAnsweredWhileTheImageIsBuilding(t *testing.T) {
	// The test plays another process that is building the image in an empty cache.
	cache := t.TempDir()
	lock := filepath.Join(cache, "images", "lock")
	if err := errors.Join(os.Mkdir(filepath.Dir(lock), 0o755), os.WriteFile(lock, []byte("unpacking packages"), 0o644)); err != nil {
		t.Fatal(err)
	}
	held, err := os.Open(lock)
	if err != nil || syscall.Flock(int(held.Fd()), syscall.LOCK_EX) != nil {
		t.Fatal("cannot take the lock", err)
	}
	t.Cleanup(func() { held.Close() })

	s := harness.HTTP(t, harness.Options{Args: []string{"--cache", cache}})
	c := s.Connect(t)
	if listed := c.Tools(t); len(listed) != 3 {
		t.Errorf("the tools are %v", listed)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go c.Try(ctx, "run_code", harness.Args{"code": "print(1)"})
	harness.Eventually(t, "the call says what it waits for", func() bool {
		return strings.Contains(strings.Join(c.Progress(), " "), "unpacking packages")
	})
	if ready := s.Get(t, "/readyz", ""); ready.Status != http.StatusServiceUnavailable || !strings.Contains(ready.Body, "unpacking packages") {
		t.Errorf("/readyz says %+v", ready)
	}
}

// transportSleeper is still running when a test has run out of patience.
const transportSleeper = `{"jsonrpc":"2.0","id":"sleeper","method":"tools/call","params":{"name":"run_code",` +
	`"arguments":{"code":"import time; time.sleep(900)","timeout_seconds":900},"_meta":{"progressToken":1}}}`

func TestDisconnectingKillsTheCallsVM(t *testing.T) {
	s := harness.HTTP(t, harness.Options{Args: []string{"--max-timeout", "15m"}})
	s.WaitReady(t)
	waiting := descendants(s)
	c := s.Connect(t, harness.Revision(harness.Modern))
	ctx, cancel := context.WithCancel(t.Context())
	go c.Try(ctx, "run_code", harness.Args{"code": "import time; time.sleep(900)", "timeout_seconds": 900})
	harness.Eventually(t, "the call has sent progress", func() bool { return len(c.Progress()) > 0 })
	if slices.ContainsFunc(waiting, gone) {
		t.Fatal("the VM ended before the call was cancelled")
	}
	cancel()
	harness.Eventually(t, "the VM is gone and the call on record", func() bool {
		return slices.ContainsFunc(waiting, gone) && len(s.Home.Records(t)) == 1
	})
	c.Call(t, "run_code", harness.Args{"code": "print(1)"}).Want(t, tools.OK)
}

func TestStdioFromBadInputToAClientsDeath(t *testing.T) {
	s := harness.Stdio(t, harness.Options{Args: []string{"--max-timeout", "15m"}})
	// next also holds that standard output carries nothing but protocol.
	next := func(want string) {
		t.Helper()
		for {
			line := s.Receive(t)
			var m struct{ JSONRPC, Method string }
			if json.Unmarshal([]byte(line), &m) != nil || m.JSONRPC != "2.0" {
				t.Fatalf("not protocol: %.300s", line)
			}
			if strings.Contains(line, want) {
				return
			}
			if m.Method != "notifications/progress" {
				t.Fatalf("want %s, got %.300s", want, line)
			}
		}
	}
	call := func(arguments string) string {
		return `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"run_code","arguments":` + arguments + `}}`
	}
	for _, step := range [][2]string{
		{"not json", "-32700"},
		{tokenHello, "serverInfo"},
		{call(`{"code":"` + strings.Repeat("#", 4<<20) + `"}`), "over 4 MiB"},
		{call(`{"code":["print(1)"]}`), `"outcome":"invalid"`},
		{call(`"print(1)"`), `"outcome":"invalid"`},
		{call(`{"code":"print(1)","timeout":5}`), "timeout_seconds"},
		{call(`{"code":"print(1)"}`), `"outcome":"ok"`},
		{transportSleeper, "notifications/progress"},
	} {
		s.Send(t, step[0])
		next(step[1])
	}
	before := len(s.Home.Records(t))
	s.Send(t, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"sleeper"}}`)
	harness.Eventually(t, "the cancelled call is on record", func() bool { return len(s.Home.Records(t)) > before })
	s.Send(t, call(`{"code":"print(1)"}`))
	next(`"outcome":"ok"`)

	s.Send(t, transportSleeper)
	next("notifications/progress")
	running := descendants(s)
	s.HangUp()
	if code := s.Wait(t); code != 0 || len(running) == 0 {
		t.Errorf("the server had %d processes, and exited with %d", len(running), code)
	}
	harness.Eventually(t, "every VM is gone", func() bool { return len(slices.DeleteFunc(slices.Clone(running), gone)) == 0 })
}
