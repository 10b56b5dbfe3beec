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
	"syscall"
	"testing"

	"cofferdam/internal/host/config"
)

// A program is one version of cofferdam. These tests do without the harness,
// which changes with the tree and so cannot stand for a released client.
type program struct {
	name, binary, source, cache, driver string
	// These are what an earlier version writes into the manifest of a stock image.
	imageFormat int
	recipe      string
}

var (
	// first made version 1 of the issuer's files, the config, the audit log, the ledger
	// of private reads, and the manifests of images and snapshots. old is the released one.
	first, old, current program
	docs                manual
)

func TestMain(m *testing.M) {
	earlier := func(name, dir string, imageFormat int, recipe string) program {
		return program{name, dir + "/src/bin/cofferdam", dir + "/src", dir + "/cache", "process", imageFormat, recipe}
	}
	first = earlier("the first version", os.Getenv("COFFERDAM_TEST_FIRST"), 1, "45277615af7c9096")
	old = earlier("the released version", os.Getenv("COFFERDAM_TEST_RELEASED"), 2, "1bc43eaf40382c32")
	places, err := config.Locate("", os.Getenv("COFFERDAM_CACHE"))
	// No stored format depends on the driver, and this one starts quickest.
	current = program{name: "this tree", binary: os.Getenv("COFFERDAM_TEST_BIN") + "/cofferdam", cache: places.Cache, driver: cmp.Or(os.Getenv("COFFERDAM_TEST_DRIVER"), "process")}
	if err == nil {
		docs, err = readManual(old.source)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%v\nRun these tests with `make compat`, which builds each version.\n", err)
		os.Exit(2)
	}
	m.Run()
}

// eachFormat runs a test for each version that made a stored format.
func eachFormat(t *testing.T, test func(t *testing.T, was program)) {
	t.Parallel()
	for name, was := range map[string]program{"first": first, "released": old} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, was)
		})
	}
}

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

// addKeys adds the path of each key in decoded JSON that the released docs show.
func (f facts) addKeys(prefix string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			if docs.shows(key) {
				f[prefix+"."+key] = true
				f.addKeys(prefix+"."+key, inner)
			}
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
