package door

import (
	"context"
	"maps"
	"net/http"
	"sync"
	"time"
)

// A request's weight is about what it takes to hold it: its bytes, and these.
const (
	RequestWeight = 20 << 10
	ValueWeight   = 64
)

const (
	// SmallMessage costs less to parse than its token does to check, so it is
	// weighed afterwards, when it is known whether it is urgent.
	SmallMessage = 4 << 10
	// urgentRoom is kept for answers and cancellations, which free more than they take.
	urgentRoom = 256 << 10
	// smallReply is always sent, since a refusal would be no smaller.
	smallReply = 16 << 10

	// paceEach and paceAll are how much weight is forgotten in a second.
	paceEach, paceAll = 4 << 20, 16 << 20
	// forgiven is the most that a call which ran takes off the pace. Such calls
	// have a quota, which the operator may set above our pace.
	forgiven = 64 << 10

	// RetryTime is when a refused caller is told to try again.
	RetryTime = time.Second
)

// A meter is one thing that is capped, for each subject and in all.
type meter int

const (
	// underWay is the weight of the requests that have yet to be answered.
	underWay meter = iota
	// recent is the weight of the requests of late.
	recent
	// unread is the size of the replies that their clients have yet to take.
	unread
	meters
)

// An allowance caps a meter. Once all subjects together have used what is shared,
// the rest is only for those below the floor, so that a few cannot take it all.
type allowance struct {
	each, shared, floor, all int
	// excess completes "this subject has" and "the server has".
	excess string
}

func (m meter) allowance() allowance {
	return [meters]allowance{
		underWay: {each: 10 << 20, shared: 24 << 20, floor: 256 << 10, all: 32 << 20, excess: "too many requests under way, or too large ones"},
		recent:   {each: 40 << 20, shared: 160 << 20, floor: 1 << 20, all: 320 << 20, excess: "had too many requests of late, or too large ones"},
		unread:   {each: 16 << 20, shared: 24 << 20, floor: 5 << 20, all: 40 << 20, excess: "too many replies that have not been read"},
	}[m]
}

// An Overload is a budget's refusal.
type Overload struct {
	// Status is 429 if the subject is over its own allowance, and otherwise 503.
	Status int
	// Cause is fit for the caller.
	Cause string
}

// A budget bounds what requests cost before the pipeline's quotas see them, and
// what those that never reach it cost. It does not cover strangers; connections does.
type budget struct {
	mu       sync.Mutex
	all      account
	subjects map[string]*account
	swept    time.Time
	// read is closed, and replaced, when a reply has been taken.
	read chan struct{}
}

type account struct {
	used [meters]int
	at   time.Time
}

func newBudget() *budget { return &budget{subjects: map[string]*account{}, read: make(chan struct{})} }

func (a *account) age(now time.Time, pace float64) *account {
	a.used[recent] = int(max(0, float64(a.used[recent])-now.Sub(a.at).Seconds()*pace))
	a.at = now
	return a
}

// account must be called with mu held.
func (b *budget) account(subject string) *account {
	now := time.Now()
	b.all.age(now, paceAll)
	if now.Sub(b.swept) > time.Minute {
		b.swept = now
		maps.DeleteFunc(b.subjects, func(_ string, a *account) bool { return a.age(now, paceEach).used == [meters]int{} })
	}
	if b.subjects[subject] == nil {
		b.subjects[subject] = &account{}
	}
	return b.subjects[subject].age(now, paceEach)
}

// check says whether n more fits, if every cap is raised by room.
func (b *budget) check(a *account, m meter, n, room int) *Overload {
	limit, own, all := m.allowance(), a.used[m]+n-room, b.all.used[m]+n-room
	switch {
	case own > limit.each:
		return &Overload{http.StatusTooManyRequests, "this subject has " + limit.excess}
	case all > limit.all, all > limit.shared && own > limit.floor && room == 0:
		return &Overload{http.StatusServiceUnavailable, "the server has " + limit.excess}
	}
	return nil
}

func (b *budget) add(a *account, m meter, n int) {
	a.used[m], b.all.used[m] = max(0, a.used[m]+n), max(0, b.all.used[m]+n)
}

// A Tab is what one request has taken from the budget, until it is closed.
type Tab struct {
	budget  *budget
	subject string
	// base is the request's weight without its message.
	base          int
	weight, reply int
	conn          *connection
	kept          bool
}

func (t *Tab) with(change func(*budget, *account)) {
	t.budget.mu.Lock()
	defer t.budget.mu.Unlock()
	change(t.budget, t.budget.account(t.subject))
}

// Raise brings the weight of the request's message up to this, before that much is
// spent. An urgent message is one that calls under way may be waiting for.
func (t *Tab) Raise(weight int, urgent bool) (refusal *Overload) {
	n, room := max(0, t.base+weight-t.weight), 0
	if urgent {
		room = urgentRoom
	}
	t.with(func(b *budget, a *account) {
		for _, m := range []meter{underWay, recent} {
			if refusal = b.check(a, m, n, room); refusal != nil {
				return
			}
		}
		b.add(a, underWay, n)
		b.add(a, recent, n)
		t.weight += n
	})
	if refusal == nil {
		t.keep(true)
	}
	return refusal
}

// keep exempts the request's connection from the caps for as long as the budget counts it.
func (t *Tab) keep(kept bool) {
	if kept != t.kept {
		t.kept = kept
		t.conn.keep(kept)
	}
}

// Forgive is for a call that ran.
func (t *Tab) Forgive() {
	t.with(func(b *budget, a *account) { b.add(a, recent, -min(t.weight, forgiven)) })
}

// Hold makes room for a reply of this size.
func (t *Tab) Hold(size int) (refusal *Overload) {
	t.with(func(b *budget, a *account) {
		if size > max(smallReply, t.reply) {
			refusal = b.check(a, unread, size-t.reply, 0)
		}
		if refusal == nil {
			t.resize(a, size)
		}
	})
	return refusal
}

// Await is Hold for a reply that has yet to be made, and so can wait for room.
func (t *Tab) Await(ctx context.Context, size int) *Overload {
	for {
		var read <-chan struct{}
		t.with(func(b *budget, _ *account) { read = b.read })
		refusal := t.Hold(size)
		if refusal == nil {
			return nil
		}
		select {
		case <-read:
		case <-ctx.Done():
			return refusal
		}
	}
}

func (t *Tab) resize(a *account, size int) {
	b := t.budget
	b.add(a, unread, size-t.reply)
	if size < t.reply {
		close(b.read)
		b.read = make(chan struct{})
	}
	t.reply = size
}

// Close gives back what the request held. It may be repeated.
func (t *Tab) Close() {
	t.keep(false)
	t.with(func(b *budget, a *account) {
		b.add(a, underWay, -t.weight)
		t.weight = 0
		t.resize(a, 0)
	})
}
