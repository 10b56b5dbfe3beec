// Package dirlock locks folders: briefly, so that the processes that share one
// take turns, or for a server's life, to tell its folder from those that dead
// servers left. The kernel drops a lock with its holder, and unlike a process ID
// it holds across PID namespaces and reboots. It trusts whoever can write the
// parent folder.
package dirlock

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Claim makes a folder, which is the caller's until it closes the file.
func Claim(path string) (*os.File, error) {
	for {
		if err := os.Mkdir(path, 0o700); err != nil {
			return nil, err
		}
		dir, err := openLocked(path, unix.LOCK_EX)
		if err == nil {
			if _, err = os.Stat(path); err == nil {
				return dir, nil
			}
			_ = dir.Close()
		}
		// A sweep may remove the folder in the instant before it is locked.
		if !errors.Is(err, os.ErrNotExist) {
			return nil, err
		}
	}
}

// IfAbandoned calls remove if path is missing or nobody has a claim on it.
func IfAbandoned(path string, remove func()) {
	dir, err := openLocked(path, unix.LOCK_EX|unix.LOCK_NB)
	if err == nil {
		defer dir.Close()
	}
	if err == nil || errors.Is(err, os.ErrNotExist) {
		remove()
	}
}

func openLocked(path string, how int) (*os.File, error) {
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(dir.Fd()), how); err != nil {
		_ = dir.Close()
		return nil, &os.PathError{Op: "lock", Path: path, Err: err}
	}
	return dir, nil
}
