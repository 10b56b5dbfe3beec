package sessions

import (
	"context"
	"fmt"
	"sync"
	"time"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/state"
)

const (
	shutDown   = "the server was shut down"
	neverBegan = "it got no box"
)

// storeAfter lets a call's answer leave before its session's record is written.
const storeAfter = 5 * time.Millisecond

// Terms are a caller's limits on sessions.
type Terms struct {
	// Most is how many the subject may hold.
	Most int
	// Idle bounds the time between calls, and Life the time since the first.
	Idle, Life time.Duration
}

// A Session is one box, kept for one subject under one name.
type Session[B Box] struct {
	Box B

	table *Table[B]
	slot  *slot[B]
	// over is closed once the session has ended and its box is gone.
	over chan struct{}
	// rested has the watcher store the record, which a call need not wait for.
	rested chan struct{}

	mu     sync.Mutex
	terms  Terms
	record state.Session

	claimMu sync.Mutex
	claim   state.SessionClaim
}

// Record returns how the session stands.
func (s *Session[B]) Record() state.Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.record
}

// Step counts a call, whose terms hold from now on.
func (s *Session[B]) Step(terms Terms) state.Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.terms = terms
	s.record.Calls++
	return s.record
}

// Rest notes that a call is over, and whether private data has entered the box.
// That is for life.
func (s *Session[B]) Rest(private bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.record.LastCall, s.record.Private = s.table.config.Now(), s.record.Private || private
	select {
	case s.rested <- struct{}{}:
	default:
	}
}

// store may fail, since nothing is decided by the stored record.
func (s *Session[B]) store() {
	s.claimMu.Lock()
	defer s.claimMu.Unlock()
	if record := s.Record(); record.Ended == "" {
		s.logged(s.claim.Update(context.Background(), record))
	}
}

// End destroys the box, and returns once that is gone. The first reason stands.
func (s *Session[B]) End(why string) {
	s.mu.Lock()
	first := s.record.Ended == ""
	if first {
		s.record.Ended = why
	}
	record := s.record
	s.mu.Unlock()
	if !first {
		<-s.over
		return
	}
	defer close(s.over)
	s.Box.Release()
	s.claimMu.Lock()
	s.logged(s.claim.Release(context.Background(), record))
	s.claimMu.Unlock()
	s.table.config.Ended(record)
	s.table.change(state.Identity{Issuer: record.Issuer, Subject: record.Subject}, record.Name, func(slot *slot[B]) { slot.session = nil })
}

func (s *Session[B]) logged(err error) {
	if err != nil {
		s.table.config.Log.Warn("cannot keep the record of a session", "error", err)
	}
}

func (s *Session[B]) watch() {
	ticker := time.NewTicker(s.table.config.CheckEvery)
	defer ticker.Stop()
	for {
		select {
		case <-s.over:
			return
		case <-s.rested:
			time.Sleep(storeAfter)
			s.store()
		case <-ticker.C:
			s.table.mu.Lock()
			busy := len(s.slot.line) > 0
			s.table.mu.Unlock()
			s.check(context.Background(), busy)
		}
	}
}

// check ends the session if its time has come, and reports whether it has ended.
// One that is busy with a call is not idle.
func (s *Session[B]) check(ctx context.Context, busy bool) (ended bool) {
	why := s.due(ctx, busy)
	if why == "" {
		why = s.Box.Lapsed(ctx)
	}
	if why != "" {
		s.End(why)
	}
	return why != ""
}

func (s *Session[B]) due(ctx context.Context, busy bool) (why string) {
	s.mu.Lock()
	record, terms := s.record, s.terms
	s.mu.Unlock()
	switch now := s.table.config.Now(); {
	case record.Ended != "":
		return record.Ended
	case now.Sub(record.Started) > terms.Life:
		return fmt.Sprintf("it expired at the end of its life of %v (session_life)", units.Duration(terms.Life))
	case !busy && now.Sub(record.LastCall) > terms.Idle:
		return fmt.Sprintf("it expired after being idle for %v (session_idle)", units.Duration(terms.Idle))
	}
	s.claimMu.Lock()
	defer s.claimMu.Unlock()
	if why := s.Record().Ended; why != "" { // and so the claim may have been released
		return why
	}
	// A store that cannot be asked stops every call, so the box is of no use meanwhile.
	if dismissed, _ := s.claim.Dismissed(ctx); dismissed {
		return "the operator ended it"
	}
	return ""
}
