//go:build interop

package interop

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"cofferdam/internal/dev/harness"
)

// node prepares a script, which finds its settings as JSON in $SETTINGS.
func node(t *testing.T, settings any, args ...string) *exec.Cmd {
	t.Helper()
	encoded, err := json.Marshal(settings)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "node", args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "SETTINGS=" + string(encoded), "NO_COLOR=1"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// runNode fails the test if the script does.
func runNode(t *testing.T, settings any, args ...string) {
	t.Helper()
	if out, err := node(t, settings, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", args[0], err, out)
	}
}
