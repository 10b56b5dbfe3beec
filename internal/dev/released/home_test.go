//go:build compat

package released

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// sameJSON checks that each line that this tree prints holds the keys and values
// of the line of the site's maker.
func sameJSON(t *testing.T, s *site, args ...string) {
	t.Helper()
	values := func(p program) facts {
		f := facts{}
		for i, line := range strings.Split(p.run(t, s.home, args...), "\n") {
			var object map[string]any
			check(t, json.Unmarshal([]byte(line), &object))
			for key, value := range object {
				f.add("line %d of %q has %s = %v", i+1, args, key, value)
			}
		}
		return f
	}
	values(s.maker).within(t, values(current), lost)
}

func TestTokens(t *testing.T) { eachFormat(t, testTokens) }

func testTokens(t *testing.T, was program) {
	s := newSite(t, was)
	retired := s.token(t, "--subject", "retired")
	was.run(t, s.home, "token", "rotate", "--grace", "0")
	inGrace := s.token(t, "--subject", "in-grace")
	was.run(t, s.home, "token", "rotate", "--grace", "1h")
	revoked := s.token(t, "--subject", "revoked")
	s.revoke(t, "revoked")
	was.run(t, s.home, "token", "revoke", "--outside", "an-outside-id")
	narrow := s.token(t, "--root", filepath.Join(s.dir, "project/docs"), "--host", "api.example.com")
	analyst := s.token(t, "--subject", "member", "--group", "analysts")
	was.run(t, s.home, "init", "--client", "codex", "--home", filepath.Join(s.dir, "initialized"))

	sameJSON(t, s, "token", "list", "--json")
	server := s.serve(t, current)
	for name, c := range map[string]struct {
		token string
		good  bool
	}{
		"of a retired key": {retired, false}, "of a key in its grace": {inGrace, true}, "that was revoked": {revoked, false},
		"of the newest key": {narrow, true}, "minted after the upgrade": {current.run(t, s.home, "token", "new"), true},
	} {
		if server.admits(t, c.token) != c.good {
			t.Errorf("a token %s: admitted is %v", name, !c.good)
		}
	}
	for _, token := range []string{narrow, analyst} {
		server.want(t, "ok", token, "read_file", arguments{"path": s.dir + "/project/docs/guide.md"})
		server.want(t, "denied", token, "read_file", arguments{"path": s.dir + "/project/notes.txt"})
	}
	server.want(t, "denied", narrow, "fetch_url", arguments{"url": s.web.URL + "/public/page"})

	// What init wrote serves over stdio, as a client's config would start it.
	stdio := current.command(filepath.Join(s.dir, "initialized"), "serve", "--pool", "0")
	stdio.Env = append(stdio.Env, "COFFERDAM_TOKEN_FILE="+filepath.Join(s.dir, "initialized/client.token"))
	stdio.Stdin = strings.NewReader(hello + "\n")
	if out, err := stdio.Output(); err != nil || !strings.Contains(string(out), `"serverInfo"`) {
		t.Errorf("the home that init made does not serve: %v\n%s", err, out)
	}
}

func TestPrivateMark(t *testing.T) { eachFormat(t, testPrivateMark) }

func testPrivateMark(t *testing.T, was program) {
	s := newSite(t, was)
	marked, clean := s.token(t, "--subject", "marked"), s.token(t, "--subject", "clean")
	before := s.serve(t, was)
	before.want(t, "ok", marked, "read_file", arguments{"path": "notes.txt"})
	before.stop()

	// The proxy answers 404, so a fetch that is let out fails.
	server, page := s.serve(t, current), arguments{"url": "http://open.example.net/"}
	server.want(t, "failed", clean, "fetch_url", page)
	server.want(t, "denied", marked, "fetch_url", page)
	// A mark that cannot be read denies too, but is not named here.
	if out := current.run(t, s.home, "trifecta", "reset"); !strings.Contains(out, "marked") {
		t.Errorf("the reset did not find the mark: %s", out)
	}
	server.want(t, "failed", marked, "fetch_url", page)
}

func TestAuditChain(t *testing.T) { eachFormat(t, testAuditChain) }

func testAuditChain(t *testing.T, was program) {
	s := newSite(t, was)
	token := s.token(t)
	before := s.serve(t, was)
	id := before.want(t, "ok", token, "run_code", arguments{"language": "bash", "code": "echo one"}).id()
	before.admits(t, "not a token")
	before.stop()
	verdict := was.run(t, s.home, "audit", "verify")
	head := regexp.MustCompile(`(?i)head\W+([0-9a-f]{16,})`).FindStringSubmatch(verdict)
	if head == nil {
		t.Fatalf("no head in %q", verdict)
	}
	sameJSON(t, s, "audit", "verify", "--json")
	sameJSON(t, s, "audit", "--json")

	out, err := current.command(s.home, "call", "read_file", "path=.env").Output()
	if _, exited := err.(*exec.ExitError); !exited || !strings.Contains(string(out), "denied") { //nolint:errorlint // never wrapped
		t.Fatalf("the call was not denied: %v\n%s", err, out)
	}
	current.run(t, s.home, "audit", "verify", "--anchor", head[1])
	if got := current.run(t, s.home, "audit", "--json", "--outcome", "ok,denied"); strings.Count(got, "\n") != 1 {
		t.Errorf("want the call of each version, got:\n%s", got)
	}
	if got := current.run(t, s.home, "audit", "--json", "--outcome", "break,recovery"); got != "" {
		t.Errorf("the chain did not simply go on:\n%s", got)
	}
	if story := current.run(t, s.home, "audit", "show", id); !strings.Contains(story, "echo one") {
		t.Errorf("the earlier call's story lacks its code:\n%s", story)
	}
}
