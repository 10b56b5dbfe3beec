package egress

import "slices"

// Reach sums up what Rules allow, for the tools' descriptions.
type Reach struct {
	// Fetch and Code are the patterns that the operator named.
	Fetch, Code []string
	// FetchOpen and CodeOpen say that * or the public mode opens the web.
	FetchOpen, CodeOpen bool
	// These are the mirrors' URLs, if code may reach them.
	Pip, NPM, Go, Cargo string
	Secrets             []SecretUse
	// Only lists the token's patterns, if it narrows all of the above.
	Only []string
}

// A SecretUse tells a model how to use a placeholder.
type SecretUse struct {
	Name, Header string
	Hosts        []string
}

// Reach describes the rules.
func (r *Rules) Reach() Reach {
	reach := Reach{CodeOpen: r.mode == ModePublic}
	for _, each := range r.rules {
		switch pattern := each.pattern.String(); {
		case each.pattern.Open():
			reach.FetchOpen = true
		case !each.mirror && !slices.Contains(reach.Fetch, pattern):
			reach.Fetch = append(reach.Fetch, pattern)
		}
	}
	if r.mode != ModeNone {
		reach.Code = reach.Fetch
	}
	if m := r.mirror; r.mode != ModeNone && m.openToCode() {
		reach.Pip, reach.NPM, reach.Go, reach.Cargo = m.Pip, m.NPM, m.Go, m.Cargo
	}
	for _, secret := range r.secrets {
		use := SecretUse{Name: secret.Name, Header: secret.Header}
		for _, t := range secret.Hosts {
			use.Hosts = append(use.Hosts, t.Authority("https"))
		}
		reach.Secrets = append(reach.Secrets, use)
	}
	for _, patterns := range r.narrowings {
		reach.Only = make([]string, len(patterns))
		for i, pattern := range patterns {
			reach.Only[i] = pattern.String()
		}
		if len(patterns) == 0 {
			return Reach{Only: reach.Only}
		}
	}
	return reach
}
