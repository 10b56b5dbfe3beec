// Package workspace keeps the host's side of a box's copy of files: what went in,
// and what the code has made of it. It trusts package roots for what may be read.
// It does not trust the agent's report, which cannot name a place on the host or
// say what the host had there.
package workspace

import (
	"maps"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"cofferdam/internal/host/roots"
	"cofferdam/internal/wire"
)

// A Workspace is what one box has been given. Its zero value is that of a new box.
// It serves one Transfer at a time, and holds nothing that must be closed.
type Workspace struct {
	// mu guards the copies, which Change.Applied may update at any time.
	mu     sync.Mutex
	copies map[string]*copied // by path in the box
	// sources are where on the host the named files and folders are.
	sources map[string]bool
}

// A copied is the host's state of one path, as last seen.
type copied struct {
	hostPath string
	state    wire.State
	version  roots.Version
	// linked marks what stands in for a link, and all below it.
	linked bool
	// untold marks a state that came from the box, whose agent has yet to hear so.
	untold bool
}

// Sources returns the host's paths of all that was ever named for the box.
func (w *Workspace) Sources() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Keys(w.sources))
}

// place returns what the host has at a path in the box, and where. It is false for
// a path that was not brought in and is in no folder that was.
func (w *Workspace) place(name string) (hostPath string, state wire.State, ok bool) {
	if c := w.copies[name]; c != nil {
		return c.hostPath, c.state, true
	}
	for dir := name; dir != "."; {
		dir = path.Dir(dir)
		if c := w.copies[dir]; c != nil && c.state.Kind == wire.Folder {
			return filepath.Join(c.hostPath, below(name, dir)), wire.State{}, true
		}
	}
	return "", wire.State{}, false
}

// below returns a path in the box relative to a folder above it.
func below(name, dir string) string {
	if dir == "." {
		return name
	}
	return name[len(dir)+1:]
}
