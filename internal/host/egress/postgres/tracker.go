package postgres

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"cofferdam/internal/host/audit"
)

const (
	// maxPending is how far a client may run ahead. The answers to that many requests
	// overflow the server's buffer, so it sends some without being asked.
	maxPending = 8192
	// maxNamed bounds the names of prepared statements and of portals. Past it, one is
	// forgotten. Its text is on record by then, but its later rows go to unknownText.
	maxNamed = 2048
	// The server tells names apart by their first nameBytes. One of more than maxName
	// could push a statement's text out of sight.
	nameBytes, maxName = 63, 1024

	unknownText, functionText = "(a statement prepared or declared in SQL)", "(a call of a function by its number)"
)

// A tracker pairs the server's answers with the client's requests, to time each
// statement and count its rows and bytes. A client that sets out to confuse it can have
// those put down to the wrong statement, but cannot keep a text off the record.
type tracker struct {
	relay    *Relay
	database *Database
	clock    *time.Timer

	// mu is the ledger's, since requests point into that.
	mu       *sync.Mutex
	moved    sync.Cond
	pending  []request
	prepared map[string]*audit.Statement
	portals  map[string]*audit.Statement
	// skipping is the server's state after an error, until a Sync. Copying is its state
	// from the start of a COPY FROM until the client's first data.
	skipping, copying, closed bool
	// rows have come since the last command's end.
	rows int64
}

// A request is a message that the server will answer.
type request struct {
	kind      byte
	statement *audit.Statement
}

func newTracker(r *Relay, d *Database, overdue func()) *tracker {
	t := &tracker{
		relay: r, database: d, clock: time.AfterFunc(d.Spec.statement(), overdue), mu: &r.ledger.mu,
		prepared: map[string]*audit.Statement{}, portals: map[string]*audit.Statement{},
	}
	t.moved.L = t.mu
	t.clock.Stop()
	return t
}

func (t *tracker) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	t.clock.Stop()
	t.moved.Broadcast()
	if len(t.pending) > 0 && t.pending[0].statement != nil {
		s := t.pending[0].statement
		s.Rows, s.Error = s.Rows+t.rows, cmp.Or(s.Error, "unfinished")
	}
}

func (t *tracker) busy() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.pending) > 0
}

// asked takes a client's message before it is sent. If too many are unanswered it
// flushes, and waits.
func (t *tracker) asked(kind byte, size int, start []byte, flush func() error) error {
	names, text, err := namesIn(kind, start)
	if err != nil {
		return err
	}
	if kind == 'Q' || kind == 'P' {
		text = t.relay.Scrub(text)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.pending) >= maxPending {
		t.mu.Unlock()
		err = flush()
		t.mu.Lock()
		for err == nil && !t.closed && len(t.pending) > maxPending/2 {
			t.moved.Wait()
		}
	}
	if err != nil || t.closed {
		return errClosed
	}

	s := t.statementOf(kind, names, text)
	if s != nil {
		s.BytesSent += int64(headBytes + size)
		if kind == 'Q' || kind == 'E' || kind == 'F' {
			s.Count++
		}
	}
	if kind != 'S' && kind != 'H' {
		t.copying = false
	}
	t.skipping = t.skipping && kind != 'S'
	if !t.skipping && !t.copying && strings.IndexByte("QFPBDECS", kind) >= 0 {
		if t.pending = append(t.pending, request{kind, s}); len(t.pending) == 1 {
			t.clock.Reset(t.database.Spec.statement())
		}
	}
	return nil
}

// namesIn returns the names that a message opens with, and the text after them.
func namesIn(kind byte, body []byte) (names []string, text string, err error) {
	count := 0
	switch kind {
	case 'B':
		count = 2
	case 'P', 'E', 'C', 'D': // in the last two, a letter before the name says what it is of
		count = 1
	}
	for range count {
		name, rest, found := bytes.Cut(body, []byte{0})
		if !found || len(name) > maxName {
			return nil, "", violation("the client sent a name that is too long or has no end")
		}
		if kind == 'C' || kind == 'D' {
			names = append(names, string(name[:min(len(name), 1)]))
			name = name[min(len(name), 1):]
		}
		names, body = append(names, string(name[:min(len(name), nameBytes)])), rest
	}
	if kind == 'Q' || kind == 'P' {
		sql, _, _ := bytes.Cut(body, []byte{0})
		text = string(sql)
	}
	return names, text, nil
}

