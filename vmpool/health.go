package vmpool

import (
	"fmt"
	"slices"
	"time"

	"cofferdam/internal/box/logonly"
	"cofferdam/internal/box/rehearse"
)

const (
	// The pause after a failure doubles from firstBackoff to longestBackoff.
	firstBackoff   = 100 * time.Millisecond
	longestBackoff = 30 * time.Second
	// One failure may be a box that someone killed. After suspectAfter in a row
	// the cached files are checked in full, and after one more callers are told
	// rather than kept waiting.
	suspectAfter = 2
	// recheckEvery further failures the files are checked again, which is costly.
	recheckEvery = 20
	// flopMemory is how long a kind whose rehearsals fail is left out.
	flopMemory = time.Minute
)

// health is a shelf's record of what went wrong.
type health struct {
	// failures counts those in a row, and lastError is the latest.
	failures  int
	lastError error
	failedAt  time.Time
	retryAt   time.Time
	// suspect asks for the image and the snapshot to be checked.
	suspect bool
	// hopeless says that waiting for the next attempt is unlikely to help.
	hopeless bool
	// flops are the recent failed rehearsals.
	flops demand
	// rechecked says that failed rehearsals have had the files checked once.
	rechecked bool
	wasReady  bool
}

// failed backs off after an attempt that began at the given time. Attempts that
// were under way together count as one.
func (s *shelf) failed(began time.Time, err error) {
	if s.pool.life.Err() != nil {
		return
	}
	s.pool.bootFailures++
	if began.Before(s.failedAt) {
		return
	}
	s.failures++
	pause := min(firstBackoff<<min(s.failures-1, 16), longestBackoff)
	s.failedAt = time.Now()
	s.retryAt = s.failedAt.Add(pause)
	s.lastError = fmt.Errorf("no box can be started: %w", err)
	s.suspect = s.suspect || s.failures%recheckEvery == suspectAfter
	s.hopeless = s.failures > suspectAfter || s.starter == nil
	s.pool.log.Error("a box failed to start", "error", logonly.Reveal(err), "failures", s.failures, "retry_in", pause)
}

// lostOne notes a box that died before any call had it.
func (s *shelf) lostOne(b *warmBox) {
	s.pool.bootFailures++
	s.pool.log.Warn("a waiting box died; replacing it")
	// Boxes that die as soon as they wake must not be replaced in a tight loop.
	if retry := b.woke.Add(time.Second); retry.After(s.retryAt) {
		s.retryAt = retry
	}
}

func (s *shelf) recovered() {
	s.failures, s.lastError, s.hopeless = 0, nil, false
}

// givenUp says that a kind keeps failing, as it will in an image that lacks its
// program or a box too small for it. Boxes then wait without it.
func (s *shelf) givenUp(kind rehearse.Kind, now time.Time) bool {
	n := 0
	for _, flop := range s.flops.since(now.Add(-flopMemory)) {
		if flop.kind == kind {
			n++
		}
	}
	return n >= suspectAfter
}

// rehearsalOver records the outcome. Only failures in a row count against a
// kind, and those that were under way together count as one.
func (s *shelf) rehearsalOver(kind rehearse.Kind, began time.Time, err error) {
	if err == nil {
		s.flops = slices.DeleteFunc(s.flops, func(flop pastCall) bool { return flop.kind == kind })
		return
	}
	now := time.Now()
	if !slices.ContainsFunc(s.flops, func(flop pastCall) bool { return flop.kind == kind && flop.at.After(began) }) {
		s.flops.note(need{kind: kind}, now)
	}
	s.pool.bootFailures++
	s.pool.log.Warn("a rehearsal failed; replacing the box", "kind", kind, "error", err)
	// A damaged snapshot may wake and yet be unable to work.
	if s.givenUp(kind, now) && slices.Contains(s.warmUp.Usual, kind) && !s.rechecked {
		s.suspect, s.rechecked = true, true
	}
}

const failing = "boxes fail to start; see the server's log, or run `cofferdam doctor`"

// problem says why calls of this shape would not be served, or nothing if they
// would be, however long the queue.
func (s *shelf) problem() string {
	switch {
	case s.pool.draining || !s.pool.opened:
		return s.obstacle()
	case s.hopeless:
		return failing
	}
	return ""
}

// obstacle says why the shelf is not ready, or nothing if it is.
func (s *shelf) obstacle() string {
	switch {
	case s.pool.draining:
		return "shutting down"
	case s.lastError != nil && !s.preparing:
		return failing
	case s.starter != nil && s.pool.plan.ceiling == 0, s.starter != nil && s.stocked(time.Now()):
		return ""
	}
	return s.activity()
}

// stocked says that a call of any usual kind would get a box now, as well
// rehearsed as it has room to be.
func (s *shelf) stocked(now time.Time) bool {
	for _, kind := range s.warmUp.Usual {
		if b := s.bestFor(need{kind: kind}); b == nil || b.canLearn(kind) && !s.givenUp(kind, now) {
			return false
		}
	}
	return slices.ContainsFunc(s.boxes, (*warmBox).available)
}

func (s *shelf) activity() string {
	switch {
	case s.preparing && s.step != "":
		return s.step
	case s.starter == nil:
		return "preparing the guest image"
	case len(s.boxes) == 0 || len(s.waiters) > 0:
		return "starting a box"
	}
	return "warming up a box"
}
