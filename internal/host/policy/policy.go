package policy

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"

	"cofferdam/auth"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/outdir"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/host/state"
)

// A Policy is a set of compiled profiles. It never changes: a reload makes another.
type Policy struct {
	id       string
	fallback *compiled
	named    []*compiled
}

type compiled struct {
	Profile
	roots  *roots.Set
	write  *roots.Set
	hosts  *egress.Rules
	output *outdir.Dir
}

// Compile prepares the profiles, whose order decides between a caller's groups.
// The first is the default one. A root that cannot be used is only a warning.
func Compile(profiles []Profile, guard *roots.Guard, network *egress.Egress) (_ *Policy, warnings []error, err error) {
	all := make([]*compiled, len(profiles))
	for i, profile := range profiles {
		about := func(err error) error {
			if i == 0 {
				return err
			}
			return fmt.Errorf("profile %s: %w", profile.Name, err)
		}
		c := &compiled{Profile: profile}
		var leftOut []error
		c.roots, leftOut = guard.Roots(slices.Concat(profile.Roots, profile.Write))
		c.write, _ = guard.Roots(profile.Write) // its warnings are among those
		for _, warning := range leftOut {
			warnings = append(warnings, about(warning))
		}
		c.hosts, err = network.Compile(egress.Policy{
			Allow: profile.AllowHost, Hosts: profile.Hosts, Secrets: profile.Secrets, Mirror: profile.Mirror,
			Code: profile.CodeNetwork, AskUnlisted: profile.AskUnlisted, MaxNames: profile.MaxNames, Databases: profile.Databases,
		})
		if err == nil && profile.OutputDir != "" {
			c.output, err = outdir.Open(profile.OutputDir)
		}
		if err != nil {
			return nil, nil, about(err)
		}
		all[i] = c
	}
	return &Policy{id: rand.Text(), fallback: all[0], named: all[1:]}, warnings, nil
}

// A Grant is one caller's profile, narrowed by its token.
type Grant struct {
	// Profile gives the limits. Its roots and hosts are the operator's: those
	// that count come from the methods below.
	*Profile
	Caller auth.Caller
	// Output is nil unless the files in out/ are kept.
	Output *outdir.Dir

	policy string
	roots  func() *roots.Set
	write  *roots.Set
	hosts  *egress.Rules
}

// For returns the grant of the profile that names the caller, or else of the
// first that names one of its groups, or else of the default one.
func (p *Policy) For(who auth.Caller) *Grant {
	c := p.fallback
	if i := slices.IndexFunc(p.named, func(c *compiled) bool { return c.names(who) }); i >= 0 {
		c = p.named[i]
	} else if i := slices.IndexFunc(p.named, func(c *compiled) bool { return c.groups(who) }); i >= 0 {
		c = p.named[i]
	}
	return p.grant(c, who)
}

// As returns the grant of the profile with this name, or nil if there is none. It is
// for someone who stands in for a caller of that profile.
func (p *Policy) As(profile string, who auth.Caller) *Grant {
	for _, c := range append([]*compiled{p.fallback}, p.named...) {
		if c.Name == profile {
			return p.grant(c, who)
		}
	}
	return nil
}

func (p *Policy) grant(c *compiled, who auth.Caller) *Grant {
	return &Grant{
		Profile: &c.Profile, Output: c.output, policy: p.id, Caller: who, hosts: c.hosts, write: c.write,
		roots: sync.OnceValue(func() *roots.Set { return c.roots.Narrow(who.Roots, "the token") }),
	}
}

// Identity is who the caller's state is kept under.
func (g *Grant) Identity() state.Identity {
	return state.Identity{Issuer: g.Caller.Issuer, Subject: g.Caller.Subject}
}

// Folders returns what the caller may read.
func (g *Grant) Folders() *roots.Set { return g.roots() }

// Writable returns the folders that the caller's profile lets it change. Tool
// decides whether it may at all.
func (g *Grant) Writable() *roots.Set { return g.write.Narrow(g.Caller.Roots, "the token") }

// Network returns what the caller may reach. A token whose hosts cannot be
// understood reaches nothing.
func (g *Grant) Network() *egress.Rules {
	rules, err := g.hosts.Narrow(g.Caller.Hosts)
	if err != nil {
		rules, _ = g.hosts.Narrow([]string{}) // nothing to parse, so no error
	}
	return rules
}

// Tool decides on the tools of one scope.
func (g *Grant) Tool(scope string) Decision {
	d := Decision{Rule: "profile " + g.Name}
	switch {
	case scope == auth.WriteFile && len(g.Write) == 0:
		d.Reason, d.Cure = "it has no folder that may be changed", "the operator can name one with "+g.Setting("write")
	case g.lacksServer(scope):
		d.Reason, d.Cure = "it has no such server", "the operator can add a section to "+g.key("servers")+" in cofferdam.toml"
	case g.Tools != nil && !slices.Contains(g.Tools, scope):
		d.Reason, d.Cure = "it does not include "+scope, "add that to "+g.key("tools")+" in cofferdam.toml"
	default:
		d.Verdict = Allow
	}
	return d
}

// Setting says how the operator sets a flag for this caller: a named profile
// takes no grant from the command line.
func (g *Grant) Setting(flag string) string {
	if g.Name == DefaultName {
		return "--" + flag
	}
	return g.key(strings.ReplaceAll(flag, "-", "_")) + " in cofferdam.toml"
}

func (g *Grant) key(name string) string {
	if g.Name == DefaultName {
		return name
	}
	return "profiles." + g.Name + "." + name
}

// A Decision is a verdict and the rule that made it. The zero value denies.
type Decision struct {
	Verdict Verdict
	Rule    string
	// Reason and Cure explain any verdict but Allow.
	Reason, Cure string
	// Question is what to put to a person, if the verdict is AskFirst.
	Question Ask
}

// String is the decision as a denial.
func (d Decision) String() string { return fmt.Sprintf("by rule %q: %s; %s", d.Rule, d.Reason, d.Cure) }

// A Verdict is the gist of a Decision.
type Verdict int

// The verdicts.
const (
	Deny Verdict = iota
	Allow
	AskFirst
)
