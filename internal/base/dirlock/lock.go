package dirlock

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Lock waits for as long as it takes to have a folder to itself. It makes the
// folder if need be.
func Lock(path string) (unlock func(), err error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	return acquire(path, unix.LOCK_EX, 0)
}

// LockWithin locks a folder that exists, and gives up on a holder that takes
// longer than patience. How is unix.LOCK_EX or unix.LOCK_SH.
func LockWithin(path string, how int, patience time.Duration) (unlock func(), err error) {
	return acquire(path, how|unix.LOCK_NB, patience)
}

func acquire(path string, how int, patience time.Duration) (unlock func(), err error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	unlock = func() {
		// A child between fork and exec shares the lock, so closing is not enough.
		_ = unix.Flock(fd, unix.LOCK_UN)
		_ = unix.Close(fd)
	}
	start := time.Now()
	for pause := 20 * time.Microsecond; ; pause = min(2*pause, time.Millisecond) {
		err := unix.Flock(fd, how)
		if err == nil {
			return unlock, nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) || time.Since(start) > patience {
			unlock()
			return nil, fmt.Errorf("lock %s, which another process may be holding: %w", path, err)
		}
		time.Sleep(pause)
	}
}
