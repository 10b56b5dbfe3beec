package dirlock

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Patience is the longest wait for a lock. Holders need milliseconds, so one that
// takes this long is stopped, or its disk is.
const Patience = 5 * time.Second

// ErrHeld means that a lock was still held after Patience.
var ErrHeld = errors.New("another process has held it for too long, and may be stopped")

// Exclusive waits to have a folder to itself, and makes it if need be. It gives up
// with ErrHeld, or with ctx's error.
func Exclusive(ctx context.Context, path string) (unlock func(), err error) {
	unlock, err = acquire(ctx, path, unix.LOCK_EX)
	if !errors.Is(err, fs.ErrNotExist) {
		return unlock, err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	return acquire(ctx, path, unix.LOCK_EX)
}

// Shared is Exclusive for readers, who do not keep each other out. The folder
// must exist.
func Shared(ctx context.Context, path string) (unlock func(), err error) {
	return acquire(ctx, path, unix.LOCK_SH)
}

func acquire(ctx context.Context, path string, how int) (unlock func(), err error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	unlock = func() {
		// A child between fork and exec shares the lock, so closing is not enough.
		_ = unix.Flock(fd, unix.LOCK_UN)
		_ = unix.Close(fd)
	}
	if err := wait(ctx, fd, how); err != nil {
		unlock()
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return unlock, nil
}

// wait polls, since nothing can interrupt a blocking flock.
func wait(ctx context.Context, fd, how int) error {
	start := time.Now()
	for pause := 20 * time.Microsecond; ctx.Err() == nil; pause = min(2*pause, time.Millisecond) {
		if err := unix.Flock(fd, how|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
			return err
		}
		waited := time.Since(start)
		if waited > Patience {
			return ErrHeld
		}
		time.Sleep(max(pause, waited/100))
	}
	return ctx.Err()
}
