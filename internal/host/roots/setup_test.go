package roots

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A tree is a scratch folder. Tests name what is in it by relative paths.
type tree struct {
	*testing.T
	top string
}

// newTree makes each of spec: "a/" is a folder, "a -> b" a link, "a => b" a hard
// link, and anything else a file that holds its own name. A link's target may
// start with $TOP.
func newTree(t *testing.T, spec ...string) tree {
	t.Helper()
	top, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	tr := tree{t, top}
	tr.make(spec...)
	return tr
}

func (tr tree) make(spec ...string) {
	tr.Helper()
	for _, line := range spec {
		if name, target, ok := strings.Cut(line, " -> "); ok {
			tr.must(os.Symlink(tr.expand(target), tr.parentMade(name)))
		} else if name, target, ok := strings.Cut(line, " => "); ok {
			tr.must(os.Link(tr.path(target), tr.parentMade(name)))
		} else if strings.HasSuffix(line, "/") {
			tr.must(os.MkdirAll(tr.path(line), 0o700))
		} else {
			tr.write(line, line)
		}
	}
}

func (tr tree) write(name, content string) {
	tr.Helper()
	tr.must(os.WriteFile(tr.parentMade(name), []byte(content), 0o600))
}

func (tr tree) parentMade(name string) string {
	tr.must(os.MkdirAll(filepath.Dir(tr.path(name)), 0o700))
	return tr.path(name)
}

func (tr tree) must(err error) {
	tr.Helper()
	if err != nil {
		tr.Fatal(err)
	}
}

func (tr tree) path(name string) string { return filepath.Join(tr.top, name) }

func (tr tree) expand(path string) string { return strings.ReplaceAll(path, "$TOP", tr.top) }

func (tr tree) paths(names ...string) []string {
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = tr.path(name)
	}
	return paths
}

// guarded returns a Set of the given roots, with "~" standing for the tree's top.
func (tr tree) guarded(cfg Config, own []string, roots ...string) *Set {
	tr.Helper()
	guard, err := NewGuard(cfg, tr.paths(own...), tr.top)
	tr.must(err)
	set, warnings := guard.Roots(tr.paths(roots...))
	tr.must(errors.Join(warnings...))
	return set
}

func (tr tree) set(roots ...string) *Set {
	tr.Helper()
	return tr.guarded(Config{}, nil, roots...)
}

func readAll(set *Set, path string) (string, error) {
	f, err := set.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.NewSectionReader(f, 0, f.Size()))
	return string(data), err
}

func (tr tree) wantContent(set *Set, path, want string) {
	tr.Helper()
	if got, err := readAll(set, tr.expand(path)); err != nil || got != want {
		tr.Errorf("%s holds %q, %v; want %q", path, got, err, want)
	}
}

func (tr tree) wantError(set *Set, path string, kind Kind) *Error {
	tr.Helper()
	got, err := readAll(set, tr.expand(path))
	refusal := new(Error)
	if !errors.As(err, &refusal) || refusal.Kind != kind {
		tr.Errorf("%s holds %q, %v; want an error of kind %d", path, got, err, kind)
	}
	return refusal
}

func (tr tree) wantDenied(set *Set, path, rule string) *Error {
	tr.Helper()
	refusal := tr.wantError(set, path, Denied)
	if refusal.Rule != rule || !strings.Contains(refusal.Reason, rule) {
		tr.Errorf("%s: %v; want rule %s", path, refusal, rule)
	}
	return refusal
}

// listing returns the paths under a folder, joined by spaces.
func (tr tree) listing(set *Set, path string) string {
	tr.Helper()
	f, err := set.Open(tr.expand(path))
	tr.must(err)
	defer f.Close()
	var paths []string
	complete, err := f.Walk(tr.Context(), func(e Entry) bool {
		paths = append(paths, e.Path)
		return true
	})
	if err != nil || !complete {
		tr.Fatalf("walking %s: complete %v, %v", path, complete, err)
	}
	return strings.Join(paths, " ")
}

func (tr tree) wantListing(set *Set, path, want string) {
	tr.Helper()
	if got := tr.listing(set, path); got != want {
		tr.Errorf("%s lists %q, want %q", path, got, want)
	}
}
