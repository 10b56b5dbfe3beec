// Package snapshot caches folders of files that are slow to make and shared by
// many boxes. It trusts the cache's owner: its checksums find damage, not forgery.
//
// The cache holds:
//
//	snapshots/KEY/manifest.json  each file's checksum, and how it looked when summed
//	snapshots/KEY/lock           held shared by whoever uses the folder
//	snapshots.lock               one byte of it is locked while a key is being made
package snapshot

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A Recipe says which snapshot is wanted and how to make it.
type Recipe struct {
	// Key lists everything that the files depend on.
	Key []string
	// Build fills an empty folder.
	Build func(dir string) error
	// Suspect has every byte of a cached copy checked.
	Suspect bool
	// Waiting is called if another process is making the same snapshot.
	Waiting func()
}

// A Snapshot is a sound folder, kept from pruning until Close.
type Snapshot struct {
	dir      string
	lock     *os.File
	manifest manifest
}

// Open returns the cached snapshot, after making it if it is missing or damaged.
// Any number of processes may do so at once.
func Open(ctx context.Context, cache string, recipe Recipe) (*Snapshot, error) {
	key := sha256.Sum256([]byte(strings.Join(recipe.Key, "\x00")))
	dir := filepath.Join(cache, "snapshots", hex.EncodeToString(key[:12]))
	if s, err := use(dir, recipe.Suspect); err == nil {
		return s, nil
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return nil, err
	}
	building, err := lockKey(ctx, filepath.Dir(dir)+".lock", int64(binary.BigEndian.Uint32(key[:])), recipe.Waiting)
	if err != nil {
		return nil, err
	}
	defer building.Close()
	if s, err := use(dir, recipe.Suspect); err == nil {
		return s, nil
	}
	evict(filepath.Dir(dir))
	return build(dir, recipe.Build)
}

// Path is where one of the files is.
func (s *Snapshot) Path(name string) string { return filepath.Join(s.dir, name) }

// Check fails if a file has been touched since Open. It costs a stat for each.
func (s *Snapshot) Check() error {
	if !s.manifest.untouched(s.dir) {
		return fmt.Errorf("the snapshot in %s has changed on disk", s.dir)
	}
	return nil
}

// Close lets the snapshot be pruned.
func (s *Snapshot) Close() error { return s.lock.Close() }

func use(dir string, suspect bool) (*Snapshot, error) {
	lock, err := hold(dir)
	if err != nil {
		return nil, err
	}
	m, err := readManifest(dir, suspect)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	now := time.Now()
	_ = os.Chtimes(dir, now, now) // for evict, which can do without
	return &Snapshot{dir: dir, lock: lock, manifest: m}, nil
}

func hold(dir string) (*os.File, error) {
	lock, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_SH|unix.LOCK_NB); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// build publishes the folder by renaming it, so that nobody sees it half made.
func build(dir string, fill func(string) error) (_ *Snapshot, err error) {
	draft := dir + draftSuffix
	if err := errors.Join(os.RemoveAll(draft), os.Mkdir(draft, 0o700)); err != nil {
		return nil, err
	}
	defer os.RemoveAll(draft)
	s := &Snapshot{dir: dir}
	if s.lock, err = hold(draft); err != nil {
		return nil, err
	}
	if err = fill(draft); err == nil {
		s.manifest, err = writeManifest(draft)
	}
	if err == nil {
		err = errors.Join(os.RemoveAll(dir), os.Rename(draft, dir))
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

const draftSuffix = ".draft"

const (
	// lockPoll is how often a waiter tries again. A blocking lock could not be cancelled.
	lockPoll = 100 * time.Millisecond
	// lockPatience is several times what making a snapshot takes.
	lockPatience = 5 * time.Minute
)

func lockKey(ctx context.Context, path string, key int64, waiting func()) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, lockPatience,
		fmt.Errorf("another process has held %s for %v; if it is stopped, continue or end it", path, lockPatience))
	defer cancel()
	for tries := 0; ; tries++ {
		err := unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: key, Len: 1})
		if err == nil {
			return file, nil
		}
		if !errors.Is(err, unix.EAGAIN) {
			return nil, errors.Join(err, file.Close())
		}
		if tries == 0 && waiting != nil {
			waiting()
		}
		select {
		case <-ctx.Done():
			return nil, errors.Join(context.Cause(ctx), file.Close())
		case <-time.After(lockPoll):
		}
	}
}

// kept is how many snapshots stay cached beyond those in use. Each upgrade of
// the agent, the image or the VMM outdates one.
const kept = 8

// evict removes the drafts of killed builders, and the snapshots used longest ago.
func evict(parent string) {
	entries, _ := os.ReadDir(parent)
	var dirs []os.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			dirs = append(dirs, info)
		}
	}
	slices.SortFunc(dirs, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for i, info := range dirs {
		if i < kept && !strings.HasSuffix(info.Name(), draftSuffix) {
			continue
		}
		dir := filepath.Join(parent, info.Name())
		if lock, err := os.Open(filepath.Join(dir, "lock")); err == nil {
			if unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
				_ = os.RemoveAll(dir)
			}
			_ = lock.Close()
		}
	}
}
