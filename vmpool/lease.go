package vmpool

import (
	"context"
	"slices"
	"time"

	"cofferdam/internal/box/rehearse"
)

// progressInterval is well within the time after which clients give up on a
// silent call.
const progressInterval = time.Second

// A lease is a box that has left its shelf for good.
type lease struct {
	box       *warmBox
	shelf     *shelf
	isolation string
	warm      bool
	// quick says that the box had rehearsed the job, and is counted in Pool.quick.
	quick bool
}

// A waiter is a call that has room on the host, and no box yet.
type waiter struct {
	subject string
	kind    rehearse.Kind
	arrived time.Time
	// round orders the waiters: each subject has one in a round.
	round int

	// done is closed once lease or err is set.
	done  chan struct{}
	lease lease
	err   error
}

// lease waits for a box. That wait is bounded by the timeouts of making one.
//
// A box that was killed a moment ago is still on its shelf, so each is looked at
// once more. This is the last point at which a call can take another.
func (p *Pool) lease(ctx context.Context, req Request) (lease, error) {
	for {
		l, err := p.awaitBox(ctx, req.Subject, req.Shape, rehearse.KindOf(req.Call.Job), req.Progress)
		if err != nil || l.box.Runnable() {
			return l, err
		}
		l.box.discard(false)
		p.change(func() {
			p.running--
			if l.quick {
				p.quick--
			}
			l.shelf.lostOne(l.box)
		})
	}
}

func (p *Pool) awaitBox(ctx context.Context, subject string, shape Shape, kind rehearse.Kind, progress func(string)) (lease, error) {
	if err := ctx.Err(); err != nil {
		return lease{}, err
	}
	w := &waiter{subject: subject, kind: kind, done: make(chan struct{})}
	var s *shelf
	p.change(func() {
		if s = p.shelves[shape]; s == nil {
			s = &shelf{pool: p, shape: shape}
			p.shelves[shape] = s
		}
		w.arrived = time.Now()
		s.demand.note(kind, w.arrived)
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
			if progress != nil {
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
	for len(s.waiters) > 0 {
		w := s.waiters[0]
		b := s.bestFor(w.kind)
		if b == nil {
			s.missed = now
			return
		}
		s.waiters = slices.Delete(s.waiters, 0, 1)
		s.round = w.round
		s.remove(b, leased)
		w.lease = lease{
			box: b, shelf: s, isolation: s.pool.isolation,
			warm: !b.woke.After(w.arrived), quick: b.knows(w.kind) || s.warmUp.Fits == nil,
		}
		s.pool.running++
		if w.lease.quick {
			s.pool.quick++
		}
		close(w.done)
	}
}

// bestFor picks the box that has rehearsed this kind and the fewest others,
// which leaves the versatile ones for calls that need them. Failing that it
// picks the most rehearsed, since kinds share much of their path.
func (s *shelf) bestFor(kind rehearse.Kind) *warmBox {
	score := func(b *warmBox) int {
		if b.knows(kind) {
			return 2*historyLength - len(b.rehearsed)
		}
		return len(b.rehearsed)
	}
	var best *warmBox
	for _, b := range s.boxes {
		if b.available() && (best == nil || score(b) > score(best)) {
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
