package kept

import (
	"context"
	"encoding/json"
	"hash/crc32"
	"sync"
	"time"

	"cofferdam/internal/host/state"
)

// A placement is how replicas find a kind's records in the state that they share.
type placement int

const (
	// nowhere is for what any replica can make again.
	nowhere placement = iota
	// byName is for what a caller names, and which only one replica may have at a time.
	byName
	// byCall is for what a call leaves. All of one call's things share a place.
	byCall
)

// place is part of the shared state's layout.
func (k Key) place() string {
	if k.Kind.place == byName {
		return "session " + k.ID + " " + k.Owner
	}
	id, _ := json.Marshal(k.ID) // a string cannot fail
	return "call " + string(id) + " " + k.Owner
}

// places keeps the shared state's note of what this replica has. A place is there
// while a record or a reservation needs it, and no longer.
type places struct {
	replicas state.Replicas
	holds    func(Key) bool

	// A place's stripe is held across its requests to the store, so that they keep
	// their order.
	stripes [64]stripe
}

type stripe struct {
	sync.Mutex
	reserved map[string]int
}

func (p *places) stripe(place string) *stripe {
	return &p.stripes[crc32.ChecksumIEEE([]byte(place))%uint32(len(p.stripes))]
}

func (p *places) unshared(key Key) bool { return p.replicas == nil || key.Kind.place == nowhere }

func (p *places) other(replica string) string {
	if replica == p.replicas.Self() {
		return ""
	}
	return replica
}

// Locate names the other replica that has a thing, or nothing if this one will do.
// It changes nothing.
func (s *Store) Locate(ctx context.Context, key Key) (replica string, err error) {
	if s.places.unshared(key) {
		return "", nil
	}
	replica, err = s.places.replicas.Locate(ctx, key.place())
	return s.places.other(replica), err
}

// Reserve is Locate, but a thing that no replica has is this one's to make, until
// release. Longest bounds that, in case this process dies. Release is never nil.
func (s *Store) Reserve(ctx context.Context, key Key, longest time.Duration) (replica string, release func(), err error) {
	p := s.places
	if p.unshared(key) {
		return "", func() {}, nil
	}
	place := key.place()
	stripe := p.stripe(place)
	stripe.Lock()
	defer stripe.Unlock()
	// Most calls find it there, and looking spares the store a write.
	if replica, err = p.replicas.Locate(ctx, place); replica == "" && err == nil {
		replica, err = p.replicas.Place(ctx, place, longest)
	}
	if err != nil || p.other(replica) != "" {
		return replica, func() {}, err
	}
	if stripe.reserved == nil {
		stripe.reserved = map[string]int{}
	}
	stripe.reserved[place]++
	return "", func() {
		stripe.Lock()
		if stripe.reserved[place]--; stripe.reserved[place] == 0 {
			delete(stripe.reserved, place)
		}
		stripe.Unlock()
		p.vacate(key)
	}, nil
}

// An UnplacedError says that a record is kept, but that other replicas cannot find it.
type UnplacedError struct{ Cause error }

func (e *UnplacedError) Error() string { return "telling the other replicas: " + e.Cause.Error() }
func (e *UnplacedError) Unwrap() error { return e.Cause }

// announce lets other replicas find a record for as long as it lasts.
func (p *places) announce(ctx context.Context, key Key, lasts time.Duration) error {
	if p.unshared(key) {
		return nil
	}
	if _, err := p.replicas.Place(ctx, key.place(), lasts); err != nil {
		return &UnplacedError{err}
	}
	return nil
}

// vacate gives up a place that nothing needs any more.
func (p *places) vacate(key Key) {
	if p.unshared(key) {
		return
	}
	place := key.place()
	stripe := p.stripe(place)
	stripe.Lock()
	defer stripe.Unlock()
	if stripe.reserved[place] == 0 && !p.holds(key) {
		_ = p.replicas.Vacate(context.Background(), place) // or else it lapses
	}
}
