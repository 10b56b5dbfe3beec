package e2e

import (
	"html"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"cofferdam/internal/dev/harness"
	"cofferdam/internal/dev/valkeytest"
	"cofferdam/tools"
)

func TestTwoReplicasAreOneServer(t *testing.T) {
	root, store, admin := t.TempDir(), valkeytest.Start(t), harness.NewHome(t)
	os.WriteFile(filepath.Join(root, "plans"), []byte("private"), 0o600)
	admin.Env = []string{"COFFERDAM_STATE=" + store.URL}
	var replicas []*harness.Server
	for range 2 {
		home := harness.NewHome(t)
		home.WriteConfig(t, "limits.concurrent = 1\n")
		token := admin.Token(t, "--subject", "alice")
		if err := os.CopyFS(filepath.Join(home.Dir, "issuer"), os.DirFS(filepath.Join(admin.Dir, "issuer"))); err != nil {
			t.Fatal(err)
		}
		os.Chmod(filepath.Join(home.Dir, "issuer", "keys.json"), 0o600)
		s := harness.HTTP(t, harness.Options{Home: home, Token: token, Args: []string{"--state", store.URL, "--pool", "0", "--sessions", "1", "--code-network", "public", root}})
		replicas = append(replicas, s)
	}
	// Each takes seconds to drain, so they do it together.
	t.Cleanup(func() { replicas[0].Signal(syscall.SIGTERM) })
	var turn atomic.Int64
	balancer := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		target, _ := url.Parse(replicas[turn.Add(1)%2].Base)
		r.SetURL(target)
	}})
	defer balancer.Close()
	for _, s := range replicas {
		harness.Eventually(t, "a replica is ready", func() bool { return s.Get(t, "/readyz", "").Status == http.StatusOK })
	}
	operator := func(args ...string) string {
		out := admin.Run(t, args...)
		if out.Code != 0 {
			t.Fatalf("%v: %+v", args, out)
		}
		return out.Stdout
	}

	// Each request goes to the replica that did not get the one before.
	front := &harness.Server{URL: balancer.URL + "/mcp", Token: replicas[0].Token}
	yes := harness.Approver(func(string) bool { return true })
	old, current := front.Connect(t, yes), front.Connect(t, yes, harness.Revision(harness.Modern))
	step := func(c *harness.Client, code string) harness.Result {
		return c.Call(t, "run_code", harness.Args{"session": "work", "code": code}).Want(t, tools.OK)
	}
	step(old, "x = 41")
	r := step(current, "open('out/x.txt', 'w').write(str(x + 1))")
	for _, c := range []*harness.Client{old, current} {
		if output, err := c.Read(t.Context(), r.Links[0].URI); err != nil || output.Text != "42" {
			t.Fatalf("the file is %q: %v", output.Text, err)
		}
	}
	// Only one has the call and its file, and the other's review page passes the request on.
	approver, download := admin.Token(t, "--subject", "alice", "--scope", "approve"), ""
	for _, s := range replicas {
		if link := regexp.MustCompile(`href="([^"]*x.txt)"`).FindStringSubmatch(s.Get(t, "/review", approver).Body); link != nil {
			download = "/review" + html.UnescapeString(link[1])
		}
	}
	for _, s := range replicas {
		if got := s.Get(t, download, approver); got.Body != "42" || got.Header.Get("Content-Disposition") == "" {
			t.Errorf("the download %s is %.200v", download, got)
		}
	}
	if list := operator("session", "list"); !strings.Contains(list, "work") {
		t.Errorf("the sessions are: %s", list)
	}

	// With one place in the quota and a queue at each replica, none waits for a later one.
	var reads sync.WaitGroup
	for range 6 {
		reads.Go(func() {
			if r, err := old.Try(t.Context(), "read_file", harness.Args{"path": "plans"}); r.Meta.Outcome != tools.OK {
				t.Errorf("a read got %v: %s", err, r.Text)
			}
		})
	}
	reads.Wait()
	for _, c := range []*harness.Client{old, current} {
		if step(c, "x").Want(t, tools.OK, "41"); len(c.Questions()) != 1 {
			t.Errorf("after a private read, the questions were %q", c.Questions())
		}
	}
	// A question is seen and answered through either replica, and from a home that serves nothing.
	formless, token := front.Connect(t), admin.Token(t, "--subject", "alice", "--scope", "approve")
	for _, way := range [][]string{{"--url", replicas[0].URL, "--token", token}, {"--url", replicas[1].URL, "--token", token}, nil} {
		code := harness.Args{"session": "work", "code": "x + 1"}
		id := formless.Call(t, "run_code", code).Want(t, tools.Denied, "--url http://127.0.0.1:").Meta.Question
		if listed, shown := operator(append([]string{"approve"}, way...)...), operator(append([]string{"approve", id, "--yes"}, way...)...); !strings.Contains(listed, "Let this code") || !strings.Contains(shown, "x + 1") {
			t.Errorf("the list is %s, and the question %s", listed, shown)
		}
		formless.Call(t, "run_code", code).Want(t, tools.OK, "42")
	}
	operator("trifecta", "reset", "--subject", "alice")
	if old.Call(t, "run_code", harness.Args{"code": "1"}).Want(t, tools.OK); len(old.Questions()) != 1 {
		t.Error("the mark outlived its reset")
	}

	for _, id := range regexp.MustCompile(`"jti": ?"([^"]+)"`).FindAllStringSubmatch(operator("token", "list", "--json"), -1) {
		operator("token", "revoke", id[1])
	}
	for _, s := range replicas {
		if reply := s.Post(t, front.Token, "{}"); !strings.Contains(reply.Body, "revoked") {
			t.Errorf("a revoked token got %+v", reply)
		}
	}
}
