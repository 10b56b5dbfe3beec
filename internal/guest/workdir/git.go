package workdir

import (
	"crypto/sha1" //nolint:gosec // git's checksum of its index
	"crypto/sha256"
	"errors"
	"hash"
	"hash/maphash"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"cofferdam/internal/base/gitindex"
	"cofferdam/internal/wire"
)

// A repository is one whose index was brought in.
type repository struct {
	// staged sums up what the host's index says, less what it caches.
	staged uint64
	// hidden are the paths that git has been told not to look at.
	hidden map[string]bool
}

func (r *receiver) noteIndex(name string) {
	if rooted := "/" + name; !strings.HasSuffix(rooted, "/.git/index") && (path.Base(name) != "index" || !strings.Contains(rooted, "/.git/modules/")) {
		return
	}
	r.repositories[name] = &repository{}
	if r.lasting {
		r.repositories[name].staged = r.readIndex(name).staged(r.seed)
	}
}

// onlyRefreshed reports whether a path is an index in which nothing has been
// staged. Even git status rewrites one, and that is no edit worth keeping.
func (r *receiver) onlyRefreshed(name string) bool {
	repository := r.repositories[name]
	if repository == nil {
		return false
	}
	x := r.readIndex(name)
	return x.data != nil && x.staged(r.seed) == repository.staged
}

// hideUnlike does what `git update-index --assume-unchanged` would for the tracked
// files that were left out or stood in for. Otherwise git would show them as the
// code's doing, and `git commit -a` would delete them.
func (r *receiver) hideUnlike(name string, repository *repository) {
	const assumeUnchanged = 0x80
	x, top := r.readIndex(name), r.node(r.workTree(path.Dir(name)))
	hidden, dirty := map[string]bool{}, false
	for _, e := range x.entries {
		flags := &x.data[e.Flags]
		was := *flags
		if unlike := top.unlike(e.Path); unlike && (was&assumeUnchanged == 0 || repository.hidden[e.Path]) {
			hidden[e.Path], *flags = true, was|assumeUnchanged
		} else if !unlike && repository.hidden[e.Path] {
			*flags &^= assumeUnchanged
		}
		dirty = dirty || *flags != was
	}
	if repository.hidden = hidden; dirty {
		_ = r.rewriteIndex(name, x) // git then shows those files as deleted, which is the truth
	}
}

// workTree returns where the files of one of git's folders are. A submodule's says so in its config.
func (d *Dir) workTree(gitDir string) string {
	if path.Base(gitDir) != ".git" {
		config, _ := d.read(gitDir+"/config", 1<<20)
		_, rest, _ := strings.Cut(string(config), "\tworktree = ")
		if tree, _, _ := strings.Cut(rest, "\n"); tree != "" {
			return path.Join(gitDir, strings.Trim(tree, `"`))
		}
	}
	return path.Dir(gitDir)
}

// unlike reports whether the box lacks what the host has at a path below n.
func (n *node) unlike(name string) (leftOut bool) {
	for name := range strings.SplitSeq(name, "/") {
		if n = n.child(name); n == nil {
			return leftOut
		}
		leftOut = leftOut || n.leftOut
	}
	return n.standsIn || leftOut && n.kind() == wire.Absent
}

func (r *receiver) rewriteIndex(name string, x index) error {
	sum := x.newHash()
	body := x.data[:len(x.data)-sum.Size()]
	sum.Write(body)
	dir, err := r.parents.open(path.Dir(name))
	if err != nil {
		return err
	}
	fd, err := unix.Openat(dir, "index", unix.O_WRONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	// Git compares the index's own time with those that it caches.
	var st unix.Stat_t
	return errors.Join(unix.Fstat(fd, &st), writeAll(fd, sum.Sum(body)), unix.Close(fd),
		unix.UtimesNanoAt(dir, "index", []unix.Timespec{st.Atim, st.Mtim}, unix.AT_SYMLINK_NOFOLLOW))
}

// An index is git's. It is patched in place and not written anew, so that
// extensions unknown here are kept.
type index struct {
	data    []byte
	newHash func() hash.Hash
	entries []gitindex.Entry
}

// readIndex returns the zero index if there is none that it understands.
func (d *Dir) readIndex(name string) index {
	data, _ := d.read(name, gitindex.MaxBytes)
	return parseIndex(data)
}

func parseIndex(data []byte) index {
	switch entries, idBytes := gitindex.Parse(data); idBytes {
	case sha1.Size:
		return index{data, sha1.New, entries}
	case sha256.Size:
		return index{data, sha256.New, entries}
	}
	return index{}
}

// staged sums up each entry's path, mode, object and stage of a merge.
func (x index) staged(seed maphash.Seed) uint64 {
	const stage = 0x30
	var sum maphash.Hash
	sum.SetSeed(seed)
	for _, e := range x.entries {
		_, _ = sum.WriteString(e.Path)
		_, _ = sum.Write(x.data[e.Start+gitindex.ModeOffset:][:4])
		_, _ = sum.Write(x.data[e.Start+gitindex.StatBytes : e.Flags])
		_ = sum.WriteByte(x.data[e.Flags] & stage)
	}
	return sum.Sum64()
}

func (x index) tracks(name string) bool {
	_, found := slices.BinarySearchFunc(x.entries, name, func(e gitindex.Entry, name string) int { return strings.Compare(e.Path, name) })
	return found
}
