package auth

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"cofferdam/internal/base/units"
)

// maxLeeway keeps a setting meant for clock drift from becoming a longer life.
const maxLeeway = 5 * time.Minute

// OIDC is the [oidc] section of the config: an outside provider whose JWT access
// tokens are accepted. The zero value means none.
type OIDC struct {
	Issuer     string         `toml:"issuer" help:"Exactly the tokens' iss: an https URL, or http on loopback. Required."`
	Audience   string         `toml:"audience" help:"This server's name in the tokens' aud. Required. A sign-in client's ID here would let ID tokens pass."`
	Algorithms []string       `toml:"algorithms" help:"Any of RS, PS and ES 256, 384 and 512, and EdDSA (RS256 and ES256)."`
	Leeway     units.Duration `toml:"leeway" help:"Allowance for clock drift, up to 5m (0s)."`
	CAFile     string         `toml:"ca_file" help:"More certificates to trust for the provider."`

	SubjectClaim string `toml:"subject_claim" help:"The claim that names the subject (sub)."`
	GroupsClaim  string `toml:"groups_claim" help:"The claim that lists groups (groups). Dots lead into objects."`

	// Scopes and Groups map the provider's names to our scopes. If both are
	// empty, our own names in the token's scope or scp claim count, but for
	// write_file, which a provider may already use for something else. Otherwise
	// only what they map does.
	Scopes map[string][]string `toml:"scopes" help:"Maps the provider's names in scope or scp to Cofferdam's scopes."`
	Groups map[string][]string `toml:"groups" help:"Maps the provider's groups to Cofferdam's scopes."`

	Advertise []string `toml:"advertise" help:"The scopes that clients are told to ask for, if not the keys of scopes. It grants nothing."`
}

// Only algorithms with a public key can be pinned: a shared secret would let
// whoever can verify a token also mint one.
func publicKeyAlgorithms() []string {
	return []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}
}

// Validate refuses a half-set or unsafe section.
func (o OIDC) Validate() error {
	if o.Issuer == "" {
		if o.Audience+o.CAFile+o.SubjectClaim+o.GroupsClaim != "" || len(o.Algorithms)+len(o.Scopes)+len(o.Groups)+len(o.Advertise) > 0 || o.Leeway != 0 {
			return errors.New("oidc.issuer is missing; set it to the provider's issuer URL, or remove the section")
		}
		return nil
	}
	if err := checkProviderURL(o.Issuer, true); err != nil {
		return fmt.Errorf("oidc.issuer %w", err)
	}
	if strings.Contains(o.Issuer, "?") {
		return errors.New("oidc.issuer has a query; write it exactly as in the tokens' iss claim")
	}
	if o.Audience == "" {
		return errors.New("oidc.audience is missing; set it to the aud of tokens meant for this server, usually its URL with /mcp")
	}
	for _, name := range o.Algorithms {
		if !slices.Contains(publicKeyAlgorithms(), name) {
			return fmt.Errorf("oidc.algorithms has %q; choose from %s", name, strings.Join(publicKeyAlgorithms(), ", "))
		}
	}
	if time.Duration(o.Leeway) > maxLeeway {
		return fmt.Errorf("oidc.leeway is %s; it covers clock drift, so use at most %s", o.Leeway, units.Duration(maxLeeway))
	}
	for name, scopes := range o.Scopes {
		if !oauthScope(name) {
			return fmt.Errorf("oidc.scopes has %q, which is not an OAuth scope; give each scope its own key", name)
		}
		if err := checkScopes(scopes); err != nil {
			return fmt.Errorf("oidc.scopes.%s: %w", name, err)
		}
	}
	for _, name := range o.Advertise {
		if !oauthScope(name) {
			return fmt.Errorf("oidc.advertise has %q, which is not an OAuth scope; give each scope its own item", name)
		}
	}
	for name, scopes := range o.Groups {
		if err := checkScopes(scopes); err != nil {
			return fmt.Errorf("oidc.groups.%s: %w", name, err)
		}
	}
	return nil
}

func oauthScope(name string) bool { return plainName(name) && !strings.ContainsAny(name, ` "\`) }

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
