package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

func TestWithdrawalEndsRunningAndQueuedCalls(t *testing.T) {
	root := folderWith(t, map[string]string{"payroll.txt": "salaries"})
	const limits = "[limits]\nconcurrent = 1\n"
	s := harness.HTTP(t, harness.Options{Config: fmt.Sprintf("roots = [%q]\n%s", root, limits)})
	// The code would sleep for longer than the test waits.
	during := func(c *harness.Client, mark string, withdraw func(tokenID string)) {
		t.Helper()
		read := harness.Args{"path": "payroll.txt"}
		tokenID := s.Home.Record(t, c.Call(t, "read_file", read).Want(t, tools.OK, "salaries").Meta.CallID).TokenID
		var calls sync.WaitGroup
		call := func(tool string, args harness.Args) {
			if got, err := c.Try(t.Context(), tool, args); err != nil || got.Meta.Outcome != tools.Denied || strings.Contains(got.Text, "salaries") {
				t.Errorf("%s: %v: %s", tool, err, got.Text)
			}
		}
		calls.Go(func() {
			call("run_code", harness.Args{"language": "bash", "code": "cat payroll.txt; sleep 999 #" + mark, "files": []string{"payroll.txt"}, "timeout_seconds": 300})
		})
		metrics := s.Home.Token(t, "--scope", "metrics")
		gauge := func(line string) func() bool {
			return func() bool { return strings.Contains(s.Get(t, "/metrics", metrics).Body, line+"\n") }
		}
		harness.Eventually(t, "the code runs", func() bool { return strings.Contains(s.Home.AuditText(t), mark) && gauge("cofferdam_pool_running 1")() })
		calls.Go(func() { call("read_file", read) })
		harness.Eventually(t, "the read is queued", gauge("cofferdam_pool_queued 1"))
		if status := s.Get(t, "/readyz", "").Status; status != http.StatusOK {
			t.Errorf("a busy server's /readyz is %d", status)
		}
		withdraw(tokenID)
		calls.Wait()
	}
	during(s.Connect(t, harness.Token(s.Home.Token(t))), "first-mark", func(id string) { s.Home.Run(t, "token", "revoke", id) })
	during(s.Connect(t), "second-mark", func(string) {
		s.Home.WriteConfig(t, limits)
		s.Signal(syscall.SIGHUP)
	})
}

func TestReadinessAndReloadsTellTheTruth(t *testing.T) {
	s := harness.HTTP(t, harness.Options{Config: "version = 1\n"})
	c := s.Connect(t)
	s.WaitReady(t)

	s.Home.WriteConfig(t, `memory = "100000GiB"`)
	s.Signal(syscall.SIGHUP)
	s.WaitLog(t, "refused the new config")
	c.Call(t, "run_code", harness.Args{"code": "1"}).Want(t, tools.OK)

	keys := filepath.Join(s.Home.Dir, "issuer", "keys.json")
	sound, err := os.ReadFile(keys)
	must(t, err)
	must(t, os.WriteFile(keys, []byte("{"), 0o600))
	harness.Eventually(t, "/readyz names the keys", func() bool {
		got := s.Get(t, "/readyz", "")
		return got.Status == http.StatusServiceUnavailable && strings.Contains(got.Body, "keys")
	})
	s.WaitLog(t, "keys.json")
	must(t, os.WriteFile(keys, sound, 0o600))
	s.WaitReady(t)
}

func TestAClientsOwnFolderCancelsTheRootsOnlyUnderNarrow(t *testing.T) {
	notes, launched := folderWith(t, map[string]string{"a.txt": "a"}), folderWith(t, nil)
	s := harness.HTTP(t, harness.Options{Config: "version = 1\n", Args: []string{"--pool", "0", notes}})
	list := func(revision string) harness.Result {
		return s.Connect(t, harness.Revision(revision), harness.Roots("file://"+launched)).Call(t, "read_file", harness.Args{"path": notes})
	}
	list(harness.Legacy).Want(t, tools.Denied, "--client-roots")
	s.Home.WriteConfig(t, `client_roots = "ignore"`)
	s.Signal(syscall.SIGHUP)
	s.WaitLog(t, "reloaded the policy")
	list(harness.Legacy).Want(t, tools.OK, "a.txt")
	list(harness.Modern).Want(t, tools.OK, "a.txt")
}
