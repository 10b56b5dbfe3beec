package egress

import (
	"net/netip"
	"reflect"
	"slices"

	"cofferdam/internal/host/egress/hosts"
	"cofferdam/internal/host/egress/secrets"
)

// Covers reports whether r allows all that was does. It may say no of rules that
// only spell the same thing differently.
func (r *Rules) Covers(was *Rules) bool {
	modes := []Mode{ModeNone, ModeAllowlist, ModePublic}
	if slices.Index(modes, r.mode) < slices.Index(modes, was.mode) || was.askUnlisted && !r.askUnlisted {
		return false
	}
	lost := func(each *rule) bool { return !hasRule(r.rules, each) }
	// A new rule with settings can outrank one that had none.
	narrows := func(each *rule) bool { return each.hasSettings() && !hasRule(was.rules, each) }
	return !slices.ContainsFunc(was.rules, lost) && !slices.ContainsFunc(r.rules, narrows) &&
		!slices.ContainsFunc(was.secrets, func(s *secrets.Secret) bool { return !r.KeepsSecret(was, s.Name) })
}

// KeepsHost reports whether code may still make every request of a host that it
// could under was.
func (r *Rules) KeepsHost(was *Rules, t hosts.Target) bool {
	now, denial := r.reach(forCode, t)
	if denial != nil {
		return false
	}
	before, _ := was.reach(forCode, t)
	unrestricted := slices.ContainsFunc(now.rules, func(each *rule) bool { return !each.hasSettings() })
	return !slices.ContainsFunc(before.ranges, func(p netip.Prefix) bool { return !slices.Contains(now.ranges, p) }) &&
		(unrestricted || !slices.ContainsFunc(before.rules, func(each *rule) bool { return !hasRule(now.rules, each) }))
}

// KeepsSecret reports whether the named secret may still go wherever it could
// under was.
func (r *Rules) KeepsSecret(was *Rules, name string) bool {
	named := func(s *secrets.Secret) bool { return s.Name == name }
	now, before := slices.IndexFunc(r.secrets, named), slices.IndexFunc(was.secrets, named)
	if now < 0 || before < 0 {
		return now >= 0
	}
	return !slices.ContainsFunc(was.secrets[before].Hosts, func(t hosts.Target) bool { return !slices.Contains(r.secrets[now].Hosts, t) })
}

func hasRule(rules []*rule, wanted *rule) bool {
	return slices.ContainsFunc(rules, func(each *rule) bool { return reflect.DeepEqual(each, wanted) })
}
