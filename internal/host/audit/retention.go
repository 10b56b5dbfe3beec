package audit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"
)

// expire deletes the oldest files while their last line is past its time. Age is
// read from a line that the key vouches for: going by a name or a modification
// time would let anyone have a file deleted and the deletion signed.
func (l *Log) expire() error {
	defer l.space.release()
	home := l.chain.home
	segments, _, err := home.segments()
	if err != nil {
		return err
	}
	cutoff := l.config.Now().Add(-time.Duration(l.config.Keep))
	var expired link
	for _, file := range segments {
		if file.day.Add(24 * time.Hour).After(cutoff) {
			break
		}
		last, err := home.lastLink(file, l.chain.seen.Load().key)
		if errors.Is(err, fs.ErrNotExist) {
			continue // another server got there first
		} else if err != nil {
			return err
		}
		if last.time.After(cutoff) {
			break
		}
		if last.seq > expired.seq {
			expired = last
		}
	}
	if expired.seq == 0 {
		return nil
	}
	return l.chain.update(context.Background(), func(s *txn) error { return s.dropThrough(expired, l.config.Keep.String()) })
}

// dropThrough signs for a deletion, and syncs that, before it deletes.
func (s *txn) dropThrough(last link, keep string) error {
	if last.seq >= s.First {
		reason := fmt.Sprintf("lines %d to %d, the last written %s, are older than %s", s.First, last.seq, stamp(last.time), keep)
		if err := s.note(EventRetention, reason); err != nil {
			return err
		}
		s.First = last.seq + 1
		if err := s.commit(); err != nil {
			return err
		}
		if err := errors.Join(s.home.syncSegment(s.checkpoint), s.sector.Sync()); err != nil {
			return err
		}
	}
	segments, _, err := s.home.segments()
	for _, file := range segments {
		if file.first < s.First && file.name != s.File {
			err = errors.Join(err, os.Remove(s.home.segment(file.name)))
		}
	}
	return err
}
