package vmpool

import (
	"slices"
	"time"

	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/rehearse"
)

const (
	// strainTime is how long after a call found the shelf bare the cores go to
	// starting boxes rather than to rehearsing them.
	strainTime = 250 * time.Millisecond
	// Two calls within burstTime are a burst.
	burstTime = 500 * time.Millisecond
	// lullTime without a call lets every box rehearse every usual kind. Before
	// that, one box for each is enough.
	lullTime = 2 * time.Second
	// coresPerQuickCall are kept free of new background work: one for the box,
	// one for the server and its client.
	coresPerQuickCall = 2
)

// A shelf holds the waiting boxes of one shape. Pool.mu guards it, and no
// method in this file blocks.
type shelf struct {
	pool  *Pool
	shape Shape

	// starter is nil until the image and the snapshot are prepared.
	starter   driver.Starter
	warmUp    rehearse.Plan
	preparing bool
	step      string

	// starting counts the boxes on their way, and startingData those that are not lean.
	starting, startingData int

	boxes   []*warmBox
	waiters []*waiter
	round   int

	demand demand
	missed time.Time
	health
}

// restock does whatever the state of the pool calls for. Callers come first.
func (p *Pool) restock(now time.Time) {
	var starting, rehearsing int
	for _, s := range p.shelves {
		s.handOut(now)
		s.tidy(now)
		starting += s.starting
		for _, b := range s.boxes {
			if b.rehearsing {
				rehearsing++
			}
		}
	}
	for _, s := range p.shelves {
		// Each shape may have one start under way, or a busy one could starve it.
		for s.canStart(now) && (s.starting < s.unserved() || s.dataOwed()) && (starting < p.plan.cores || s.starting == 0) {
			s.start(now)
			starting++
		}
	}
	spare := p.plan.cores - coresPerQuickCall*p.load.quick - starting
	for _, s := range p.shelves {
		for ; spare > 0 && s.canStart(now) && len(s.boxes)+s.starting < s.target(now)+len(s.waiters); spare-- {
			s.start(now)
		}
	}
	spare -= rehearsing
	for _, s := range p.shelves {
		for spare > 0 && s.rehearseNext(now) {
			spare--
		}
	}
}

// target is how many boxes should be waiting.
func (s *shelf) target(now time.Time) int {
	plan := s.pool.plan
	floor := plan.floor
	switch {
	case s.pool.draining || !s.inUse(now):
		return 0
	case s != s.pool.home:
		floor = min(floor, 1)
	}
	// After a failure, only a start can show that boxes work again.
	return max(min(floor+len(s.demand.since(now.Add(-sizeMemory))), plan.ceiling), min(s.failures, 1))
}

func (s *shelf) inUse(now time.Time) bool {
	return s == s.pool.home || len(s.waiters) > 0 || len(s.demand.since(now.Add(-kindMemory))) > 0
}

func (s *shelf) strained(now time.Time) bool {
	return len(s.waiters) > 0 || now.Sub(s.missed) < strainTime
}

// tidy deals with all but starts and rehearsals.
func (s *shelf) tidy(now time.Time) {
	for len(s.boxes) > s.target(now)+len(s.waiters) {
		b := s.leastRehearsed(func(*warmBox) bool { return true })
		if b == nil {
			break
		}
		s.remove(b, surplus)
	}
	for _, b := range s.boxes {
		if b.rehearsing && len(s.waiters) > 0 {
			b.urge()
		}
	}
	if s.preparing || s.starting > 0 {
		return
	}
	s.reoutfit(now)
	switch {
	case !s.inUse(now):
		if len(s.boxes) == 0 {
			s.dropStarter()
			delete(s.pool.shelves, s.shape)
		}
	case now.Before(s.retryAt):
		for s.hopeless && len(s.waiters) > 0 && len(s.boxes) == 0 {
			s.turnAway(s.waiters[0], s.lastError)
		}
	case (s.starter == nil || s.suspect) && (!s.pool.draining || len(s.waiters) > 0):
		s.prepare()
	}
}

func (s *shelf) canStart(now time.Time) bool {
	// While boots fail, one at a time is enough to learn that they work again.
	return s.starter != nil && !s.suspect && !now.Before(s.retryAt) && (s.failures == 0 || s.starting == 0)
}

