package kept

import (
	"cmp"

	"cofferdam/auth"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/roots"
	"cofferdam/vmpool"
)

// An Origin is all that fed a thing, and so all that a token must be granted to have
// it. The zero value is nothing. It does not cover what a model wrote into the code.
type Origin struct {
	Files   roots.Used  `json:"files,omitzero"`
	Network egress.Used `json:"network,omitzero"`
	// Server is the hosted one that all of it fed. Its scope stands for those of the tools.
	Server string `json:"server,omitempty"`
	// Private says that private data may be in it.
	Private bool `json:"private,omitempty"`
	// Box is the shape of a box that lasts.
	Box *vmpool.Shape `json:"box,omitempty"`
	// Open is a network that is still in use, so that any of it may be feeding the thing.
	Open *egress.Rules `json:"-"`
}

// With returns both together, and changes neither. The grant under which newer was
// gathered must not lack anything of o.
func (o Origin) With(newer Origin) Origin {
	return Origin{
		Files: o.Files.With(newer.Files), Network: o.Network.With(newer.Network),
		Server: cmp.Or(o.Server, newer.Server), Private: o.Private || newer.Private, Box: cmp.Or(o.Box, newer.Box), Open: cmp.Or(o.Open, newer.Open),
	}
}

// Lacking names something in o that the grant, as its token narrows it, does not
// give. It returns nothing if there is none. The text may hold a path.
func (o Origin) Lacking(grant *policy.Grant) string {
	hosted := o.Server != ""
	if what := lacksScope(grant, auth.ServerScope(o.Server)); hosted && what != "" {
		return what
	}
	if len(o.Files.Paths) > 0 {
		if !hosted && !grant.Caller.Can(auth.ReadFile) {
			return "the scope " + auth.ReadFile
		}
		if path := grant.Folders().Lacks(o.Files); path != "" {
			return "access to " + path
		}
	}
	if b := o.Box; b != nil && (grant.Sessions == 0 && !hosted || grant.Image != b.Image || int64(grant.Memory) < b.Memory || int64(grant.Limits.Disk) < b.Disk) {
		return "a session with this image, memory and disk"
	}
	if o.Open != nil && !grant.Network().Covers(o.Open) {
		return "some of the network"
	}
	for _, host := range o.Network.Hosts {
		scope := auth.FetchURL
		if host.ByCode {
			scope = auth.RunCode
		}
		if what := lacksScope(grant, scope); !hosted && what != "" {
			return what
		}
	}
	if what := lacksScope(grant, auth.RunCode); !hosted && what != "" && len(o.Network.Databases) > 0 {
		return what
	}
	return grant.Network().Lacks(o.Network)
}

func lacksScope(grant *policy.Grant, scope string) string {
	switch {
	case !grant.Caller.Can(scope):
		return "the scope " + scope
	case grant.Tool(scope).Verdict != policy.Allow:
		return "the tool " + scope
	}
	return ""
}
