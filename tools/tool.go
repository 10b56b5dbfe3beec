package tools

import (
	"context"
	"encoding/json"
	"slices"

	"cofferdam/internal/host/policy"
)

// A tool is a schema and a function, which works through a handle and returns a
// reply. Scopes, profiles, quotas, approvals, the audit record, caps and
// neutralizing are the pipeline's, so a new tool cannot leave one out.
type tool struct {
	name, title string
	// scope is what a token needs to call it, and what a profile must list.
	scope  string
	params []param
	effect effect
	// usesRoots says whether a call could touch a root. Nil is never.
	usesRoots func(arguments) bool
	// openWorld says whether it can reach other machines. Nil is never.
	openWorld func(*policy.Grant) bool
	describe  func(*Pipeline, *policy.Grant) string
	// run may return a *refusal, a *question, a *roots.Error or an *egress.Denial
	// for the caller to see. Any other error is only logged.
	run func(context.Context, *handle) (reply, error)
}

// An effect is what a tool may do to the world. Clients decide by it what to ask
// a person about, so the zero value is the worst.
type effect int

const (
	// edits may destroy something, and a second call may do so again.
	edits effect = iota
	// overwrites may destroy something, but a second call changes nothing more.
	overwrites
	// adds destroys nothing, and a second call changes nothing more.
	adds
	// runs changes nothing on the host, but may destroy something on another
	// machine if it can reach one.
	runs
	reads
)

func always(arguments) bool { return true }

// paramsFor parts the arguments that this caller is offered from the rest.
func (t tool) paramsFor(p *Pipeline, grant *policy.Grant) (offered, withheld []param) {
	for _, each := range t.params {
		if each.offered == nil || each.offered(p, grant) {
			offered = append(offered, each)
		} else {
			withheld = append(withheld, each)
		}
	}
	return offered, withheld
}

// parse asks what is offered only if it must, since that may read an image's manifest.
func (t tool) parse(p *Pipeline, grant *policy.Grant, raw json.RawMessage) (arguments, error) {
	args, err := parseArguments(t.params, raw)
	if err == nil && !slices.ContainsFunc(t.params, func(each param) bool { return each.offered != nil && args.has(each.name) }) {
		return args, nil
	}
	offered, withheld := t.paramsFor(p, grant)
	return parseArguments(offered, raw, withheld...)
}

func (t tool) definition(p *Pipeline, grant *policy.Grant) Definition {
	params, _ := t.paramsFor(p, grant)
	open := t.openWorld != nil && t.openWorld(grant)
	return Definition{
		Name: t.name, Title: t.title, Description: t.describe(p, grant), Scope: t.scope, Schema: schemaOf(params),
		ReadOnly: t.effect == reads, OpenWorld: open,
		Destructive: t.effect == edits || t.effect == overwrites || t.effect == runs && open,
		Idempotent:  t.effect != edits && t.effect != runs,
	}
}

func find(tools []tool, name string) (tool, bool) {
	if i := slices.IndexFunc(tools, func(t tool) bool { return t.name == name }); i >= 0 {
		return tools[i], true
	}
	return tool{}, false
}
