package call

import (
	"context"
	"encoding/json"
	"slices"

	"cofferdam/auth"
	"cofferdam/internal/host/args"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/reply"
)

// A Tool is a schema and a function, which works through a Handle and returns a
// reply. Scopes, profiles, quotas, approvals, the audit record, caps and
// neutralizing are the pipeline's, so a new tool cannot leave one out.
type Tool struct {
	Name, Title string
	// Scope is what a token needs to call it, and what a profile must list.
	Scope  string
	Params []args.Param
	Effect Effect
	// Needs is what a caller must have to be offered it at all.
	Needs args.Need
	// OnlyWaits says that it takes no box, and so no place in its subject's quota of calls
	// at once, which what it waits for may have filled.
	OnlyWaits bool
	// InBackground says whether a call is to go on after its answer. Nil is never.
	InBackground func(args.Values) bool
	// UsesRoots says whether a call could touch a root. Nil is never.
	UsesRoots func(args.Values) bool
	// OpenWorld says whether it can reach other machines. Nil is never.
	OpenWorld func(*policy.Grant) bool
	// Concerns names the kept thing that a call is about, if its ID is not empty. The
	// call goes to the replica that has that, and waits its turn if it is a session.
	Concerns func(args.Values) (kind *kept.Kind, id string)
	Describe func(Offer) string
	// Run may return a *reply.Refusal, or an error of the Handle's, for the caller to
	// see. Any other error is only logged.
	Run func(context.Context, *Handle) (reply.Reply, error)

	// anyArguments leaves them to a hosted server to check.
	anyArguments bool
}

// An Effect is what a tool may do to the world. Clients decide by it what to ask
// a person about, so the zero value is the worst.
type Effect int

// The effects.
const (
	// Edits may destroy something, and a second call may do so again.
	Edits Effect = iota
	// Overwrites may destroy something, but a second call changes nothing more.
	Overwrites
	// Adds destroys nothing, and a second call changes nothing more.
	Adds
	// Runs changes nothing on the host, but may destroy something on another
	// machine if it can reach one.
	Runs
	Reads
)

// MaxLength is the argument that sets a result's room, for any tool that takes it.
var MaxLength = args.Param{
	Name: "max_length", Kind: args.Integer, Least: 1,
	About: "The most characters of content to return, up to 100000. Without it the whole result is at most 10000 bytes.",
}

// An Offer is what this server has for one caller.
type Offer struct {
	*policy.Grant
	config *Config
}

func (p *Pipeline) offer(grant *policy.Grant) Offer { return Offer{grant, &p.config} }

// What an argument may need before a caller is offered it.
const (
	Sessions   args.Need = "sessions"
	Browser    args.Need = "browser"
	Background args.Need = "background"
	Mirror     args.Need = "mirror"
)

// Has reports whether the caller has what is needed. It may read an image's manifest.
func (o Offer) Has(need args.Need) bool {
	switch need {
	case Sessions:
		return o.Sessions > 0
	case Background:
		return o.Sessions > 0 && o.MaxJob > 0
	case Mirror:
		m := o.Network().Mirror()
		return m.Pip+m.NPM+m.Go+m.Cargo != ""
	case Browser:
		return o.config.HasBrowser(o.Image)
	}
	return need == ""
}

func (o Offer) lists(t Tool) bool { return o.Tool(t.Scope).Verdict == policy.Allow && o.Has(t.Needs) }

// Installed says what is in the caller's image.
func (o Offer) Installed() string { return o.config.Installed(o.Image) }

// Emulated reports whether boxes have a slow CPU.
func (o Offer) Emulated() bool { return o.config.Emulated }

// paramsFor parts the arguments that this caller is offered from the rest.
func (t Tool) paramsFor(offer Offer) (offered, withheld []args.Param) {
	for _, each := range t.Params {
		if offer.Has(each.Needs) {
			offered = append(offered, each)
		} else {
			withheld = append(withheld, each)
		}
	}
	return offered, withheld
}

// parse asks what is offered only if it must.
func (t Tool) parse(offer Offer, raw json.RawMessage) (args.Values, error) {
	if t.anyArguments {
		return args.Any(raw)
	}
	given, err := args.Parse(t.Params, raw)
	if err == nil && !slices.ContainsFunc(t.Params, func(each args.Param) bool { return each.Needs != "" && given.Has(each.Name) }) {
		return given, nil
	}
	offered, withheld := t.paramsFor(offer)
	return args.Parse(offered, raw, withheld...)
}

// subject is the key of what a call concerns, or else the zero Key.
func (t Tool) subject(who auth.Caller, given args.Values) kept.Key {
	if t.Concerns != nil {
		if kind, id := t.Concerns(given); id != "" {
			return kept.KeyOf(who, kind, id)
		}
	}
	return kept.Key{}
}

func (t Tool) definition(offer Offer) Definition {
	params, _ := t.paramsFor(offer)
	open := t.OpenWorld != nil && t.OpenWorld(offer.Grant)
	return Definition{
		Name: t.Name, Title: t.Title, Description: t.Describe(offer), Scope: t.Scope, Schema: args.Schema(params),
		ReadOnly: t.Effect == Reads, OpenWorld: open,
		Destructive: t.Effect == Edits || t.Effect == Overwrites || t.Effect == Runs && open,
		Idempotent:  t.Effect != Edits && t.Effect != Runs,
	}
}

func find(tools []Tool, name string) (Tool, bool) {
	if i := slices.IndexFunc(tools, func(t Tool) bool { return t.Name == name }); i >= 0 {
		return tools[i], true
	}
	return Tool{}, false
}
