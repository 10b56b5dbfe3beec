package state

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"cofferdam/internal/base/atomicfile"
)

const (
	// fileVersion is the "v" of every file that this package keeps.
	fileVersion = 1
	// reserveSize is the space set aside for revoking on a full disk. It is given up
	// a step at a time, for the folder to grow by, which takes two blocks at most.
	reserveSize, reserveStep = 32 << 10, 8 << 10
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
	if r.reserved() < reserveSize && os.MkdirAll(dir, 0o700) == nil {
		// Zeros would take no room on a file system that compresses.
		filler := make([]byte, reserveSize)
		rand.Read(filler)
		_ = atomicfile.WriteUnsynced(r.reserve(), filler, 0o600)
	}
	return r
}

func (r *revocationFiles) reserve() string { return filepath.Join(r.dir, ".reserve") }

func (r *revocationFiles) reserved() int64 {
	info, err := os.Lstat(r.reserve())
	if err != nil {
		return 0
	}
	return info.Size()
}

func (r *revocationFiles) path(id string) string { return filepath.Join(r.dir, digest(id)+".json") }

func (r *revocationFiles) Revoke(ctx context.Context, id string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := os.MkdirAll(r.dir, 0o700); err != nil {
		return err
	}
	path := r.path(id)
	if err := r.create(path); err != nil {
		return err
	}
	// The content is a courtesy, which must not use up what the reserve gave.
	data, err := json.Marshal(revocation{V: fileVersion, ID: id, Time: r.now().UTC()})
	if err == nil && r.reserved() == reserveSize {
		_ = atomicfile.Write(path, append(data, '\n'), 0o600)
	}
	return atomicfile.SyncDir(r.dir)
}

// create makes path exist even on a full disk. An empty file needs no block, and
// a second name for the reserve needs no inode.
func (r *revocationFiles) create(path string) error {
	for {
		f, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
		if err == nil {
			return f.Close()
		}
		if !errors.Is(err, syscall.ENOSPC) && !errors.Is(err, syscall.EDQUOT) {
			return err
		}
		if os.Link(r.reserve(), path) == nil {
			return nil
		}
		if left := r.reserved(); left == 0 || os.Truncate(r.reserve(), max(0, left-reserveStep)) != nil {
			if os.Rename(r.reserve(), path) == nil {
				return nil
			}
			return fmt.Errorf("the token is not revoked: %w; free some space and try again", err)
		}
	}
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
