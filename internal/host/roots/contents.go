package roots

import (
	"context"
	"errors"
	"math"
	"slices"

	"cofferdam/internal/wire"
)

// A Stream is the regular files below a folder, as entries for a box to read.
type Stream struct {
	*wire.EntryStream
	selection *Selection
	masks     bool
}

// Contents returns the files below a folder that a listing shows, by their paths
// from it, less links, .git and what git ignores. The Stream must be closed.
func (f *File) Contents(ctx context.Context) (*Stream, error) {
	if !f.Info.Dir {
		return nil, about(f.Path, invalid("it is a file, not a folder"))
	}
	c := newSelector(f.set, budget{MaxEntries, math.MaxInt64}, math.MaxInt64)
	defer c.keepPlace()()
	c.searching = true
	// Rules from above the folder are for paths from its root.
	rootPath, _ := c.holding(f.Path)
	top := Item{Path: relative(f.Path, rootPath), HostPath: f.Path, State: wire.State{Kind: wire.Folder}, Version: Version{id: f.id}}
	err := c.addNamed(ctx, top, scope{})
	if c.Omitted.Cut = errors.Is(err, errFull); ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil && !c.Omitted.Cut {
		return nil, about(f.Path, err)
	}

	s := &c.Selection
	s.searched = true
	for _, name := range c.ignored {
		s.Omitted.Ignored = append(s.Omitted.Ignored, name.path)
	}
	s.Items = slices.DeleteFunc(s.Items, func(it *Item) bool { return it.Kind != wire.Regular })
	if top.Path != "." {
		for _, it := range s.Items {
			it.Path = relative(it.Path, top.Path)
		}
		for _, paths := range [][]string{s.Omitted.Ignored, s.Omitted.Unreadable, s.Omitted.TooDeep, s.Omitted.Denied} {
			for i := range paths {
				paths[i] = relative(paths[i], top.Path)
			}
		}
	}
	return &Stream{wire.NewEntryStream(func(w *wire.EntryWriter) error { return s.Send(ctx, w, s.Items, func(*Item) {}) }), s, f.Masks()}, nil
}

// Paths returns where on the host the files are, for the audit record.
func (s *Stream) Paths() []string { return HostPaths(s.selection.Items) }

// Omitted closes the stream, and returns what it lacked.
func (s *Stream) Omitted() Omitted {
	_ = s.Close() // its reader has had the error
	return s.selection.Omitted
}

// Masks is false if `allow` lifts the masking for the whole folder.
func (s *Stream) Masks() bool { return s.masks }

// Masked closes the stream, and returns the files in which credentials were replaced.
func (s *Stream) Masked() []Masked {
	_ = s.Close() // its reader has had the error
	return s.selection.Masked
}

// HostPaths returns where the regular files among items are.
func HostPaths(items []*Item) (paths []string) {
	for _, it := range items {
		if it.Kind == wire.Regular {
			paths = append(paths, it.HostPath)
		}
	}
	return paths
}
