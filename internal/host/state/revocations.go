package state

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"cofferdam/internal/base/atomicfile"
)

const (
	// fileVersion is the "v" of every file that this package keeps.
	fileVersion = 1
	// reserveSize is the space set aside for revoking on a full disk: a few blocks,
	// for the folder to grow by.
	reserveSize = 32 << 10
)

// revocationFiles keeps one file for each ID. Its existence says all that a
// server needs, so one stat finds it and no process has a copy to keep fresh.
type revocationFiles struct {
	dir string
	now func() time.Time
}

// A revocation is the content of such a file, which only people read.
type revocation struct {
	V    int       `json:"v"`
	ID   string    `json:"jti"`
	Time time.Time `json:"time"`
}

// openRevocationFiles sets the reserve aside if it can. A home that is full or
// read-only must still open.
func openRevocationFiles(dir string, now func() time.Time) *revocationFiles {
	r := &revocationFiles{dir: dir, now: now}
	if _, err := os.Lstat(r.reserve()); errors.Is(err, fs.ErrNotExist) && os.MkdirAll(dir, 0o700) == nil {
		// Zeros would take no room on a file system that compresses.
		filler := make([]byte, reserveSize)
		rand.Read(filler)
		_ = atomicfile.WriteUnsynced(r.reserve(), filler, 0o600)
	}
	return r
}

func (r *revocationFiles) reserve() string { return filepath.Join(r.dir, ".reserve") }

func (r *revocationFiles) path(id string) string { return filepath.Join(r.dir, digest(id)+".json") }

func (r *revocationFiles) Revoke(ctx context.Context, id string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	data, err := json.Marshal(revocation{V: fileVersion, ID: id, Time: r.now().UTC()})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return err
	}
	path := r.path(id)
	if err = atomicfile.Write(path, append(data, '\n'), 0o600); err == nil {
		return nil
	}
	// The disk may be full. An empty file needs no block, a second name for the
	// reserve needs no inode, and the reserve's blocks let the folder grow.
	for _, attempt := range []func() error{
		func() error { return os.WriteFile(path, nil, 0o600) },
		func() error { return os.Link(r.reserve(), path) },
		func() error { return errors.Join(os.Truncate(r.reserve(), 0), os.Rename(r.reserve(), path)) },
	} {
		if failed := attempt(); failed == nil || errors.Is(failed, fs.ErrExist) {
			return atomicfile.SyncDir(r.dir)
		}
	}
	return err
}

func (r *revocationFiles) Revoked(ctx context.Context, id string) (bool, error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	_, err := os.Lstat(r.path(id))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (r *revocationFiles) Forget(ctx context.Context, id string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := os.Remove(r.path(id)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// digest makes a file name of text that an issuer chose.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}