func (t *tracker) statementOf(kind byte, names []string, text string) *audit.Statement {
	entry := func(text string) *audit.Statement { return t.relay.ledger.entry(t.database, text) }
	known := func(s *audit.Statement) *audit.Statement {
		if s == nil {
			return entry(unknownText)
		}
		return s
	}
	switch kind {
	case 'Q':
		return entry(text)
	case 'F':
		return entry(functionText)
	case 'P':
		return remember(t.prepared, names[0], entry(text))
	case 'B':
		return remember(t.portals, names[0], known(t.prepared[names[1]]))
	case 'E':
		return known(t.portals[names[0]])
	case 'C', 'D':
		named := t.portals
		if names[0] == "S" {
			named = t.prepared
		}
		s := named[names[1]]
		if kind == 'C' {
			delete(named, names[1])
		}
		return s
	case 'd', 'c', 'f':
		if len(t.pending) > 0 {
			return t.pending[0].statement
		}
	}
	return nil
}

func remember(named map[string]*audit.Statement, name string, s *audit.Statement) *audit.Statement {
	if len(named) >= maxNamed && named[name] == nil {
		for some := range named {
			delete(named, some)
			break
		}
	}
	named[name] = s
	return s
}

// answered takes a server's message.
func (t *tracker) answered(kind byte, size int, start []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.pending) == 0 || t.closed {
		return
	}
	head := t.pending[0]
	s := head.statement
	if s == nil {
		s = new(audit.Statement)
	}
	s.BytesReceived += int64(headBytes + size)
	simple := head.kind == 'Q' || head.kind == 'F' || head.kind == 'S'
	switch kind {
	case 'D', 'd':
		t.rows++
	case 'C', 's', 'I':
		// A tag, as in "UPDATE 7", also counts rows that did not come back.
		if tagged, err := strconv.ParseUint(strings.TrimRight(string(start[bytes.LastIndexByte(start, ' ')+1:]), "\x00"), 10, 48); err == nil {
			t.rows = int64(tagged)
		}
		if s.Rows, t.rows = s.Rows+t.rows, 0; !simple {
			t.finish(1)
		}
	case '1', '2', '3', 'T', 'n':
		if !simple {
			t.finish(1)
		}
	case 'G':
		// The server passes over the Sync that follows such an Execute.
		t.copying = !slices.ContainsFunc(t.pending[1:], func(r request) bool { return r.kind != 'S' })
		if len(t.pending) > 1 && t.pending[1].kind == 'S' {
			t.pending = slices.Delete(t.pending, 1, 2)
		}
	case 'E':
		if s.Rows, s.Error, t.rows, t.copying = s.Rows+t.rows, errorCode(start), 0, false; simple {
			break
		}
		next := slices.IndexFunc(t.pending, func(r request) bool { return r.kind == 'S' })
		if t.skipping = next < 0; t.skipping {
			next = len(t.pending)
		}
		t.finish(next)
	case 'Z':
		if simple {
			t.finish(1)
		}
	}
}

// finish drops the first n requests, and starts the clock for the next.
func (t *tracker) finish(n int) {
	if t.pending = t.pending[n:]; len(t.pending) > 0 {
		t.clock.Reset(t.database.Spec.statement())
	} else {
		t.clock.Stop()
	}
	t.moved.Broadcast()
}

// errorCode returns an error's SQLSTATE. Its message could quote rows.
func errorCode(body []byte) string {
	for field := range bytes.SplitSeq(body, []byte{0}) {
		if len(field) == 6 && field[0] == 'C' {
			return strings.ToValidUTF8(string(field[1:]), "?")
		}
	}
	return "failed"
}
