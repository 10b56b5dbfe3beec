package egress

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/egress/hosts"
	"cofferdam/internal/host/egress/secrets"
)

// maxUsedHosts bounds a Used, which a session adds to for hours.
const maxUsedHosts = 1000

// Covers reports whether r allows all that was does. It may say no of rules that
// only spell the same thing differently.
func (r *Rules) Covers(was *Rules) bool {
	modes := []Mode{ModeNone, ModeAllowlist, ModePublic}
	if slices.Index(modes, r.mode) < slices.Index(modes, was.mode) || was.askUnlisted && !r.askUnlisted {
		return false
	}
	for _, patterns := range r.narrowings {
		if !slices.ContainsFunc(was.narrowings, func(theirs []hosts.Pattern) bool { return subset(theirs, patterns) }) {
			return false
		}
	}
	now, before := digests(r.rules), digests(was.rules)
	// A new rule with settings can outrank one that had none.
	narrows := func(each *rule) bool {
		return (each.hasSettings() || each.ask != nil) && !slices.Contains(before, each.digest())
	}
	return r.coversDatabases(was) && subset(before, now) && subset(digests(was.installs), digests(r.installs)) && !slices.ContainsFunc(r.rules, narrows) &&
		!slices.ContainsFunc(was.secrets, func(s *secrets.Secret) bool { return !r.keepsSecret(UsedSecret{s.Name, s.Hosts}) })
}

// Used is what was taken of a set of rules, in a form that can be stored, and held
// against other rules later. The zero value is nothing.
type Used struct {
	Hosts     []UsedHost     `json:"hosts,omitempty"`
	Secrets   []UsedSecret   `json:"secrets,omitempty"`
	Databases []UsedDatabase `json:"databases,omitempty"`
	// More says that Hosts lacks some. Then only the very same rules will do, and
	// Rules is their digest.
	More  bool   `json:"more,omitempty"`
	Rules string `json:"rules,omitempty"`
}

// A UsedHost is a host that was reached, with what allowed that.
type UsedHost struct {
	hosts.Target
	ByCode bool `json:"by_code,omitempty"`
	// ByInstall says that an environment was built from it.
	ByInstall bool           `json:"by_install,omitempty"`
	Rules     []string       `json:"rules"`
	Ranges    []netip.Prefix `json:"ranges,omitempty"`
}

// A UsedSecret is a secret that was sent, with the hosts that it could go to.
type UsedSecret struct {
	Name  string         `json:"name"`
	Hosts []hosts.Target `json:"hosts"`
}

// Used returns what the call has reached so far, for code or else for a fetch.
func (c *Call) Used(byCode bool) (u Used) {
	c.record.mu.Lock()
	defer c.record.mu.Unlock()
	for _, d := range c.record.report.Destinations {
		host := UsedHost{Target: hosts.Target{Host: d.Host, Port: uint16(d.Port)}, ByCode: byCode}
		if d.Decision != audit.Allowed || d.Database != "" || slices.ContainsFunc(u.Hosts, host.is) {
			continue
		}
		allowed, denial := c.rules.reach(host.purpose(), host.Target)
		if d.Host == others || denial != nil { // the record has no room for its name
			u.More = true
			continue
		}
		host.Rules, host.Ranges = digests(allowed.rules), allowed.ranges
		u.Hosts = append(u.Hosts, host)
	}
	for _, s := range c.rules.secrets {
		if slices.Contains(c.record.report.SecretsUsed, s.Name) {
			u.Secrets = append(u.Secrets, UsedSecret{s.Name, s.Hosts})
		}
	}
	u.Databases = slices.Clone(c.databases.used)
	if u.More || len(u.Hosts) > 0 {
		u.Rules = c.rules.digest()
	}
	return u
}

func (h UsedHost) is(other UsedHost) bool {
	return h.Target == other.Target && h.ByCode == other.ByCode && h.ByInstall == other.ByInstall
}

func (h UsedHost) purpose() purpose {
	if h.ByCode {
		return forCode
	}
	return forFetch
}

// With returns both together, and changes neither. The rules that newer was taken
// of must not lack anything of u.
func (u Used) With(newer Used) Used {
	if newer.Rules == "" && len(newer.Secrets)+len(newer.Databases) == 0 {
		return u
	}
	all := Used{Hosts: slices.Clone(newer.Hosts), Secrets: slices.Clone(newer.Secrets), More: u.More || newer.More, Rules: cmp.Or(newer.Rules, u.Rules)}
	for _, host := range u.Hosts {
		switch {
		case slices.ContainsFunc(newer.Hosts, host.is):
		case len(all.Hosts) < maxUsedHosts:
			all.Hosts = append(all.Hosts, host)
		default:
			all.More = true
		}
	}
	for _, secret := range u.Secrets {
		if !slices.ContainsFunc(newer.Secrets, func(s UsedSecret) bool { return s.Name == secret.Name }) {
			all.Secrets = append(all.Secrets, secret)
		}
	}
	for _, database := range slices.Concat(u.Databases, newer.Databases) {
		if !slices.Contains(all.Databases, database) {
			all.Databases = append(all.Databases, database)
		}
	}
	return all
}

// Lacks names something in u that r does not allow in full, or else nothing.
func (r *Rules) Lacks(u Used) string {
	if u.More && u.Rules != r.digest() {
		return "some of the network"
	}
	for _, host := range u.Hosts {
		if !r.keepsHost(host) {
			return "the host " + host.Pattern()
		}
	}
	for _, secret := range u.Secrets {
		if !r.keepsSecret(secret) {
			return "the secret " + secret.Name
		}
	}
	for _, database := range u.Databases {
		if !r.keepsDatabase(database) {
			return "the database " + database.Name
		}
	}
	return ""
}

// keepsHost reports whether every request that could be made of the host still can.
func (r *Rules) keepsHost(host UsedHost) bool {
	if host.ByInstall {
		r = r.ForInstall()
	}
	now, denial := r.reach(host.purpose(), host.Target)
	unrestricted := slices.ContainsFunc(now.rules, func(each *rule) bool { return !each.hasSettings() })
	return denial == nil && subset(host.Ranges, now.ranges) && (unrestricted || subset(host.Rules, digests(now.rules)))
}

// keepsSecret reports whether the secret may still go wherever it could.
func (r *Rules) keepsSecret(used UsedSecret) bool {
	return slices.ContainsFunc(r.secrets, func(s *secrets.Secret) bool { return s.Name == used.Name && subset(used.Hosts, s.Hosts) })
}

func (r *Rules) digest() string {
	return digestOf(r.mode, r.askUnlisted, digests(r.rules), r.narrowings)
}

func (r *rule) digest() string {
	name := r.name
	if r.ask != nil {
		name += fmt.Sprint(" ask ", r.ask)
	}
	return digestOf(name, r.pattern, r.methods, r.paths, fmt.Sprint(r.caps), r.headers, r.mirror)
}

func digests(rules []*rule) []string {
	all := make([]string, len(rules))
	for i, each := range rules {
		all[i] = each.digest()
	}
	return all
}

func digestOf(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return fmt.Sprintf("%x", sum[:16])
}

func subset[T comparable](some, all []T) bool {
	return !slices.ContainsFunc(some, func(each T) bool { return !slices.Contains(all, each) })
}
