package roots

import (
	"context"
	"errors"
	"io"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"cofferdam/internal/base/units"

	"golang.org/x/sys/unix"
)

// MaxEntries is the most names that one listing or walk looks at. It bounds the
// time and memory that a huge tree can cost the host.
const MaxEntries = 100_000

// maxWalkBytes does the same for the paths that it yields, which may be long.
const maxWalkBytes = 16 << 20

// An Entry is one name in a folder. What a caller may not read is never one, nor
// is a link to it.
type Entry struct {
	// Path is relative to the folder that was listed. It is untrusted text.
	Path string
	// Link marks a symbolic link. Info then describes its target, or is zero if
	// there is none.
	Link bool
	Info Info

	id identity
}

// Name returns the last element of the entry's path.
func (e Entry) Name() string { return path.Base(e.Path) }

// Broken reports whether the entry is a link that leads to nothing.
func (e Entry) Broken() bool { return e.Link && e.Info == Info{} }

// String is the entry's line in a listing. It is one line, whatever the name holds.
func (e Entry) String() string {
	name := OneLine(e.Path)
	switch {
	case e.Info.Dir:
		return name + "/"
	case e.Info.Special:
		return name + "\t(FIFO, socket or device)"
	case e.Broken():
		return name + "\t(broken link)"
	}
	return name + "\t" + units.Size(e.Info.Size).String()
}

// OneLine quotes a name that could pass for several lines or columns of a listing.
func OneLine(name string) string {
	if strings.ContainsFunc(name, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Zl, unicode.Zp) }) {
		return strconv.Quote(name)
	}
	return name
}

// List returns what a folder holds, in byte order. Complete is false if that is
// more than MaxEntries.
func (f *File) List(ctx context.Context) (entries []Entry, complete bool, err error) {
	complete, err = f.Walk(ctx, func(e Entry) bool {
		entries = append(entries, e)
		return false
	})
	return entries, complete, err
}

// Walk visits what a folder holds, in byte order, and goes into each subfolder
// for which visit returns true before it goes on. It follows no link to a folder,
// and takes a subfolder that cannot be read for empty. Complete is false if it
// stopped at MaxEntries, which is sooner if paths are very long, or at MaxDepth.
func (f *File) Walk(ctx context.Context, visit func(Entry) (descend bool)) (complete bool, err error) {
	if !f.Info.Dir {
		return false, about(f.Path, invalid("it is a file, not a folder"))
	}
	w := walk{lookup: f.set.lookup(), top: f.Path, visit: visit, left: MaxEntries}
	defer w.keepPlace()()
	if err := w.folder(ctx, "", f.id); ctx.Err() != nil {
		return false, ctx.Err()
	} else if err != nil {
		return false, about(f.Path, err)
	}
	return !w.cut, nil
}

type walk struct {
	*lookup
	top   string
	visit func(Entry) bool
	left  int
	bytes int
	cut   bool
}

func (w *walk) folder(ctx context.Context, dir string, id identity) error {
	entries, err := w.entries(ctx, dir, id)
	for _, e := range entries {
		if ctx.Err() == nil && w.visit(e) && e.Info.Dir && !e.Link {
			_ = w.folder(ctx, e.Path, e.id) // unreadable, or gone: see Walk
		}
	}
	return err
}

// entries closes the folder before the walk goes deeper, so depth costs no descriptors.
func (w *walk) entries(ctx context.Context, dir string, id identity) ([]Entry, error) {
	if w.left == 0 || w.bytes > maxWalkBytes {
		w.cut = true
		return nil, nil
	}
	n, err := w.reopen(filepath.Join(w.top, dir), id)
	if err != nil {
		return nil, err
	}
	defer n.close()
	names, complete, err := w.names(n)
	if err != nil {
		return nil, err
	}
	if len(names) > 0 && w.depth(n.path) >= MaxDepth {
		w.cut = true
		return nil, tooDeep()
	}
	w.cut = w.cut || !complete || len(names) > w.left
	names = names[:min(len(names), w.left)]
	w.left -= len(names)

	var entries []Entry
	for _, name := range names {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if w.bytes += len(dir) + len(name); w.bytes > maxWalkBytes {
			w.cut = true
			break
		}
		if e, visible := w.entry(n, name); visible {
			e.Path = path.Join(dir, name)
			entries = append(entries, e)
		}
	}
	return entries, nil
}

// names returns up to MaxEntries of a folder's names, sorted and not yet judged.
func (l *lookup) names(dir *node) (names []string, complete bool, err error) {
	file, err := l.read(dir)
	if err != nil {
		return nil, false, err
	}
	defer file.Close()
	if names, err = file.Readdirnames(MaxEntries + 1); err != nil && !errors.Is(err, io.EOF) {
		return nil, false, err
	}
	slices.Sort(names)
	return names[:min(len(names), MaxEntries)], len(names) <= MaxEntries, nil
}

// entry describes one name in a folder, if a caller may know of it.
func (l *lookup) entry(dir *node, name string) (e Entry, visible bool) {
	if l.judgePath(filepath.Join(dir.path, name)) != nil {
		return e, false
	}
	st, err := statusAt(dir.fd(), name, unix.AT_SYMLINK_NOFOLLOW)
	if err != nil {
		return e, false
	}
	if st.isLink() || !st.sameMount(&dir.status) {
		e.Link = st.isLink()
		n, err := l.resolve(dir.path, name, false)
		if err != nil {
			return e, e.Link && kindOf(err) != Denied
		}
		n.close()
		st = n.status
	}
	e.Info, e.id = st.info(), st.identity()
	return e, !l.own.holds(&st)
}
