//go:build compat

package released

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// A program is one version of cofferdam. These tests do without the harness,
// which changes with the tree and so cannot stand for a released client.
type program struct {
	name, binary, source, cache, driver string
}

var old, current program

func TestMain(m *testing.M) {
	dir, bin := os.Getenv("COFFERDAM_TEST_RELEASED"), os.Getenv("COFFERDAM_TEST_BIN")
	if dir == "" || bin == "" {
		fmt.Fprintln(os.Stderr, "Run these tests with `make compat`, which builds both versions.")
		os.Exit(2)
	}
	cache, err := os.MkdirTemp(dir, "upgraded-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
	defer os.RemoveAll(cache)
	old = program{"the released version", dir + "/src/bin/cofferdam", dir + "/src", dir + "/cache", "process"}
	current = program{"this tree", bin + "/cofferdam", "../../..", cache, cmp.Or(os.Getenv("COFFERDAM_TEST_DRIVER"), "auto")}
	m.Run()
}

// importImage gives this tree its only image: the one that the released version
// exported. So every box in these tests also shows that the export still serves.
var importImage = sync.OnceValue(func() error {
	archive := filepath.Join(filepath.Dir(old.cache), "image.tar.zst")
	if out, err := current.command(filepath.Join(current.cache, "home"), "image", "import", archive).CombinedOutput(); err != nil {
		return fmt.Errorf("image import: %w\n%s", err, out)
	}
	return nil
})

// command inherits no setting and no proxy from the test's environment.
func (p program) command(home string, args ...string) *exec.Cmd {
	cmd := exec.Command(p.binary, args...)
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "COLUMNS=100", "FLAG_KEY=value-of-the-variable",
		"COFFERDAM_HOME=" + home, "COFFERDAM_CACHE=" + p.cache, "COFFERDAM_DRIVER=" + p.driver,
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// run returns the standard output of a command that must succeed.
func (p program) run(t *testing.T, home string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := p.command(home, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s fails at %q: %v\n%s%s", p.name, args, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// facts are sentences that are true of one version.
type facts map[string]bool

func (f facts) add(format string, args ...any) { f[fmt.Sprintf(format, args...)] = true }

// addKeys adds the path of each key in decoded JSON or TOML.
func (f facts) addKeys(prefix string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			f[prefix+"."+key] = true
			f.addKeys(prefix+"."+key, inner)
		}
	case []any:
		for _, inner := range value {
			f.addKeys(prefix, inner)
		}
	}
}

// within reports each of f that is not in other. It fails on an empty f, which
// means that the way of deriving it is broken.
func (f facts) within(t *testing.T, other facts, complaint string) {
	t.Helper()
	if len(f) == 0 {
		t.Fatalf("nothing was found to compare (%s)", complaint)
	}
	for _, fact := range slices.Sorted(maps.Keys(f)) {
		if !other[fact] {
			t.Errorf("%s: %s", complaint, fact)
		}
	}
}

const lost = "no longer true"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, []byte(content), 0o600))
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}
