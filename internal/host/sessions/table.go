// Package sessions keeps the boxes that last from call to call: whose each is,
// whose turn it is, and when it must end. It trusts the identity that it is given,
// and takes a name for no more than a label within that identity.
package sessions

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/google/uuid"

	"cofferdam/internal/host/state"
)

// maxWaiting bounds the calls in line for one session.
const maxWaiting = 64

// A Box is what a session keeps.
type Box interface {
	// Lapsed says why the box may no longer be kept, or nothing if it may. It is
	// asked during calls too.
	Lapsed(context.Context) string
	// Release destroys the box, and so ends a call that is using it.
	Release()
}

// Config is what a Table is made of. All of it is required.
type Config struct {
	Records state.Sessions
	// Ended is told of each session once its box is gone.
	Ended func(state.Session)
	// CheckEvery is how late a session may end.
	CheckEvery time.Duration
	Log        *slog.Logger
	Now        func() time.Time
}

// A Table is one server's sessions. It is safe for concurrent use.
type Table[B Box] struct {
	config   Config
	watchers sync.WaitGroup

	// mu guards the rest, and every slot.
	mu     sync.Mutex
	slots  map[state.Identity]map[string]*slot[B]
	closed bool
}

// A slot is one name of one identity. It exists while it has a session or a call.
type slot[B Box] struct {
	// line holds a channel for each call, in order. The first one's is closed.
	line    []chan struct{}
	session *Session[B]
}

// NewTable returns an empty Table, which must be closed.
func NewTable[B Box](config Config) *Table[B] {
	return &Table[B]{config: config, slots: map[state.Identity]map[string]*slot[B]{}}
}

// Close ends every session.
func (t *Table[B]) Close() {
	t.mu.Lock()
	t.closed = true
	var all []*Session[B]
	for _, theirs := range t.slots {
		for _, each := range theirs {
			if each.session != nil {
				all = append(all, each.session)
			}
		}
	}
	t.mu.Unlock()
	for _, s := range all {
		t.watchers.Go(func() { s.End(shutDown) })
	}
	t.watchers.Wait()
}

// A LineError refuses a call because too many are waiting for its session.
type LineError struct{}

func (LineError) Error() string {
	return fmt.Sprintf("%d calls are already waiting for this session", maxWaiting)
}

// Join puts a call in line for a session, without waiting. The error is a LineError.
func (t *Table[B]) Join(who state.Identity, name string) (*Turn[B], error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.slots[who] == nil {
		t.slots[who] = map[string]*slot[B]{}
	}
	s := t.slots[who][name]
	if s == nil {
		s = &slot[B]{}
		t.slots[who][name] = s
	}
	if len(s.line) > maxWaiting {
		return nil, LineError{}
	}
	turn := &Turn[B]{table: t, who: who, name: name, slot: s, first: make(chan struct{}), id: uuid.NewString()}
	if s.line = append(s.line, turn.first); len(s.line) == 1 {
		close(turn.first)
	}
	return turn, nil
}

// change alters a slot, and forgets it if that leaves it empty.
func (t *Table[B]) change(who state.Identity, name string, alter func(*slot[B])) {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.slots[who][name]
	if alter(s); s.session == nil && len(s.line) == 0 {
		if delete(t.slots[who], name); len(t.slots[who]) == 0 {
			delete(t.slots, who)
		}
	}
}
