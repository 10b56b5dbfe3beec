package egress

import (
	"slices"

	"cofferdam/internal/host/egress/hosts"
	"cofferdam/internal/host/egress/secrets"
)

// A serverShare is the hosts that a hosted server's section names.
type serverShare struct {
	name  string
	hosts []hosts.Pattern
}

// ForServer returns the part of the rules that a hosted server's section chooses. That
// never has the open web or the mirror.
func (r *Rules) ForServer(name string, patterns, secretNames, databaseNames []string) *Rules {
	part := *r
	part.server, part.rules, part.secrets, part.env = &serverShare{name: name}, nil, nil, map[string]string{}
	if part.mode == ModePublic {
		part.mode = ModeAllowlist
	}
	for _, text := range patterns {
		if pattern, err := hosts.ParsePattern(text); err == nil { // the config's check has seen to it
			part.server.hosts = append(part.server.hosts, pattern)
		}
	}
	if len(patterns) > 0 {
		part.rules = slices.DeleteFunc(slices.Clone(r.rules), func(each *rule) bool { return each.mirror })
	}
	part.secrets = slices.DeleteFunc(slices.Clone(r.secrets), func(s *secrets.Secret) bool { return !slices.Contains(secretNames, s.Name) })
	for _, secret := range part.secrets {
		part.env[secret.Name] = secret.Placeholder()
	}
	part.databases = slices.DeleteFunc(slices.Clone(r.databases), func(d *database) bool { return !slices.Contains(databaseNames, d.name) })
	for _, d := range part.databases {
		part.env[d.name] = r.env[d.name]
	}
	return &part
}

// denies returns nil for a target that the section names, and for rules that are no server's.
func (s *serverShare) denies(t hosts.Target) *Denial {
	if s == nil || slices.ContainsFunc(s.hosts, func(p hosts.Pattern) bool { return p.Matches(t) }) {
		return nil
	}
	return deny(t, "servers."+s.name, "this server was not given the host", "add "+t.Pattern()+" to its section's allow_host, and to the profile's")
}
