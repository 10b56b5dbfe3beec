package e2e

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"cofferdam/fixtures/standin"
	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

func policySays(text string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, text) })
}

func TestProfilesKeepTwoSubjectsApart(t *testing.T) {
	ca, err := standin.NewCA(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	shared := standIn(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "a page for %s", r.Header.Get("X-Team"))
	}), ca)
	type member struct {
		name, root, key string
		site            *standin.Server
		client          *harness.Client
	}
	members := []*member{{name: "alice"}, {name: "bob"}}
	config := fmt.Sprintf("ca_file = %q\nignore_robots_txt = true\n", ca.File)
	var env []string
	for _, m := range members {
		m.root, m.key, m.site = folderWith(t, map[string]string{"notes.txt": "notes of " + m.name}), "key-value-of-"+m.name, standIn(t, policySays("site of "+m.name), ca)
		env = append(env, fmt.Sprintf("KEY_%s=%s", m.name, m.key))
		config += fmt.Sprintf(`
[profiles.%[1]s]
subjects = [%[1]q]
roots = [%[2]q]
allow_host = [%[3]q]
host = [{ pattern = %[4]q, headers = { X-Team = %[1]q } }]
secrets.KEY_%[1]s = { hosts = [%[3]q, %[4]q] }
`, m.name, m.root, m.site.Addr, shared.Addr)
	}
	s := harness.HTTP(t, harness.Options{Config: config, Env: env})
	for _, m := range members {
		m.client = s.Connect(t, harness.Token(s.Home.Token(t, "--subject", m.name)))
	}

	for i, me := range members {
		other, c := members[1-i], me.client
		c.Call(t, "read_file", harness.Args{"path": "notes.txt"}).Want(t, tools.OK, "notes of "+me.name)
		theirs := filepath.Join(other.root, "notes.txt")
		c.Call(t, "read_file", harness.Args{"path": theirs}).Want(t, tools.Denied)
		c.Call(t, "run_code", harness.Args{"code": "1", "files": []string{theirs}}).Want(t, tools.Denied)

		c.Call(t, "fetch_url", harness.Args{"url": me.site.URL}).Want(t, tools.OK, "site of "+me.name)
		before := other.site.Connections()
		c.Call(t, "fetch_url", harness.Args{"url": other.site.URL, "start_index": 1}).Want(t, tools.Denied)
		if other.site.Connections() != before {
			t.Errorf("%s reached the site of %s", me.name, other.name)
		}

		// By its second turn, the other subject's copy of this page is in the cache.
		c.Call(t, "fetch_url", harness.Args{"url": shared.URL, "start_index": 2}).Want(t, tools.OK, "page for "+me.name)

		if listed := c.Tools(t)["run_code"].Description; !strings.Contains(listed, me.root) || strings.Contains(listed, other.root) || strings.Contains(listed, other.name) {
			t.Errorf("%s is told:\n%s", me.name, listed)
		}
	}

	// Even with the other's placeholder in hand, only one's own becomes a key.
	alice, bob := members[0], members[1]
	placeholder := bob.client.Call(t, "run_code", harness.Args{"code": "import os; print(os.environ['KEY_bob'])"}).Want(t, tools.OK).Content()
	alice.client.Call(t, "run_code", harness.Args{"timeout_seconds": 200, "code": fmt.Sprintf(`
import os, urllib.request
assert "KEY_bob" not in os.environ
for key in os.environ["KEY_alice"], %q:
    urllib.request.urlopen(urllib.request.Request(%q, headers={"Authorization": "Bearer " + key}))
`, strings.TrimSpace(placeholder), shared.URL)}).Want(t, tools.OK)
	if !shared.Saw(alice.key) || shared.Saw(bob.key) {
		t.Errorf("the shared host saw %+v", shared.Requests())
	}

	s.Connect(t).Call(t, "read_file", harness.Args{"path": filepath.Join(alice.root, "notes.txt")}).Want(t, tools.Denied, "no roots")
}

