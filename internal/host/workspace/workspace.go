// Package workspace keeps the host's side of a box's copy of files: what went in,
// and what the code has made of it. It trusts package roots for what may be read.
// It does not trust the agent's report, which cannot name a place on the host or
// say what the host had there.
package workspace

import (
	"cmp"
	"context"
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
	// Confined leaves out new files beside the named ones. Set it before the first Transfer.
	Confined bool

	// mu guards the copies, which Change.Applied may update at any time.
	mu     sync.Mutex
	copies map[string]*copied // by path in the box
	// sources are where on the host the named files and folders are.
	sources map[string]bool
	// asked is what the box follows the host for, and places is as in a Selection.
	asked  []roots.Asked
	places map[string]roots.Place
	// environment and covered are as in Cover.
	environment string
	covered     func(name string) bool
}

// A copied is the host's state of one path, as last seen.
type copied struct {
	hostPath string
	state    wire.State
	version  roots.Version
	// hostTarget is that of a link which has another in the box.
	hostTarget string
	// linked marks what stands in for a link, and all below it.
	linked bool
	// untold marks a state that came from the box, whose agent has yet to hear so.
	untold bool
}

// Follows reports whether the box has been given files, so that a run which names
// none needs a Select all the same.
func (w *Workspace) Follows() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.asked) > 0
}

// Select gathers paths for a box with that disk, and all that it was given before.
func (w *Workspace) Select(ctx context.Context, set *roots.Set, paths, exclude []string, disk int64) (*roots.Selection, error) {
	w.mu.Lock()
	earlier, covered := slices.Clone(w.asked), w.covered
	w.mu.Unlock()
	selection, err := set.Select(ctx, paths, exclude, Room(disk), earlier...)
	if err == nil && covered != nil {
		selection.LeaveOut(covered)
	}
	return selection, err
}

// Sources returns the host's paths of all that was ever named for the box.
func (w *Workspace) Sources() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Keys(w.sources))
}

// place fills in where on the host a change belongs, and what is there. The path is
// empty if that is in no folder that the box was given, or was given a part of.
func (w *Workspace) place(c *Change) {
	if had := w.copies[c.Path]; had != nil {
		if c.HostPath = had.hostPath; had.state.Kind != wire.Folder {
			c.Before = had.state
			c.Before.Target = cmp.Or(had.hostTarget, c.Before.Target)
		}
		return
	}
	var nearest string
	for dir := c.Path; dir != "."; {
		dir = path.Dir(dir)
		had := w.copies[dir]
		brought := had != nil && had.state.Kind == wire.Folder
		if place, ok := w.places[dir]; brought && nearest == "" {
			nearest, c.HostPath = dir, filepath.Join(had.hostPath, below(c.Path, dir))
		} else if ok && nearest == "" {
			if nearest = dir; place.HostPath != "" {
				c.HostPath = filepath.Join(place.HostPath, below(c.Path, dir))
			}
		}
		if brought {
			return
		}
	}
	c.beside = true
}

// below returns a path in the box relative to a folder above it.
func below(name, dir string) string {
	if dir == "." {
		return name
	}
	return name[len(dir)+1:]
}
