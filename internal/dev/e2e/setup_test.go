package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cofferdam/fixtures/standin"
	"cofferdam/internal/box/proctree"
	"cofferdam/internal/dev/harness"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// folderWith makes a folder of the given files. Content that starts with "-> "
// makes a symbolic link.
func folderWith(t *testing.T, files map[string]string) string {
	t.Helper()
	top, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	for name, content := range files {
		path := filepath.Join(top, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		if target, ok := strings.CutPrefix(content, "-> "); ok {
			must(t, os.Symlink(target, path))
		} else {
			must(t, os.WriteFile(path, []byte(content), 0o600))
		}
	}
	return top
}

// script reads a program from testdata.
func script(t *testing.T, name string) string {
	t.Helper()
	code, err := os.ReadFile("testdata/" + name)
	must(t, err)
	return string(code)
}

// standIn serves handler on loopback until the test ends, over TLS if ca is not nil.
func standIn(t *testing.T, handler http.Handler, ca *standin.CA) *standin.Server {
	t.Helper()
	s, err := standin.Serve(handler, ca)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

// descendants lists the living processes under a server.
func descendants(s *harness.Server) []proctree.Process {
	return slices.DeleteFunc(proctree.Descendants(s.PID), gone)
}

func gone(was proctree.Process) bool {
	p, exists := proctree.Read(was.PID)
	return !exists || p.State == 'Z'
}
