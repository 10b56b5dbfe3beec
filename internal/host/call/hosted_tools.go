package call

import (
	"context"
	"errors"
	"maps"
	"slices"

	"cofferdam/auth"
	"cofferdam/internal/host/args"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/pins"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/wire"
)

// toolsFor returns the tools among which a call's name is looked for. Any name under a
// hosted server's is a tool here, and is held to the pin once its caller has been judged.
func (p *Pipeline) toolsFor(name string) []Tool {
	if _, own := find(p.tools, name); !own {
		if server, ok := p.config.Policy().ServerOf(name); ok {
			return []Tool{p.hostedTool(server, name)}
		}
	}
	return p.tools
}

// hostedTool is a tool of a server, whose box is the subject's session with the name of
// its scope. No caller can name that for code, since it has a colon.
func (p *Pipeline) hostedTool(server, name string) Tool {
	scope := auth.ServerScope(server)
	return Tool{
		Name: name, Scope: scope, Run: p.config.Hosted, anyArguments: true,
		Concerns: func(args.Values) (*kept.Kind, string) { return kept.Session, scope },
	}
}

// hostedDefinitions answers from the pins, and starts no box.
func (p *Pipeline) hostedDefinitions(offer Offer) (definitions []Definition) {
	for _, server := range slices.Sorted(maps.Keys(offer.Servers)) {
		scope := auth.ServerScope(server)
		pin, err := p.pins.Get(pins.Key{Profile: offer.Name, Server: server})
		if err != nil {
			if offer.Caller.Can(scope) {
				p.config.Log.Warn("a hosted server is not offered", "server", server, "why", err, "cure", "cofferdam server trust "+server)
			}
			continue
		}
		for _, t := range pin.Offered() {
			if _, taken := find(p.tools, t.Name); !taken && offer.lists(Tool{Scope: scope}) {
				definitions = append(definitions, Definition{
					Name: t.Name, Title: t.Title, Description: t.Description, Scope: scope, Schema: t.Schema,
					ReadOnly: t.ReadOnly, OpenWorld: t.OpenWorld, Destructive: t.Destructive, Idempotent: t.Idempotent,
				})
			}
		}
	}
	return definitions
}

// listingTool is the tool that the record of a ListServer names.
const listingTool = "server trust"

// ListServer starts one of the caller's hosted servers, for the operator to see its
// tools. It calls none of them, and keeps nothing that the server changes.
func (p *Pipeline) ListServer(ctx context.Context, caller auth.Caller, server string) (tools []wire.Tool, _ error) {
	t := p.hostedTool(server, listingTool)
	t.Run = func(ctx context.Context, h *Handle) (reply.Reply, error) {
		h.Server.listing = &tools
		return p.config.Hosted(ctx, h)
	}
	if result := p.callOneOf(ctx, []Tool{t}, Request{Caller: caller, Tool: t.Name, Arguments: []byte(`{"server":"` + server + `"}`)}); result.Meta.Outcome != reply.OK {
		return nil, errors.New(result.Text)
	}
	return tools, nil
}
