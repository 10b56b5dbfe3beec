package server

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	mcpserver "github.com/mark3labs/mcp-go/server"

	"cofferdam/auth"
)

const (
	// A session takes about 12 KB, most of it mcp-go's. Few clients end theirs,
	// so a new one over a cap displaces an old one and is never refused.
	maxMCPSessions     = 1024
	maxMCPSessionsEach = 256
	// mcpSessionIdleTime outlasts a night, since some clients do not start a new
	// session by themselves.
	mcpSessionIdleTime = 24 * time.Hour
)

// mcpSessions are those of the revisions before 2026-07-28. They stand in for
// mcp-go's stateful manager, which has no cap and remembers ended ones for ever.
// A session grants nothing: each request is still judged by its own token.
type mcpSessions struct {
	limit, limitEach int

	mu   sync.Mutex
	all  map[string]*mcpSession
	uses int64
}

type mcpSession struct {
	owner   auth.Caller
	roots   rootsCache
	lastUse int64
	busy    atomic.Int32
	// alive ends with the session, and takes its calls with it.
	alive context.Context
	end   context.CancelFunc
}

func newMCPSessions(limit, limitEach int) *mcpSessions {
	return &mcpSessions{limit: limit, limitEach: limitEach, all: map[string]*mcpSession{}}
}

func ownerOf(r *http.Request) string { return visitOf(r.Context()).caller.Identity() }

// use returns nil for a session that never was, has ended or is another's.
func (t *mcpSessions) use(id, owner string) *mcpSession {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.all[id]
	if s == nil || s.owner.Identity() != owner {
		return nil
	}
	t.uses++
	s.lastUse = t.uses
	return s
}

// join ties a request to the session until leave is called.
func (s *mcpSession) join(cancel context.CancelFunc) (leave func()) {
	s.busy.Add(1)
	stop := context.AfterFunc(s.alive, cancel)
	return func() {
		stop()
		s.busy.Add(-1)
	}
}

// surplus removes the sessions over the caps, now that newest has opened one,
// and returns their owners by ID. They are taken from whoever has the most, so
// that one caller cannot push out the few of another.
func (t *mcpSessions) surplus(newest string) map[string]auth.Caller {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.all) <= min(t.limit, t.limitEach) {
		return nil
	}
	counts := map[string]int{}
	for _, s := range t.all {
		counts[s.owner.Identity()]++
	}
	removed := map[string]auth.Caller{}
	for len(t.all) > t.limit || counts[newest] > t.limitEach {
		id := t.leastNeeded(counts)
		s := t.all[id]
		removed[id] = s.owner
		counts[s.owner.Identity()]--
		t.remove(id)
	}
	return removed
}

// leastNeeded prefers an owner with more sessions, then an idle session, then
// the one unused for longest.
func (t *mcpSessions) leastNeeded(counts map[string]int) (id string) {
	var lowest [3]int64
	for candidate, s := range t.all {
		need := [3]int64{-int64(counts[s.owner.Identity()]), int64(min(s.busy.Load(), 1)), s.lastUse}
		if id == "" || slices.Compare(need[:], lowest[:]) < 0 {
			id, lowest = candidate, need
		}
	}
	return id
}

func (t *mcpSessions) remove(id string) {
	if s := t.all[id]; s != nil {
		s.end()
		delete(t.all, id)
	}
}

// ResolveSessionIdManager is called with no request by mcp-go's sweeper.
func (t *mcpSessions) ResolveSessionIdManager(r *http.Request) mcpserver.SessionIdManager { //nolint:revive // mcp-go's spelling.
	m := mcpSessionManager{mcpSessions: t}
	if r != nil {
		caller := visitOf(r.Context()).caller
		m.owner = auth.Caller{Issuer: caller.Issuer, Subject: caller.Subject}
	}
	return m
}

// A mcpSessionManager is the sessions as mcp-go sees them for one caller.
type mcpSessionManager struct {
	*mcpSessions
	owner auth.Caller
}

func (m mcpSessionManager) Generate() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.uses++
	id, s := rand.Text(), &mcpSession{owner: m.owner, lastUse: m.uses}
	s.alive, s.end = context.WithCancel(context.Background())
	m.all[id] = s
	return id
}

func (m mcpSessionManager) Validate(id string) (terminated bool, err error) {
	if m.use(id, m.owner.Identity()) == nil {
		return false, errors.New("no such session")
	}
	return false, nil
}

func (m mcpSessionManager) Terminate(id string) (notAllowed bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.remove(id)
	return id == "", nil
}
