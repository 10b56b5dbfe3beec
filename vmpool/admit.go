package vmpool

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"cofferdam/internal/base/units"
)

// A queued call holds its arguments in memory, so the queues are bounded.
const (
	maxQueued           = 1024
	maxQueuedPerSubject = 256
	maxWaitingForRoom   = 512
	// maxQueueTime is longer than most clients wait for an answer.
	maxQueueTime = 2 * time.Minute
)

// A Quota is what one subject may ask of the pool. Zero is no limit.
type Quota struct {
	// Concurrent calls run at once; the rest queue.
	Concurrent int
}

// A BusyError refuses a call before any of it has run, so it is safe to repeat.
// Its text is fit for the caller.
type BusyError struct {
	Reason     string
	RetryAfter time.Duration
}

func (e *BusyError) Error() string { return e.Reason }

func errShuttingDown() error {
	return &BusyError{Reason: "the server is shutting down", RetryAfter: 5 * time.Second}
}

// Admit waits until the subject's quota has room for one more call, which it
// counts as running until release. The error is a *BusyError or ctx's.
func (p *Pool) Admit(ctx context.Context, subject string, quota Quota) (release func(), err error) {
	return p.quotas.enter(ctx, subject, quota.Concurrent, 0)
}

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
	entrants []*entrant
}

// An entrant is a call that waits in a line.
type entrant struct {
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
	e := &entrant{limit: limit, cost: cost, answer: make(chan error, 1)}
	q.join(subject, e)
	select {
	case err = <-e.answer:
	default:
		err = q.await(ctx, subject, e)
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

// reserveUpTo is reserve with no share kept back. The first always fits.
func (q *fairQueue) reserveUpTo(cost int64) (giveBack func(), fits bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.reserved > 0 && q.reserved+cost > q.capacity {
		return nil, false
	}
	q.reserved += cost
	return sync.OnceFunc(func() { q.update("", func(*line) { q.reserved -= cost }) }), true
}

func (q *fairQueue) resize(capacity int64) { q.update("", func(*line) { q.capacity = capacity }) }

func (q *fairQueue) join(subject string, e *entrant) {
	q.update(subject, func(l *line) {
		if q.closed {
			e.answer <- errShuttingDown()
			return
		}
		l.entrants = append(l.entrants, e)
		q.waiting++
		q.admit()
		switch {
		case len(l.entrants) > q.maxPerSubject:
			q.refuse(l, e, q.busy(l, fmt.Sprintf("this subject already has %d calls queued", q.maxPerSubject)))
		case q.waiting > q.maxQueued:
			// The longest line gives way, so that a flood cannot shut others out.
			longest := l
			for _, other := range q.lines {
				if len(other.entrants) > len(longest.entrants) {
					longest = other
				}
			}
			q.refuse(longest, longest.entrants[len(longest.entrants)-1], q.busy(longest, "the server's queue is full"))
		}
	})
}

func (q *fairQueue) await(ctx context.Context, subject string, e *entrant) error {
	select {
	case err := <-e.answer:
		return err
	case <-ctx.Done():
		q.update(subject, func(l *line) { q.refuse(l, e, ctx.Err()) })
	case <-time.After(maxQueueTime):
		q.update(subject, func(l *line) {
			q.refuse(l, e, q.busy(l, fmt.Sprintf("the call was queued for %.0f minutes", maxQueueTime.Minutes())))
		})
	}
	return <-e.answer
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
		if l.inside == 0 && len(l.entrants) == 0 {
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
			if len(l.entrants) == 0 || l.entrants[0].limit > 0 && l.inside >= l.entrants[0].limit {
				continue
			}
			if next == nil || l.inside < next.inside || l.inside == next.inside && l.lastTurn < next.lastTurn {
				next = l
			}
		}
		// A large call keeps its turn, or small ones would pass it for ever.
		if next == nil || q.inside >= q.places || q.inside > 0 && q.used+q.reserved+next.entrants[0].cost > q.capacity {
			return
		}
		e := next.entrants[0]
		next.entrants = next.entrants[1:]
		q.waiting--
		q.turns++
		next.lastTurn = q.turns
		next.inside++
		q.inside++
		q.used += e.cost
		e.answer <- nil
	}
}

// refuse answers an entrant, unless it has had its answer.
func (q *fairQueue) refuse(l *line, e *entrant, err error) {
	if i := slices.Index(l.entrants, e); i >= 0 {
		l.entrants = slices.Delete(l.entrants, i, i+1)
		q.waiting--
		e.answer <- err
	}
}

// busy guesses when half of the line will have been served.
func (q *fairQueue) busy(l *line, reason string) error {
	wait := q.stay * time.Duration(len(l.entrants)) / time.Duration(2*max(1, l.inside))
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
			for len(l.entrants) > 0 {
				q.refuse(l, l.entrants[0], errShuttingDown())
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
