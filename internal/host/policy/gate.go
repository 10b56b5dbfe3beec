package policy

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"cofferdam/auth"
)

// A Gate keeps one call from bringing private data and the open web together
// unless a person agrees. It is only ever asked about hosts that the operator did
// not name. It is safe for concurrent use.
//
// It does not know what the data is, so it cannot tell a harmless request from
// one that carries it.
type Gate struct {
	ledger *Ledger
	caller auth.Caller
	mode   Trifecta
	writes Writes
	// change is the digest of the change that a person approved for this call.
	change string

	// holds says that this call's box has private data, or was written by a
	// subject that has. Approved says that a person let this call's code out.
	holds, approved atomic.Bool
}

// Gate returns a gate for one call.
func (g *Grant) Gate(ledger *Ledger) *Gate {
	return &Gate{ledger: ledger, caller: g.Caller, mode: g.Trifecta, writes: g.Writes}
}

// ReadPrivate must succeed before private data goes to the caller or its box. It
// is recorded in every mode, since another server on the home may be stricter.
func (g *Gate) ReadPrivate() error {
	g.holds.Store(true)
	if err := g.ledger.markPrivate(g.caller); err != nil {
		return fmt.Errorf("recording a private read: %w", err)
	}
	return nil
}

// Fetch decides on a fetch from host. Unlisted says that not even * allows it.
func (g *Gate) Fetch(host string, unlisted bool) Decision {
	if g.mode == TrifectaOff && !unlisted {
		return g.allow()
	}
	e, err := g.ledger.entry(g.caller)
	if err != nil {
		return g.unknown()
	}
	private := e.private() && g.mode != TrifectaOff
	_, approved := e.Unlisted[host]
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
func (g *Gate) Start(bringsFiles bool) Decision {
	if g.mode == TrifectaOff || g.approved.Load() {
		return g.allow()
	}
	e, err := g.ledger.entry(g.caller)
	if err == nil && !e.private() && !bringsFiles {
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
func (g *Gate) Approve(ask Ask) error {
	switch ask.Kind {
	case AskHost:
		return g.remember(ask)
	case AskWeb:
		g.approved.Store(g.mode != TrifectaDeny)
	case AskChange:
		g.change = ask.Digest
	default:
		return fmt.Errorf("an approval of the unknown kind %q", ask.Kind)
	}
	return nil
}

// Change decides on the change to files that digest stands for.
func (g *Gate) Change(digest string) Decision {
	d := Decision{Verdict: Allow, Rule: "writes " + string(cmp.Or(g.writes, WritesAsk))}
	if g.writes != WritesAllow && (digest == "" || digest != g.change) {
		d.Verdict, d.Question = AskFirst, Ask{Kind: AskChange, Digest: digest}
		d.Reason, d.Cure = "a person must approve each change to files", "start the server with --writes allow"
	}
	return d
}

func (g *Gate) remember(ask Ask) error {
	err := g.ledger.update(g.caller, func(e *entry) {
		if ask.Private && !slices.Contains(e.Despite, ask.Host) {
			e.Despite = append(e.Despite, ask.Host)
		}
		if ask.Unlisted {
			if e.Unlisted == nil {
				e.Unlisted = map[string]time.Time{}
			}
			e.Unlisted[ask.Host] = g.ledger.now().Add(unlistedFor)
		}
	})
	if err != nil {
		return fmt.Errorf("recording an approval: %w", err)
	}
	return nil
}

// Declined is the decision that a person's no amounts to.
func (g *Gate) Declined(ask Ask) Decision {
	if ask.Kind == AskChange {
		return Decision{Rule: "writes ask", Reason: "the person who was asked declined, so nothing was changed", Cure: "ask them what they want instead"}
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
			"or have the operator run cofferdam trifecta reset --subject " + g.caller.Subject,
	}
	if g.mode == TrifectaDeny {
		d.Verdict = Deny
	}
	return d
}

func (g *Gate) unknown() Decision {
	return Decision{
		Rule: g.rule(), Reason: "the record of this subject's private reads cannot be read",
		Cure: "the operator can run cofferdam trifecta reset --subject " + g.caller.Subject,
	}
}
