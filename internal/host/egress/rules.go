package egress

import (
	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"cofferdam/internal/host/egress/hosts"
	"cofferdam/internal/host/egress/secrets"
)

// Rules are a compiled Policy. They never change, so calls share them.
type Rules struct {
	rules []*rule
	// installs are the mirror's, for a box that builds an environment.
	installs    []*rule
	mode        Mode
	askUnlisted bool
	maxNames    int
	mirror      Mirror
	secrets     []*secrets.Secret
	databases   []*database
	env         map[string]string
	// narrowings each hold a token's patterns. A target must match one of each.
	narrowings [][]hosts.Pattern
	// server is nil unless these are a hosted server's.
	server *serverShare
}

// A rule allows the requests that fit all of its settings.
type rule struct {
	name    string
	pattern hosts.Pattern
	methods []string
	paths   []cleanPath
	caps    usage
	headers map[string]string
	// ask is nil for the default. It is no setting, since it allows and forbids nothing.
	ask []string
	// mirror rules serve only code, and may resolve to the intranet.
	mirror bool
}

func (r *rule) hasSettings() bool {
	return len(r.methods)+len(r.paths)+len(r.headers) > 0 || r.caps != usage{}
}

// rank orders the rules that match a target. Those with settings come before
// a bare pattern, so that a flag does not undo what the config narrows.
func (r *rule) rank() int {
	if r.hasSettings() {
		return 2*r.pattern.Specificity() + 1
	}
	return 2 * r.pattern.Specificity()
}

// A purpose is which tool wants the network.
type purpose int

const (
	forFetch purpose = iota
	forCode
)

func (r *rule) serves(use purpose) bool {
	if use == forFetch {
		return !r.mirror
	}
	return !r.pattern.Open()
}

// An allowance is what the rules say of a host and port, before any request.
type allowance struct {
	// rules are the best of those that match. A request must fit one.
	rules []*rule
	// open says that the operator did not name the host, and unlisted that not
	// even * allows it. Either way Hooks.Gate has the last word.
	open, unlisted bool
	// The private addresses that a name may resolve to.
	ranges   []netip.Prefix
	intranet bool
}

// Narrow returns the rules less every host that the patterns do not match. Nil
// leaves them as they are, and no pattern can widen them.
func (r *Rules) Narrow(patterns []string) (*Rules, error) {
	if patterns == nil {
		return r, nil
	}
	parsed := make([]hosts.Pattern, len(patterns))
	for i, text := range patterns {
		var err error
		if parsed[i], err = hosts.ParsePattern(text); err != nil {
			return nil, fmt.Errorf("the token's %w", err)
		}
	}
	narrowed := *r
	narrowed.narrowings = append(slices.Clone(r.narrowings), parsed)
	return &narrowed, nil
}

// reach decides on a host and port. It looks nothing up.
func (r *Rules) reach(use purpose, t hosts.Target) (allowance, *Denial) {
	if t.Class() == hosts.Forbidden {
		return allowance{}, denyForbidden(t, "it is")
	}
	if use == forCode && r.mode == ModeNone {
		return allowance{}, deny(t, ruleCodeNetwork, "code may reach no host", "start the server with --code-network allowlist and --allow-host "+t.Pattern())
	}
	if denial := r.server.denies(t); denial != nil {
		return allowance{}, denial
	}
	g := r.match(use, t)
	if len(g.rules) == 0 {
		switch public := t.Class() == hosts.Public; {
		case public && use == forCode && r.mode == ModePublic && t.OnWebPort():
			g = allowance{rules: []*rule{{name: "code-network public"}}, open: true}
		case public && use == forFetch && r.askUnlisted:
			g = allowance{rules: []*rule{{name: "approval"}}, open: true, unlisted: true}
		default:
			return allowance{}, deny(t, ruleDefault, "no rule allows this host", "start the server with --allow-host "+t.Pattern())
		}
	}
	if !r.withinToken(t) {
		return allowance{}, deny(t, ruleToken, "the token was minted for other hosts", "use a token that includes "+t.Pattern())
	}
	return g, nil
}

func (r *Rules) match(use purpose, t hosts.Target) allowance {
	var g allowance
	var mirrors []*rule
	for _, candidate := range r.rules {
		if !candidate.serves(use) || !candidate.pattern.Matches(t) {
			continue
		}
		if within, ok := candidate.pattern.Within(); ok {
			g.ranges = append(g.ranges, within)
		}
		switch {
		case candidate.mirror:
			mirrors = append(mirrors, candidate)
		case len(g.rules) == 0 || candidate.rank() > g.rules[0].rank():
			g.rules, g.open = []*rule{candidate}, candidate.pattern.Open()
		case candidate.rank() == g.rules[0].rank():
			g.rules = append(g.rules, candidate)
		}
	}
	if g.intranet = len(mirrors) > 0; g.intranet {
		// A rule for the mirror's very host holds beside the mirror's own. A wider one
		// gives way, as it does to any.
		g.rules = slices.DeleteFunc(g.rules, func(other *rule) bool { return other.pattern.Specificity() < mirrors[0].pattern.Specificity() })
		g.rules, g.open = append(mirrors, g.rules...), false
	}
	return g
}

func (r *Rules) withinToken(t hosts.Target) bool {
	for _, patterns := range r.narrowings {
		if !slices.ContainsFunc(patterns, func(p hosts.Pattern) bool { return p.Matches(t) }) {
			return false
		}
	}
	return true
}

// ports returns every port that a rule could grant, the web's first.
func (r *Rules) ports() []uint16 {
	ports := []uint16{hosts.HTTPS, hosts.HTTP}
	for _, each := range r.rules {
		for _, port := range each.pattern.Ports() {
			if !slices.Contains(ports, port) {
				ports = append(ports, port)
			}
		}
	}
	return ports
}

// permit picks the rule that allows a request. If that took a look at the path,
// it rewrites u with the normalized one, so that what was judged is what is sent.
func (g allowance) permit(t hosts.Target, method string, u *url.URL) (*rule, *Denial) {
	var denial *Denial
	for _, r := range g.rules {
		if len(r.methods) > 0 && !slices.Contains(r.methods, method) {
			denial = cmp.Or(denial, r.deny(t, "it allows only "+strings.Join(r.methods, ", "), "add the method to that [[host]] section's methods"))
			continue
		}
		if len(r.paths) == 0 {
			return r, nil
		}
		if p, ok := parsePath(u.EscapedPath()); ok && slices.ContainsFunc(r.paths, p.under) {
			p.apply(u)
			return r, nil
		}
		prefixes := make([]string, len(r.paths))
		for i, p := range r.paths {
			prefixes[i] = p.escaped
		}
		denial = r.deny(t, "it allows only paths under "+strings.Join(prefixes, ", "), "add the path to that [[host]] section's paths")
	}
	return nil, denial
}

func (r *rule) deny(t hosts.Target, reason, cure string) *Denial {
	if r.mirror {
		cure = "a mirror is for downloads, from its own URL and those in mirror.downloads"
	}
	return deny(t, r.name, reason, cure)
}

// admits says whether a name under this allowance may resolve to a private address.
func (g allowance) admits(addr netip.Addr) bool {
	return (g.intranet && !addr.IsLoopback()) ||
		slices.ContainsFunc(g.ranges, func(p netip.Prefix) bool { return p.Contains(addr) })
}
