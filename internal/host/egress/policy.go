package egress

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/egress/hosts"
	"cofferdam/internal/host/egress/postgres"
	"cofferdam/internal/host/egress/secrets"
)

// A Mode says what code in the box may reach. Empty means ModeAllowlist.
type Mode string

// The values of --code-network.
const (
	ModeNone      Mode = "none"
	ModeAllowlist Mode = "allowlist"
	ModePublic    Mode = "public"
)

// defaultMaxNames is more hosts than a script has a use for, and too few
// lookups to carry much.
const defaultMaxNames = 32

// A Policy is one profile's network settings. Its zero value allows nothing.
type Policy struct {
	// Allow holds the patterns of --allow-host.
	Allow     []string
	Hosts     []HostRule
	Secrets   map[string]secrets.Spec
	Mirror    Mirror
	Databases map[string]postgres.Spec
	Code      Mode
	// AskUnlisted sends a fetch of an unlisted public host to Hooks.Gate.
	AskUnlisted bool
	// MaxNames caps the distinct names that one call may reach through wildcards.
	MaxNames int
}

// A HostRule is a [[host]] section. It allows a pattern, within its settings.
type HostRule struct {
	Pattern string   `toml:"pattern" help:"The host that is allowed, as for --allow-host."`
	Methods []string `toml:"methods,omitempty" help:"The only methods allowed. GET and HEAD may then have no body."`
	Paths   []string `toml:"paths,omitempty" help:"The only path prefixes allowed, compared by segment."`
	Ask     []string `toml:"ask,omitempty" help:"The methods that need a person's yes; push is git's. The default is DELETE and push, for a request that carries a secret."`
	// The caps are per call. Zero is no cap.
	MaxRequests int               `toml:"max_requests,omitempty" help:"The most requests in one call."`
	MaxSent     units.Size        `toml:"max_sent,omitempty" help:"The most bytes of URLs, headers and bodies that one call may send."`
	MaxReceived units.Size        `toml:"max_received,omitempty" help:"The most bytes of bodies that one call may receive."`
	Headers     map[string]string `toml:"headers,omitempty" help:"Added to requests that lack them. ${NAME} is a secret, and $$ a dollar sign."`
}

// Validate checks all but the secrets that the headers name, which Compile does.
func (h HostRule) Validate() error {
	_, err := h.compile()
	return err
}

func (h HostRule) compile() (*rule, error) {
	if h.Pattern == "" {
		return nil, errors.New(`a [[host]] section has no pattern; add pattern = "api.example.com"`)
	}
	pattern, err := hosts.ParsePattern(h.Pattern)
	if err != nil {
		return nil, err
	}
	r := &rule{
		name:    "allow-host " + pattern.String(),
		pattern: pattern,
		caps:    usage{int64(h.MaxRequests), int64(h.MaxSent), int64(h.MaxReceived)},
		headers: map[string]string{},
	}
	fail := func(format string, args ...any) (*rule, error) {
		return nil, fmt.Errorf("host %s: %w", h.Pattern, fmt.Errorf(format, args...))
	}
	if (h.Methods != nil && len(h.Methods) == 0) || (h.Paths != nil && len(h.Paths) == 0) || h.MaxRequests < 0 {
		return fail("an empty list or a negative cap would allow nothing; remove the key to allow all, or the section to allow none")
	}
	for _, method := range h.Methods {
		if !httpguts.ValidHeaderFieldName(method) {
			return fail("%q is not a method; write it like GET", method)
		}
		r.methods = append(r.methods, strings.ToUpper(method))
	}
	if r.ask, err = compileAsk(h.Ask); err != nil {
		return fail("%w", err)
	}
	for _, prefix := range h.Paths {
		p, ok := parsePath(prefix)
		if !ok || strings.ContainsAny(prefix, "*?#") {
			return fail("%q is not a path prefix; write it like /v1/items, which covers all below it", prefix)
		}
		r.paths = append(r.paths, p)
	}
	for name, value := range h.Headers {
		key := http.CanonicalHeaderKey(name)
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) || key == "Host" || slices.Contains(hopByHop, key) {
			return fail("header %q cannot be set; name an ordinary header, with a value of one line", name)
		}
		r.headers[key] = value
	}
	if r.hasSettings() {
		r.name = "host " + pattern.String()
	}
	return r, nil
}

