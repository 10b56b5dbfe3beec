package auth

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/golang-jwt/jwt/v5"
	"github.com/google/uuid"

	"cofferdam/internal/host/state"
)

const (
	// defaultSubject is who a token names when its Grant names nobody.
	defaultSubject = "local"

	// builtIn is the issuer and the audience of the built-in issuer's tokens.
	// The key, not the name, ties a token to its home.
	builtIn = "cofferdam"

	// maxName bounds a subject or group, since they go into every record.
	maxName = 256
	// maxToken bounds the work that a stranger can ask of the parser. It leaves
	// room for a provider's token with a few hundred groups.
	maxToken = 32 << 10
)

// An Issuer mints the tokens of one home folder. Any number of processes may
// use the same folder at once.
type Issuer struct {
	dir         string
	keys        *keyring
	revocations state.Revocations
	// replicas is nil unless the state is shared.
	replicas state.Replicas
	now      func() time.Time
}

// OpenIssuer opens the issuer kept under home, making its key on first use. Its
// revocations are the store's. A store that replicas share also lists its tokens,
// those already minted included.
func OpenIssuer(ctx context.Context, home string, store state.Store, now func() time.Time) (*Issuer, error) {
	keys, err := openKeyring(home)
	if err != nil {
		return nil, err
	}
	i := &Issuer{dir: filepath.Dir(keys.path), keys: keys, revocations: store.Revocations, replicas: store.Replicas, now: now}
	if err := i.publishMissing(ctx); err != nil {
		return nil, err
	}
	return i, nil
}

// A Grant is what a new token will allow.
type Grant struct {
	// Subject is "local" when empty.
	Subject string
	// Scopes are the three tools when empty.
	Scopes []string
	Groups []string
	TTL    time.Duration

	// Hosts and Roots narrow the subject's profile, as in Caller.
	Hosts []string
	Roots []string

	// Unlisted keeps a token that never leaves the process out of List.
	Unlisted bool
}

// grantClaims is the payload of a built-in token. An empty list of hosts or
// roots allows none, so it is kept apart from an absent one.
type grantClaims struct {
	jwt.RegisteredClaims
	Scope  string   `json:"scope"`
	Groups []string `json:"groups,omitempty"`
	Hosts  []string `json:"hosts,omitzero"`
	Roots  []string `json:"roots,omitzero"`
}

// Mint signs a token for g, and returns it with what List will say of it.
func (i *Issuer) Mint(g Grant) (string, Minted, error) {
	g.Subject = cmp.Or(g.Subject, defaultSubject)
	if len(g.Scopes) == 0 {
		g.Scopes = toolScopes()
	}
	if err := g.check(); err != nil {
		return "", Minted{}, err
	}
	keys, err := i.keys.load()
	if err != nil {
		return "", Minted{}, err
	}
	now := i.now().UTC()
	m := Minted{
		ID: uuid.NewString(), KeyID: keys[0].ID, State: active,
		Subject: g.Subject, Scopes: g.Scopes, Groups: g.Groups, Hosts: g.Hosts, Roots: g.Roots,
		Issued: now.Truncate(time.Second), Expires: now.Add(g.TTL).Truncate(time.Second),
	}
	unsigned := jwt.NewWithClaims(jwt.SigningMethodEdDSA, grantClaims{
		RegisteredClaims: jwt.RegisteredClaims{
			Issuer: builtIn, Audience: jwt.ClaimStrings{builtIn}, Subject: m.Subject, ID: m.ID,
			IssuedAt: jwt.NewNumericDate(m.Issued), ExpiresAt: jwt.NewNumericDate(m.Expires),
		},
		Scope: strings.Join(m.Scopes, " "), Groups: m.Groups, Hosts: m.Hosts, Roots: m.Roots,
	})
	unsigned.Header["kid"] = m.KeyID
	token, err := unsigned.SignedString(ed25519.NewKeyFromSeed(keys[0].Seed))
	if err != nil {
		return "", Minted{}, err
	}
	if len(token) > maxToken {
		return "", Minted{}, fmt.Errorf("the token would be over %d bytes; put long lists of hosts or roots in a profile", maxToken)
	}
	if !g.Unlisted {
		if err := i.record(m); err != nil {
			return "", Minted{}, fmt.Errorf("record the token: %w", err)
		}
	}
	return token, m, nil
}

func (g Grant) check() error {
	if g.TTL <= 0 {
		return errors.New("a token needs a lifetime above zero, such as 10m or 90d")
	}
	for _, name := range slices.Concat([]string{g.Subject}, g.Groups, g.Hosts) {
		if !plainName(name) {
			return fmt.Errorf("%q cannot go into a token; use 1 to %d bytes of printable text", name, maxName)
		}
	}
	for _, root := range g.Roots {
		if !filepath.IsAbs(root) {
			return fmt.Errorf("the root %q is relative, and a token is used from anywhere; give an absolute path", root)
		}
	}
	return checkScopes(g.Scopes)
}

// plainName reports whether name is safe to print and to use as a key.
func plainName(name string) bool {
	return name != "" && len(name) <= maxName && utf8.ValidString(name) &&
		!strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) })
}

// Rotate starts signing with a new key. Tokens signed before it work for grace
// more at most, on every server of this home.
func (i *Issuer) Rotate(grace time.Duration) error { return i.keys.rotate(i.now(), grace) }

// verify checks a token that claims to be this issuer's.
func (i *Issuer) verify(token string) (Caller, error) {
	var claims grantClaims
	var key string
	err := parse(token, &claims, func(t *jwt.Token) (any, error) {
		key, _ = t.Header["kid"].(string)
		return i.publicKey(key)
	}, rules{
		algorithms: []string{jwt.SigningMethodEdDSA.Alg()}, issuer: builtIn, audience: builtIn, now: i.now,
	})
	if err != nil && !errors.Is(err, jwt.ErrTokenInvalidClaims) {
		return Caller{}, refusal(err)
	}
	caller := Caller{
		Issuer: builtIn, Subject: claims.Subject, TokenID: claims.ID, Expires: expiry(claims),
		Scopes: strings.Fields(claims.Scope), Groups: claims.Groups, Hosts: claims.Hosts, Roots: claims.Roots, key: key,
	}
	if err != nil {
		return Caller{}, refusal(err).of(caller)
	}
	return caller, nil
}

func (i *Issuer) publicKey(id string) (ed25519.PublicKey, error) {
	keys, err := i.keys.load()
	if err != nil {
		return nil, unavailable("its token keys", err)
	}
	key, ok := liveKey(keys, id, i.now())
	if !ok {
		return nil, &TokenError{Reason: "unknown_key", message: "the token was not signed by a key of this server: " +
			"it is from another home folder, or the key was rotated; " + mintCure}
	}
	return key, nil
}
