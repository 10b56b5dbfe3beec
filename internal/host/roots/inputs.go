package roots

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"cofferdam/internal/base/units"
	"cofferdam/internal/wire"
)

// outFolder is the folder in the working directory that code must be able to write to.
const outFolder = "out"

// Inputs are the files and folders that a call brings into its box.
type Inputs struct {
	// List and Sources go in wire.Run.Inputs and wire.Call.Sources.
	List    []wire.Input
	Sources []wire.Source
	// Paths[i] is where on the host Sources[i] is, for the audit record.
	Paths []string
	// Skipped names, by their paths in the box, the things in a folder that could
	// not be brought in. Denied ones are left out without a word. It is untrusted text.
	Skipped []string

	// One source is open at a time, so that a large folder costs one descriptor.
	mu      sync.Mutex
	lookup  *lookup
	current *source
	file    *os.File
}

// Collect gathers paths, written as for Open, each under its path relative to its
// root. Folders come with all in them that a listing shows.
func (s *Set) Collect(ctx context.Context, paths []string) (*Inputs, error) {
	c := collector{lookup: s.lookup(), items: map[string]item{}}
	for _, asked := range paths {
		f, err := c.find(asked)
		if err != nil {
			return nil, err
		}
		err = c.add(ctx, f.name, f.node, nil)
		f.close()
		if ctx.Err() != nil {
			return nil, ctx.Err()
		} else if err != nil {
			return nil, about(asked, err)
		}
	}

	in := &Inputs{lookup: c.lookup, Skipped: c.skipped}
	for _, name := range slices.Sorted(maps.Keys(c.items)) { // a folder sorts before its contents
		it := c.items[name]
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if above, ok := c.items[dir]; ok && !above.dir {
				return nil, clash(dir, above.path, it.path)
			}
		}
		input := wire.Input{Path: name, Dir: it.dir}
		if !it.dir {
			input.Source, input.Size = len(in.Sources), it.size
			in.Sources = append(in.Sources, &source{item: it, inputs: in})
			in.Paths = append(in.Paths, it.path)
		}
		in.List = append(in.List, input)
	}
	return in, nil
}

// An item is a file or folder that was judged and then closed.
type item struct {
	path string
	id   identity
	dir  bool
	size int64
}

type collector struct {
	*lookup
	items   map[string]item // by path in the box
	skipped []string
	bytes   int64
	seen    int
}

// add takes in n under the given name. Above holds the folders that led to it.
func (c *collector) add(ctx context.Context, name string, n *node, above []identity) error {
	file, err := c.read(n)
	if err != nil {
		return err
	}
	_ = file.Close() // opened only to learn that it can be

	name = strings.ToValidUTF8(name, "\ufffd") // the guest gets names as JSON
	it := item{path: n.path, id: n.identity(), dir: n.isDir()}
	if !it.dir {
		it.size = n.info().Size
	}
	earlier, taken := c.items[name]
	switch {
	case taken && earlier.id == it.id:
		return nil
	case taken && (!earlier.dir || !it.dir):
		return clash(name, earlier.path, it.path)
	case name == outFolder && !it.dir:
		return &Error{Kind: Unreadable, Reason: "a file cannot be brought in as out, which is the folder for the code's results"}
	case name == "." || name == outFolder: // these stay writable; their contents do not
	default:
		c.items[name] = it
		c.bytes += it.size
	}
	if c.bytes > wire.MaxInputBytes || len(c.items) > wire.MaxInputFiles {
		return tooLarge()
	}
	if !it.dir {
		return nil
	}
	return c.addContents(ctx, name, n, append(above, it.id))
}

func (c *collector) addContents(ctx context.Context, name string, dir *node, above []identity) error {
	names, _, err := c.names(dir)
	if err != nil {
		return err
	}
	if c.seen += len(names); c.seen >= MaxEntries {
		return tooLarge()
	}
	for _, child := range names {
		if err := ctx.Err(); err != nil {
			return err
		}
		if c.judgePath(filepath.Join(dir.path, child)) != nil {
			continue
		}
		inBox := path.Join(name, child)
		n, err := c.resolve(dir.path, child, false)
		if err == nil {
			if slices.Contains(above, n.identity()) || n.info().Special {
				c.skipped = append(c.skipped, inBox)
			} else {
				err = c.add(ctx, inBox, n, above)
			}
			n.close()
		}
		if err == nil {
			continue
		}
		switch kindOf(err) {
		case Denied:
		case Missing, Unreadable:
			c.skipped = append(c.skipped, inBox)
		case Invalid, TooLarge:
			return err
		}
	}
	return nil
}

func tooLarge() *Error {
	return &Error{Kind: TooLarge, Reason: fmt.Sprintf(
		"`files` may bring in at most %v in %d files and folders; name fewer or smaller ones",
		units.Size(wire.MaxInputBytes), wire.MaxInputFiles)}
}

// A source opens its file when it is read, and only if that is the file that was judged.
type source struct {
	item
	inputs *Inputs
}

func (s *source) Size() int64 { return s.size }

func (s *source) ReadAt(p []byte, offset int64) (int, error) {
	in := s.inputs
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.lookup == nil {
		return 0, os.ErrClosed
	}
	if in.current != s {
		in.release()
		n, err := in.lookup.reopen(s.path, s.id)
		if err != nil {
			return 0, about(s.path, err)
		}
		defer n.close()
		if in.file, err = in.lookup.read(n); err != nil {
			return 0, about(s.path, err)
		}
		in.current = s
	}
	return in.file.ReadAt(p, offset)
}

func (in *Inputs) release() {
	if in.current != nil {
		_ = in.file.Close() // nothing was written
		in.current = nil
	}
}

// Close releases the sources, which cannot be read afterwards.
func (in *Inputs) Close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.release()
	in.lookup = nil
}
