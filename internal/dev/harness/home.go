package harness

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"cofferdam/internal/box/driver"
	"cofferdam/internal/host/audit"
)

// A Home is a folder for keys, config and audit log. The cache is the user's
// own, so that tests share one image and snapshot.
type Home struct {
	Dir string
	// Env is added to the environment of every command and server.
	Env []string
}

// NewHome returns an empty Home.
func NewHome(t testing.TB) *Home { return &Home{Dir: t.TempDir()} }

// WriteConfig replaces cofferdam.toml.
func (h *Home) WriteConfig(t testing.TB, toml string) {
	t.Helper()
	check(t, os.WriteFile(filepath.Join(h.Dir, "cofferdam.toml"), []byte(toml), 0o600))
}

// Heavy returns the flags for a test that gives the guest minutes of emulated work,
// and is not about the box. Without KVM such a test runs on gvisor, unless
// COFFERDAM_TEST_DRIVER names a driver, as `make test-drivers` does.
func Heavy(flags ...string) []string {
	if os.Getenv("COFFERDAM_TEST_DRIVER") == "" && driver.Emulates("auto") {
		return append(flags, "--driver", "gvisor")
	}
	return flags
}

// Command prepares cofferdam to run on this home. It inherits no setting and
// no proxy from the test's environment, and dies with the test's process.
// COFFERDAM_TEST_DRIVER names the driver for tests that name none.
func (h *Home) Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(Binary(t), args...)
	inherited := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
		return strings.HasPrefix(name, "COFFERDAM_") && name != "COFFERDAM_CACHE" ||
			strings.HasPrefix(name, "OTEL_") || strings.HasSuffix(name, "_PROXY")
	})
	if name := os.Getenv("COFFERDAM_TEST_DRIVER"); name != "" {
		inherited = append(inherited, "COFFERDAM_DRIVER="+name)
	}
	cmd.Env = slices.Concat(inherited, []string{"COFFERDAM_HOME=" + h.Dir}, h.Env)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// Output is how a command ended.
type Output struct {
	Stdout, Stderr string
	Code           int
}

// Run runs a command to its end. A non-zero exit is for the test to judge.
func (h *Home) Run(t testing.TB, args ...string) Output {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := h.Command(t, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	check(t, cmd.Start())
	defer time.AfterFunc(Patience, func() { _ = cmd.Process.Kill() }).Stop()
	if err := cmd.Wait(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return Output{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// Token runs `token new` with these flags.
func (h *Home) Token(t testing.TB, flags ...string) string {
	t.Helper()
	out := h.Run(t, append([]string{"token", "new"}, flags...)...)
	if out.Code != 0 {
		t.Fatalf("token new: %s", out.Stderr)
	}
	return strings.TrimSpace(out.Stdout)
}

// AuditText is every line of the audit log, as it is on disk.
func (h *Home) AuditText(t testing.TB) string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(h.Dir, "audit", "*.jsonl"))
	check(t, err)
	var text bytes.Buffer
	for _, file := range files {
		data, err := os.ReadFile(file)
		check(t, err)
		text.Write(data)
	}
	return text.String()
}

// Records returns the audit records of finished calls.
func (h *Home) Records(t testing.TB) []audit.Record {
	t.Helper()
	var records []audit.Record
	for line := range strings.Lines(h.AuditText(t)) {
		var record audit.Record
		if json.Unmarshal([]byte(line), &record) == nil && record.Outcome != "" {
			records = append(records, record)
		}
	}
	return records
}

// Record returns the audit record of one call, which must exist.
func (h *Home) Record(t testing.TB, callID string) audit.Record {
	t.Helper()
	records := h.Records(t)
	n := slices.IndexFunc(records, func(r audit.Record) bool { return r.CallID == callID })
	if n < 0 {
		t.Fatalf("call %q has no audit record", callID)
	}
	return records[n]
}
