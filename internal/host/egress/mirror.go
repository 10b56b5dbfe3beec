package egress

import (
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"cofferdam/internal/host/egress/hosts"
)

// Mirror is the [mirror] section. It pins pip and npm to indexes that code may
// download from but not publish to, and that may be on the intranet.
type Mirror struct {
	Pip       string            `toml:"pip,omitempty" help:"The index that pip uses."`
	NPM       string            `toml:"npm,omitempty" help:"The registry that npm uses."`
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
	entries := []entry{{"pip", m.Pip, m.Headers}, {"npm", m.NPM, m.Headers}}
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

// env returns the variables that point pip and npm at the mirror.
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
	return env
}
