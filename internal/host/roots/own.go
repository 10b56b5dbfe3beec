package roots

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// The cache may hold a guest image unpacked into tens of thousands of files, too
// many to look through for a call. They are known by their paths alone.
const (
	// startDepth is how far into the server's folders to look at start-up: far
	// enough for keys and logs.
	startDepth = 2
	// ownDepth reaches everything else that the server writes.
	ownDepth = 4
	// spareEntries is how many more are looked at below that, nearest first.
	spareEntries = 500
)

// ownFiles are the server's own files and folders.
type ownFiles struct {
	// paths are where they are, with and without links resolved.
	paths []string
	// atStart keeps a file recognisable after it is moved out, or is replaced
	// while a hard link to it remains.
	atStart map[identity]bool
}

func findOwnFiles(names []string) (ownFiles, error) {
	own := ownFiles{atStart: map[identity]bool{}}
	for _, name := range names {
		if name == "" {
			continue
		}
		abs, err := filepath.Abs(name)
		if err != nil {
			return own, fmt.Errorf("finding the server's own %s: %w", name, err)
		}
		own.add(abs)
		visitTree(abs, startDepth, 0, func(path string, st *status) {
			if st.isLink() { // as when a key or the config is kept with the user's dotfiles
				own.add(path)
			}
			if target, err := statusAt(unix.AT_FDCWD, path, 0); err == nil && target.identity().born != 0 {
				own.atStart[target.identity()] = true
			}
		})
	}
	return own, nil
}

func (o *ownFiles) add(abs string) {
	for _, path := range []string{abs, resolveExisting(abs)} {
		if !slices.Contains(o.paths, path) {
			o.paths = append(o.paths, path)
		}
	}
}

// resolveExisting resolves the links in as much of a path as exists.
func resolveExisting(abs string) string {
	real, err := filepath.EvalSymlinks(abs)
	if err != nil && abs != "/" {
		return filepath.Join(resolveExisting(filepath.Dir(abs)), filepath.Base(abs))
	}
	return real
}

// visitTree visits top, following it if it is a link, all that lies under it down
// to depth, and deeper folders until about spare entries more have been seen.
func visitTree(top string, depth, spare int, visit func(path string, st *status)) {
	if st, err := statusAt(unix.AT_FDCWD, top, 0); err == nil {
		visit(top, &st)
	}
	for level := []string{top}; len(level) > 0; depth-- {
		var below []string
		for _, dir := range level {
			if depth <= 0 && spare <= 0 {
				return
			}
			entries, _ := os.ReadDir(dir) // a file, or gone: nothing lies under it
			if depth <= 0 {
				spare -= len(entries)
			}
			for _, entry := range entries {
				path := filepath.Join(dir, entry.Name())
				if st, err := statusAt(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW); err == nil {
					visit(path, &st)
				}
				if entry.IsDir() {
					below = append(below, path)
				}
			}
		}
		level = below
	}
}

// holdsPath goes by name, which gives the same answer for what does not exist.
func (o *ownFiles) holdsPath(abs string) bool {
	return slices.ContainsFunc(o.paths, func(own string) bool { return within(abs, own) })
}

// An ownCheck recognises the server's files by identity. It looks at them afresh
// for each request, since keys and logs are made while the server runs.
type ownCheck struct {
	*ownFiles
	tops []status
	all  map[identity]bool
}

func (o *ownFiles) check() ownCheck {
	c := ownCheck{ownFiles: o}
	for _, path := range o.paths {
		if st, err := statusAt(unix.AT_FDCWD, path, 0); err == nil {
			c.tops = append(c.tops, st)
		}
	}
	return c
}

// holds reports whether a file is the server's own, given that the folders on the
// way to it are not. Only a hard link or a second mount can then lead to one, so
// only those cost a look through the server's folders.
func (c *ownCheck) holds(st *status) bool {
	id := st.identity()
	if c.atStart[id] {
		return true
	}
	aliased := !st.isDir() && st.Nlink > 1
	for i := range c.tops {
		top := &c.tops[i]
		if top.identity() == id {
			return true
		}
		aliased = aliased || top.identity().device == id.device && !top.sameMount(st)
	}
	if !aliased {
		return false
	}
	if c.all == nil {
		c.all = map[identity]bool{}
		for _, path := range c.paths {
			visitTree(path, ownDepth, spareEntries, func(_ string, st *status) { c.all[st.identity()] = true })
		}
	}
	return c.all[id]
}
