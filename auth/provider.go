package auth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// A provider is the outside issuer.
type provider struct {
	OIDC
	rules rules
	keys  *remoteKeys
}

func newProvider(o OIDC, opts Options, now func() time.Time) (*provider, error) {
	client, err := providerClient(o.CAFile, opts)
	if err != nil {
		return nil, err
	}
	if len(o.Algorithms) == 0 {
		o.Algorithms = []string{"RS256", "ES256"}
	}
	o.SubjectClaim = cmp.Or(o.SubjectClaim, "sub")
	o.GroupsClaim = cmp.Or(o.GroupsClaim, "groups")
	if len(o.Scopes)+len(o.Groups) == 0 {
		o.Scopes = map[string][]string{}
		for _, scope := range append(toolScopes(), Metrics) {
			o.Scopes[scope] = []string{scope}
		}
	}
	return &provider{
		OIDC:  o,
		rules: rules{algorithms: o.Algorithms, issuer: o.Issuer, audience: o.Audience, leeway: time.Duration(o.Leeway), now: now},
		keys:  newRemoteKeys(discovery{issuer: o.Issuer, client: client}, now, opts.Log),
	}, nil
}

func (p *provider) verify(ctx context.Context, token string) (Caller, error) {
	if strings.Count(token, ".") != 2 {
		return Caller{}, &TokenError{Reason: "malformed", message: "the token is not a signed JWT; check that it was copied whole, " +
			"and that it was issued for this server's audience, without which some providers issue an opaque token"}
	}
	claims := jwt.MapClaims{}
	var key string
	err := parse(token, claims, func(t *jwt.Token) (any, error) {
		// Other issuers' tokens must not use up the fetches that a rotation needs.
		if claims["iss"] != p.Issuer {
			return nil, refusal(jwt.ErrTokenInvalidIssuer)
		}
		key, _ = t.Header["kid"].(string)
		return p.keys.find(ctx, key, t.Method.Alg())
	}, p.rules)
	if err != nil && !errors.Is(err, jwt.ErrTokenInvalidClaims) {
		return Caller{}, refusal(err)
	}
	caller := Caller{Issuer: p.Issuer, Expires: expiry(claims), Groups: texts(claim(claims, p.GroupsClaim)), key: key}
	caller.Subject, _ = claim(claims, p.SubjectClaim).(string)
	caller.TokenID = tokenID(token, claims)
	if err != nil {
		return Caller{}, refusal(err).of(caller)
	}
	if _, bound := claims["cnf"]; bound {
		return Caller{}, (&TokenError{Reason: "claims",
			message: "the token is bound to a key (cnf), which this server cannot check; ask for a plain bearer token"}).of(caller)
	}
	// Without its groups, a caller could land in a wider profile than its own.
	if elsewhere, _ := claims["_claim_names"].(map[string]any); elsewhere[p.GroupsClaim] != nil && len(caller.Groups) == 0 {
		return Caller{}, (&TokenError{Reason: "claims", message: "the issuer left the groups out of the token, as it does when there are too many; " +
			"the operator can have it send only this application's groups, or use roles as oidc.groups_claim"}).of(caller)
	}
	for _, list := range slices.Concat(texts(claims["scope"]), texts(claims["scp"])) {
		for name := range strings.FieldsSeq(list) {
			caller.Scopes = append(caller.Scopes, p.Scopes[name]...)
		}
	}
	for _, group := range caller.Groups {
		caller.Scopes = append(caller.Scopes, p.Groups[group]...)
	}
	slices.Sort(caller.Scopes)
	caller.Scopes = slices.Compact(caller.Scopes)
	return caller, nil
}

// tokenID gives every token an ID to be revoked by. Entra calls it uti, and Auth0's
// default tokens have none. The hash leaves out the signature, of which ECDSA
// accepts two forms.
func tokenID(token string, claims jwt.MapClaims) string {
	for _, name := range []string{"jti", "uti"} {
		if id, _ := claims[name].(string); id != "" {
			return id
		}
	}
	sum := sha256.Sum256([]byte(token[:strings.LastIndexByte(token, '.')]))
	return "sha256:" + hex.EncodeToString(sum[:16])
}

// scopesFor names what a client should ask the provider for, to be given ours.
// Of several that would do, it takes the one that grants least.
func (p *provider) scopesFor(ours []string) []string {
	if len(p.Advertise) > 0 {
		return slices.Clone(p.Advertise)
	}
	names := slices.SortedFunc(maps.Keys(p.Scopes), func(a, b string) int {
		return cmp.Or(len(p.Scopes[a])-len(p.Scopes[b]), cmp.Compare(a, b))
	})
	var theirs []string
	for _, scope := range ours {
		n := slices.IndexFunc(names, func(name string) bool { return slices.Contains(p.Scopes[name], scope) })
		if n >= 0 && !slices.Contains(theirs, names[n]) {
			theirs = append(theirs, names[n])
		}
	}
	return theirs
}

// claim looks name up whole first, since some providers name claims by URL.
func claim(claims map[string]any, name string) any {
	if value, ok := claims[name]; ok {
		return value
	}
	outer, rest, _ := strings.Cut(name, ".")
	if inner, ok := claims[outer].(map[string]any); ok {
		return claim(inner, rest)
	}
	return nil
}

// texts reads a claim that is one string or a list of them.
func texts(value any) []string {
	list, ok := value.([]any)
	if !ok {
		list = []any{value}
	}
	var all []string
	for _, item := range list {
		if text, ok := item.(string); ok {
			all = append(all, text)
		}
	}
	return all
}
