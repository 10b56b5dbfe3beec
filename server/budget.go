package server

import (
	"context"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

// A request's weight is about what it takes to hold it: its bytes, and these.
const (
	requestWeight = 20 << 10
	valueWeight   = 64
)

const (
	// smallMessage costs less to parse than its token does to check, so it is
	// weighed afterwards, when it is known whether it is urgent.
	smallMessage = 4 << 10
	// urgentRoom is kept for answers and cancellations, which free more than they take.
	urgentRoom = 256 << 10
	// smallReply is always sent, since a refusal would be no smaller.
	smallReply = 16 << 10

	// paceEach and paceAll are how much weight is forgotten in a second.
	paceEach, paceAll = 4 << 20, 16 << 20
	// forgiven is the most that a call which ran takes off the pace. Such calls
	// have a quota, which the operator may set above our pace.
	forgiven = 64 << 10

	retryTime = time.Second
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

// An overload is a budget's refusal.
type overload struct {
	// status is 429 if the subject is over its own allowance, and otherwise 503.
	status int
	cause  string
}

func (o *overload) reply(id mcp.RequestId) mcp.JSONRPCError {
	reply := rpcError{mcp.INTERNAL_ERROR, "busy: " + o.cause + "; nothing was run, so retry in a second"}.reply(id)
	reply.Error.Data = map[string]any{"retry_after_ms": retryTime.Milliseconds()}
	return reply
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
func (b *budget) check(a *account, m meter, n, room int) *overload {
	limit, own, all := m.allowance(), a.used[m]+n-room, b.all.used[m]+n-room
	switch {
	case own > limit.each:
		return &overload{http.StatusTooManyRequests, "this subject has " + limit.excess}
	case all > limit.all, all > limit.shared && own > limit.floor && room == 0:
		return &overload{http.StatusServiceUnavailable, "the server has " + limit.excess}
	}
	return nil
}

func (b *budget) add(a *account, m meter, n int) {
	a.used[m], b.all.used[m] = max(0, a.used[m]+n), max(0, b.all.used[m]+n)
}

// A ticket is what one request has taken from a budget, until it is closed.
type ticket struct {
	budget        *budget
	subject       string
	weight, reply int
}

func (b *budget) open(subject string) *ticket { return &ticket{budget: b, subject: subject} }

func (t *ticket) with(change func(*budget, *account)) {
	t.budget.mu.Lock()
	defer t.budget.mu.Unlock()
	change(t.budget, t.budget.account(t.subject))
}

// raise brings the request's weight up to this, before that much is spent.
func (t *ticket) raise(weight int, urgent bool) (refusal *overload) {
	n, room := max(0, weight-t.weight), 0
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
	return refusal
}

// forgive is for a call that ran.
func (t *ticket) forgive() {
	t.with(func(b *budget, a *account) { b.add(a, recent, -min(t.weight, forgiven)) })
}

// hold makes room for a reply of this size.
func (t *ticket) hold(size int) (refusal *overload) {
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

// await is hold for a reply that has yet to be made, and so can wait for room.
func (t *ticket) await(ctx context.Context, size int) *overload {
	for {
		var read <-chan struct{}
		t.with(func(b *budget, _ *account) { read = b.read })
		refusal := t.hold(size)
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

func (t *ticket) resize(a *account, size int) {
	b := t.budget
	b.add(a, unread, size-t.reply)
	if size < t.reply {
		close(b.read)
		b.read = make(chan struct{})
	}
	t.reply = size
}

func (t *ticket) close() {
	t.with(func(b *budget, a *account) {
		b.add(a, underWay, -t.weight)
		t.weight = 0
		t.resize(a, 0)
	})
}
