package writes

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/roots"
)

// A picture is all that is under a folder, by relative path: "folder", "-> target",
// or a file's mode and content, as in "644 text".
type picture map[string]string

// A rig is a writable folder, top/w, with a home and something to damage beside it.
type rig struct {
	*testing.T
	top, dir, home string
	store          *Store
	// late is what the store has put on record by itself.
	late []audit.Record
}

func newRig(t *testing.T, files picture) *rig {
	t.Helper()
	top, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	r := rigAt(t, top, t.TempDir())
	r.put(picture{".": "folder", "../outside/f": "644 outside"})
	r.put(files)
	return r
}

func rigAt(t *testing.T, top, home string) *rig {
	r := &rig{T: t, top: top, dir: top + "/w", home: home}
	r.restart()
	return r
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r *rig) restart() {
	r.store = Open(r.home, time.Now, slog.New(slog.DiscardHandler), func(record audit.Record) error {
		r.late = append(r.late, record)
		return nil
	})
}

func parse(entry string) (roots.State, []byte) {
	var mode fs.FileMode
	first, rest, _ := strings.Cut(entry, " ")
	switch first {
	case "":
		return roots.State{}, nil
	case "folder":
		return roots.State{Type: roots.Folder}, nil
	case "->":
		return roots.State{Type: roots.Link, Target: rest}, nil
	}
	fmt.Sscanf(first, "%o", &mode)
	return File([]byte(rest), mode), []byte(rest)
}

// put changes the folder as a person would.
func (r *rig) put(files picture) {
	r.Helper()
	for name, entry := range files {
		path := filepath.Join(r.dir, name)
		must(r.T, os.MkdirAll(filepath.Dir(path), 0o755))
		switch state, data := parse(entry); state.Type {
		case roots.Folder:
			must(r.T, os.MkdirAll(path, 0o755))
		case roots.Link:
			must(r.T, os.Symlink(state.Target, path))
		case roots.Regular:
			must(r.T, errors.Join(os.WriteFile(path, data, state.Mode), os.Chmod(path, state.Mode)))
		default:
			must(r.T, os.RemoveAll(path))
		}
	}
}

func (r *rig) look() picture {
	r.Helper()
	p := picture{}
	must(r.T, filepath.Walk(r.top, func(path string, info fs.FileInfo, err error) error {
		name, _ := filepath.Rel(r.dir, path)
		if err != nil || name == "." || name == ".." {
			return err
		}
		if target, err := os.Readlink(path); err == nil {
			p[name] = "-> " + target
		} else if info.IsDir() {
			p[name] = "folder"
		} else {
			data, _ := os.ReadFile(path)
			p[name] = fmt.Sprintf("%o %s", info.Mode().Perm(), data)
		}
		return nil
	}))
	return p
}

// want compares the writable folder, and checks what is beside it.
func (r *rig) want(want picture) {
	r.Helper()
	want = maps.Clone(want)
	want["../outside"], want["../outside/f"] = "folder", "644 outside"
	if got := r.look(); !maps.Equal(got, want) {
		r.Fatalf("the files are\n%.2000q\nwant\n%.2000q", got, want)
	}
}

func (r *rig) writer() *roots.Writer {
	guard, err := roots.NewGuard(roots.Config{}, []string{r.home}, "")
	must(r.T, err)
	set, _ := guard.Roots([]string{r.dir})
	return set.Writer()
}

// changes proposes what a box would, which knows no folders. An empty entry is a removal.
func (r *rig) changes(files picture) (changes []Change) {
	now := r.look()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		c := Change{Path: filepath.Join(r.dir, name), Name: name}
		if now[name] != "folder" {
			c.Before, _ = parse(now[name])
		}
		c.After, c.Data = parse(files[name])
		changes = append(changes, c)
	}
	return changes
}

func (r *rig) plan(files picture) *Plan {
	r.Helper()
	plan, err := NewPlan(r.writer(), r.changes(files))
	must(r.T, err)
	return plan
}

func (r *rig) apply(plan *Plan) string {
	r.Helper()
	id := uuid.NewString()
	must(r.T, r.store.Apply(r.Context(), id, plan))
	return id
}

func (r *rig) undo(id string) error {
	_, plan, err := r.store.Reverse(r.Context(), id)
	if err != nil {
		return err
	}
	return r.store.Apply(r.Context(), uuid.NewString(), plan)
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one with %q", err, text)
	}
}
