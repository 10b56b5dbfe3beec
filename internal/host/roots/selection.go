package roots

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"time"

	"cofferdam/internal/base/ignore"
	"cofferdam/internal/base/sqlitefile"
	"cofferdam/internal/wire"
)

// A Selection is the files, folders and links that are to go into a box. They have
// been judged, but not opened.
type Selection struct {
	// Items has each folder before its contents.
	Items []*Item
	// Named are those that were asked for: the first Fresh by this call, and the
	// rest by earlier ones.
	Named []Item
	Fresh int
	// Asked is the earlier of the box's next Select.
	Asked []Asked
	// Of the earlier paths, the host no longer has those in Vanished. Those in
	// Unfollowed can no longer be read, or no longer fit.
	Vanished, Unfollowed []string
	// Places has the folders above the named paths, by their paths in the box.
	Places map[string]Place
	// Above has the folders above those, as far as git's rules go.
	Above   []RuledFolder
	Omitted Omitted
	// Masked are the files that Send gave stand-ins, by their paths in the box.
	Masked []Masked

	set *Set
	// searched says that the files are for a search, and not for code.
	searched bool
	// histories are the keys of those that were sent.
	histories []string
}

// Asked is a path that a caller has named.
type Asked struct {
	// Path is in the box. HostPath is absolute, and may have links in it.
	Path, HostPath string
	exclude        ignore.Rules
}

// A Place is a folder that the box has only some of.
type Place struct {
	// HostPath has no links in it. It is empty if it could be in two roots.
	HostPath string
	// Beside says that a file in it was named.
	Beside bool
}

// A RuledFolder is one that has ignore rules, or is the top of a repository.
type RuledFolder struct {
	Path       string
	Repository bool
	Rules      []byte
}

// An Item is one path of a Selection.
type Item struct {
	// Path is in the box. HostPath has no links in its folders. Both are untrusted text.
	Path, HostPath string
	// State has no Sum until it is sent.
	wire.State
	Modified time.Time
	// StandsIn marks what takes the place of a link that would not work in the box.
	StandsIn bool
	// HostTarget is that link's own, if what takes its place is a link too.
	HostTarget string
	Version    Version
	// relocated marks the config of a git folder that has another place in the box.
	relocated bool
}

// Room is what the item takes of a box's disk.
func (it *Item) Room() int64 { return RoomFor(it.State) }

// RoomFor is what a path in that state takes of a box's disk.
func RoomFor(s wire.State) int64 {
	return max(1, (min(s.Size, 1<<50)+wire.BlockBytes-1)/wire.BlockBytes) * wire.BlockBytes
}

// A Version tells whether a file has been written, without reading it.
type Version struct {
	id      identity
	changed int64
	// journals does the same for those of a database. It is zero if there are none.
	journals int64
	// fresh marks one so new that the file could change again in the same tick of
	// the file system's clock.
	fresh bool
}

// coarsestClock is FAT's.
const coarsestClock = 2 * time.Second

func versionOf(st *status) Version {
	changed := timeOf(st.Ctime)
	return Version{id: st.identity(), changed: changed.UnixNano(), fresh: time.Since(changed) < coarsestClock}
}

// Still reports whether the file is surely the same in a later version.
func (v Version) Still(later Version) bool { return v == later && !v.fresh }

// Omitted is what a folder holds and a Selection lacks, by paths in the box, which
// are untrusted text. A folder stands for all in it.
type Omitted struct {
	// Ignored is what git ignores, and Excluded what the caller ruled out.
	Ignored, Excluded []string
	// Unreadable is also what is not regular, and links that loop.
	Unreadable, TooDeep []string
	// Denied may be counted for the caller, but not named: listings hide it.
	Denied []string
	// Journals are SQLite's, whose commits are in the copy of their database.
	Journals []string
	// Git are the checkouts that came without the git folder that their .git leads to.
	Git []string
	// Cut says that the walk stopped at MaxEntries.
	Cut bool
}

// All returns the paths of every kind.
func (o Omitted) All() []string {
	return slices.Concat(o.Ignored, o.Excluded, o.Unreadable, o.TooDeep, o.Denied, o.Journals)
}

