package vmpool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/rehearse"
	"cofferdam/internal/wire"
)

const (
	// rehearsalTimeout only keeps a stuck box from holding its place for ever.
	rehearsalTimeout = 2 * time.Minute

	// Unhurried work gets its usual priority back after this long, or a host
	// that is busy with other things would never finish it.
	rehearsalPatience = 1500 * time.Millisecond
	teardownPatience  = 250 * time.Millisecond

	// dozeAfter lets a box finish tidying up after its last work.
	dozeAfter = 100 * time.Millisecond
)

// A warmBox is a box whose agent is awake. Pool.mu guards it while it is on a
// shelf, where one goroutine, keep, looks after it.
type warmBox struct {
	driver.Box
	agent agent
	woke  time.Time
	// lean says that it lacks the data stack.
	lean bool

	warmUp    rehearse.Plan
	rehearsed []rehearse.Kind
	// current is the kind under way while rehearsing is set.
	rehearsing bool
	current    rehearse.Kind
	assigned   chan rehearse.Kind
	// urged is closed once somebody waits for the current rehearsal.
	urged chan struct{}

	// removed is closed when the box leaves the shelf, for the reason in fate.
	removed chan struct{}
	fate    fate
}

type fate int

const (
	leased fate = iota + 1
	surplus
	lost
)

func (b *warmBox) knows(kind rehearse.Kind) bool { return slices.Contains(b.rehearsed, kind) }

func (b *warmBox) canLearn(kind rehearse.Kind) bool {
	if b.lean && (kind == rehearse.DataFrames || kind == rehearse.Plots) {
		return false
	}
	return !b.knows(kind) && b.warmUp.Fits != nil && b.warmUp.Fits(b.rehearsed, kind)
}

func (b *warmBox) available() bool {
	return !b.rehearsing && !isClosed(b.Exited()) && !isClosed(b.agent.Dead())
}

func (b *warmBox) assign(kind rehearse.Kind, urgent bool) {
	b.rehearsing, b.current, b.urged = true, kind, make(chan struct{})
	if urgent {
		b.urge()
	}
	b.assigned <- kind
}

func (b *warmBox) urge() {
	if !isClosed(b.urged) {
		close(b.urged)
	}
}

// atLeisure does work with the box yielding the CPU, until urged or out of patience.
func (b *warmBox) atLeisure(patience time.Duration, urged <-chan struct{}, work func()) {
	if isClosed(urged) {
		work()
		return
	}
	b.Hurry(false)
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	select {
	case <-done:
	case <-urged:
	case <-time.After(patience):
	}
	b.Hurry(true)
	<-done
}

func (b *warmBox) discard(leisurely bool) {
	if leisurely {
		b.atLeisure(teardownPatience, nil, b.Destroy)
	} else {
		b.Destroy()
	}
	b.agent.Close()
}

// prepare has the image and the snapshot made or checked, in the background.
func (s *shelf) prepare() {
	p, suspect, began := s.pool, s.suspect, time.Now()
	s.dropStarter()
	s.preparing, s.suspect, s.step = true, false, ""
	p.tasks.Go(func() {
		starter, isolation, err := p.supplier.prepare(p.life, s.shape, suspect, func(step string) {
			p.change(func() { s.step = step })
			if p.progress != nil {
				p.progress(step)
			}
		})
		if err != nil {
			err = errors.Join(p.supplier.checkSpace(), err)
		}
		p.change(func() {
			s.preparing = false
			if err != nil {
				s.suspect = suspect
				s.failed(began, err)
				return
			}
			s.starter, s.warmUp, p.isolation = starter, starter.WarmUp(), isolation
		})
	})
}

// start adds a box to the shelf, in the background.
func (s *shelf) start(now time.Time) {
	p, starter, began := s.pool, s.starter, time.Now()
	outfitter, lean := starter.(driver.Outfitter)
	if lean && s.nextHasData(now) {
		starter, lean = withData{outfitter}, false
	}
	count := func(n int) {
		if s.starting += n; !lean {
			s.startingData += n
		}
	}
	count(1)
	p.tasks.Go(func() {
		b, err := boot(p.life, starter, p.supplier.connect)
		if err != nil {
			err = errors.Join(p.supplier.checkSpace(), err)
		}
		p.change(func() {
			count(-1)
			if err != nil {
				s.failed(began, err)
				return
			}
			s.recovered()
			b.woke, b.lean = time.Now(), lean
			s.boxes = append(s.boxes, b)
		})
		if err == nil {
			s.keep(b)
		}
	})
}

func boot(ctx context.Context, from driver.Starter, connect func(driver.Box) agent) (*warmBox, error) {
	ctx, cancel := context.WithTimeout(ctx, driver.BootTimeout)
	defer cancel()
	started, err := from.Start(ctx)
	if err != nil {
		return nil, err
	}
	b := &warmBox{
		Box: started, warmUp: from.WarmUp(), agent: connect(started),
		assigned: make(chan rehearse.Kind, 1), removed: make(chan struct{}),
	}
	if err = b.agent.Wake(ctx); err == nil && !b.Runnable() {
		err = wire.ErrGone
	}
	if err != nil {
		defer b.discard(false)
		return nil, fmt.Errorf("the guest's agent did not answer: %w", b.Explain(err))
	}
	return b, nil
}

// keep runs a box's rehearsals and watches it until it leaves the shelf. Unless
// it was leased, keep then destroys it.
func (s *shelf) keep(b *warmBox) {
	p := s.pool
	drowsy := time.NewTimer(dozeAfter)
	defer drowsy.Stop()
	for !isClosed(b.removed) {
		select {
		case kind := <-b.assigned:
			s.rehearse(b, kind)
			drowsy.Reset(dozeAfter)
		case <-drowsy.C:
			p.mu.Lock() // so that no job is on its way
			if dozer, can := b.Box.(driver.Dozer); can && !isClosed(b.removed) && !b.rehearsing {
				dozer.Doze()
			}
			p.mu.Unlock()
		case <-b.removed:
		case <-p.life.Done():
			p.change(func() { s.remove(b, lost) })
		case <-b.Exited():
			p.change(func() { s.died(b) })
		case <-b.agent.Dead():
			p.change(func() { s.died(b) })
		}
	}
	if b.fate != leased {
		b.discard(b.fate == surplus)
	}
}

func (s *shelf) died(b *warmBox) {
	if !isClosed(b.removed) {
		s.remove(b, lost)
		s.lostOne(b)
	}
}

func (s *shelf) rehearse(b *warmBox, kind rehearse.Kind) {
	p := s.pool
	ctx, cancel := context.WithTimeout(p.life, rehearsalTimeout)
	defer cancel()
	began := time.Now()
	var err error
	b.atLeisure(rehearsalPatience, b.urged, func() { err = b.agent.rehearse(ctx, kind) })
	p.change(func() {
		if p.life.Err() == nil {
			s.rehearsalOver(kind, began, err)
		}
		if err != nil {
			s.remove(b, lost)
			return
		}
		b.rehearsing, b.rehearsed = false, append(b.rehearsed, kind)
		s.wasReady = s.wasReady || s.stocked(time.Now())
	})
}
