package image

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// lockPoll is how often a waiter tries the lock and reads the holder's progress.
// A blocking flock could not be cancelled.
const lockPoll = 200 * time.Millisecond

// change runs do with the store locked and an empty work folder. The lock file
// carries the progress to other processes that wait for it.
func (s *Store) change(ctx context.Context, progress Progress, do func(Progress) (Image, error)) (Image, error) {
	lock, err := s.lock(ctx, progress)
	if err != nil {
		return Image{}, err
	}
	defer lock.Close()
	defer os.Truncate(lock.Name(), 0) //nolint:errcheck // Stale progress is harmless.

	// A holder that was killed has left its work behind.
	if err := removeTree(s.workDir()); err != nil {
		return Image{}, err
	}
	defer removeTree(s.workDir()) //nolint:errcheck // The next holder tries again.
	if err := errors.Join(os.Mkdir(s.workDir(), 0o700), os.Mkdir(s.outDir(), 0o755)); err != nil {
		return Image{}, err
	}
	return do(func(step string) {
		_ = os.WriteFile(lock.Name(), []byte(step), 0o644)
		progress.say("%s", step)
	})
}

func (s *Store) lock(ctx context.Context, progress Progress) (*os.File, error) {
	var lock *os.File
	err := errors.Join(os.MkdirAll(filepath.Join(s.dir, "names"), 0o755), os.MkdirAll(filepath.Join(s.dir, "sha256"), 0o755))
	if err == nil {
		lock, err = os.OpenFile(filepath.Join(s.dir, "lock"), os.O_RDWR|os.O_CREATE, 0o644)
	}
	if err != nil {
		return nil, fmt.Errorf("the cache cannot be written; choose another folder with --cache: %w", err)
	}
	var told string
	for {
		err := flock(lock, unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return lock, nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) {
			lock.Close()
			return nil, err
		}
		if step, _ := os.ReadFile(lock.Name()); len(step) > 0 && string(step) != told {
			told = string(step)
			progress.say("waiting for another process: %s", step)
		}
		select {
		case <-ctx.Done():
			lock.Close()
			return nil, ctx.Err()
		case <-time.After(lockPoll):
		}
	}
}

func flock(f *os.File, how int) error {
	for {
		err := unix.Flock(int(f.Fd()), how)
		if err == nil {
			return nil
		}
		if !errors.Is(err, unix.EINTR) {
			return &fs.PathError{Op: "flock", Path: f.Name(), Err: err}
		}
	}
}
