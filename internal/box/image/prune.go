package image

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// Pruned is what Prune did.
type Pruned struct {
	// Removed and InUse count images and snapshots.
	Removed, InUse int
	Bytes          int64
}

// Prune forgets the given names. It then removes every image that has no name,
// every snapshot, and what interrupted builds left, but nothing that a running
// server uses.
func (s *Store) Prune(ctx context.Context, names []string, progress Progress) (Pruned, error) {
	for _, name := range names {
		if _, err := checkName(name); err != nil {
			return Pruned{}, err
		}
		if _, err := os.Stat(s.namePath(name)); err != nil {
			return Pruned{}, fmt.Errorf("there is no image %q; see `cofferdam image list`", name)
		}
	}
	lock, err := s.lock(ctx, progress)
	if err != nil {
		return Pruned{}, err
	}
	defer lock.Close()
	for _, name := range names {
		if err := os.RemoveAll(s.namePath(name)); err != nil {
			return Pruned{}, err
		}
	}
	pruned, err := s.removeUnnamed()
	pruned.Bytes += diskUsage(s.workDir())
	return pruned, errors.Join(err, removeTree(s.workDir()), pruned.sweep(filepath.Join(s.cache, "snapshots"), "lock", nil))
}

func (s *Store) removeUnnamed() (Pruned, error) {
	var pruned Pruned
	names, err := s.names()
	if err != nil {
		return pruned, err
	}
	named := map[string]bool{}
	for _, name := range names {
		if b, err := s.readBinding(name); err == nil {
			named[b.Digest] = true
		}
	}
	err = pruned.sweep(filepath.Join(s.dir, "sha256"), manifestFile, named)
	return pruned, err
}

// sweep removes the folders in parent, except those to keep and those whose
// lock file is held.
func (p *Pruned) sweep(parent, lockFile string, keep map[string]bool) error {
	entries, err := os.ReadDir(parent)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if entry.IsDir() && !keep[entry.Name()] {
			err = errors.Join(err, p.remove(filepath.Join(parent, entry.Name()), lockFile))
		}
	}
	return err
}

func (p *Pruned) remove(dir, lockFile string) error {
	lock, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_RDONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := flock(lock, unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		p.InUse++
		return nil
	} else if err != nil {
		return err
	}
	size := diskUsage(dir)
	if err := removeTree(dir); err != nil {
		return err
	}
	p.Removed++
	p.Bytes += size
	return nil
}

// diskUsage counts blocks, since a snapshot's memory file is sparse.
func diskUsage(dir string) int64 {
	const blockSize = 512
	var total int64
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, _ error) error {
		if info != nil {
			if stat, ok := info.Sys().(*syscall.Stat_t); ok {
				total += stat.Blocks * blockSize
			}
		}
		return nil
	})
	return total
}

// removeTree is os.RemoveAll for a tree in which a package has made folders
// read-only.
func removeTree(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}
