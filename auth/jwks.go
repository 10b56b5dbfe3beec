package auth

import (
	"cmp"
	"context"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/time/rate"
)

const (
	// keysFresh is how long a key that the provider has withdrawn can still work.
	keysFresh = 5 * time.Minute
	// keysUsable rides out a short outage of the provider. After it, keys that
	// cannot be fetched again mean refusal.
	keysUsable = 15 * time.Minute
	// Anyone can send an unknown key ID, so fetches are rationed: a few at once,
	// for a real rotation, and then one every fetchEvery.
	fetchBurst = 3
	fetchEvery = 10 * time.Second
	// fetchTimeout covers discovery and the key set together.
	fetchTimeout = 10 * time.Second

	minRSABits = 2048
)

// remoteKeys caches a provider's keys. Requests do the fetching, one at a time,
// so it has no goroutine of its own.
type remoteKeys struct {
	source discovery
	now    func() time.Time
	log    *slog.Logger

	ration *rate.Limiter
	turn   chan struct{}
	state  atomic.Pointer[keyState]
}

// A keyState is the last good set, and how the latest attempt went.
type keyState struct {
	keys    []remoteKey
	fetched time.Time
	err     error
}

type remoteKey struct {
	id, algorithm string
	public        any
}

func newRemoteKeys(source discovery, now func() time.Time, log *slog.Logger) *remoteKeys {
	r := &remoteKeys{
		source: source, now: now, log: cmp.Or(log, slog.New(slog.DiscardHandler)),
		ration: rate.NewLimiter(rate.Every(fetchEvery), fetchBurst), turn: make(chan struct{}, 1),
	}
	r.state.Store(&keyState{})
	return r
}

// find returns the keys that may have signed a token with this header.
func (r *remoteKeys) find(ctx context.Context, id, algorithm string) (jwt.VerificationKeySet, error) {
	state := r.state.Load()
	set := state.match(id, algorithm, r.now())
	// A request that already has its key does not wait for another's fetch.
	if len(set.Keys) == 0 || r.stale(state) && len(r.turn) == 0 {
		state = r.refresh(ctx, state)
		set = state.match(id, algorithm, r.now())
	}
	switch {
	case len(set.Keys) > 0:
		return set, nil
	case state.err != nil:
		return set, unavailable("the issuer's keys", state.err)
	}
	return set, unpublishedKey()
}

func unpublishedKey() *TokenError {
	return &TokenError{Reason: "unknown_key", message: "the token was signed by a key that its issuer does not publish; sign in again to get a new one"}
}

// withdrawn reports whether a key is missing from the last set that was fetched.
func (r *remoteKeys) withdrawn(id string) bool {
	s := r.state.Load()
	return !s.fetched.IsZero() && !slices.ContainsFunc(s.keys, func(key remoteKey) bool { return key.id == id })
}

// unsafe reports whether the provider's metadata was found to be unsafe.
func (r *remoteKeys) unsafe(ctx context.Context) bool {
	state := r.state.Load()
	if r.stale(state) {
		state = r.refresh(ctx, state)
	}
	return errors.Is(state.err, errUnsafeMetadata)
}

func (r *remoteKeys) stale(s *keyState) bool { return r.now().Sub(s.fetched) >= keysFresh }

func (s *keyState) match(id, algorithm string, now time.Time) (set jwt.VerificationKeySet) {
	if now.Sub(s.fetched) >= keysUsable {
		return set
	}
	for _, key := range s.keys {
		if (id == "" || key.id == id) && (key.algorithm == "" || key.algorithm == algorithm) {
			set.Keys = append(set.Keys, key.public)
		}
	}
	return set
}

// refresh fetches the keys, unless the ration is used up or another request has
// done so since seen.
func (r *remoteKeys) refresh(ctx context.Context, seen *keyState) *keyState {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return seen
	}
	if latest := r.state.Load(); latest != seen || !r.ration.AllowN(r.now(), 1) {
		return latest
	}
	// Others wait on this fetch, so its caller cannot abort it by hanging up.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetchTimeout)
	defer cancel()
	keys, err := r.fetch(ctx)
	next := &keyState{keys: keys, fetched: r.now()}
	if err != nil {
		r.log.Error("cannot fetch the keys of the OIDC issuer", "issuer", r.source.issuer, "error", err)
		next = &keyState{keys: seen.keys, fetched: seen.fetched, err: err}
	}
	r.state.Store(next)
	return next
}

func (r *remoteKeys) fetch(ctx context.Context) ([]remoteKey, error) {
	address, err := r.source.keysURL(ctx)
	if err != nil {
		return nil, err
	}
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := r.source.get(ctx, address, &set); err != nil {
		return nil, err
	}
	if set.Keys == nil {
		return nil, fmt.Errorf("%s is not a key set", address)
	}
	var keys []remoteKey
	for _, raw := range set.Keys {
		if key, ok := parseKey(raw); ok {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// parseKey passes over keys that are symmetric, weak, for encryption or of an
// unknown type, as RFC 7517 asks: one of those must not spoil the set.
func parseKey(raw json.RawMessage) (remoteKey, bool) {
	var m jwkset.JWKMarshal
	if json.Unmarshal(raw, &m) != nil || m.KTY == jwkset.KtyOct || m.USE != "" && m.USE != jwkset.UseSig {
		return remoteKey{}, false
	}
	// Only the numbers are taken, so that no certificate is parsed or fetched.
	bare := jwkset.JWKMarshal{KTY: m.KTY, CRV: m.CRV, X: m.X, Y: m.Y, N: m.N, E: m.E}
	key, err := jwkset.NewJWKFromMarshal(bare, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{})
	if err != nil {
		return remoteKey{}, false
	}
	if public, ok := key.Key().(*rsa.PublicKey); ok && public.N.BitLen() < minRSABits {
		return remoteKey{}, false
	}
	return remoteKey{id: m.KID, algorithm: string(m.ALG), public: key.Key()}, true
}
