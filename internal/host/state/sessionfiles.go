package state

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"cofferdam/internal/base/atomicfile"
	"cofferdam/internal/base/dirlock"
)

// sessionFiles keeps a folder for each session, under one for its subject. The
// holder has that folder locked, so the kernel tells when it has died.
type sessionFiles struct {
	dir string
	now func() time.Time

	// held has this process's sessions by ID. Only they count towards a cap, since a
	// call cannot reach another server's.
	mu   sync.Mutex
	held map[string]Session
}

type sessionFile struct {
	V int `json:"v"`
	Session
}

const recordName, dismissalName = "session.json", "dismissed"

func (f *sessionFiles) path(s Session) string { return filepath.Join(f.dir, digest(s.Subject), s.ID) }

func (f *sessionFiles) Claim(ctx context.Context, s Session, most int) (SessionClaim, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var held []string
	for _, other := range f.held {
		if other.Issuer == s.Issuer && other.Subject == s.Subject && !other.hosted() && !s.hosted() {
			held = append(held, other.Name)
		}
	}
	if slices.Sort(held); len(held) >= most && !s.hosted() {
		return nil, &CapError{held}
	}
	if err := cmp.Or(ctx.Err(), os.MkdirAll(filepath.Dir(f.path(s)), 0o700)); err != nil {
		return nil, err
	}
	dir, err := dirlock.Claim(f.path(s))
	if err != nil {
		return nil, err
	}
	claim := sessionFolder{f, dir}
	if err := claim.Update(ctx, s); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir.Name()), dir.Close())
	}
	f.held[s.ID] = s
	return claim, nil
}

// List also removes the records that are past keeping.
func (f *sessionFiles) List(ctx context.Context, subject string) ([]Session, error) {
	subjects := []string{digest(subject)}
	if subject == "" {
		var err error
		if subjects, err = names(f.dir); err != nil {
			return nil, err
		}
	}
	var all []Session
	for _, each := range subjects {
		theirs, err := f.listFolder(ctx, filepath.Join(f.dir, each))
		if err != nil {
			return nil, err
		}
		all = append(all, theirs...)
	}
	return Prune(all, f.now(), func(s Session) { _ = os.RemoveAll(f.path(s)) }), nil
}

func (f *sessionFiles) listFolder(ctx context.Context, dir string) ([]Session, error) {
	ids, err := names(dir)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	var all []Session
	for _, id := range ids {
		path, held := filepath.Join(dir, id), true
		dirlock.IfAbandoned(path, func() { held = false })
		switch s, err := readSession(path); {
		case err != nil && !held:
			_ = os.RemoveAll(path) // the next listing tries again
		case errors.Is(err, fs.ErrNotExist): // its holder is about to write it
		case err != nil:
			return nil, err
		default:
			if !held {
				s.Ended = cmp.Or(s.Ended, HolderDied)
			}
			all = append(all, s)
		}
	}
	return all, nil
}

func (f *sessionFiles) Dismiss(ctx context.Context, s Session) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// An empty file needs no room on the disk.
	if err := os.WriteFile(filepath.Join(f.path(s), dismissalName), nil, 0o600); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func readSession(dir string) (Session, error) {
	data, err := os.ReadFile(filepath.Join(dir, recordName))
	if err != nil {
		return Session{}, err
	}
	var file sessionFile
	if json.Unmarshal(data, &file) != nil || file.V != fileVersion || file.ID != filepath.Base(dir) {
		return Session{}, fmt.Errorf("the record in %s is damaged or from another version", dir)
	}
	return file.Session, nil
}

// names lists a folder, which need not exist.
func names(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	list := make([]string, len(entries))
	for i, entry := range entries {
		list[i] = entry.Name()
	}
	return list, err
}

type sessionFolder struct {
	files  *sessionFiles
	locked *os.File
}

func (c sessionFolder) Update(ctx context.Context, s Session) error {
	data, err := json.Marshal(sessionFile{fileVersion, s})
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	return atomicfile.WriteUnsynced(filepath.Join(c.locked.Name(), recordName), data, 0o600)
}

func (c sessionFolder) Dismissed(context.Context) (bool, error) {
	_, err := os.Lstat(filepath.Join(c.locked.Name(), dismissalName))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (c sessionFolder) Release(ctx context.Context, s Session) error {
	c.files.mu.Lock()
	delete(c.files.held, s.ID)
	c.files.mu.Unlock()
	return errors.Join(c.Update(ctx, s), c.locked.Close())
}
