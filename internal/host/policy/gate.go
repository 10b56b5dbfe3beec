package policy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"cofferdam/internal/base/seam"
	"cofferdam/internal/host/state"
)

// A Gate stops one call wherever a person must agree: before private data and the
// open web come together, and before files change. It is only ever asked about
// hosts that the operator did not name. It is safe for concurrent use.
//
// It does not know what the data is, so it cannot tell a harmless request from
// one that carries it.
type Gate struct {
	marks  state.Marks
	who    state.Identity
	mode   Trifecta
	writes Writes
	// agreed has each Ask that a person approved for this call.
	agreed sync.Map

	// holds says that this call's box has private data, or was written by a
	// subject that has. Approved says that a person let this call's code out.
	holds, approved atomic.Bool
}

// Gate returns a gate for one call.
func (g *Grant) Gate(marks state.Marks) *Gate {
	mode := g.Trifecta
	if seam.Off("trifecta") {
		mode = TrifectaOff
	}
	return &Gate{marks: marks, who: g.Identity(), mode: mode, writes: g.Writes}
}

// ReadPrivate must succeed before private data goes to the caller or its box. It
// is recorded in every mode, since another server on the home may be stricter.
func (g *Gate) ReadPrivate(ctx context.Context) error {
	g.holds.Store(true)
	if err := g.marks.MarkPrivate(ctx, g.who); err != nil {
		return fmt.Errorf("recording a private read: %w", err)
	}
	return nil
}

// HasRead reports whether private data has reached this call.
func (g *Gate) HasRead() bool { return g.holds.Load() }

// Holds reports whether private data may be in this call's box: it has read some,
// or its subject has, and could have written that into the code.
func (g *Gate) Holds(ctx context.Context) bool {
	if g.holds.Load() {
		return true
	}
	standing, err := g.marks.Check(ctx, g.who)
	return err != nil || standing.Private
}

// Fetch decides on a fetch from host. Unlisted says that not even * allows it.
func (g *Gate) Fetch(ctx context.Context, host string, unlisted bool) Decision {
	if g.mode == TrifectaOff && !unlisted {
		return g.allow()
	}
	e, err := g.marks.Check(ctx, g.who)
	if err != nil {
		return g.unknown()
	}
	private := e.Private && g.mode != TrifectaOff
	approved := slices.Contains(e.Unlisted, host)
	ask := Ask{Kind: AskHost, Host: host, Private: private, Unlisted: unlisted && !approved}
	switch {
	case private && (g.mode == TrifectaDeny || ask.Unlisted || !slices.Contains(e.Despite, host)):
		return g.stop(ask, "this subject has read private data, and the operator did not name this host")
	case ask.Unlisted:
		return g.stop(ask, "no rule allows this host")
	}
	return g.allow()
}

// Start decides, before it runs, whether code with the public network may use
// that. After Deny it may still run, and Code then refuses each such host.
func (g *Gate) Start(ctx context.Context, bringsFiles bool) Decision {
	if g.mode == TrifectaOff || g.approved.Load() {
		return g.allow()
	}
	e, err := g.marks.Check(ctx, g.who)
	if err == nil && !e.Private && !bringsFiles && !g.holds.Load() {
		return g.allow()
	}
	g.holds.Store(true)
	switch {
	case err != nil:
		return g.unknown()
	case bringsFiles:
		d := g.stop(Ask{Kind: AskWeb, Private: true}, "the call brings files, and its code could reach any public host")
		d.Cure = "start the server with --code-network allowlist and name each host with --allow-host, or with --trifecta off; " +
			"or leave out files, after cofferdam trifecta reset if this subject has read any in the last hour"
		return d
	}
	return g.stop(Ask{Kind: AskWeb, Private: true}, "this subject has read private data, and its code could reach any public host")
}

// Code decides on a host that running code wants. Nobody can be asked by then.
func (g *Gate) Code(host string) Decision {
	if g.mode == TrifectaOff || g.approved.Load() || !g.holds.Load() {
		return g.allow()
	}
	d := g.stop(Ask{Kind: AskHost, Host: host, Private: true}, "private data has reached this call, so the open web is closed for the rest of it")
	d.Verdict = Deny
	return d
}

