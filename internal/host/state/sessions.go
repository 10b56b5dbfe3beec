package state

import (
	"context"
	"slices"
	"strings"
	"time"
)

// An ended session is remembered, so that its next call can be told why, for
// EndedFor and among the latest MaxEnded of its subject.
const (
	EndedFor = 7 * 24 * time.Hour
	MaxEnded = 64
)

// Sessions say which sessions there are, so that the operator can see and end
// them, and why those that are gone ended. The boxes stay with their servers.
type Sessions interface {
	// Claim records a new session as held by this process, until the claim is
	// released or the process dies. If its identity already has most sessions on the
	// servers that can reach each other's, the error is a *CapError. Hosted servers
	// neither count nor are refused.
	Claim(ctx context.Context, s Session, most int) (SessionClaim, error)
	// List returns a subject's sessions under every issuer, or everyone's if subject
	// is empty, the oldest first. Ended ones are among them.
	List(ctx context.Context, subject string) ([]Session, error)
	// Dismiss asks the holder of s to end it. It does not wait for that.
	Dismiss(ctx context.Context, s Session) error
}

// A SessionClaim is the holder's side of one session's record. Its methods are
// not for concurrent use.
type SessionClaim interface {
	Update(ctx context.Context, s Session) error
	Dismissed(ctx context.Context) (bool, error)
	// Release lets go of the claim, even if it fails to record s.Ended.
	Release(ctx context.Context, s Session) error
}

// A Session is the record of one. It holds nothing of what is in the box.
type Session struct {
	// ID is unique, and made of letters, digits and hyphens.
	ID       string    `json:"id"`
	Issuer   string    `json:"issuer"`
	Subject  string    `json:"subject"`
	Name     string    `json:"name"`
	Started  time.Time `json:"started"`
	LastCall time.Time `json:"last_call"`
	Calls    int       `json:"calls"`
	Private  bool      `json:"private"`
	// Ended says why it did, and is empty while it lives.
	Ended string `json:"ended,omitempty"`
}

// hosted says that its box is a hosted server's. The config bounds those.
func (s Session) hosted() bool { return strings.HasPrefix(s.Name, "server:") }

// HolderDied is Session.Ended when the holder went without a word.
const HolderDied = "the server that held it stopped"

// A CapError refuses a new session. Held has the sorted names of those that there are.
type CapError struct{ Held []string }

func (e *CapError) Error() string { return "this subject already holds " + strings.Join(e.Held, ", ") }

// Prune drops the ended sessions that are past keeping, and returns the rest in the
// order of Sessions.List.
func Prune(all []Session, now time.Time, drop func(Session)) (kept []Session) {
	slices.SortFunc(all, func(a, b Session) int { return b.LastCall.Compare(a.LastCall) })
	ended := map[string]int{}
	for _, s := range all {
		if s.Ended != "" {
			if ended[s.Subject]++; ended[s.Subject] > MaxEnded || now.Sub(s.LastCall) > EndedFor {
				drop(s)
				continue
			}
		}
		kept = append(kept, s)
	}
	slices.SortFunc(kept, func(a, b Session) int { return a.Started.Compare(b.Started) })
	return kept
}