// unserved counts the waiters that need a new box. One whose kind is being
// rehearsed does better to wait for that box.
func (s *shelf) unserved() int {
	var kinds []rehearse.Kind
	for _, w := range s.waiters {
		kinds = append(kinds, w.kind)
	}
	for _, b := range s.boxes {
		if i := slices.Index(kinds, b.current); b.rehearsing && i >= 0 {
			kinds = slices.Delete(kinds, i, i+1)
		}
	}
	return len(kinds)
}

// rehearseNext starts the most useful rehearsal, if there is one: of the kinds
// in recent demand first, then of the usual ones.
func (s *shelf) rehearseNext(now time.Time) bool {
	if len(s.boxes) == 0 || s.pool.draining || s.strained(now) {
		return false
	}
	// A rehearsal cannot be interrupted, so the last box stays free for a caller.
	available := 0
	for _, b := range s.boxes {
		if b.available() {
			available++
		}
	}
	if available == 1 && len(s.boxes) > 1 {
		return false
	}
	copies := 1
	if len(s.demand.since(now.Add(-lullTime))) == 0 {
		copies = len(s.boxes)
	}
	var usual []want
	for _, kind := range s.warmUp.Usual {
		usual = append(usual, want{kind, copies})
	}
	// In a burst, any other kind would take a core, and a box, from the next call.
	burst := len(s.demand.since(now.Add(-burstTime))) > 1
	return s.rehearseScarcest(s.demand.since(now.Add(-kindMemory)).wants(len(s.boxes)), now) ||
		!burst && s.rehearseScarcest(usual, now)
}

func (s *shelf) rehearseScarcest(wants []want, now time.Time) bool {
	var (
		pupil  *warmBox
		kind   rehearse.Kind
		fewest int
	)
	for _, w := range wants {
		have := s.coverage(w.kind)
		if have >= w.boxes || pupil != nil && have >= fewest || s.givenUp(w.kind, now) {
			continue
		}
		if b := s.leastRehearsed(func(b *warmBox) bool { return b.canLearn(w.kind) }); b != nil {
			pupil, kind, fewest = b, w.kind, have
		}
	}
	if pupil != nil {
		pupil.assign(kind, !s.wasReady)
	}
	return pupil != nil
}

// coverage counts the boxes that have rehearsed a kind, or are doing so.
func (s *shelf) coverage(kind rehearse.Kind) int {
	n := 0
	for _, b := range s.boxes {
		if b.knows(kind) || b.rehearsing && b.current == kind {
			n++
		}
	}
	return n
}

func (s *shelf) leastRehearsed(eligible func(*warmBox) bool) *warmBox {
	var least *warmBox
	for _, b := range s.boxes {
		if b.available() && eligible(b) && (least == nil || len(b.rehearsed) < len(least.rehearsed)) {
			least = b
		}
	}
	return least
}

// remove takes a box off the shelf, unless it has left already.
func (s *shelf) remove(b *warmBox, why fate) {
	if i := slices.Index(s.boxes, b); i >= 0 {
		s.boxes = slices.Delete(s.boxes, i, i+1)
		b.fate = why
		close(b.removed)
	}
}

func (s *shelf) dropStarter() {
	if s.starter != nil {
		_ = s.starter.Close()
		s.starter = nil
	}
}

const (
	// historyLength is enough calls to grow a shelf to its largest.
	historyLength = mostWarm
	// A call keeps one more box waiting for sizeMemory, and its kind rehearsed,
	// and its shape on a shelf, for kindMemory.
	sizeMemory = time.Minute
	kindMemory = 10 * time.Minute
)

// demand is the latest calls for one shape, newest first.
type demand []pastCall

type pastCall struct {
	need
	at time.Time
}

func (d *demand) note(n need, now time.Time) {
	*d = slices.Insert((*d)[:min(len(*d), historyLength-1)], 0, pastCall{n, now})
}

func (d demand) since(t time.Time) demand {
	for i, call := range d {
		if call.at.Before(t) {
			return d[:i]
		}
	}
	return d
}

// A want is how many of a shelf's boxes should have rehearsed a kind.
type want struct {
	kind  rehearse.Kind
	boxes int
}

// wants gives each kind its share of the boxes and one to spare, newest first.
func (d demand) wants(boxes int) []want {
	var wants []want
	for _, call := range d {
		i := slices.IndexFunc(wants, func(w want) bool { return w.kind == call.kind })
		if i < 0 {
			i, wants = len(wants), append(wants, want{kind: call.kind})
		}
		wants[i].boxes += boxes
	}
	for i := range wants {
		wants[i].boxes = wants[i].boxes/len(d) + 1
	}
	return wants
}
