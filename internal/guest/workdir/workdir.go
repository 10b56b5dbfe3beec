// Package workdir keeps a box's working directory: it puts the host's files
// there, and finds out what the code has made of them. It trusts the host's
// entries. It does not trust what is in the directory, where the code may have
// put links, and it writes through none.
package workdir

import (
	"crypto/sha256"
	"hash/maphash"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"cofferdam/internal/wire"
)

// A Dir is a working directory, and what the host has put in it.
type Dir struct {
	path string
	// owner is whose the host's files become.
	owner Owner
	seed  maphash.Seed
	top   node
	// told has the stamps of the new files that earlier surveys found.
	told map[string]stamp
	// notes are for the next report.
	notes []wire.Entry
	// repositories are by the path of their index.
	repositories map[string]*repository
}

// An Owner is a user and a group, by number.
type Owner struct{ User, Group int }

// New returns a Dir that has been given nothing.
func New(path string, owner Owner) *Dir {
	return &Dir{path: path, owner: owner, seed: maphash.MakeSeed(), repositories: map[string]*repository{}}
}

// A node is what the host has said of one path.
type node struct {
	children map[string]*node
	host     wire.State
	// same and differs are stamps at which the box was found to have the host's
	// state, and not to. They spare reading the file again.
	same, differs stamp
	// rules and repository are git's view of a folder that was not brought in.
	rules      []byte
	repository bool

	named, leadsToNamed, leftOut, standsIn bool
}

// child returns nil for a name that the host has not spoken of. So may n be.
func (n *node) child(name string) *node {
	if n == nil {
		return nil
	}
	return n.children[name]
}

func (n *node) kind() wire.EntryKind {
	if n == nil {
		return wire.Absent
	}
	return n.host.Kind
}

// node returns a path's node, which it makes if need be.
func (d *Dir) node(name string) *node {
	n := &d.top
	if name == "." {
		return n
	}
	for name := range strings.SplitSeq(name, "/") {
		next := n.children[name]
		if next == nil {
			if next = new(node); n.children == nil {
				n.children = map[string]*node{}
			}
			n.children[strings.Clone(name)] = next
		}
		n = next
	}
	return n
}

// A stamp changes whenever its file does. Code can set a file's time of
// modification back, but not that of its last change.
type stamp uint64

func (d *Dir) stamp(st *unix.Stat_t) stamp {
	return stamp(maphash.Comparable(d.seed, [...]int64{int64(st.Ino), st.Size, int64(st.Mode), st.Mtim.Nano(), st.Ctim.Nano()}))
}

// A sight is what the box has at a path. FIFOs and sockets are Absent, as to git.
type sight struct {
	wire.State // without its Sum
	stamp      stamp
}

func (d *Dir) look(name string) (s sight) {
	var st unix.Stat_t
	if unix.Lstat(d.abs(name), &st) != nil {
		return s
	}
	s.stamp = d.stamp(&st)
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		s.Kind, s.Size = wire.Regular, st.Size
	case unix.S_IFDIR:
		s.Kind = wire.Folder
	case unix.S_IFLNK:
		s.Kind = wire.Link
		s.Target, _ = os.Readlink(d.abs(name)) // if it has just gone, it differs
	default:
		return s
	}
	s.Mode = fs.FileMode(st.Mode).Perm()
	return s
}

// edited reports whether what is seen at a path differs from the host's state.
func (d *Dir) edited(name string, n *node, seen sight) bool {
	switch {
	case seen.Kind != wire.Regular || n.kind() != wire.Regular:
		return n == nil && seen.Kind != wire.Absent || n != nil && !seen.Same(n.host)
	case seen.stamp == n.same:
		return false
	case seen.stamp == n.differs || !d.holds(name, seen, n.host):
		n.differs = seen.stamp
		return true
	}
	n.same = seen.stamp
	return false
}

// holds reports whether what is seen at a path is in that state. It reads the
// file only if nothing else tells.
func (d *Dir) holds(name string, seen sight, state wire.State) bool {
	if seen.Sum = state.Sum; !seen.Same(state) || seen.Kind != wire.Regular {
		return seen.Same(state)
	}
	file, err := Open(d.abs(name))
	if err != nil {
		return false
	}
	defer file.Close()
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return err == nil && [sha256.Size]byte(sum.Sum(nil)) == state.Sum
}

func (d *Dir) abs(name string) string { return path.Join(d.path, name) }

// Open opens a file that the code left, even if it has been swapped for a link or a pipe.
func Open(name string) (*os.File, error) {
	return os.OpenFile(name, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
}

// read returns a file's bytes, or false if it has more than most.
func (d *Dir) read(name string, most int64) ([]byte, bool) {
	file, err := Open(d.abs(name))
	if err != nil {
		return nil, false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.Size() > most {
		return nil, false
	}
	content := make([]byte, info.Size())
	_, err = io.ReadFull(file, content)
	return content, err == nil
}
