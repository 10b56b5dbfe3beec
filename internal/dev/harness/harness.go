// Package harness runs the real binary for tests: its commands, its server on
// either transport, and a real MCP client. It trusts the checkout that it is
// part of. Whatever it starts ends with the test.
//
//	c := harness.Stdio(t, harness.Options{Args: []string{dir}}).Connect(t)
//	c.Call(t, "read_file", harness.Args{"path": "notes.txt"}).Want(t, tools.OK, "first line")
package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// Patience bounds every wait. It allows for a snapshot to be built on a busy
// machine.
const Patience = 5 * time.Minute

// Binary is the path of cofferdam, with cofferdam-guest beside it. They are
// built once, unless COFFERDAM_TEST_BIN names a folder that holds them.
func Binary(t testing.TB) string {
	t.Helper()
	dir, err := binaries()
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(dir, "cofferdam")
}

var binaries = sync.OnceValues(func() (string, error) {
	if dir := os.Getenv("COFFERDAM_TEST_BIN"); dir != "" {
		return filepath.Abs(dir)
	}
	module, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the checkout: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(module)))
	if out, err := exec.Command("make", "-C", root, "build").CombinedOutput(); err != nil {
		return "", fmt.Errorf("make build: %w\n%s", err, out)
	}
	return filepath.Join(root, "bin"), nil
})

// Eventually waits until done reports true, and fails the test if it never does.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for end := time.Now().Add(Patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
