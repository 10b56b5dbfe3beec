package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

func TestBackgroundCallsAndLogs(t *testing.T) {
	dir, home := t.TempDir(), harness.NewHome(t)
	if err := os.WriteFile(filepath.Join(dir, "notes.txt"), []byte("old\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	// A quota of one shows that waiting for a job takes no place of its own.
	home.WriteConfig(t, "max_job = '10m'\nmax_timeout = '2m'\nlimits.concurrent = 1\n")
	token := home.Token(t, "--scope", "run_code,read_file,write_file")
	s := harness.Stdio(t, harness.Options{Home: home, Token: token, Args: harness.Heavy("--sessions", "1", "--pool", "1", "--write", dir, "--writes", "allow")})
	c := s.Connect(t)
	start := func(args harness.Args) string {
		t.Helper()
		args["session"], args["background"] = "work", true
		started := c.Call(t, "run_code", args).Want(t, tools.OK, "Started in the background")
		if !started.Meta.Running {
			t.Errorf("it is not running: %+v", started.Meta)
		}
		return started.Meta.CallID
	}
	look := func(id string, wait float64) harness.Result {
		t.Helper()
		return c.Call(t, "job", harness.Args{"call_id": id, "wait_seconds": wait})
	}
	await := func(id, text string) (last harness.Result) {
		t.Helper()
		harness.Eventually(t, "the job says "+text, func() bool {
			last = look(id, 0.3)
			return strings.Contains(last.Text, text) || !last.Meta.Running
		})
		return last
	}

	t.Run("output comes once, and cancelling keeps the session", func(t *testing.T) {
		id := start(harness.Args{"code": "import time\nkept = 42\nprint('first step')\ntime.sleep(500)", "timeout_seconds": 550})
		if got := await(id, "first step").Want(t, tools.OK, "Still running", "first step"); !got.Meta.Running || got.Meta.CallID != id {
			t.Errorf("got %+v", got.Meta)
		}
		look(id, 0).Want(t, tools.OK, "nothing since the last look")
		if c.Call(t, "job", harness.Args{"call_id": id, "cancel": true}).Want(t, tools.Error, "cancelled", "first step", "session goes on").Meta.Running {
			t.Error("it runs on")
		}
		c.Call(t, "run_code", harness.Args{"session": "work", "code": "kept"}).Want(t, tools.OK, "42")
	})

	t.Run("it ends while nobody calls, and leaves what any call does", func(t *testing.T) {
		id := start(harness.Args{"language": "bash", "files": []string{"notes.txt"}, "code": "sleep 1; seq 100000; echo new >notes.txt; echo sum >out/sum.txt; exit 3"})
		harness.Eventually(t, "the job is on record", func() bool { return strings.Contains(home.AuditText(t), `"exit_code":3`) })
		for range 2 {
			if got := look(id, 25).Want(t, tools.Failed, "exit code 3", "100000", "apply_changes"); got.Meta.Running || got.Meta.Changes != 1 || got.Meta.CallID != id {
				t.Errorf("got %+v", got.Meta)
			}
		}
		c.Call(t, "read_file", harness.Args{"path": "cofferdam://log/" + id + "/stdout", "offset": 54321, "limit": 1}).Want(t, tools.OK, "```\n54321\n```")
		c.Call(t, "read_file", harness.Args{"path": "cofferdam://out/" + id + "/sum.txt"}).Want(t, tools.OK, "sum")
		c.Call(t, "apply_changes", harness.Args{"call_id": id}).Want(t, tools.OK, "Applied 1 change")
	})

	t.Run("a result that was cut has a log", func(t *testing.T) {
		cut := c.Call(t, "run_code", harness.Args{"language": "bash", "code": "seq 50000 | sed 's/^31337$/FAILED test_31337/' >&2"}).Want(t, tools.OK)
		link := regexp.MustCompile(`cofferdam://log/[-0-9a-f]+/stderr`).FindString(cut.Text)
		c.Call(t, "read_file", harness.Args{"path": link, "find": "FAILED"}).Want(t, tools.OK, "1 line matched", "test_31337")
		if output, err := c.Read(t.Context(), link); err != nil || !strings.HasSuffix(output.Text, "\n50000\n") {
			t.Errorf("as a resource it has %d bytes: %v", len(output.Text), err)
		}
		whole := c.Call(t, "run_code", harness.Args{"language": "bash", "code": "echo short"})
		c.Call(t, "read_file", harness.Args{"path": "cofferdam://log/" + whole.Meta.CallID + "/stdout"}).Want(t, tools.Failed, "no such log")
	})

	t.Run("refusals come at once", func(t *testing.T) {
		c.Call(t, "run_code", harness.Args{"code": "1", "background": true}).Want(t, tools.Invalid, "needs session")
		c.Call(t, "run_code", harness.Args{"code": "1", "background": true, "session": "second"}).Want(t, tools.Denied, "may hold 1 session")
		c.Call(t, "run_code", harness.Args{"code": "1", "background": true, "session": "work", "timeout_seconds": 601}).Want(t, tools.Invalid, "--max-job")
		c.Call(t, "run_code", harness.Args{"code": "1", "timeout_seconds": 601}).Want(t, tools.Invalid, "background: true")
		look("unknown", 0).Want(t, tools.Failed, "no background call")
	})

	t.Run("it has a time limit", func(t *testing.T) {
		await(start(harness.Args{"code": "time.sleep(500)", "timeout_seconds": 0.5}), "Stopped").Want(t, tools.Limit, "--max-job")
	})

	t.Run("a reload withdraws it", func(t *testing.T) {
		id := start(harness.Args{"code": "time.sleep(500)"})
		home.WriteConfig(t, "version = 1\n")
		s.Signal(syscall.SIGHUP)
		harness.Eventually(t, "the job is on record", func() bool { return strings.Contains(home.AuditText(t), "withdrawn background calls") })
		if _, listed := c.Tools(t)["job"]; listed {
			t.Error("job is still listed")
		}
		look(id, 0).Want(t, tools.Invalid, "no tool")
	})
}
