package sessions

import (
	"context"
	"errors"
	"slices"

	"cofferdam/internal/host/state"
)

// A Turn is one call's place in the line for a session. Current and Begin are for
// after Wait has succeeded, and Leave must follow in any case.
type Turn[B Box] struct {
	table *Table[B]
	who   state.Identity
	name  string
	slot  *slot[B]
	first chan struct{}
	// id is for the session that this call may begin.
	id      string
	checked bool
}

// Wait returns once the calls that joined earlier have left, or with ctx's error.
func (t *Turn[B]) Wait(ctx context.Context) error {
	select {
	case <-t.first:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Leave lets the next call have its turn.
func (t *Turn[B]) Leave() {
	t.table.change(t.who, t.name, func(s *slot[B]) {
		i := slices.Index(s.line, t.first)
		if s.line = slices.Delete(s.line, i, i+1); i == 0 && len(s.line) > 0 {
			close(s.line[0])
		}
	})
}

// Current returns the session, or nil if there is none. One whose time has come
// ends at the turn's first look, rather than at its watcher's next.
func (t *Turn[B]) Current(ctx context.Context) *Session[B] {
	t.table.mu.Lock()
	s := t.slot.session
	t.table.mu.Unlock()
	if s == nil || (!t.checked || s.Record().Ended != "") && s.check(ctx, false) {
		return nil
	}
	t.checked = true
	return s
}

// Next is the record that the session will have once this call has been counted,
// if it neither ends nor refuses the call before that.
func (t *Turn[B]) Next(ctx context.Context) state.Session {
	next := state.Session{ID: t.id, Name: t.name}
	if s := t.Current(ctx); s != nil {
		next = s.Record()
	}
	next.Calls++
	return next
}

// Earlier says what became of the last session of this name, or nothing if none
// is remembered.
func (t *Turn[B]) Earlier(ctx context.Context) string {
	records, err := t.table.config.Records.List(ctx, t.who.Subject)
	if err != nil {
		t.table.config.Log.Warn("cannot read the records of sessions", "error", err)
		return "its record cannot be read"
	}
	for _, s := range slices.Backward(records) {
		switch {
		case s.Issuer != t.who.Issuer || s.Name != t.name || s.Ended == neverBegan:
		case s.Ended == "":
			return "it is held by another server, which this call did not reach"
		default:
			return s.Ended
		}
	}
	return ""
}

// Begin makes a session of the box that open returns, unless the subject already
// holds as many as terms allow. That error is a *state.CapError.
func (t *Turn[B]) Begin(ctx context.Context, terms Terms, open func() (B, error)) (*Session[B], error) {
	table := t.table
	now := table.config.Now()
	s := &Session[B]{
		table: table, slot: t.slot, terms: terms, over: make(chan struct{}), rested: make(chan struct{}, 1),
		record: state.Session{ID: t.id, Issuer: t.who.Issuer, Subject: t.who.Subject, Name: t.name, Started: now, LastCall: now},
	}
	var err error
	if s.claim, err = table.config.Records.Claim(ctx, s.record, terms.Most); err != nil {
		return nil, err
	}
	if s.Box, err = open(); err != nil {
		s.record.Ended = neverBegan
		s.logged(s.claim.Release(context.WithoutCancel(ctx), s.record))
		return nil, err
	}
	var closed bool
	table.change(t.who, t.name, func(slot *slot[B]) {
		if slot.session, closed = s, table.closed; !closed {
			table.watchers.Go(s.watch)
		}
	})
	if closed {
		s.End(shutDown)
		return nil, errors.New(shutDown)
	}
	return s, nil
}
