package policy

import (
	"reflect"
	"slices"

	"cofferdam/auth"
	"cofferdam/internal/host/egress/hosts"
)

// Holdings are what a call or a session has taken of its grant. The zero value
// holds nothing.
type Holdings struct {
	// Scope is that of its tool.
	Scope string
	// Paths are the files and folders that it has read.
	Paths []string
	// Network says that it has the network open, and so may use any of it.
	Network bool
	// Hosts and Secrets are those that its code has used.
	Hosts   []hosts.Target
	Secrets []string
	// Box says that it keeps a box from call to call.
	Box bool
}

// Lacks names something in held, which was taken under was, that g does not
// grant. It returns nothing if all of it stands. The text may hold a path.
func (g *Grant) Lacks(was *Grant, held Holdings) string {
	if held.Scope != "" && g.Tool(held.Scope).Verdict != Allow {
		return "the tool " + held.Scope
	}
	if held.Scope == auth.WriteFile && (g.Writes != WritesAllow && was.Writes == WritesAllow || !contains(g.Write, was.Write)) {
		return "a folder that could be changed"
	}
	if len(held.Paths) > 0 {
		if !g.Caller.Can(auth.ReadFile) && was.Caller.Can(auth.ReadFile) {
			return "the scope read_file"
		}
		if path, found := g.Folders().Withdrawn(was.Folders(), held.Paths); found {
			return "access to " + path
		}
	}
	if held.Box && (g.Sessions == 0 || g.Image != was.Image || g.Memory < was.Memory || g.Limits.Disk < was.Limits.Disk) {
		return "a session with this image, memory and disk"
	}
	return g.lacksNetwork(was, held)
}

// lacksNetwork compares the profiles. What a token narrows is judged request by request.
func (g *Grant) lacksNetwork(was *Grant, held Holdings) string {
	now, before := g.hosts, was.hosts
	if held.Network && (!now.Covers(before) || g.Trifecta.strictness() > was.Trifecta.strictness()) {
		return "some of the network"
	}
	for _, host := range held.Hosts {
		if !now.KeepsHost(before, host) {
			return "the host " + host.Pattern()
		}
	}
	for _, name := range held.Secrets {
		if !now.KeepsSecret(before, name) {
			return "the secret " + name
		}
	}
	return ""
}

// From reports whether g was made by p, and so is still what p would grant.
func (g *Grant) From(p *Policy) bool { return g.policy == p.id }

// Same reports whether two grants come of one policy and one token.
func (g *Grant) Same(other *Grant) bool {
	return g.policy == other.policy && reflect.DeepEqual(g.Caller, other.Caller)
}

func (t Trifecta) strictness() int { return map[Trifecta]int{TrifectaOff: -1, TrifectaDeny: 1}[t] }

func contains(all, some []string) bool {
	return !slices.ContainsFunc(some, func(each string) bool { return !slices.Contains(all, each) })
}
