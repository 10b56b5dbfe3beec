package environment

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"cofferdam/internal/base/units"
)

// storeVersion is that of the files below. It is part of every key, so those of another
// version are never used, and go with age.
const storeVersion = 1

// The bounds of a store. Past either, the environments that were used longest ago go.
const (
	MaxTotal = 16 * units.GiB
	MaxIdle  = 30 * 24 * time.Hour
)

// The files of one key. The packed one is share-locked while it is in use, and the
// partial one is locked by whoever is building it. The other's time is the last use.
const packedExt, aboutExt, partialExt = ".erofs", ".json", ".part"

// A Store is a folder of environments, which several processes may share.
type Store struct {
	dir  string
	now  func() time.Time
	most int64
}

// NewStore returns the store in a cache folder.
func NewStore(cache string, now func() time.Time) *Store {
	if abs, err := filepath.Abs(cache); err == nil {
		cache = abs
	}
	return &Store{dir: filepath.Join(cache, "environments"), now: now, most: int64(MaxTotal)}
}

func (s *Store) path(key, ext string) string { return filepath.Join(s.dir, key+ext) }

// An Environment stays on disk until it is closed.
type Environment struct {
	Key string
	// Path is that of an EROFS file, which is never written again.
	Path string
	// Built says that it was not there when it was asked for.
	Built bool

	lock *os.File
}

// Close lets the environment be removed.
func (e *Environment) Close() { _ = e.lock.Close() } // nothing was written

// open returns fs.ErrNotExist if the store lacks the key.
func (s *Store) open(key string) (*Environment, error) {
	file, err := lock(s.path(key, packedExt), os.O_RDONLY, unix.LOCK_SH)
	if err != nil {
		return nil, err
	}
	_ = os.Chtimes(s.path(key, aboutExt), s.now(), s.now()) // then it only goes sooner
	return &Environment{Key: key, Path: file.Name(), lock: file}, nil
}

// lock returns fs.ErrNotExist too for a file that lost its name before the lock was had.
func lock(name string, flag, how int) (*os.File, error) {
	file, err := os.OpenFile(name, flag, 0o600)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(file.Fd()), how)
	}
	held, _ := file.Stat()
	if named, _ := os.Stat(name); err == nil && !os.SameFile(held, named) {
		err = fs.ErrNotExist
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// publish gives a partial file, which the caller has locked, its place.
func (s *Store) publish(key string, partial *os.File, projects []Project) error {
	about, _ := json.Marshal(Info{Version: storeVersion, Projects: projects}) // plain values
	if err := errors.Join(partial.Sync(), partial.Chmod(0o444), os.WriteFile(s.path(key, aboutExt), about, 0o600)); err != nil {
		return err
	}
	return errors.Join(os.Chtimes(s.path(key, aboutExt), s.now(), s.now()), os.Rename(partial.Name(), s.path(key, packedExt)))
}

// Info describes a stored environment.
type Info struct {
	Version  int        `json:"version"`
	Projects []Project  `json:"projects"`
	Key      string     `json:"-"`
	Size     units.Size `json:"-"`
	Used     time.Time  `json:"-"`
}

// List has the one that was used last first.
func (s *Store) List() (infos []Info) {
	for _, key := range s.keys(packedExt) {
		packed, err := os.Stat(s.path(key, packedExt))
		if err != nil {
			continue
		}
		info := Info{Key: key, Size: units.Size(packed.Size()), Used: packed.ModTime()}
		if about, err := os.Stat(s.path(key, aboutExt)); err == nil {
			text, _ := os.ReadFile(s.path(key, aboutExt))
			info.Used, _ = about.ModTime(), json.Unmarshal(text, &info) // it only describes
		}
		infos = append(infos, info)
	}
	slices.SortFunc(infos, func(a, b Info) int { return cmp.Or(b.Used.Compare(a.Used), strings.Compare(a.Key, b.Key)) })
	return infos
}

func (s *Store) keys(ext string) (keys []string) {
	entries, _ := os.ReadDir(s.dir) // then there are none to be had
	for _, entry := range entries {
		if key, ok := strings.CutSuffix(entry.Name(), ext); ok {
			keys = append(keys, key)
		}
	}
	return keys
}

// Pruned is what was removed from a store, and how many were kept for being in use.
type Pruned struct {
	Removed, InUse int
	Bytes          int64
}

// Prune removes every environment that is not in use.
func (s *Store) Prune() (Pruned, error) { return s.sweep(0) }

// Remove takes one out. A box that has mounted it keeps it.
func (s *Store) Remove(key string) error {
	return errors.Join(os.Remove(s.path(key, packedExt)), os.Remove(s.path(key, aboutExt)))
}

// sweep removes what killed builds left, what is too old, and what is past that room.
func (s *Store) sweep(room int64) (pruned Pruned, err error) {
	remove := func(name string, others ...string) (removed bool) {
		file, lockErr := lock(name, os.O_RDONLY, unix.LOCK_EX|unix.LOCK_NB)
		if lockErr != nil {
			return false
		}
		defer file.Close()
		if info, err := file.Stat(); err == nil {
			pruned.Bytes += info.Size()
		}
		for _, other := range others {
			_ = os.Remove(other) // it only describes
		}
		err = errors.Join(err, os.Remove(name))
		return true
	}
	for _, key := range s.keys(partialExt) {
		remove(s.path(key, partialExt))
	}
	for _, info := range s.List() {
		switch room -= int64(info.Size); {
		case room >= 0 && s.now().Sub(info.Used) <= MaxIdle:
		case remove(s.path(info.Key, packedExt), s.path(info.Key, aboutExt)):
			pruned.Removed++
		default:
			pruned.InUse++
		}
	}
	return pruned, err
}
