package auth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"cofferdam/internal/base/atomicfile"
	"cofferdam/internal/base/dirlock"
)

// storeVersion is the "v" of every file that this package keeps.
const storeVersion = 1

// readStored decodes one of the package's files.
func readStored(path string, into any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var header struct {
		V int `json:"v"`
	}
	if err := errors.Join(json.Unmarshal(data, &header), json.Unmarshal(data, into)); err != nil {
		// The decoder's own message may quote a key.
		return fmt.Errorf("%s is damaged", path)
	}
	if header.V != storeVersion {
		return fmt.Errorf("%s has format %d, and this version of cofferdam reads format %d", path, header.V, storeVersion)
	}
	return nil
}

// writeStored replaces one of the package's files, which only its owner may read.
func writeStored(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(path, append(data, '\n'), 0o600)
}

// withLock runs change while no other process on the same folder does.
func withLock(dir string, change func() error) error {
	unlock, err := dirlock.Exclusive(context.Background(), dir)
	if err != nil {
		return err
	}
	defer unlock()
	return change()
}
