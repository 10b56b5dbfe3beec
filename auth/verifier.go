package auth

import (
	"context"
	"log/slog"
	"net"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// A Verifier turns tokens into Callers. It accepts those of the built-in issuer
// and of at most one outside provider.
type Verifier struct {
	issuer   *Issuer
	provider *provider
}

// Options are what a Verifier needs to reach an outside provider.
type Options struct {
	Log *slog.Logger
	// Dial, if set, makes every connection, and no proxy is used.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// NewVerifier makes no request: a provider's keys are fetched when first needed.
func NewVerifier(issuer *Issuer, oidc OIDC, opts Options) (*Verifier, error) {
	if err := oidc.Validate(); err != nil {
		return nil, err
	}
	v := &Verifier{issuer: issuer}
	if oidc.Issuer == "" {
		return v, nil
	}
	var err error
	v.provider, err = newProvider(oidc, opts, issuer.now)
	return v, err
}

// Verify checks a token's algorithm, signature, issuer, audience, expiry and
// revocation. It remembers no verdict. Every error is a *TokenError.
//
// It does not check scopes, and a token is a bearer's: Verify cannot tell its
// owner from a thief.
func (v *Verifier) Verify(ctx context.Context, token string) (Caller, error) {
	if token == "" {
		return Caller{}, &TokenError{Reason: missing, message: "no token was sent; " + mintCure}
	}
	if len(token) > maxToken {
		return Caller{}, refusal(jwt.ErrTokenMalformed)
	}
	var caller Caller
	var err error
	if v.provider != nil && claimedIssuer(token) != builtIn {
		caller, err = v.provider.verify(ctx, token)
	} else {
		caller, err = v.issuer.verify(token)
	}
	if err != nil {
		return Caller{}, err
	}
	if !plainName(caller.Subject) {
		return Caller{}, &TokenError{Reason: "claims", message: "the token names no subject in plain text"}
	}
	if err := v.checkRevoked(ctx, caller); err != nil {
		return Caller{}, err
	}
	return caller, nil
}

// Recheck reports whether a Caller from Verify still stands. It costs two stats at
// most, takes no file lock and makes no request. Every error is a *TokenError,
// whose Reason is "unavailable" if it cannot tell. Any other, such as "revoked" or
// "unknown_key" for a withdrawn key, is final.
//
// It does not look at expiry, which ends no work that has begun. It knows a
// provider's keys as Verify last fetched them.
func (v *Verifier) Recheck(ctx context.Context, c Caller) error {
	if err := v.checkRevoked(ctx, c); err != nil || c.key == "" {
		return err
	}
	switch {
	case c.Issuer == builtIn:
		if _, err := v.issuer.publicKey(c.key); err != nil {
			return refusal(err).of(c)
		}
	case v.provider == nil || v.provider.Issuer != c.Issuer:
		return refusal(jwt.ErrTokenInvalidIssuer).of(c)
	case v.provider.keys.withdrawn(c.key):
		return unpublishedKey().of(c)
	}
	return nil
}

// Check returns an error if no token could be judged now, because the home's keys
// or revocations cannot be read. It does not ask an outside provider: every replica
// would fail together, and the built-in issuer's tokens would still work.
func (v *Verifier) Check(ctx context.Context) error {
	if _, err := v.issuer.keys.load(); err != nil {
		return err
	}
	_, err := v.issuer.revocations.Revoked(ctx, "")
	return err
}

func (v *Verifier) checkRevoked(ctx context.Context, c Caller) error {
	switch revoked, err := v.issuer.revocations.Revoked(ctx, c.TokenID); {
	case err != nil:
		return unavailable("its list of revoked tokens", err).of(c)
	case revoked:
		return (&TokenError{Reason: "revoked", message: "the token was revoked; ask the server's operator for a new one"}).of(c)
	}
	return nil
}

// claimedIssuer only chooses whose keys and rules will judge the token.
func claimedIssuer(token string) string {
	var claims jwt.RegisteredClaims
	if _, _, err := jwt.NewParser().ParseUnverified(token, &claims); err != nil {
		return ""
	}
	return claims.Issuer
}

// rules are what one issuer's tokens must meet.
type rules struct {
	algorithms       []string
	issuer, audience string
	leeway           time.Duration
	now              func() time.Time
}

// parse is the one place where a signature is checked. The claims can be
// believed if the error is nil, and are authentic but unacceptable if it is
// jwt.ErrTokenInvalidClaims. Keys named or carried by the token itself (jku,
// jwk, x5u, x5c) are never used.
func parse(token string, claims jwt.Claims, key jwt.Keyfunc, r rules) error {
	_, err := jwt.ParseWithClaims(token, claims, func(t *jwt.Token) (any, error) {
		// RFC 7515 has us refuse extensions that we do not know, and we know none.
		if _, critical := t.Header["crit"]; critical {
			return nil, jwt.ErrTokenMalformed
		}
		return key(t)
	},
		jwt.WithValidMethods(r.algorithms), jwt.WithIssuer(r.issuer), jwt.WithAudience(r.audience),
		jwt.WithExpirationRequired(), jwt.WithLeeway(r.leeway), jwt.WithTimeFunc(r.now), jwt.WithStrictDecoding())
	return err
}

func expiry(claims jwt.Claims) time.Time {
	date, err := claims.GetExpirationTime()
	if err != nil || date == nil {
		return time.Time{}
	}
	return date.Time
}
