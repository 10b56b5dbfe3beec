package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

const tokenHello = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}`

func tokenRecord(t *testing.T, home *harness.Home, subject string) auth.Minted {
	t.Helper()
	for line := range strings.Lines(home.Run(t, "token", "list", "--json").Stdout) {
		var m auth.Minted
		if json.Unmarshal([]byte(line), &m) == nil && m.Subject == subject {
			return m
		}
	}
	t.Fatalf("token list has no token of %s", subject)
	return auth.Minted{}
}

func TestTokenCommands(t *testing.T) {
	home := harness.NewHome(t)
	out := home.Run(t, "token", "new")
	if !regexp.MustCompile(`^eyJ[\w-]+\.[\w-]+\.[\w-]+\n$`).MatchString(out.Stdout) || out.Stderr != "" {
		t.Fatalf("token new printed more than a JWT: %+v", out)
	}
	m := tokenRecord(t, home, "local")
	if m.Expires.Sub(m.Issued) != 24*time.Hour || strings.Join(m.Scopes, " ") != "run_code fetch_url read_file" {
		t.Errorf("the defaults are %+v", m)
	}
	home.Token(t, "--subject", "task", "--ttl", "10m", "--scope", "read_file", "--root", "sub,folder", "--host", "example.com")
	here, _ := os.Getwd()
	if task := tokenRecord(t, home, "task"); strings.Join(append(task.Roots, task.Hosts...), " ") != filepath.Join(here, "sub,folder")+" example.com" {
		t.Errorf("the narrowed token is %+v", task)
	}

	for _, step := range []struct {
		args, says string
		ok         bool
	}{
		{"list", m.ID + `\s+local\s+active`, true},
		{"new --scope admin", "the scopes are run_code", false},
		{"new --scope=", "empty", false},
		{"new --subject=", "empty", false},
		{"new --host=", "--host", false},
		{"new --host https://example.com/", "--host", false},
		{"new --ttl soon", "like 30s", false},
		{"new --ttl 0", "above zero", false},
		{"revoke 1234", "token list", false},
		{"revoke " + out.Stdout, "not a token's ID", false},
		{"revoke --outside 1234", "Revoked", true},
		{"revoke " + m.ID, "Revoked", true},
		{"list", m.ID + `\s+local\s+revoked`, true},
		{"rotate", "within 24h", true},
		{"list", `task\s+active`, true},
		{"rotate --grace 0", "no longer work", true},
		{"list", `task\s+rotated`, true},
	} {
		got := home.Run(t, append([]string{"token"}, strings.Fields(step.args)...)...)
		if (got.Code == 0) != step.ok || !step.ok && got.Stdout != "" || !regexp.MustCompile(step.says).MatchString(got.Stdout+got.Stderr) {
			t.Errorf("token %s: %+v", step.args, got)
		}
	}
}

func TestTokensHoldOnEveryServerOfAHome(t *testing.T) {
	home := harness.NewHome(t)
	alice := home.Token(t, "--subject", "alice")
	file := filepath.Join(t.TempDir(), "token")
	renew := func(token string) {
		if err := os.WriteFile(file, []byte(token+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	renew(alice)
	web := harness.HTTP(t, harness.Options{Home: home})
	pipe := harness.Stdio(t, harness.Options{Home: home, Env: []string{"COFFERDAM_TOKEN_FILE=" + file}})
	// both sends the token to both servers; an empty refusal means that it works.
	both := func(token, refusal string) {
		t.Helper()
		renew(token)
		pipe.Send(t, tokenHello)
		response := web.Post(t, token, tokenHello)
		for _, reply := range []string{pipe.Receive(t), response.Body} {
			if strings.Contains(reply, "serverInfo") != (refusal == "") || !strings.Contains(reply, refusal) {
				t.Errorf("want the refusal %q, got %s", refusal, reply)
			}
		}
		if (response.Status == http.StatusUnauthorized) != (refusal != "") {
			t.Errorf("the status is %d", response.Status)
		}
	}

	both(alice, "")
	both(harness.NewHome(t).Token(t), "another home")
	both(home.Token(t, "--ttl", "1ns"), "`cofferdam init` again renews it")
	home.Run(t, "token", "revoke", tokenRecord(t, home, "alice").ID)
	both(alice, "revoked")
	both(web.Token, "")
	home.Run(t, "token", "rotate", "--grace", "0")
	both(web.Token, "rotated")
	both(home.Token(t), "")

	web.Stop(t)
	pipe.Stop(t)
	written := home.AuditText(t)
	if !strings.Contains(written, "revoked") || strings.Contains(written+web.Log()+pipe.Log(), alice[len(alice)-40:]) {
		t.Errorf("want the refusal on record, and the token nowhere:\n%s", written)
	}
}

func TestTokenScopesAndOriginsOverHTTP(t *testing.T) {
	root := t.TempDir()
	s := harness.HTTP(t, harness.Options{Args: []string{"--allow-origin", "https://app.example.com", root}})
	reader := s.Home.Token(t, "--subject", "reader", "--scope", "read_file")
	c := s.Connect(t, harness.Token(reader))
	if listed := c.Tools(t); len(listed) != 1 || !*listed["read_file"].Annotations.ReadOnlyHint {
		t.Errorf("the tools are %v", listed)
	}
	c.Call(t, "read_file", harness.Args{"path": root}).Want(t, tools.OK)

	denied := s.Post(t, reader, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"run_code","arguments":{"code":"1"}}}`)
	records := s.Home.Records(t)
	if last := records[len(records)-1]; denied.Status != http.StatusForbidden || last.Tool != "run_code" || last.Outcome != "denied" {
		t.Errorf("got %+v, and the record %+v", denied, last)
	}
	for n, c := range []struct {
		got  harness.Response
		want int
	}{
		{s.Post(t, s.Token, tokenHello, "Origin", "https://evil.test"), http.StatusForbidden},
		{s.Post(t, s.Token, tokenHello, "Origin", "https://app.example.com"), http.StatusOK},
		{s.Post(t, s.Token, tokenHello, "Host", "evil.test"), http.StatusForbidden},
		{s.Get(t, "/.well-known/oauth-protected-resource", ""), http.StatusOK},
		{s.Get(t, "/metrics", s.Token), http.StatusForbidden},
		{s.Get(t, "/metrics", s.Home.Token(t, "--scope", "metrics")), http.StatusOK},
	} {
		if c.got.Status != c.want {
			t.Errorf("request %d: want %d, got %+v", n, c.want, c.got)
		}
	}
	harness.Eventually(t, "the origin is on record", func() bool { return strings.Contains(s.Home.AuditText(t), "evil.test") })
}

func TestServeRefusesToStartUnsafely(t *testing.T) {
	for args, says := range map[string]string{
		"serve":                    "COFFERDAM_TOKEN",
		"serve --http 192.0.2.1:0": "--behind-proxy",
		// With nothing on PATH no driver can run, and none is taken in its place.
		"serve --http 127.0.0.1:0 --driver firecracker": "the firecracker driver cannot run here",
	} {
		home := harness.NewHome(t)
		home.Env = []string{"PATH=" + t.TempDir()}
		if out := home.Run(t, strings.Fields(args)...); out.Code == 0 || out.Stdout != "" || !strings.Contains(out.Stderr, says) {
			t.Errorf("%s: %+v", args, out)
		}
	}
}
