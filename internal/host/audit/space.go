package audit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"cofferdam/internal/base/units"
)

// measureEvery is how soon a server notices what others wrote or deleted.
const measureEvery = 2 * time.Second

// A FullError refuses a call before it has run, since its record would not fit.
// Its text is fit for the caller.
type FullError struct {
	// Share says that the log has room, but not for this subject.
	Share bool
}

func (e *FullError) Error() string {
	what := "the audit log has no room for this call"
	if e.Share {
		what = "this subject's calls have filled its share of the audit log"
	}
	return what + "; the operator can raise audit.max_size, lower audit.keep or free disk space"
}

// space shares out the room in the log, and never makes any by deleting. A writer
// may add to what it holds while that is less than what is still free. So one
// alone stops at half, n together at n/(n+1), and a newcomer finds room.
//
// What a writer holds is counted by each server, from its start. The room is
// measured on disk.
type space struct {
	chain *chain
	limit int64
	keep  time.Duration

	mu       sync.Mutex
	room     int64
	measured time.Time
	holdings map[writer]*holding
}

// A writer is a subject. The zero writer stands for all refusals together.
type writer struct{ issuer, subject string }

// A holding is what one writer has in the log, by UTC day, oldest first.
type holding struct {
	total int64
	days  []dayBytes
}

type dayBytes struct {
	day   time.Time
	bytes int64
}

// admit returns a *FullError unless w's holding, with n bytes more, would be at
// most 1/part of the room then left.
func (s *space) admit(w writer, n, part int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.refresh(); err != nil {
		return err
	}
	var held int64
	if h := s.holdings[w]; h != nil {
		held = h.total
	}
	if allowed := (s.room - n) / part; held+n > allowed {
		return &FullError{Share: n <= allowed}
	}
	return nil
}

// charge counts n bytes that w has written.
func (s *space) charge(w writer, n int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h, today := s.holdings[w], s.chain.now().UTC().Truncate(oneDay)
	if h == nil {
		h = &holding{}
		s.holdings[w] = h
	}
	if len(h.days) == 0 || !h.days[len(h.days)-1].day.Equal(today) {
		h.days = append(h.days, dayBytes{day: today})
	}
	h.days[len(h.days)-1].bytes += n
	h.total += n
	s.room -= n
}

// release gives back the days that retention has passed.
func (s *space) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	cutoff := s.chain.now().Add(-s.keep - oneDay)
	for w, h := range s.holdings {
		for len(h.days) > 0 && !h.days[0].day.After(cutoff) {
			h.total, h.days = h.total-h.days[0].bytes, h.days[1:]
		}
		if len(h.days) == 0 {
			delete(s.holdings, w)
		}
	}
}

func (s *space) refresh() error {
	now := s.chain.now()
	if now.Sub(s.measured).Abs() < measureEvery {
		return nil
	}
	size, err := s.chain.home.sizeFrom(s.chain.latest().Capped)
	if err != nil {
		return err
	}
	s.room, s.measured = s.limit-size, now
	// A file system that does not tell its size says zero.
	var disk unix.Statfs_t
	if unix.Statfs(s.chain.home.folder(), &disk) == nil && disk.Blocks > 0 {
		s.room = min(s.room, int64(disk.Bavail)*disk.Bsize)
	}
	return nil
}

// sizeFrom adds up the file that holds line first, and those after it.
func (p place) sizeFrom(first int64) (size int64, err error) {
	segments, _, err := p.segments()
	for i, file := range segments {
		if i+1 < len(segments) && segments[i+1].first <= first {
			continue
		}
		info, err := os.Stat(p.segment(file.name))
		if err == nil {
			size += info.Size()
		} else if !errors.Is(err, fs.ErrNotExist) {
			return 0, err
		}
	}
	return size, err
}

// usualCall is about what a short call's two lines take.
const usualCall = int64(2 * units.KiB)

// full returns an error if not even a new subject's short call would fit.
func (s *space) full() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.refresh(); err != nil || s.room >= 2*usualCall {
		return err
	}
	return fmt.Errorf("%s has reached audit.max_size (%s), or its disk is full: %w", s.chain.home.folder(), units.Size(s.limit), &FullError{})
}
