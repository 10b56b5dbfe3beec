package vmpool

import (
	"context"
	"slices"
	"time"

	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/rehearse"
	"cofferdam/internal/wire"
)

// Where a driver is an Outfitter, a shelf holds lean boxes and boxes with the data
// stack. Either can do any job, so this file decides only what is quick and cheap.

// A need is what a call would like of its box.
type need struct {
	kind rehearse.Kind
	data bool
}

// needOf expects a Python session to come to the data stack sooner or later.
func needOf(req Request, lasting bool) need {
	run := req.Call.Job.Run
	data := run != nil && req.Environment == "" && (run.UsesDataStack() || lasting && run.Language == wire.Python && !run.InstallsPackages())
	return need{rehearse.KindOf(req.Call.Job), data}
}

// withData starts the other sort of box.
type withData struct{ driver.Outfitter }

func (w withData) Start(ctx context.Context) (driver.Box, error) { return w.StartWithData(ctx) }

// suits keeps a call from a box that would import what a new one has already,
// unless new ones are failing.
func (s *shelf) suits(b *warmBox, n need) bool { return !n.data || !b.lean || s.failures > 0 }

// dataBoxes counts those that wait or are starting.
func (s *shelf) dataBoxes() int {
	n := s.startingData
	for _, b := range s.boxes {
		if !b.lean {
			n++
		}
	}
	return n
}

// dataOwed says that a call waits for a box with the data stack, and none is coming.
func (s *shelf) dataOwed() bool {
	_, outfits := s.starter.(driver.Outfitter)
	return outfits && s.dataBoxes() < s.dataWaiters()
}

func (s *shelf) dataWaiters() (n int) {
	for _, w := range s.waiters {
		if w.data {
			n++
		}
	}
	return n
}

// dataTarget is how many waiting boxes should have the data stack: their share of
// recent calls, rounded up. With no calls to go by it is one, unless that is all.
func (s *shelf) dataTarget(now time.Time) int {
	boxes, recent := s.target(now), s.demand.since(now.Add(-kindMemory))
	if len(recent) == 0 {
		return min(1, boxes/2)
	}
	calls := 0
	for _, call := range recent {
		if call.data {
			calls++
		}
	}
	return (boxes*calls + len(recent) - 1) / len(recent)
}

// nextHasData chooses the sort of the next box. Callers come first.
func (s *shelf) nextHasData(now time.Time) bool {
	if s.dataOwed() {
		return true
	}
	return s.starting >= s.unserved() && s.dataBoxes() < s.dataWaiters()+s.dataTarget(now)
}

// reoutfit gives up one box of the sort that a full shelf has too many of. That waits
// for a lull, unless calls want the data stack and no box has it.
func (s *shelf) reoutfit(now time.Time) {
	_, outfits := s.starter.(driver.Outfitter)
	if !outfits || s.failures > 0 || len(s.boxes) < s.target(now) || len(s.waiters) > 0 {
		return
	}
	have, want := s.dataBoxes(), s.dataTarget(now)
	busy := len(s.demand.since(now.Add(-lullTime))) > 0
	if have == want || busy && have > 0 || slices.ContainsFunc(s.boxes, func(b *warmBox) bool { return b.rehearsing }) {
		return
	}
	if b := s.leastRehearsed(func(b *warmBox) bool { return b.lean == (have < want) }); b != nil {
		s.remove(b, surplus)
	}
}
