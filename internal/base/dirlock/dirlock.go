// Package dirlock locks folders: briefly, so that the processes that share one
// take turns, or for a server's life, to tell its folder from those that dead
// servers left. The kernel drops a lock with its holder, and unlike a process ID
// it holds across PID namespaces and reboots. It trusts whoever can write the
// parent folder.
package dirlock

import (
	"context"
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
		dir, err := openDir(path)
		if err == nil {
			if err = wait(context.Background(), int(dir.Fd()), unix.LOCK_EX); err != nil {
				err = &os.PathError{Op: "lock", Path: path, Err: err}
			} else if _, err = os.Stat(path); err == nil {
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
	dir, err := openDir(path)
	if err == nil {
		defer dir.Close()
		err = unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	}
	if err == nil || errors.Is(err, os.ErrNotExist) {
		remove()
	}
}

func openDir(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
}
