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
	// Unbound is set if the directory is a bind mount, to its path on the disk itself.
	// Only there can files be renamed into it.
	Unbound string

	path string
	// owner is whose the host's files become.
	owner Owner
	seed  maphash.Seed
	top   node
	// told has the stamps of the new files that earlier surveys found.
	told map[string]stamp
	// notes are for the next report.
	notes []wire.Entry
	// verdicts are on the histories that the last stream had.
	verdicts wire.Verdicts
	// repositories are by the path of their index.
	repositories map[string]*repository
	// tips are the objects that the host's refs have led to.
	tips map[string]bool
	// commits are those last found, by git's folder.
	commits map[string]*commits
	git     Git
	// settings are those that git was last given.
	settings []wire.GitSettings
	// covered are the paths that something else is mounted over.
	covered map[string]bool
	// scratch are the other folders that code can write to, and so move files to.
	scratch []string
}

// An Owner is a user and a group, by number.
type Owner struct{ User, Group int }

// New returns a Dir that has been given nothing.
func New(path string, owner Owner, git Git, scratch ...string) *Dir {
	return &Dir{path: path, owner: owner, git: git, scratch: scratch, seed: maphash.MakeSeed(), repositories: map[string]*repository{}, tips: map[string]bool{}, covered: map[string]bool{}}
}

// Cover leaves a path out of all surveys, once something else is mounted over it.
// The host's files there would otherwise pass for deleted.
func (d *Dir) Cover(name string) { d.covered[name] = true }

// A node is what the host has said of one path.
type node struct {
	children map[string]*node
	host     wire.State
	// same and differs are stamps at which the box was found to have the host's
	// state, and not to. They spare reading the file again.
	same, differs stamp
	// likeness is how to know the host's file under another name.
	likeness likeness
	// rules and repository are git's view of a folder that was not brought in.
	rules      []byte
	repository bool
	// objects marks a folder of git's objects, whose files have no nodes.
	objects bool

	named, leadsToNamed, leftOut, standsIn bool
	// place and beside are as wire.OpPlace and wire.OpBeside.
	place, beside bool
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

// A sight is what the box has at a path. FIFOs and sockets are Absent, as to git.
type sight struct {
	wire.State // without its Sum
	stamp      stamp
	id         identity
	// journaled marks a database that has journal files, which Size and stamp cover.
	journaled bool
}

// An identity stays with a file that is renamed.
type identity uint64

func (d *Dir) look(name string) sight { return d.lookAt(unix.AT_FDCWD, d.abs(name)) }

func (d *Dir) lookAt(dir int, name string) (s sight) {
	var st unix.Statx_t
	if unix.Statx(dir, name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &st) != nil {
		return s
	}
	nano := func(t unix.StatxTimestamp) int64 { return t.Sec*1e9 + int64(t.Nsec) }
	s.stamp = stamp(maphash.Comparable(d.seed, [...]int64{int64(st.Ino), int64(st.Size), int64(st.Mode), nano(st.Mtime), nano(st.Ctime)}))
	// The time of birth tells it from a later file that has been given its inode.
	s.id = identity(maphash.Comparable(d.seed, [...]int64{int64(st.Ino), nano(st.Btime)}))
	switch st.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		s.Kind, s.Size = wire.Regular, int64(st.Size)
	case unix.S_IFDIR:
		s.Kind = wire.Folder
	case unix.S_IFLNK:
		target := make([]byte, wire.MaxPathBytes)
		n, _ := unix.Readlinkat(dir, name, target) // if it has just gone, it differs
		s.Kind, s.Target = wire.Link, string(target[:max(n, 0)])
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
	sum, ok := d.sum(name, seen)
	return ok && sum == state.Sum
}

func (d *Dir) sum(name string, seen sight) (sum [sha256.Size]byte, ok bool) {
	err := d.with(name, seen, func(content *io.SectionReader) error {
		hash := sha256.New()
		_, err := io.Copy(hash, content)
		hash.Sum(sum[:0])
		return err
	})
	return sum, err == nil
}

// abs leaves a path in a scratch folder as it is.
func (d *Dir) abs(name string) string {
	if path.IsAbs(name) {
		return name
	}
	return path.Join(d.path, name)
}

// Open opens a file that the code left, even if it has been swapped for a link or a pipe.
func Open(name string) (*os.File, error) {
	return os.OpenFile(name, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
}

// read returns a file's bytes, or false if it has more than most.
func (d *Dir) read(name string, most int64) ([]byte, bool) { return d.readSeen(name, sight{}, most) }

func (d *Dir) readSeen(name string, seen sight, most int64) (data []byte, ok bool) {
	err := d.with(name, seen, func(content *io.SectionReader) (err error) {
		if content.Size() > most {
			return unix.EFBIG
		}
		data = make([]byte, content.Size())
		_, err = io.ReadFull(content, data)
		return err
	})
	return data, err == nil
}
