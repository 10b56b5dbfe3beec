package policy

import (
	"slices"

	"cofferdam/auth"
)

// Withdraws names something that a call under way was given by was, and that g no
// longer gives: the tools of its scope, or any of the network if it has that open.
// It returns nothing if all of that stands.
func (g *Grant) Withdraws(was *Grant, scope string, network bool) string {
	lost := func(folder string) bool { return !slices.Contains(g.Write, folder) }
	switch {
	case scope != "" && g.Tool(scope).Verdict != Allow:
		return "the tool " + scope
	case scope == auth.WriteFile && (g.Writes != WritesAllow && was.Writes == WritesAllow || slices.ContainsFunc(was.Write, lost)):
		return "a folder that could be changed"
	case g.changesServer(was, scope):
		return "the terms of " + scope
	case network && (!g.hosts.Covers(was.hosts) || g.Trifecta.strictness() > was.Trifecta.strictness()):
		return "some of the network"
	}
	return ""
}

// From reports whether g was made by p, and so is still what p would grant.
func (g *Grant) From(p *Policy) bool { return g.policy == p.id }

func (t Trifecta) strictness() int { return map[Trifecta]int{TrifectaOff: -1, TrifectaDeny: 1}[t] }
