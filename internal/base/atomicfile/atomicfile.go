// Package atomicfile replaces files so that a reader sees the old content or the
// new, never a part. It trusts whoever can write the file's folder.
//
// It does not keep writers from overwriting each other. One that is killed leaves
// a draft beside the file, whose name starts with a dot and ends in digits.
package atomicfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Write replaces path with data, which survives a power cut.
func Write(path string, data []byte, mode fs.FileMode) error {
	return Stream(path, mode, writing(data))
}

// WriteUnsynced is Write without the wait for the disk. After a power cut the
// file may be old or empty.
func WriteUnsynced(path string, data []byte, mode fs.FileMode) error {
	return replace(path, mode, func(draft *os.File) error { return writing(data)(draft) })
}

// Stream is Write for content too large to hold. If fill fails, path is untouched.
func Stream(path string, mode fs.FileMode, fill func(io.Writer) error) error {
	err := replace(path, mode, func(draft *os.File) error {
		if err := fill(draft); err != nil {
			return err
		}
		return draft.Sync()
	})
	if err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// SyncDir makes the names in a folder survive a power cut.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func replace(path string, mode fs.FileMode, fill func(draft *os.File) error) error {
	// A rename would put a plain file in the place of /dev/null.
	if old, err := os.Stat(path); err == nil && !old.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file, and will not be replaced", path)
	}
	draft, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(draft.Chmod(mode), fill(draft), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

func writing(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}
