package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/base/atomicfile"
	"cofferdam/internal/base/dirlock"
)

const (
	ledgerVersion = 1
	// privateFor is how long a private read is held against a subject.
	privateFor = time.Hour
	// privateStep spares a run of reads from rewriting the entry every time.
	privateStep = time.Second
	// unlistedFor is how long an unlisted host stays approved.
	unlistedFor = 24 * time.Hour
)

// A Ledger remembers who has read private data, and which hosts a person has
// approved for them. It is one small file per identity, read afresh each time,
// so that servers on one home and the command line all see the same thing.
//
// It does not know what a model has learnt from other servers' tools.
type Ledger struct {
	dir string
	now func() time.Time
}

// NewLedger returns the ledger kept under the state folder.
func NewLedger(state string, now func() time.Time) *Ledger {
	return &Ledger{dir: filepath.Join(state, "trifecta"), now: now}
}

type entry struct {
	Version int    `json:"v"`
	Issuer  string `json:"issuer"`
	Subject string `json:"subject"`
	// PrivateUntil is zero unless the subject holds private data.
	PrivateUntil time.Time `json:"private_until,omitzero"`
	// Despite are the hosts approved in spite of that data. They lapse with it.
	Despite []string `json:"despite,omitempty"`
	// Unlisted are the approved hosts that no rule names, each with its expiry.
	Unlisted map[string]time.Time `json:"unlisted,omitempty"`
}

func (e *entry) private() bool { return !e.PrivateUntil.IsZero() }

// Reset forgets a subject's private reads and approvals, under every issuer,
// or everyone's if subject is empty. It returns the subjects that had any.
func (l *Ledger) Reset(subject string) ([]string, error) {
	unlock, err := dirlock.Lock(l.dir)
	if err != nil {
		return nil, err
	}
	defer unlock()
	files, err := os.ReadDir(l.dir)
	if err != nil {
		return nil, err
	}
	var forgotten []string
	for _, file := range files {
		// Matching by name lets a damaged entry be reset too.
		if subject != "" && !strings.HasPrefix(file.Name(), digest(subject)) {
			continue
		}
		path := filepath.Join(l.dir, file.Name())
		if e, err := l.load(path); err == nil && (e.private() || len(e.Unlisted) > 0) {
			forgotten = append(forgotten, e.Subject)
		}
		if err := os.Remove(path); err != nil {
			return forgotten, err
		}
	}
	return forgotten, nil
}

// markPrivate records that who is being given private data now.
func (l *Ledger) markPrivate(who auth.Caller) error {
	until := l.now().Add(privateFor)
	if e, err := l.entry(who); err == nil && !e.PrivateUntil.Before(until) {
		return nil
	}
	return l.update(who, func(e *entry) { e.PrivateUntil = until.Add(privateStep) })
}

func (l *Ledger) entry(who auth.Caller) (entry, error) { return l.load(l.path(who)) }

// load returns an entry without what has lapsed. One that cannot be read is an
// error, never a clean slate.
func (l *Ledger) load(path string) (entry, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return entry{}, nil
	} else if err != nil {
		return entry{}, err
	}
	var e entry
	if json.Unmarshal(data, &e) != nil || e.Version != ledgerVersion {
		return entry{}, fmt.Errorf("%s is damaged or from another version", path)
	}
	now := l.now()
	if now.After(e.PrivateUntil) {
		e.PrivateUntil, e.Despite = time.Time{}, nil
	}
	maps.DeleteFunc(e.Unlisted, func(_ string, until time.Time) bool { return now.After(until) })
	return e, nil
}

func (l *Ledger) update(who auth.Caller, change func(*entry)) error {
	unlock, err := dirlock.Lock(l.dir)
	if err != nil {
		return err
	}
	defer unlock()
	e, err := l.entry(who)
	if err != nil {
		// What cannot be read is replaced by the worst that it could have said.
		e = entry{PrivateUntil: l.now().Add(privateFor)}
	}
	e.Version, e.Issuer, e.Subject = ledgerVersion, who.Issuer, who.Subject
	change(&e)
	data, err := json.Marshal(e)
	if err != nil {
		return err
	}
	// Readers take no lock, so they must never see half an entry.
	return atomicfile.WriteUnsynced(l.path(who), data, 0o600)
}

func (l *Ledger) path(who auth.Caller) string {
	return filepath.Join(l.dir, digest(who.Subject)+"-"+digest(who.Issuer)+".json")
}

// digest makes a file name of text that an issuer chose.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}
