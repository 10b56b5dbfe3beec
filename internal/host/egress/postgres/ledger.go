package postgres

import (
	"strings"
	"sync"

	"cofferdam/internal/host/audit"
)

// What one call can put on record. Once its texts fill roomBytes, only the start of each
// new one is kept, and past maxStatements they are counted together.
const (
	maxStatements       = 1000
	longText, shortText = 8 << 10, 200
	roomBytes           = 256 << 10
	othersText          = "(others)"
)

// A ledger has one entry for each distinct text that a call sent to a database.
type ledger struct {
	mu      sync.Mutex
	entries []*audit.Statement
	byText  map[[2]string]*audit.Statement
	used    int
}

// entry takes text that has been scrubbed. The caller holds the lock.
func (l *ledger) entry(d *Database, text string) *audit.Statement {
	text = clip(text, longText)
	if s := l.byText[[2]string{d.Name, text}]; s != nil {
		return s
	}
	if l.used >= roomBytes {
		text = clip(text, shortText)
	}
	if l.byText[[2]string{d.Name, text}] == nil && len(l.entries) >= maxStatements {
		text = othersText
	}
	key := [2]string{d.Name, text}
	if l.byText[key] == nil {
		if l.byText == nil {
			l.byText = map[[2]string]*audit.Statement{}
		}
		l.byText[key] = &audit.Statement{Database: d.Name, Host: d.Target.Host, Text: text}
		l.entries, l.used = append(l.entries, l.byText[key]), l.used+len(text)
	}
	return l.byText[key]
}

func clip(text string, most int) string {
	if len(text) > most {
		text = text[:most] + "…"
	}
	return strings.ToValidUTF8(text, "\ufffd")
}

// Statements returns what has been sent so far, in the order in which each first was.
func (r *Relay) Statements() (all []audit.Statement) {
	r.ledger.mu.Lock()
	defer r.ledger.mu.Unlock()
	for _, s := range r.ledger.entries {
		all = append(all, *s)
	}
	return all
}