// Approve takes a person's yes. One to a host is remembered; any other is good for
// this call alone.
func (g *Gate) Approve(ctx context.Context, ask Ask) error {
	switch ask.Kind {
	case AskHost:
		if err := g.marks.Approve(ctx, g.who, state.Approval{Host: ask.Host, Despite: ask.Private, Unlisted: ask.Unlisted}); err != nil {
			return fmt.Errorf("recording an approval: %w", err)
		}
	case AskWeb:
		g.approved.Store(g.mode != TrifectaDeny)
		return nil
	case AskRequest:
		return nil // it is spent on the request that took it
	default:
		if ask.Kind == "" || ask.Digest == "" {
			return fmt.Errorf("an approval of the kind %q has no digest", ask.Kind)
		}
	}
	g.agreed.Store(exactly(ask), true)
	return nil
}

// Approved reports whether a person has said yes to just this, for this call.
func (g *Gate) Approved(ask Ask) bool {
	_, yes := g.agreed.Load(exactly(ask))
	return yes
}

func exactly(ask Ask) Ask {
	if seam.Off("exact-bytes") {
		ask.Digest = ""
	}
	return ask
}

// Change decides on the change to files that digest stands for.
func (g *Gate) Change(digest string) Decision {
	d := Decision{Verdict: Allow, Rule: "writes " + string(cmp.Or(g.writes, WritesAsk))}
	if ask := (Ask{Kind: AskChange, Digest: digest}); g.writes != WritesAllow && !g.Approved(ask) {
		d.Verdict, d.Question = AskFirst, ask
		d.Reason, d.Cure = "a person must approve each change to files", "start the server with --writes allow"
	}
	return d
}

// Branch decides on the move of a branch that digest stands for. WritesAllow does not
// cover it: that is a grant of working files, and has never reached into a git folder.
func (g *Gate) Branch(digest string) Decision {
	d := Decision{Verdict: Allow, Rule: "approval"}
	if ask := (Ask{Kind: AskChange, Digest: digest}); !g.Approved(ask) {
		d.Verdict, d.Question = AskFirst, ask
		d.Reason, d.Cure = "a person must see commits before a repository gets them", "fetch them from the call's git bundle"
	}
	return d
}

// Declined is the decision that a person's no amounts to.
func (g *Gate) Declined(ask Ask) Decision {
	if ask.Kind == AskChange && g.writes != WritesAllow {
		return Decision{Rule: "writes ask", Reason: "the person who was asked declined, so nothing was changed", Cure: "ask them what they want instead"}
	}
	if ask.Kind != AskHost && ask.Kind != AskWeb {
		return Decision{Rule: "approval", Reason: "the person who was asked declined, so it was not done", Cure: "ask them what they want instead"}
	}
	d := g.stop(ask, "the person who was asked declined, so nothing was sent to "+cmp.Or(ask.Host, "the open web"))
	d.Verdict = Deny
	return d
}

func (g *Gate) rule() string { return "trifecta " + string(cmp.Or(g.mode, TrifectaAsk)) }

func (g *Gate) allow() Decision { return Decision{Verdict: Allow, Rule: g.rule()} }

func (g *Gate) stop(ask Ask, reason string) Decision {
	if !ask.Private {
		return Decision{Verdict: AskFirst, Rule: "ask-unlisted", Reason: reason, Question: ask, Cure: "start the server with --allow-host " + ask.Host}
	}
	name := "--code-network allowlist and name each host with --allow-host"
	if ask.Kind == AskHost {
		name = "--allow-host " + ask.Host
	}
	d := Decision{
		Verdict: AskFirst, Rule: g.rule(), Reason: reason, Question: ask,
		Cure: "start the server with " + name + " or with --trifecta off; or wait an hour from the last private read, " +
			"or have the operator run cofferdam trifecta reset --subject " + g.who.Subject,
	}
	if g.mode == TrifectaDeny {
		d.Verdict = Deny
	}
	return d
}

func (g *Gate) unknown() Decision {
	return Decision{
		Rule: g.rule(), Reason: "the record of this subject's private reads cannot be read",
		Cure: "the operator can run cofferdam trifecta reset --subject " + g.who.Subject,
	}
}
