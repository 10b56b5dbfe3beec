package vmpool

import (
	"context"
	"slices"
	"time"
)

const (
	// progressInterval is well within the time after which clients give up on a
	// silent call.
	progressInterval = time.Second
	// maxBoxWait allows for an image that must first be built.
	maxBoxWait = 15 * time.Minute
)

// A waiter is a call that has room on the host, and no box yet.
type waiter struct {
	subject string
	need
	arrived time.Time
	// round orders the waiters: each subject has one in a round.
	round int

	// done is closed once lease or err is set.
	done  chan struct{}
	lease *lease
	err   error
}

func (p *Pool) awaitBox(ctx context.Context, subject string, shape Shape, n need, progress func(string)) (*lease, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	w := &waiter{subject: subject, need: n, done: make(chan struct{})}
	var s *shelf
	p.change(func() {
		s = p.shelfFor(shape)
		w.arrived = time.Now()
		s.demand.note(n, w.arrived)
		s.enqueue(w)
	})
	for !isClosed(w.done) {
		select {
		case <-w.done:
		case <-ctx.Done():
			p.change(func() { s.turnAway(w, ctx.Err()) })
		case <-p.life.Done():
			p.change(func() { s.turnAway(w, errShuttingDown()) })
		case <-time.After(progressInterval):
			p.mu.Lock()
			step := s.activity()
			p.mu.Unlock()
			if time.Since(w.arrived) > maxBoxWait {
				late := &BusyError{Reason: "no box came in time; the server is still at this step: " + step, RetryAfter: time.Minute}
				p.change(func() { s.turnAway(w, late) })
			} else if progress != nil {
				progress(step)
			}
		}
	}
	return w.lease, w.err
}

func (s *shelf) enqueue(w *waiter) {
	w.round = s.round + 1
	for _, earlier := range s.waiters {
		if earlier.subject == w.subject {
			w.round = earlier.round + 1
		}
	}
	i := len(s.waiters)
	for i > 0 && s.waiters[i-1].round > w.round {
		i--
	}
	s.waiters = slices.Insert(s.waiters, i, w)
}

// turnAway answers a waiter, unless it has had its answer.
func (s *shelf) turnAway(w *waiter, err error) {
	if i := slices.Index(s.waiters, w); i >= 0 {
		s.waiters = slices.Delete(s.waiters, i, i+1)
		w.err = err
		close(w.done)
	}
}

// handOut gives boxes to waiters, for as long as there are both.
func (s *shelf) handOut(now time.Time) {
	for i := 0; i < len(s.waiters); {
		w := s.waiters[i]
		b := s.bestFor(w.need)
		if b == nil {
			// A box that does not suit this one may suit the next.
			if s.missed, i = now, i+1; !w.data {
				return
			}
			continue
		}
		s.waiters = slices.Delete(s.waiters, i, i+1)
		s.round = max(s.round, w.round)
		s.remove(b, leased)
		w.lease = &lease{box: b, shelf: s, life: s.pool.life, isolation: s.pool.isolation, warm: !b.woke.After(w.arrived)}
		if b.knows(w.kind) || s.warmUp.Fits == nil {
			w.lease.bear(quickJob)
		} else {
			w.lease.bear(slowJob)
		}
		s.pool.opened = true
		close(w.done)
	}
}

// bestFor picks the box that has rehearsed this kind and the fewest others,
// which leaves the versatile ones for calls that need them. Failing that it
// picks the most rehearsed, since kinds share much of their path. Either way it
// spares the data stack for those that want it.
func (s *shelf) bestFor(n need) *warmBox {
	score := func(b *warmBox) (score int) {
		if b.lean != n.data {
			score = historyLength
		}
		if b.knows(n.kind) {
			return score + 3*historyLength - len(b.rehearsed)
		}
		return score + len(b.rehearsed)
	}
	var best *warmBox
	for _, b := range s.boxes {
		if b.available() && s.suits(b, n) && (best == nil || score(b) > score(best)) {
			best = b
		}
	}
	return best
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
