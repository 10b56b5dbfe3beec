package e2e

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cofferdam/internal/base/dirlock"
	"cofferdam/internal/dev/harness"
	"cofferdam/internal/host/audit"
	"cofferdam/tools"
)

func TestAHomeThatFails(t *testing.T) {
	root := t.TempDir()
	must(t, os.WriteFile(filepath.Join(root, "a.txt"), []byte("private"), 0o600))
	s := harness.HTTP(t, harness.Options{Args: []string{root}, Config: "version = 1\n[audit]\nmax_size = \"4MiB\"\n"})
	s.WaitReady(t)
	c, read := s.Connect(t), harness.Args{"path": filepath.Join(root, "a.txt")}
	readyz := func(t *testing.T, status int, says string) {
		t.Helper()
		harness.Eventually(t, "/readyz says "+says, func() bool {
			r := s.Get(t, "/readyz", "")
			return r.Status == status && strings.Contains(r.Body, says) && !strings.Contains(r.Body, s.Home.Dir)
		})
	}

	t.Run("damaged keys", func(t *testing.T) {
		path := filepath.Join(s.Home.Dir, "issuer", "keys.json")
		must(t, errors.Join(os.Rename(path, path+".aside"), os.WriteFile(path, []byte("{"), 0o600)))
		readyz(t, http.StatusServiceUnavailable, "token keys")
		s.WaitLog(t, "keys.json is damaged")
		must(t, os.Rename(path+".aside", path))
		readyz(t, http.StatusOK, "ready")
	})

	// To this server, a lock held here is the same as one held by a stopped server.
	t.Run("a held lock", func(t *testing.T) {
		unlock, err := dirlock.Exclusive(t.Context(), filepath.Join(s.Home.Dir, "audit"))
		must(t, err)
		if r := s.Post(t, "", "{}"); r.Status != http.StatusUnauthorized {
			t.Errorf("with no token: %+v", r)
		}
		s.Get(t, "/readyz", "")
		c.Call(t, "read_file", read).Want(t, tools.Error, "audit log")
		readyz(t, http.StatusServiceUnavailable, "audit log")
		unlock()
		c.Call(t, "read_file", read).Want(t, tools.OK, "private")
		readyz(t, http.StatusOK, "ready")
	})

	t.Run("a damaged private mark", func(t *testing.T) {
		marks, err := filepath.Glob(filepath.Join(s.Home.Dir, "trifecta", "*.json"))
		must(t, errors.Join(err, os.WriteFile(marks[0], []byte("{"), 0o600)))
		for _, want := range []string{"Removed a damaged record", "nothing to forget"} {
			if out := s.Home.Run(t, "trifecta", "reset", "--subject", "local"); out.Code != 0 || !strings.Contains(out.Stdout, want) {
				t.Errorf("want %q, got %+v", want, out)
			}
		}
	})

	t.Run("one subject fills its share of the log", func(t *testing.T) {
		greedy := s.Connect(t, harness.Token(s.Home.Token(t, "--subject", "greedy")))
		padded := harness.Args{"language": "bash", "code": "#" + strings.Repeat("\x7f", 64<<10)}
		for range 2 {
			greedy.Call(t, "run_code", padded).Want(t, tools.OK)
		}
		greedy.Call(t, "run_code", padded).Want(t, tools.Busy, "share of the audit log", "audit.max_size")
		c.Call(t, "run_code", padded).Want(t, tools.OK)
		readyz(t, http.StatusOK, "ready")
		auditRun(t, s.Home, "verify", 0)
	})
}

func TestAuditReadsSeveralLogs(t *testing.T) {
	parent, home := t.TempDir(), harness.NewHome(t)
	for _, name := range []string{"one", "two"} {
		log, err := audit.Open(filepath.Join(parent, name), audit.Config{})
		must(t, err)
		call := audit.Call{CallID: name, Session: &audit.Session{Name: "work", ID: "s1", Step: 1}}
		must(t, errors.Join(log.Finish(audit.Record{Call: call, Outcome: "ok"}), log.Close()))
	}
	dir, two := "--dir "+parent, filepath.Join(parent, "two")
	auditRun(t, home, dir, 0, "LOG", "/one ", "/two ")
	auditRun(t, home, dir+" --json --last 1", 0, `{"log":"`+two+`","v":1,`)
	auditRun(t, home, dir+" show one --session", 0, "Calls     2", "log "+two)
	auditRun(t, home, dir+" verify", 0, two)
	must(t, os.RemoveAll(filepath.Join(two, "audit")))
	auditRun(t, home, dir+" verify", 1, "is intact", "FAILED")
	auditRun(t, home, "--dir "+home.Dir, 1, "no audit log")
}

func TestRevokingOnAFullDisk(t *testing.T) {
	home := harness.NewHome(t)
	const script = `
		"$0" token new >/dev/null
		id=$("$0" token list | awk 'NR == 2 { print $1 }')
		head -c 2M /dev/zero >"$COFFERDAM_HOME/filler" && exit 9
		"$0" token new && exit 9
		"$0" token revoke "$id"
		"$0" token list`
	cmd := exec.CommandContext(t.Context(), "bwrap", "--dev-bind", "/", "/", "--size", "1048576", "--tmpfs", home.Dir, "sh", "-ec", script, harness.Binary(t))
	cmd.Env = home.Command(t).Env
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), " revoked ") {
		t.Errorf("%v: %s", err, out)
	}
}

func TestTokenListIsSafeToPrint(t *testing.T) {
	const root = "/data/\u202e\u009b\u3164x"
	home := harness.NewHome(t)
	home.Token(t, "--root", root)
	asJSON := home.Run(t, "token", "list", "--json").Stdout
	var listed struct{ Roots []string }
	must(t, json.Unmarshal([]byte(asJSON), &listed))
	if both := asJSON + home.Run(t, "token", "list").Stdout; strings.ContainsAny(both, "\u202e\u009b\u3164") || !slices.Equal(listed.Roots, []string{root}) {
		t.Errorf("printed %q", both)
	}
}
