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

// A SyncMode says when lines are forced to disk. It only matters to a power cut
// or a kernel crash: a killed server loses nothing in either mode.
type SyncMode string

// The modes. The zero value is SyncBackground.
const (
	// SyncBackground begins a sync within syncDelay of a line, off the caller's path.
	SyncBackground SyncMode = "background"
	// SyncAlways makes each line wait for a sync, shared with those that wait with it.
	SyncAlways SyncMode = "always"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *SyncMode) UnmarshalText(text []byte) error {
	switch typed := SyncMode(text); typed {
	case SyncBackground, SyncAlways:
		*m = typed
		return nil
	}
	return fmt.Errorf("%q is not a way to sync the audit log; use background or always", text)
}

const (
	syncDelay = 200 * time.Millisecond
	// syncPatience covers the sync that is under way, and then the wait for the lock.
	syncPatience = 2 * dirlock.Patience
	// The first chores wait until the server has started.
	firstChores   = 5 * time.Second
	choreInterval = time.Minute
)

// maintain does the Log's background work until Close.
func (l *Log) maintain() {
	defer close(l.done)
	chores := time.NewTimer(firstChores)
	defer chores.Stop()
	var due <-chan time.Time
	for {
		select {
		case <-l.stop:
			return
		case <-l.dirty:
			if due == nil {
				due = time.After(syncDelay)
			}
		case <-due:
			due = nil
			l.report(l.explain(l.syncAll()))
		case <-chores.C:
			l.report(l.flushRefusals())
			l.report(l.explain(l.expire()))
			chores.Reset(choreInterval)
		}
	}
}

// syncAll syncs every line so far, and the checkpoint that says so.
func (l *Log) syncAll() error {
	latest := l.chain.latest()
	if err := l.syncThrough(latest.Head.Seq); err != nil {
		return err
	}
	return syncPath(l.chain.home.checkpoint())
}

// syncThrough returns once line seq is on disk. It holds no lock that a writer
// needs while it waits for the disk.
func (l *Log) syncThrough(seq int64) error {
	// The line is written, so its caller must hear how it fared even if it hangs up.
	ctx, cancel := context.WithTimeout(context.Background(), syncPatience)
	defer cancel()
	if err := l.syncing.take(ctx); err != nil {
		return fmt.Errorf("an earlier sync has not ended after %s", syncPatience)
	}
	defer l.syncing.give()
	before := l.chain.latest()
	if before.Synced.Seq >= seq {
		return nil
	}
	if err := l.chain.home.syncSegment(before); err != nil {
		l.chain.failure.Store(&err)
		return err
	}
	return l.chain.markSynced(ctx, before)
}

// markSynced signs that the disk has all that synced covered. It repairs nothing:
// what it cannot make sense of, it leaves for the next line to deal with.
func (c *chain) markSynced(ctx context.Context, synced checkpoint) error {
	err := c.hold(ctx, unix.O_RDWR, func(s *txn) error {
		stored, err := readSector(s.sector)
		if err != nil || !s.recognize(stored) || s.File != synced.File || s.Synced.Seq >= synced.Head.Seq {
			return err
		}
		s.Synced = synced.Head
		return s.commit()
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// syncSegment syncs the file that c names, and the name too if it is new.
func (p place) syncSegment(c checkpoint) error {
	if c.Synced.Size == 0 {
		if err := syncPath(p.folder()); err != nil {
			return err
		}
	}
	return syncPath(p.segment(c.File))
}

// syncPath has nothing to do for a file that is gone: Verify reports that.
func syncPath(path string) error {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer f.Close()
	if err := unix.Fdatasync(int(f.Fd())); err != nil {
		return &fs.PathError{Op: "sync", Path: path, Err: err}
	}
	return nil
}
