package auth

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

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