func (o *Omitted) add(path string, err error) {
	if refusal := about("", err); refusal.Kind == Denied && refusal.Rule != ruleChanged {
		o.Denied = append(o.Denied, path)
	} else {
		o.Unreadable = append(o.Unreadable, path)
	}
}

// Send writes items to a stream, with one file open at a time. It brings each
// up to date, with its Sum, and tells sent of it. A file that is not the one that was judged, or
// that turns out to be unreadable or a private key, is added to Omitted instead.
func (s *Selection) Send(ctx context.Context, w *wire.EntryWriter, items []*Item, sent func(*Item)) error {
	l := s.set.lookup()
	defer l.keepPlace()()
	items, histories := s.withAllObjects(l, items)
	for _, it := range items {
		if err := ctx.Err(); err != nil {
			return err
		}
		var content io.ReadCloser
		var gitFolder string
		var err error
		if it.Kind == wire.Regular {
			if content, gitFolder, err = s.content(l, it); err != nil {
				s.Omitted.add(it.Path, err)
				continue
			}
		}
		e := wire.Entry{Op: wire.OpPut, Path: it.Path, State: it.State, Modified: it.Modified}
		if gitFolder != "" {
			e.Op, e.Target = wire.OpObject, gitFolder
		}
		e.State, err = w.Write(e, content)
		if it.Sum = e.Sum; gitFolder != "" {
			fmt.Fprintf(histories[gitFolder].key, "%q %x\n", it.Path, it.Sum)
		}
		if content != nil {
			_ = content.Close() // nothing was written
		}
		if err != nil {
			return fmt.Errorf("bring in %s: %w", it.Path, err)
		}
		sent(it)
	}
	return s.sendHistories(l, w, histories)
}

// content returns what a box gets of a file, and its git folder if it is an object.
func (s *Selection) content(l *lookup, it *Item) (content io.ReadCloser, gitFolder string, err error) {
	if !s.searched {
		gitFolder, _ = l.gitFolderOf(it)
	}
	l.sendsObject = gitFolder != ""
	content, err = l.readItem(it)
	if l.sendsObject = false; err != nil || gitFolder != "" {
		return content, gitFolder, err
	}
	if content = s.masked(l, it, content); it.relocated {
		content = relocate(content)
	}
	return content, "", nil
}

// readItem opens a file, and brings its item up to date.
func (l *lookup) readItem(it *Item) (io.ReadCloser, error) {
	n, err := l.reopen(it.HostPath, it.Version.id)
	if err != nil {
		return nil, err
	}
	defer n.close()
	file, err := l.read(n)
	if err != nil {
		return nil, err
	}
	if it.describe(&n.status); sqlitefile.Is(file, it.Size) {
		return l.readDatabase(it, file)
	}
	return file, nil
}

func (it *Item) describe(st *status) {
	info := st.info()
	it.Mode, it.Modified, it.Version = info.Perm, info.Modified, versionOf(st)
	switch {
	case st.isDir():
		it.Kind = wire.Folder
	case st.isLink():
		it.Kind = wire.Link
	default:
		it.Kind, it.Size = wire.Regular, info.Size
	}
}

// Peek says what the host has at a path now, if it is a file or a link, with a
// file's bytes if there are at most most. Its error is a denial by the path's name,
// whether or not anything is there.
func (s *Selection) Peek(hostPath string, most int64) (state wire.State, content []byte, err error) {
	l := s.set.lookup()
	if err := l.judgePath(hostPath); err != nil {
		return state, nil, err
	}
	n, err := l.open(hostPath)
	if err != nil {
		return state, nil, nil //nolint:nilerr // whoever writes there looks again
	}
	defer n.close()
	var it Item
	switch it.describe(&n.status); {
	case it.Kind == wire.Folder:
		return state, nil, nil
	case it.Kind == wire.Link:
		it.Target, _ = readLink(n) // then it is like no other
	case it.Size <= most:
		if file, err := l.read(n); err == nil {
			defer file.Close()
			content, _ = io.ReadAll(io.LimitReader(file, it.Size)) // as above
			it.Sum = sha256.Sum256(content)
		}
	}
	return it.State, content, nil
}
