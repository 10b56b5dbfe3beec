package auth

import (
	"cmp"
	"context"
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
	// Issuer must equal the tokens' iss, and is where discovery starts.
	Issuer string `toml:"issuer"`
	// Audience must be among the tokens' aud.
	Audience string `toml:"audience"`
	// Algorithms are RS256 and ES256 when empty.
	Algorithms []string       `toml:"algorithms"`
	Leeway     units.Duration `toml:"leeway"`
	// CAFile holds certificates to trust for the provider, besides the usual.
	CAFile string `toml:"ca_file"`

	// SubjectClaim is "sub" and GroupsClaim is "groups" when empty. Dots lead
	// into nested objects.
	SubjectClaim string `toml:"subject_claim"`
	GroupsClaim  string `toml:"groups_claim"`

	// Scopes and Groups map the provider's names to our scopes. If both are
	// empty, our own names in the token's scope or scp claim count, but for
	// write_file, which a provider may already use for something else. Otherwise
	// only what they map does.
	Scopes map[string][]string `toml:"scopes"`
	Groups map[string][]string `toml:"groups"`
}

// Only algorithms with a public key can be pinned: a shared secret would let
// whoever can verify a token also mint one.
func publicKeyAlgorithms() []string {
	return []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}
}

// Validate refuses a half-set or unsafe section.
func (o OIDC) Validate() error {
	if o.Issuer == "" {
		if o.Audience+o.CAFile+o.SubjectClaim+o.GroupsClaim != "" || len(o.Algorithms)+len(o.Scopes)+len(o.Groups) > 0 || o.Leeway != 0 {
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
		if !plainName(name) || strings.ContainsAny(name, ` "\`) {
			return fmt.Errorf("oidc.scopes has %q, which is not an OAuth scope; give each scope its own key", name)
		}
		if err := checkScopes(scopes); err != nil {
			return fmt.Errorf("oidc.scopes.%s: %w", name, err)
		}
	}
	for name, scopes := range o.Groups {
		if err := checkScopes(scopes); err != nil {
			return fmt.Errorf("oidc.groups.%s: %w", name, err)
		}
	}
	return nil
}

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
	caller.TokenID, _ = claims["jti"].(string)
	if err != nil {
		return Caller{}, refusal(err).of(caller)
	}
	if _, bound := claims["cnf"]; bound {
		return Caller{}, (&TokenError{Reason: "claims",
			message: "the token is bound to a key (cnf), which this server cannot check; ask for a plain bearer token"}).of(caller)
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

// scopesFor names what a client should ask the provider for, to be given ours.
// Of several that would do, it takes the one that grants least.
func (p *provider) scopesFor(ours []string) []string {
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
