// Package kept holds whatever outlives a call, such as a session, a change set or a
// question. Each is a Record, with an owner, an origin, an expiry, a size and a place.
// Commit is the one way in, and Have the one way out.
//
// It trusts the server's home, and the Origin that a call reports of itself. It
// trusts no ID: that is only a label among its owner's things.
package kept

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/state"
)

// A Key names one thing.
type Key struct {
	Kind *Kind
	// Owner is the auth.Caller.Identity of whoever made it.
	Owner string
	ID    string
}

// A Record is one thing that is kept.
type Record struct {
	Key
	Origin  Origin
	Expires time.Time
	// Size is what it counts for against its kind's bounds, in bytes.
	Size int64
	// Busy keeps it from making room for others. Whoever sets it must bound those.
	Busy bool

	// Value stays in this process. One that is an io.Closer is closed when the record goes.
	Value any
	// Body is the content of a kind that is kept in the home.
	Body []byte
}

// Config is what a Store is made of.
type Config struct {
	Home string
	// Replicas is nil unless servers share their state.
	Replicas state.Replicas
	Now      func() time.Time
}

// A Store is what one server keeps. It is safe for concurrent use.
type Store struct {
	now    func() time.Time
	home   homeShelf
	places *places

	mu sync.Mutex
	// held has what this process has committed, the oldest first. Of a kind that is
	// kept in the home only the Value counts, since any process may change the rest.
	held   map[*Kind][]*entry
	closed bool
}

type entry struct {
	Record
	expiry *time.Timer
}

// Open returns a Store, which must be closed. It touches nothing.
func Open(config Config) *Store {
	s := &Store{now: config.Now, home: homeShelf{config.Home, config.Now}, held: map[*Kind][]*entry{}}
	s.places = &places{replicas: config.Replicas, holds: s.holdsAt}
	return s
}

// ErrMissing is the same for a thing that never was, has lapsed, or is another's.
var ErrMissing = errors.New("no such thing is kept")

// ErrTooLarge refuses a record that alone is past its kind's bound.
var ErrTooLarge = errors.New("it is more than the server keeps for one subject")

// Commit keeps r in place of whatever has its key. It is for after a call's last
// check. It makes room at the cost of the owner's own older records, or else of
// whoever holds most. After an error r is not kept, unless that is an *UnplacedError.
func (s *Store) Commit(ctx context.Context, r Record) error {
	if most := r.Kind.PerOwner.Bytes; most > 0 && r.Size > most {
		release(r.Value)
		return ErrTooLarge
	}
	if r.Kind.folder != "" {
		if err := s.home.put(r); err != nil {
			release(r.Value)
			return err
		}
		r.Body = nil
	}
	replaced, evicted := s.hold(r)
	for _, each := range evicted {
		each.end()
		s.places.vacate(each.Key)
	}
	if replaced != nil {
		replaced.end()
		if !r.Expires.After(replaced.Expires) {
			return nil // its place lasts long enough
		}
	}
	return s.places.announce(ctx, r.Key, r.Expires.Sub(s.now()))
}

// hold adds r to what this process holds, and returns what has had to go.
func (s *Store) hold(r Record) (replaced *entry, evicted []*entry) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := &entry{Record: r}
	e.expiry = time.AfterFunc(r.Expires.Sub(s.now()), func() { s.expire(e) })
	if s.closed {
		return e, nil
	}
	replaced = s.take(r.Key)
	all := slices.Concat(s.held[r.Kind], []*entry{e})
	shares := make([]share, len(all))
	for i, each := range all {
		shares[i] = share{owner: each.Owner, size: each.Size, busy: each.Busy, lapsed: !s.now().Before(each.Expires)}
	}
	s.held[r.Kind] = nil
	for i, goes := range r.Kind.overflow(shares, r.Owner) {
		if goes {
			evicted = append(evicted, all[i])
		} else {
			s.held[r.Kind] = append(s.held[r.Kind], all[i])
		}
	}
	return replaced, evicted
}

// Have returns a record of the grant's subject, if that token could have made it
// itself, as things stand now. The error is ErrMissing or a *LackingError, unless the
// home cannot be read. Whoever gets a private one must mark the subject.
func (s *Store) Have(grant *policy.Grant, kind *Kind, id string) (Record, error) {
	r, err := s.find(KeyOf(grant.Caller, kind, id))
	if err != nil {
		return Record{}, err
	}
	if what := r.lacking(grant); what != "" {
		return Record{}, &LackingError{kind, what}
	}
	return r, nil
}