// Compile checks a policy and reads the secrets that it names. Call it once for
// each profile, and again on a reload.
func (e *Egress) Compile(p Policy) (*Rules, error) {
	rules := &Rules{
		mode:        cmp.Or(p.Code, ModeAllowlist),
		askUnlisted: p.AskUnlisted,
		maxNames:    cmp.Or(p.MaxNames, defaultMaxNames),
		mirror:      p.Mirror,
		env:         map[string]string{},
	}
	if !slices.Contains([]Mode{ModeNone, ModeAllowlist, ModePublic}, rules.mode) {
		return nil, fmt.Errorf("--code-network %q is unknown; use none, allowlist or public", p.Code)
	}
	for _, name := range slices.Sorted(maps.Keys(p.Secrets)) {
		secret, err := e.vault.Add(name, p.Secrets[name])
		if err != nil {
			return nil, err
		}
		rules.secrets = append(rules.secrets, secret)
		rules.env[name] = secret.Placeholder()
	}

	mirrors, err := p.Mirror.compile()
	if err != nil {
		return nil, err
	}
	if p.Mirror.openToCode() {
		rules.rules = slices.Clone(mirrors)
		maps.Copy(rules.env, p.Mirror.env())
	}
	// Install scripts are code too, unless the section itself tells the two apart.
	if rules.mode != ModeNone || !p.Mirror.openToCode() {
		rules.installs = mirrors
	}
	if err := e.compileDatabases(rules, p.Databases); err != nil {
		return nil, err
	}
	sections := slices.Clone(p.Hosts)
	for _, pattern := range p.Allow {
		if _, err := hosts.ParsePattern(pattern); err != nil {
			return nil, err
		}
		sections = append(sections, HostRule{Pattern: pattern})
	}
	for _, section := range sections {
		r, err := section.compile()
		if err != nil {
			return nil, err
		}
		if why := r.pattern.Void(); why != "" {
			e.config.Log.Warn("host pattern grants nothing", "pattern", r.pattern.String(), "why", why)
			continue
		}
		rules.rules = append(rules.rules, r)
	}
	bound := rules.rules
	if !p.Mirror.openToCode() {
		bound = slices.Concat(bound, mirrors)
	}
	for _, r := range bound {
		if err := r.bindSecrets(rules.secrets); err != nil {
			return nil, err
		}
	}
	for _, secret := range rules.secrets {
		for _, t := range secret.Hosts {
			_, noFetch := rules.reach(forFetch, t)
			_, noInstall := rules.ForInstall().reach(forCode, t)
			if _, noCode := rules.reach(forCode, t); noFetch != nil && noCode != nil && noInstall != nil {
				e.config.Log.Warn("secret's host is not allowed", "secret", secret.Name, "cure", "add --allow-host "+t.Pattern())
			}
		}
	}
	return rules, nil
}

// bindSecrets turns each ${NAME} in the rule's headers into a placeholder, which
// is then swapped, or not, as one that code sent would be.
func (r *rule) bindSecrets(known []*secrets.Secret) error {
	var err error
	for header, value := range r.headers {
		r.headers[header] = os.Expand(value, func(name string) string {
			i := slices.IndexFunc(known, func(s *secrets.Secret) bool { return s.Name == name })
			switch {
			case name == "$":
				return name
			case i < 0:
				err = fmt.Errorf("%s: header %s uses the secret %s, which this profile lacks; add [secrets.%[3]s], or write $$ for a dollar sign", r.name, header, name)
			case known[i].Header != header:
				err = fmt.Errorf("%s: the secret %s may go only in %s; set header = %q in [secrets.%[2]s]", r.name, name, known[i].Header, header)
			default:
				return known[i].Placeholder()
			}
			return ""
		})
	}
	return err
}
