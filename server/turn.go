package server

import "sync"

// A turn keeps the calls that come down one stream in order until each has its
// place in the pipeline, since a session runs them in the order of those places.
// A nil turn keeps no order.
type turn struct {
	previous <-chan struct{}
	placed   chan struct{}
	once     sync.Once
}

func (t *turn) next() *turn {
	next := &turn{placed: make(chan struct{})}
	if t != nil {
		next.previous = t.placed
	}
	return next
}

// wait returns once the call before has been placed, which takes no longer than
// checking its token. The function that it returns lets the next one go.
func (t *turn) wait() (place func()) {
	if t == nil {
		return nil
	}
	if t.previous != nil {
		<-t.previous
	}
	return func() { t.once.Do(func() { close(t.placed) }) }
}

// pass is for a call that has ended, whether or not it was placed.
func (t *turn) pass() {
	if t != nil {
		t.wait()()
	}
}
