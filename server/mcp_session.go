package server

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

const (
	// Few clients end their MCP sessions, so a new one over a cap displaces an old one
	// and is never refused.
	maxMCPSessions     = 1024
	maxMCPSessionsEach = 256
	// mcpSessionIdleTime outlasts a night, since some clients do not start a new
	// session by themselves.
	mcpSessionIdleTime = 24 * time.Hour
)

// An mcpSession is what one client's messages have in common: what it said of itself,
// its requests under way, and ours to it. stdio has one for its whole life, and HTTP
// one for each Mcp-Session-Id; a request with no such ID has one to itself.
//
// It grants nothing: each request is still judged by its own token.
type mcpSession struct {
	roots rootsCache
	// Behind replicas, label begins the ID of each request to the client, so that its
	// answer can find this replica, and listing names the session in the shared state.
	label, listing string

	mu       sync.Mutex
	greeting greeting
	ended    bool
	requests map[string]context.CancelFunc
	lastID   int64
	expected map[string]chan *message
}

func newMCPSession() *mcpSession {
	return &mcpSession{requests: map[string]context.CancelFunc{}, expected: map[string]chan *message{}}
}

func (s *mcpSession) greet(g greeting) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.greeting = g
}

func (s *mcpSession) greeted() greeting {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.greeting
}

// begin gives a request the context that the client can cancel, and that finish ends.
// finish is nil if the ID is in use.
func (s *mcpSession) begin(ctx context.Context, id mcp.RequestId) (_ context.Context, finish func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := id.String()
	if s.requests[key] != nil {
		return ctx, nil
	}
	ctx, cancel := context.WithCancel(ctx)
	if s.requests[key] = cancel; s.ended {
		cancel()
	}
	return ctx, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.requests, key)
		cancel()
	}
}

func (s *mcpSession) has(id mcp.RequestId) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests[id.String()] != nil
}

// expect gives a request to the client its ID, and takes the answer until forget.
func (s *mcpSession) expect() (id mcp.RequestId, _ <-chan *message, forget func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastID++
	if id = mcp.NewRequestId(s.lastID); s.roams() {
		id = mcp.NewRequestId(fmt.Sprint(s.label, s.lastID))
	}
	answer := make(chan *message, 1)
	s.expected[id.String()] = answer
	return id, answer, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.expected, id.String())
	}
}

// hear acts on an answer or a notification, and reports whether it had a use for m.
func (s *mcpSession) hear(m *message) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case m.isResponse():
		answer := s.expected[m.ID.String()]
		if answer == nil {
			return false
		}
		delete(s.expected, m.ID.String())
		answer <- m
	case m.isCancellation():
		if cancel := s.requests[m.Params.RequestID.String()]; cancel != nil {
			cancel()
		}
	case m.Method == mcp.MethodNotificationRootsListChanged && m.ID.IsNil():
		s.roots.forget()
	default:
		return false
	}
	return true
}

// end takes the session's calls with it.
func (s *mcpSession) end() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	for _, cancel := range s.requests {
		cancel()
	}
}

func (s *mcpSession) roams() bool { return s.label != "" }

// key names one of the client's requests in the shared state.
func (s *mcpSession) key(id mcp.RequestId) string { return "mcp/" + digest(s.listing, id.String()) }

// askedBy names the replica whose request an answer is to.
func askedBy(answer *message) string {
	id, _ := answer.ID.Value().(string)
	replica, _, _ := strings.Cut(id, " ")
	return replica
}

// A sessionID is all that an MCP session has to remember, so that any replica can serve
// it and none takes it along when it stops. It needs no signature, since it grants
// nothing and the client could have said anything.
type sessionID struct {
	// Nonce keeps a subject's clients apart. Owner is a digest of it and the subject.
	Nonce, Owner string
	greeting
}

func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}

