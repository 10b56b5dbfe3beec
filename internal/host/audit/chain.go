package audit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// A chain is this process's way into the files. It keeps none of them open: a
// line written to a file that had been deleted or replaced would be no record.
type chain struct {
	home     place
	boot     string
	rotateAt int64
	now      func() time.Time
	log      *slog.Logger

	// latch guards key, last and stored.
	latch latch
	key   key
	// last is the newest checkpoint seen, and stored its bytes, which spare
	// checking the signature again when no other server has written since.
	last   checkpoint
	stored []byte

	// seen is replaced by each holder of the lock, for those who must not wait.
	seen atomic.Pointer[snapshot]
	// failure is a failed sync that no caller has heard of yet.
	failure atomic.Pointer[error]
	// stalled says that the last wait for the lock ran out while nobody here had it.
	stalled, closed atomic.Bool
}

type snapshot struct {
	checkpoint checkpoint
	key        key
}

// A txn is a hold on the lock, and the checkpoint as it is being changed.
type txn struct {
	*chain
	checkpoint
	sector *os.File
}

// update is the one way that lines are added or files deleted.
func (c *chain) update(ctx context.Context, change func(*txn) error) error {
	return c.hold(ctx, unix.O_RDWR|unix.O_CREAT, func(s *txn) error {
		if err := s.load(); err != nil {
			return err
		}
		if err := s.settle(); err != nil {
			return err
		}
		return change(s)
	})
}

// latest is the newest checkpoint seen. There is one once the log is open.
func (c *chain) latest() checkpoint { return c.seen.Load().checkpoint }

// recognize takes up a stored checkpoint if it is true and no older than the last.
func (s *txn) recognize(stored []byte) bool {
	if s.key.private == nil {
		return false
	}
	if s.stored == nil || !bytes.Equal(stored, s.stored) {
		c, err := parseCheckpoint(stored, s.key)
		if err != nil || c.Head.Seq < s.last.Head.Seq {
			return false
		}
		s.last, s.stored = c, stored
	}
	s.checkpoint = s.last
	return true
}

// load reads the checkpoint, and restarts the chain if there is no true one.
func (s *txn) load() error {
	stored, err := readSector(s.sector)
	if err != nil || s.recognize(stored) {
		return err
	}
	// The key has not been read yet, or another server has replaced a lost one.
	s.stored = nil
	if s.key, err = readKey(s.home.key()); errors.Is(err, fs.ErrNotExist) {
		return s.begin()
	} else if err != nil || s.recognize(stored) {
		return err
	}
	switch _, err := parseCheckpoint(stored, s.key); {
	case err == nil:
		return s.restart("the checkpoint was put back to an older one")
	case errors.Is(err, errNoCheckpoint), errors.Is(err, errFalseCheckpoint):
		return s.restart(err.Error())
	default:
		return err
	}
}

// begin makes the key. It is saved after the first checkpoint, so that a key
// without a checkpoint always means that one was removed.
func (s *txn) begin() (err error) {
	if s.key, err = newKey(); err != nil {
		return err
	}
	segments, _, err := s.home.segments()
	if err != nil {
		return err
	}
	if len(segments) > 0 || s.last.Head.Seq > 0 {
		err = s.restart("the key is missing")
	} else {
		s.checkpoint = checkpoint{First: 1, Head: origin()}
		err = s.rotate()
	}
	if err == nil {
		err = s.key.save(s.home.key())
	}
	if err != nil {
		s.key = key{}
	}
	return err
}

// append adds a line and signs for it.
func (s *txn) append(event Event, body []byte) error {
	now := s.now()
	current, _ := parseSegment(s.File)
	full := s.Head.Size > 0 && s.Head.Size+int64(len(body)) > s.rotateAt
	if full || now.Before(current.day) || now.Sub(current.day) >= oneDay {
		if err := s.rotateOn(now); err != nil {
			return err
		}
	}
	if err := s.put(now, event, body); err != nil {
		return err
	}
	return s.commit()
}

// put writes a line that the checkpoint does not cover yet.
func (s *txn) put(now time.Time, event Event, body []byte) error {
	f, err := openFile(s.home.segment(s.File), unix.O_WRONLY|unix.O_APPEND|unix.O_CREAT)
	if err != nil {
		return err
	}
	defer f.Close()
	line, head := sealLine(s.key, s.Head, now, event, body)
	if _, err := f.Write(line); err != nil {
		// If this fails as well, the next writer finds a torn line and drops it.
		_ = f.Truncate(s.Head.Size)
		return err
	}
	s.Head = head
	return nil
}

func (s *txn) commit() error {
	s.V, s.Boot, s.Capped = formatVersion, s.boot, cmp.Or(s.Capped, s.Head.Seq+1)
	stored, err := s.sign(s.key)
	if err != nil {
		return err
	}
	if _, err := s.sector.WriteAt(stored, 0); err != nil {
		return err
	}
	s.last, s.stored = s.checkpoint, stored
	return nil
}

func (s *txn) rotate() error { return s.rotateOn(s.now()) }

// rotateOn names the next file, which the next line makes. It syncs, so that no
// power cut can leave the checkpoint naming an older file.
func (s *txn) rotateOn(now time.Time) error {
	if s.File != "" {
		if err := s.home.syncSegment(s.checkpoint); err != nil {
			return err
		}
	}
	s.File = segmentName(s.Head.Seq+1, now)
	s.Head.Size = 0
	s.Synced = s.Head
	if err := s.commit(); err != nil {
		return err
	}
	return s.sector.Sync()
}
