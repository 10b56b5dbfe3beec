package egress

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"

	"cofferdam/internal/host/egress/hosts"
	"cofferdam/internal/wire"
)

// Mirror is the [mirror] section. It pins the package managers to indexes that a box
// may download from but not publish to, and that may be on the intranet.
type Mirror struct {
	Pip       string            `toml:"pip,omitempty" help:"The index that pip uses."`
	NPM       string            `toml:"npm,omitempty" help:"The registry that npm uses."`
	Go        string            `toml:"go,omitempty" help:"The module proxy that go uses."`
	Cargo     string            `toml:"cargo,omitempty" help:"The sparse index that cargo uses in place of crates.io."`
	Code      *bool             `toml:"code,omitempty" help:"If false, only the builds of install may reach the mirror. By default code may too."`
	Downloads []string          `toml:"downloads,omitempty" help:"More URL prefixes, for an index that keeps its files elsewhere."`
	Headers   map[string]string `toml:"headers,omitempty" help:"Added to requests for the indexes, as in [[host]]."`
}

// Validate checks the section.
func (m Mirror) Validate() error {
	_, err := m.compile()
	return err
}

func (m Mirror) compile() ([]*rule, error) {
	type entry struct {
		key, url string
		headers  map[string]string
	}
	entries := []entry{{"pip", m.Pip, m.Headers}, {"npm", m.NPM, m.Headers}, {"go", m.Go, m.Headers}, {"cargo", m.cargoIndex(), m.Headers}}
	for _, download := range m.Downloads {
		entries = append(entries, entry{"downloads", download, nil})
	}
	var rules []*rule
	for _, e := range entries {
		if e.url == "" {
			continue
		}
		u, t, err := parseURL(e.url)
		if err != nil || u.RawQuery != "" {
			return nil, fmt.Errorf("mirror.%s must be a URL like https://mirror.example.com/simple, with no query and no password; credentials go in mirror.headers", e.key)
		}
		if t.Class() == hosts.Forbidden {
			return nil, fmt.Errorf("mirror.%s is at an address that is never reachable; name the mirror itself", e.key)
		}
		prefix := path.Clean(u.EscapedPath())
		if e.key == "pip" && strings.HasSuffix(prefix, "simple") {
			// Indexes keep their files beside the listing, not below it.
			prefix = path.Dir(prefix)
		}
		if e.key == "cargo" && strings.HasSuffix(prefix, "/index") {
			prefix = path.Dir(prefix)
		}
		r, err := HostRule{
			Pattern: t.String(),
			Methods: []string{http.MethodGet, http.MethodHead},
			Paths:   []string{prefix},
			Headers: e.headers,
		}.compile()
		if err != nil {
			return nil, fmt.Errorf("mirror.%s: %w", e.key, err)
		}
		r.name, r.mirror = "mirror "+e.key, true
		rules = append(rules, r)
	}
	return rules, nil
}

// cargoIndex is the index's URL, which may have been copied from cargo's own config.
func (m Mirror) cargoIndex() string { return strings.TrimPrefix(m.Cargo, "sparse+") }

func (m Mirror) openToCode() bool { return m.Code == nil || *m.Code }

// env returns the variables that point the package managers at the mirror.
func (m Mirror) env() map[string]string {
	env := map[string]string{}
	if u, err := url.Parse(m.Pip); err == nil && m.Pip != "" {
		env["PIP_INDEX_URL"] = m.Pip
		if u.Scheme == "http" {
			env["PIP_TRUSTED_HOST"] = u.Host
		}
	}
	if m.NPM != "" {
		env["npm_config_registry"] = m.NPM
	}
	if m.Go != "" {
		env["GOPROXY"] = m.Go
	}
	if m.Cargo != "" {
		env[wire.CargoMirror] = "sparse+" + strings.TrimSuffix(m.cargoIndex(), "/") + "/"
	}
	return env
}

// besideMirror keeps a bare pattern from reaching an intranet address that only the
// mirror's own rule admits, which would let code publish there.
func (g allowance) besideMirror(r *rule, to *route) *Denial {
	g, mirrored := allowance{ranges: g.ranges, rules: g.rules}, g.intranet
	if !mirrored || r.hasSettings() || to.target.Fixed() != nil {
		return nil
	}
	if slices.ContainsFunc(to.addrs, func(addr netip.Addr) bool { return hosts.ClassOf(addr) == hosts.Private && !g.admits(addr) }) {
		return deny(to.target, g.rules[0].name, "it resolves to a private address, where only the mirror's downloads are allowed",
			fmt.Sprintf("for other requests, start the server with --allow-host %s=RANGE, where RANGE is like 10.0.0.0/8", to.target.Pattern()))
	}
	return nil
}

// Mirror returns the section, or nothing if it is closed to installs too.
func (r *Rules) Mirror() Mirror {
	if r.installs == nil {
		return Mirror{}
	}
	return r.mirror
}

// ForInstall returns the rules of a box that builds an environment: the mirror, as far
// as the token goes, and nothing else. That box has no placeholder either.
func (r *Rules) ForInstall() *Rules {
	rules := &Rules{mode: ModeAllowlist, maxNames: r.maxNames, rules: r.installs, env: r.mirror.env(), narrowings: r.narrowings}
	for _, secret := range r.secrets {
		if slices.ContainsFunc(r.installs, func(each *rule) bool { return strings.Contains(each.headers[secret.Header], secret.Placeholder()) }) {
			rules.secrets = append(rules.secrets, secret)
		}
	}
	return rules
}

// Installing returns what is taken of the rules by having packages from that index of
// the mirror, whichever call downloaded them. The error is a *Denial.
func (r *Rules) Installing(index string) (Used, error) {
	_, t, err := parseURL(strings.TrimPrefix(index, "sparse+"))
	if err != nil {
		return Used{}, err
	}
	allowed, denial := r.ForInstall().reach(forCode, t)
	if denial != nil {
		return Used{}, denial
	}
	return Used{Rules: r.digest(), Hosts: []UsedHost{{Target: t, ByCode: true, ByInstall: true, Rules: digests(allowed.rules)}}}, nil
}
