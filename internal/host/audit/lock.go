package audit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"cofferdam/internal/base/dirlock"
)

const (
	// briefPatience is for the lines of refusals, which need no token or no quota.
	briefPatience = time.Second
	// stalledPatience is for the same, once a wait has shown the log to be stalled.
	stalledPatience = 10 * time.Millisecond
)

var errStalled = errors.New("its lock is held and nothing is being written: another server on this home may be stopped, or the disk may hang")

// A latch is a mutex whose waiters can give up.
type latch chan struct{}

func (l latch) take(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l latch) give() { <-l }

// briefly returns a context for a wait that a stranger can ask for.
func (c *chain) briefly() (context.Context, context.CancelFunc) {
	if c.stalled.Load() {
		return context.WithTimeout(context.Background(), stalledPatience)
	}
	return context.WithTimeout(context.Background(), briefPatience)
}

// hold takes the lock and opens the checkpoint with flags. One deadline covers
// the wait for this process's writers and for other processes'.
func (c *chain) hold(ctx context.Context, flags int, use func(*txn) error) error {
	ctx, cancel := context.WithTimeout(ctx, dirlock.Patience)
	defer cancel()
	before := c.seen.Load()
	err := c.latch.take(ctx)
	if err == nil {
		defer c.latch.give()
		err = c.lockAndUse(ctx, flags, use)
	}
	if timedOut := errors.Is(err, context.DeadlineExceeded) || errors.Is(err, dirlock.ErrHeld); timedOut && c.seen.Load() == before {
		c.stalled.Store(true)
		return fmt.Errorf("%s: %w", c.home.folder(), errStalled)
	}
	return err
}

func (c *chain) lockAndUse(ctx context.Context, flags int, use func(*txn) error) error {
	if c.closed.Load() {
		return errClosed
	}
	if flags&unix.O_CREAT == 0 {
		if _, err := os.Stat(c.home.folder()); err != nil {
			return err
		}
	}
	unlock, err := dirlock.Exclusive(ctx, c.home.folder())
	if err != nil {
		return err
	}
	defer unlock()
	defer func() {
		c.seen.Store(&snapshot{c.last, c.key})
		c.stalled.Store(false)
	}()
	sector, err := openFile(c.home.checkpoint(), flags)
	if err != nil {
		return err
	}
	defer sector.Close()
	return use(&txn{chain: c, sector: sector})
}

// openFile skips os.OpenFile's attempt to poll the file, which doubles its cost.
func openFile(path string, flags int) (*os.File, error) {
	fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}