func TestTokenForOneTaskIsNarrowerThanItsProfile(t *testing.T) {
	root, outside := folderWith(t, map[string]string{"task/a.txt": "a"}), t.TempDir()
	first, second, third := standIn(t, policySays(""), nil), standIn(t, policySays(""), nil), standIn(t, policySays(""), nil)
	s := harness.HTTP(t, harness.Options{Args: []string{"--pool=0", "--allow-host", first.Addr, "--allow-host", second.Addr, root}})
	token := s.Home.Token(t, "--ttl", "10m", "--root", filepath.Join(root, "task"), "--root", outside, "--host", first.Addr, "--host", third.Addr)
	narrow, whole := s.Connect(t, harness.Token(token)), s.Connect(t)

	narrow.Call(t, "read_file", harness.Args{"path": filepath.Join(root, "task")}).Want(t, tools.OK, "a.txt")
	narrow.Call(t, "read_file", harness.Args{"path": root}).Want(t, tools.Denied, "the token")
	narrow.Call(t, "read_file", harness.Args{"path": outside}).Want(t, tools.Denied)
	whole.Call(t, "read_file", harness.Args{"path": root}).Want(t, tools.OK)

	narrow.Call(t, "fetch_url", harness.Args{"url": first.URL}).Want(t, tools.OK)
	narrow.Call(t, "fetch_url", harness.Args{"url": second.URL}).Want(t, tools.Denied, "token-hosts")
	narrow.Call(t, "fetch_url", harness.Args{"url": third.URL}).Want(t, tools.Denied)
	if n := second.Connections() + third.Connections(); n > 0 {
		t.Errorf("%d connections were made to denied hosts", n)
	}
	whole.Call(t, "fetch_url", harness.Args{"url": second.URL}).Want(t, tools.OK)

	// The same, from the terminal.
	if out := s.Home.Run(t, "call", "read_file", "path="+root, "--url", s.URL, "--token", s.Token); out.Code != 0 || !strings.Contains(out.Stdout, "task/") {
		t.Errorf("call --url: %+v", out)
	}
	s.Home.Env = append(s.Home.Env, "COFFERDAM_TOKEN="+token)
	if out := s.Home.Run(t, "call", "read_file", "path="+root, "--url", s.Base); out.Code != 1 || !strings.Contains(out.Stdout, "the token") {
		t.Errorf("call --url with the narrow token: %+v", out)
	}
	if out := s.Home.Run(t, "call", "read_file", "path="+root, "--url", s.URL, "--token", "forged"); out.Code != 1 || !strings.Contains(out.Stderr, "token new") {
		t.Errorf("call --url with a forged token: %+v", out)
	}
}

func TestHangupReloadsThePolicyUnlessItIsBad(t *testing.T) {
	first, second := t.TempDir(), t.TempDir()
	s := harness.Stdio(t, harness.Options{Config: fmt.Sprintf("roots = [%q]", first), Args: []string{"--pool=0"}})
	c := s.Connect(t)
	readable := func(yes, no string) {
		t.Helper()
		c.Call(t, "read_file", harness.Args{"path": yes}).Want(t, tools.OK)
		c.Call(t, "read_file", harness.Args{"path": no}).Want(t, tools.Denied)
	}
	reload := func(config, logged string) {
		t.Helper()
		s.Home.WriteConfig(t, config)
		s.Signal(syscall.SIGHUP)
		s.WaitLog(t, logged)
	}
	readable(first, second)

	reload(fmt.Sprintf("roots = [%q]\nlinks = 'drop'", second), "reloaded the policy")
	readable(second, first)
	s.WaitLog(t, "take a restart")

	reload(fmt.Sprintf("roots = [%q]\nrots = []", first), "cofferdam.toml:2: unknown key")
	readable(second, first)
	reload(fmt.Sprintf("roots = [%q]\nsecret = ['UNSET_KEY=api.example']", first), "UNSET_KEY")
	readable(second, first)
	reload("", "missing or empty")
	readable(second, first)
}
