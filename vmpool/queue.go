package vmpool

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"cofferdam/internal/base/units"
)

// A fairQueue is a semaphore with a bounded queue that is fair between subjects: the
// next to enter is the subject with the fewest calls inside, and among equals
// the one whose last turn is longest ago.
type fairQueue struct {
	// The calls inside are at most places, and cost at most capacity together with
	// what is reserved. A call that finds nobody inside enters whatever it costs.
	places                   int
	capacity                 int64
	maxQueued, maxPerSubject int

	mu              sync.Mutex
	lines           map[string]*line
	used, reserved  int64
	inside, waiting int
	turns           uint64
	closed          bool
	// stay is a moving average of the time spent inside.
	stay time.Duration
	// emptied is closed, and replaced, whenever the last call leaves.
	emptied chan struct{}
}

// A line is one subject's calls. It exists while there are any.
type line struct {
	inside   int
	lastTurn uint64
	tickets  []*ticket
}

type ticket struct {
	limit  int
	cost   int64
	answer chan error
}

func newFairQueue(places int, capacity int64, maxQueued, maxPerSubject int) *fairQueue {
	return &fairQueue{
		places: places, capacity: capacity, maxQueued: maxQueued, maxPerSubject: maxPerSubject,
		lines: map[string]*line{}, emptied: make(chan struct{}),
	}
}

// enter waits until the subject has fewer than limit calls inside (zero is no
// limit) and cost fits the capacity. The error is a *BusyError or ctx's.
func (q *fairQueue) enter(ctx context.Context, subject string, limit int, cost int64) (leave func(), err error) {
	t := &ticket{limit: limit, cost: cost, answer: make(chan error, 1)}
	q.join(subject, t)
	select {
	case err = <-t.answer:
	default:
		err = q.await(ctx, subject, t)
	}
	if err != nil {
		return nil, err
	}
	entered := time.Now()
	return sync.OnceFunc(func() {
		q.update(subject, func(l *line) {
			l.inside--
			q.inside--
			q.used -= cost
			q.stay += (time.Since(entered) - q.stay) / 8
		})
	}), nil
}

// reserve sets capacity aside for a lasting lease. Half is never reserved, so
// that those cannot shut other calls out.
func (q *fairQueue) reserve(cost int64) (giveBack func(), err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch share := q.capacity / 2; {
	case cost > share:
		return nil, fmt.Errorf("a session takes %s of memory, and this host has %s for sessions; lower the setting `memory`",
			units.Size(cost), units.Size(share/units.MiB*units.MiB))
	case q.reserved+cost > share:
		return nil, &BusyError{Reason: "the server's memory for sessions is full; end one, or call without a session", RetryAfter: time.Minute}
	}
	q.reserved += cost
	return sync.OnceFunc(func() { q.update("", func(*line) { q.reserved -= cost }) }), nil
}

func (q *fairQueue) join(subject string, t *ticket) {
	q.update(subject, func(l *line) {
		if q.closed {
			t.answer <- errShuttingDown()
			return
		}
		l.tickets = append(l.tickets, t)
		q.waiting++
		q.admit()
		switch {
		case len(l.tickets) > q.maxPerSubject:
			q.refuse(l, t, q.busy(l, fmt.Sprintf("this subject already has %d calls queued", q.maxPerSubject)))
		case q.waiting > q.maxQueued:
			// The longest line gives way, so that a flood cannot shut others out.
			longest := l
			for _, other := range q.lines {
				if len(other.tickets) > len(longest.tickets) {
					longest = other
				}
			}
			q.refuse(longest, longest.tickets[len(longest.tickets)-1], q.busy(longest, "the server's queue is full"))
		}
	})
}

func (q *fairQueue) await(ctx context.Context, subject string, t *ticket) error {
	select {
	case err := <-t.answer:
		return err
	case <-ctx.Done():
		q.update(subject, func(l *line) { q.refuse(l, t, ctx.Err()) })
	case <-time.After(maxQueueTime):
		q.update(subject, func(l *line) {
			q.refuse(l, t, q.busy(l, fmt.Sprintf("the call was queued for %.0f minutes", maxQueueTime.Minutes())))
		})
	}
	return <-t.answer
}

// update alters one line, and lets in whoever then may enter.
func (q *fairQueue) update(subject string, alter func(*line)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.lines[subject]
	if l == nil {
		l = &line{}
		q.lines[subject] = l
	}
	alter(l)
	q.admit()
	for subject, l := range q.lines {
		if l.inside == 0 && len(l.tickets) == 0 {
			delete(q.lines, subject)
		}
	}
	if len(q.lines) == 0 {
		close(q.emptied)
		q.emptied = make(chan struct{})
	}
}

func (q *fairQueue) admit() {
	for q.waiting > 0 {
		var next *line
		for _, l := range q.lines {
			if len(l.tickets) == 0 || l.tickets[0].limit > 0 && l.inside >= l.tickets[0].limit {
				continue
			}
			if next == nil || l.inside < next.inside || l.inside == next.inside && l.lastTurn < next.lastTurn {
				next = l
			}
		}
		// A large call keeps its turn, or small ones would pass it for ever.
		if next == nil || q.inside >= q.places || q.inside > 0 && q.used+q.reserved+next.tickets[0].cost > q.capacity {
			return
		}
		t := next.tickets[0]
		next.tickets = next.tickets[1:]
		q.waiting--
		q.turns++
		next.lastTurn = q.turns
		next.inside++
		q.inside++
		q.used += t.cost
		t.answer <- nil
	}
}

// refuse answers a ticket, unless it has had its answer.
func (q *fairQueue) refuse(l *line, t *ticket, err error) {
	if i := slices.Index(l.tickets, t); i >= 0 {
		l.tickets = slices.Delete(l.tickets, i, i+1)
		q.waiting--
		t.answer <- err
	}
}

// busy guesses when half of the line will have been served.
func (q *fairQueue) busy(l *line, reason string) error {
	wait := q.stay * time.Duration(len(l.tickets)) / time.Duration(2*max(1, l.inside))
	return &BusyError{Reason: reason, RetryAfter: min(max(wait.Round(time.Second), time.Second), time.Minute)}
}

func (q *fairQueue) queued() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.waiting
}

// close refuses all who wait, and all who come later.
func (q *fairQueue) close() {
	q.update("", func(*line) {
		q.closed = true
		for _, l := range q.lines {
			for len(l.tickets) > 0 {
				q.refuse(l, l.tickets[0], errShuttingDown())
			}
		}
	})
}

func (q *fairQueue) waitUntilEmpty(ctx context.Context) {
	q.mu.Lock()
	emptied, empty := q.emptied, len(q.lines) == 0
	q.mu.Unlock()
	if !empty {
		select {
		case <-emptied:
		case <-ctx.Done():
		}
	}
}
