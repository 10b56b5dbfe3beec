// Package state keeps what outlives a call and decides later ones: revocations,
// private marks, approved hosts, spent nonces, rates, sessions and answers. It trusts
// whoever can write the home folder.
//
// Each method is one atomic operation, safe for concurrent use, and needs no
// second call to be correct, so that a shared store can do it in one round trip.
// All of them follow one error contract:
//
//   - A method returns soon after its context ends, and has a deadline of its own
//     if it can wait.
//   - An error that the method does not name means "cannot tell". The operation
//     may or may not have happened, and the caller must refuse what depended on it.
//   - What cannot be read is such an error, never an empty answer.
//   - The text of an error may name files and servers. It is for the log.
//
// Package statetest holds every implementation to this.
package state

import (
	"context"
	"errors"
	"path/filepath"
	"time"
)

const (
	// PrivateFor is how long a private read is held against a subject.
	PrivateFor = time.Hour
	// UnlistedFor is how long an unlisted host stays approved.
	UnlistedFor = 24 * time.Hour
	// NonceLife is the longest that a nonce may be good for.
	NonceLife = 10 * time.Minute
	// MaxHosts bounds each of a subject's lists of approved hosts, which are read
	// on every fetch.
	MaxHosts = 1000
)

// The errors that are verdicts.
var (
	ErrSpent        = errors.New("the nonce has been spent")
	ErrExpired      = errors.New("the nonce has expired")
	ErrTooManyHosts = errors.New("too many hosts are approved for this subject")
)

// An UnavailableError says that a shared store cannot answer now, but may soon.
type UnavailableError struct{ Cause error }

func (e *UnavailableError) Error() string {
	return "the shared state is unavailable: " + e.Cause.Error()
}
func (e *UnavailableError) Unwrap() error { return e.Cause }

// A Store is one implementation of each kind of state.
type Store struct {
	Revocations Revocations
	Marks       Marks
	Nonces      Nonces
	Rates       Rates
	Sessions    Sessions
	Dockets     Dockets
	// Replicas is nil unless servers share the store.
	Replicas Replicas
}

// Embedded returns the store that needs no server. Revocations, marks and dockets are
// files under home, shared by every process that uses that folder.
// Nonces and rates are in this Store's memory.
func Embedded(home string, now func() time.Time) Store {
	return Store{
		Revocations: openRevocationFiles(filepath.Join(home, "issuer", "revoked"), now),
		Marks:       &markFiles{dir: filepath.Join(home, "trifecta"), now: now},
		Dockets:     docketFiles{filepath.Join(home, "dockets")},
		Nonces:      &nonceTable{now: now, spent: map[string]time.Time{}},
		Rates:       &rateTable{now: now, calls: map[string][]time.Time{}},
		Sessions:    &sessionFiles{dir: filepath.Join(home, "sessions"), now: now, held: map[string]Session{}},
	}
}

// Revocations are the IDs of tokens that must be refused. An ID is any text.
type Revocations interface {
	// Revoke makes Revoked true for id, in every process, before it returns. It may
	// be repeated.
	Revoke(ctx context.Context, id string) error
	// Revoked reports whether id has been revoked.
	Revoked(ctx context.Context, id string) (bool, error)
	// Forget drops id, if it is there. It is for tokens that have long expired.
	Forget(ctx context.Context, id string) error
}

// Marks remember who has read private data, and which hosts a person has
// approved for them. They do not know what a model has learnt elsewhere.
type Marks interface {
	// MarkPrivate makes who private for PrivateFor from now, and at most a second
	// more. It never shortens a mark.
	MarkPrivate(ctx context.Context, who Identity) error
	// Approve remembers a person's yes. It returns ErrTooManyHosts, and changes
	// nothing, if that would take a list past MaxHosts.
	Approve(ctx context.Context, who Identity, yes Approval) error
	// Check returns what holds for who now, which for a stranger is nothing.
	Check(ctx context.Context, who Identity) (Standing, error)
	// Reset forgets a subject under every issuer, or everyone if subject is empty.
	// It lists the records that still held anything or were damaged, even when it
	// fails part way.
	Reset(ctx context.Context, subject string) ([]Forgotten, error)
}

// Nonces make an answer good for one use.
type Nonces interface {
	// Spend succeeds once for a nonce. It returns ErrExpired after expires, from
	// when the nonce need not be remembered, and else ErrSpent for a repeat.
	Spend(ctx context.Context, nonce string, expires time.Time) error
}

// Rates count calls over the last minute.
type Rates interface {
	// Take counts a call under key and returns zero, unless perMinute were counted
	// in the last 60 seconds. Then it counts nothing, and returns how long until it
	// could. A perMinute of zero or less is no limit.
	Take(ctx context.Context, key string, perMinute int) (wait time.Duration, err error)
}

// An Identity is one subject at one issuer.
type Identity struct{ Issuer, Subject string }

// An Approval is a person's yes to one host.
type Approval struct {
	Host string
	// Despite approves it in spite of private data. That lapses with the mark, so
	// it does nothing for a subject that has none.
	Despite bool
	// Unlisted approves it though no rule names it, for UnlistedFor.
	Unlisted bool
}

// A Standing is what holds for one identity.
type Standing struct {
	Private bool
	// Despite and Unlisted are the hosts approved in each way, sorted.
	Despite, Unlisted []string
}

// Forgotten is a record that Reset removed.
type Forgotten struct {
	// Subject is empty if the record was too damaged to say whose it was.
	Subject string
	// Damaged names the record, if it could not be read.
	Damaged string
}