func newSessionID(owner string, g greeting) string {
	nonce := rand.Text()
	text, _ := json.Marshal(sessionID{Nonce: nonce, Owner: digest(nonce, owner), greeting: g})
	return base64.RawURLEncoding.EncodeToString(text)
}

func parseSessionID(id, owner string) (parsed sessionID, ok bool) {
	text, err := base64.RawURLEncoding.DecodeString(id)
	ok = err == nil && json.Unmarshal(text, &parsed) == nil && parsed.Owner == digest(parsed.Nonce, owner)
	return parsed, ok && mcp.IsValidProtocolVersion(parsed.Revision)
}

// A sessionTable holds the MCP sessions of HTTP clients. A lone server keeps each until
// it is ended, displaced or idle for too long. A replica makes one from its ID, and
// keeps it only while it has requests.
type sessionTable struct {
	// replica is empty for a lone server.
	replica          string
	limit, limitEach int

	mu   sync.Mutex
	all  map[string]*sessionEntry
	uses int64
}

type sessionEntry struct {
	*mcpSession
	owner string
	busy  int64
	// lastUse orders entries even where the clock cannot.
	lastUse int64
	usedAt  time.Time
}

func (e *sessionEntry) lapsed() bool {
	return e.busy == 0 && time.Since(e.usedAt) > mcpSessionIdleTime
}

func newSessionTable() *sessionTable {
	return &sessionTable{limit: maxMCPSessions, limitEach: maxMCPSessionsEach, all: map[string]*sessionEntry{}}
}

// add gives a session that has been greeted its ID.
func (t *sessionTable) add(s *mcpSession, owner string) (id string) {
	if id = newSessionID(owner, s.greeted()); t.replica != "" {
		return id
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.all, func(_ string, e *sessionEntry) bool { return e.lapsed() })
	t.all[id] = &sessionEntry{mcpSession: s, owner: owner}
	t.touch(t.all[id])

	counts := map[string]int{}
	for _, e := range t.all {
		counts[e.owner]++
	}
	if len(t.all) > t.limit || counts[owner] > t.limitEach {
		t.drop(t.leastNeeded(counts))
	}
	return id
}

// leastNeeded prefers an owner with more sessions, so that one caller cannot push out
// the few of another; then an idle session; then the one unused for longest.
func (t *sessionTable) leastNeeded(counts map[string]int) (id string) {
	var lowest [3]int64
	for candidate, e := range t.all {
		need := [3]int64{-int64(counts[e.owner]), min(e.busy, 1), e.lastUse}
		if id == "" || slices.Compare(need[:], lowest[:]) < 0 {
			id, lowest = candidate, need
		}
	}
	return id
}

// join counts a request as the session's until leave. It returns nil for a session that
// never was, has ended or is another's.
func (t *sessionTable) join(id, owner string) (_ *mcpSession, leave func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.all[id] == nil && t.replica != "" {
		if parsed, ok := parseSessionID(id, owner); ok {
			s := newMCPSession()
			// The random part keeps a late answer from passing for that to a later question.
			s.greeting, s.label, s.listing = parsed.greeting, t.replica+" "+rand.Text()+" ", parsed.Owner
			t.all[id] = &sessionEntry{mcpSession: s, owner: owner, usedAt: time.Now()}
		}
	}
	e := t.all[id]
	if e == nil || e.owner != owner || e.lapsed() {
		return nil, nil
	}
	e.busy++
	t.touch(e)
	return e.mcpSession, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		e.usedAt = time.Now()
		if e.busy--; e.busy == 0 && e.roams() {
			delete(t.all, id)
		}
	}
}

func (t *sessionTable) remove(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.drop(id)
}

func (t *sessionTable) touch(e *sessionEntry) {
	t.uses++
	e.lastUse, e.usedAt = t.uses, time.Now()
}

func (t *sessionTable) drop(id string) {
	if e := t.all[id]; e != nil {
		e.end()
		delete(t.all, id)
	}
}
