package kept

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"cofferdam/internal/base/atomicfile"
)

// formatVersion is the "v" in the first line of a record's file. In version 1 there
// was no such line of ours: the whole file is the body, and begins with one of its own.
const formatVersion = 2

// A homeShelf keeps each record in a file, named for its owner and its ID, which is a
// call's or a question's. Any number of processes may share it.
type homeShelf struct {
	home string
	now  func() time.Time
}

// A header is the first line of a record's file. The body follows it.
type header struct {
	V       int       `json:"v"`
	Origin  Origin    `json:"origin"`
	Expires time.Time `json:"expires"`
}

func ownerDigest(owner string) string {
	sum := sha256.Sum256([]byte(owner))
	return fmt.Sprintf("%x", sum[:16])
}

func (h homeShelf) path(key Key) (string, error) {
	name := key.ID
	if id, err := uuid.Parse(name); err == nil {
		name = id.String()
	} else if _, err := hex.DecodeString(name); err != nil || key.Kind != Question {
		return "", ErrMissing
	}
	return filepath.Join(h.home, key.Kind.folder, ownerDigest(key.Owner)+"-"+name), nil
}

// Path is where in the home a record of a bare kind is, or will be.
func (s *Store) Path(key Key) string {
	path, _ := s.home.path(key) // then it cannot be committed either
	return path
}

func (h homeShelf) put(r Record) error {
	path, err := h.path(r.Key)
	if err != nil {
		return fmt.Errorf("%q is no call's ID", r.ID)
	}
	line, err := json.Marshal(header{formatVersion, r.Origin, r.Expires})
	if err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
		return err
	}
	data := r.Body
	if !r.Kind.bare {
		data = slices.Concat(line, []byte("\n"), r.Body)
	}
	if err := atomicfile.WriteUnsynced(path, data, 0o600); err != nil {
		return err
	}
	h.prune(r.Key, filepath.Base(path))
	return nil
}

func (h homeShelf) get(key Key) (Record, error) {
	path, err := h.path(key)
	if err != nil || key.Kind.bare {
		return Record{}, ErrMissing
	}
	info, err := os.Stat(path)
	var data []byte
	if err == nil {
		data, err = os.ReadFile(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return Record{}, ErrMissing
	} else if err != nil {
		return Record{}, err
	}
	line, body, _ := bytes.Cut(data, []byte("\n"))
	var head header
	switch err := json.Unmarshal(line, &head); {
	case err != nil:
		return Record{}, fmt.Errorf("%s is damaged", path)
	case head.V == 1:
		head.Origin.Private, head.Expires, body = true, info.ModTime().Add(key.Kind.Life), data
	case head.V != formatVersion:
		return Record{}, fmt.Errorf("%s has format %d, and this version of cofferdam reads up to format %d", path, head.V, formatVersion)
	}
	return Record{Key: key, Origin: head.Origin, Expires: head.Expires, Size: int64(len(body)), Body: body}, nil
}

func (h homeShelf) remove(key Key) {
	if path, err := h.path(key); err == nil {
		_ = os.Remove(path) // or else pruning will
	}
}

// prune holds a kind's folder to its bounds, but spares the file that was just written.
func (h homeShelf) prune(key Key, newest string) {
	dir := filepath.Join(h.home, key.Kind.folder)
	entries, _ := os.ReadDir(dir) // what cannot be listed cannot be pruned
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	shares := make([]share, len(files))
	for i, file := range files {
		owner, _, _ := strings.Cut(file.Name(), "-")
		shares[i] = share{owner: owner, size: file.Size(), lapsed: h.now().Sub(file.ModTime()) > key.Kind.Life}
	}
	for i, goes := range key.Kind.overflow(shares, ownerDigest(key.Owner)) {
		if goes && files[i].Name() != newest {
			_ = os.Remove(filepath.Join(dir, files[i].Name())) // tried again next time
		}
	}
}
