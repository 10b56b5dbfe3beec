package state

import (
	"context"
	"time"
)

// Replicas are the servers that share a store, and the state that only they need.
// A replica counts for as long as it keeps telling the store that it is alive.
type Replicas interface {
	// Self is this process's ID, which no other has had.
	Self() string
	// Peer returns the URL that a live replica gave for itself. Whoever can write
	// the store could have put it there.
	Peer(ctx context.Context, id string) (url string, live bool, err error)

	// Place returns the live replica that holds key. If none does, this one does
	// from now on. Either way a key is held for ttl since its holder last placed it.
	Place(ctx context.Context, key string, ttl time.Duration) (holder string, err error)
	// Vacate gives up key, if this replica holds it.
	Vacate(ctx context.Context, key string) error
	// Locate returns the live replica that holds key, or nothing.
	Locate(ctx context.Context, key string) (holder string, err error)

	// Enter is Rates.Take, and for a call that was counted it also takes one of most
	// places under key. Release is nil if all are taken. A place is free again at
	// release, or soon after its process has died.
	Enter(ctx context.Context, key string, perMinute, most int) (wait time.Duration, release func(), err error)

	// Publish adds the description of a token to those that Tokens returns, until
	// the given time. It must not hold the token.
	Publish(ctx context.Context, id string, description []byte, until time.Time) error
	Tokens(ctx context.Context) (descriptions [][]byte, err error)
}