// Inspect returns a record with no check of a token. It is for the operator, and for
// whoever holds the reader to its Origin.
func (s *Store) Inspect(key Key) (Record, error) { return s.find(key) }

func (r Record) lacking(grant *policy.Grant) string {
	hosted := r.Origin.Server != "" && r.Kind.scope == auth.RunCode
	if what := lacksScope(grant, r.Kind.scope); !hosted && what != "" {
		return what
	}
	return r.Origin.Lacking(grant)
}

// A LackingError says that a thing is the subject's, but not this token's to have.
type LackingError struct {
	Kind *Kind
	// What is one thing that the token lacks. It may hold a path.
	What string
}

func (l *LackingError) Error() string {
	return "this token lacks " + l.What + ", which " + l.Kind.fedBy
}

// Decision is the denial, with its cure.
func (l *LackingError) Decision() policy.Decision {
	return policy.Decision{Rule: l.Kind.Name, Reason: l.Error(), Cure: l.Kind.cure}
}

// List returns all of one kind that Have would, the newest first. It is for the
// kinds that are not kept in the home.
func (s *Store) List(grant *policy.Grant, kind *Kind) (records []Record) {
	var ids []string
	s.mu.Lock()
	for _, e := range slices.Backward(s.held[kind]) {
		if e.Key == KeyOf(grant.Caller, kind, e.ID) {
			ids = append(ids, e.ID)
		}
	}
	s.mu.Unlock()
	for _, id := range ids {
		if r, err := s.Have(grant, kind, id); err == nil {
			records = append(records, r)
		}
	}
	return records
}

func (s *Store) find(key Key) (r Record, err error) {
	s.mu.Lock()
	if i := s.index(key); i >= 0 {
		r = s.held[key.Kind][i].Record
	}
	s.mu.Unlock()
	if key.Kind.folder != "" {
		value := r.Value
		r, err = s.home.get(key)
		r.Value = value
	}
	if err == nil && !s.now().Before(r.Expires) {
		err = ErrMissing
	}
	return r, err
}

// Feed adds to the origin of a record that this process holds. It takes no check,
// since it only narrows who may have that.
func (s *Store) Feed(key Key, more Origin) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := s.index(key); i >= 0 {
		e := s.held[key.Kind][i]
		e.Origin = e.Origin.With(more)
	}
}

// Drop removes a record, if there is one.
func (s *Store) Drop(key Key) {
	if key.Kind.folder != "" {
		s.home.remove(key)
	}
	s.mu.Lock()
	e := s.take(key)
	s.mu.Unlock()
	if e != nil {
		e.end()
		s.places.vacate(key)
	}
}

// expire leaves the place to lapse by itself, which it does at the same time.
func (s *Store) expire(e *entry) {
	s.mu.Lock()
	held := slices.Contains(s.held[e.Kind], e)
	if held {
		s.take(e.Key)
	}
	s.mu.Unlock()
	if held {
		release(e.Value)
	}
}

// Close lets go of all that this process holds. What is in the home stays.
func (s *Store) Close() {
	s.mu.Lock()
	held := s.held
	s.held, s.closed = map[*Kind][]*entry{}, true
	s.mu.Unlock()
	for _, entries := range held {
		for _, e := range entries {
			e.end()
		}
	}
}

func (s *Store) index(key Key) int {
	return slices.IndexFunc(s.held[key.Kind], func(e *entry) bool { return e.Key == key })
}

func (s *Store) take(key Key) (e *entry) {
	if i := s.index(key); i >= 0 {
		e = s.held[key.Kind][i]
		s.held[key.Kind] = slices.Delete(s.held[key.Kind], i, i+1)
	}
	return e
}

// holdsAt reports whether this process has anything that is found by key's place.
func (s *Store) holdsAt(key Key) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for kind := range s.held {
		if kind.place == key.Kind.place && s.index(Key{kind, key.Owner, key.ID}) >= 0 {
			return true
		}
	}
	return false
}

func (e *entry) end() {
	e.expiry.Stop()
	release(e.Value)
}

// Discard lets go of a record that will not be committed.
func (r Record) Discard() { release(r.Value) }

func release(value any) {
	if closer, ok := value.(io.Closer); ok {
		_ = closer.Close() // nobody is left to read it
	}
}
