package call

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/base/seam"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/reply"
)

// recheckEvery is how long a revoked token or a withdrawn grant can go unnoticed
// by a call under way or by a session.
const recheckEvery = 400 * time.Millisecond

// takeGrant judges the caller by the policy that is in force.
func (c *call) takeGrant() {
	config := &c.pipeline.config
	c.grant = config.Policy().For(c.req.Caller)
	c.gate, c.record.Profile = c.grant.Gate(config.State.Marks), c.grant.Name
	c.tenure.update(func(t *terms) { t.grant = c.grant })
}

// judgeTool returns the tool that the call names, if this caller may use it.
func (c *call) judgeTool(tools []Tool) (Tool, error) {
	t, ok := find(tools, c.req.Tool)
	if offer := c.pipeline.offer(c.grant); !ok || !offer.Has(t.Needs) {
		var names []string
		for _, t := range tools {
			if offer.lists(t) {
				names = append(names, t.Name)
			}
		}
		return t, reply.Refuse(reply.Invalid, "There is no tool %s. The tools are: %s.", c.req.Tool, reply.Own(strings.Join(names, ", ")))
	}
	// A transport checks this too, but not every call comes through one.
	if !c.req.Caller.Can(t.Scope) {
		return t, lacksScope("the token lacks the scope " + t.Scope + "; mint one with cofferdam token new --scope " + t.Scope)
	}
	if decision := c.grant.Tool(t.Scope); decision.Verdict != policy.Allow {
		return t, reply.Denial(decision)
	}
	c.tenure.update(func(held *terms) { held.scope = t.Scope })
	return t, nil
}

func (c *call) judgeArguments(t Tool) (err error) {
	if c.args, err = t.parse(c.pipeline.offer(c.grant), c.req.Arguments); err == nil {
		c.room = reply.RoomFor(c.args.Integer(MaxLength.Name)).Within(c.req.Passes)
	}
	return err
}

// judgeAgain holds a call that has waited to the policy of this moment, as if it had
// only just come.
func (c *call) judgeAgain(ctx context.Context, t Tool) error {
	if err := c.stands(ctx); err != nil || c.grant.From(c.pipeline.config.Policy()) {
		return err
	}
	c.takeGrant()
	if _, err := c.judgeTool([]Tool{t}); err != nil {
		return err
	}
	offer := c.pipeline.offer(c.grant)
	for _, param := range t.Params {
		if c.args.Has(param.Name) && !offer.Has(param.Needs) {
			return withdrawal("the argument " + param.Name)
		}
	}
	return nil
}

func lacksScope(reason string) *reply.Refusal {
	r := reply.Refuse(reply.Denied, "Denied: %s.", reply.Sentence(reason))
	r.Rule = "scope"
	return r
}

// terms are a grant together with what a call has taken of it.
type terms struct {
	grant *policy.Grant
	scope string
	// network says that the call has the network open, and so may use any of it.
	network bool
	origin  kept.Origin
	// jobSince is when a background call began.
	jobSince time.Time
}

// A tenure is a call's terms, for the call and its watcher to share.
type tenure struct {
	mu    sync.Mutex
	terms terms
}

func (t *tenure) update(change func(*terms)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.terms)
}

func (t *tenure) current() terms {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.terms
}

// A withdrawalError is why terms no longer stand.
type withdrawalError struct {
	rule, reason string
	// unsure says that the token could not be checked, rather than that it failed.
	unsure bool
}

func withdrawal(what string) *withdrawalError {
	return &withdrawalError{rule: "withdrawn", reason: "the operator has withdrawn " + what}
}

func (w *withdrawalError) Error() string { return w.reason }

func (w *withdrawalError) reply() reply.Reply {
	if w.unsure {
		return reply.Refuse(reply.Error, "Stopped, and nothing is returned: %s. Try again.", w).Reply
	}
	r := reply.Refuse(reply.Denied, "Stopped, and nothing is returned: %s.", w)
	r.Rule = w.rule
	return r.Reply
}

// withdrawn judges terms by the revocations and the policy of this moment. It
// returns nil if they stand. A token that has merely expired still does.
func (p *Pipeline) withdrawn(ctx context.Context, t terms) *withdrawalError {
	if err := p.config.Recheck(ctx, t.grant.Caller); err != nil && ctx.Err() == nil && !seam.Off("recheck") {
		refused, known := errors.AsType[*auth.TokenError](err)
		if !known || refused.Reason == "unavailable" {
			return &withdrawalError{reason: "the server cannot tell whether the token has been revoked", unsure: true}
		}
		return &withdrawalError{rule: "revoked", reason: "the token has been revoked"}
	}
	current := p.config.Policy()
	if t.grant.From(current) {
		return nil
	}
	now := current.For(t.grant.Caller)
	lost := now.Withdraws(t.grant, t.scope, t.network)
	if lost == "" {
		lost = t.origin.Lacking(now)
	}
	if lost == "" && !t.jobSince.IsZero() && time.Since(t.jobSince) > time.Duration(now.MaxJob) {
		lost = "background calls that run this long"
	}
	if lost == "" {
		return nil
	}
	return withdrawal(lost)
}

// watch returns a context that ends, with a *withdrawalError as its cause, once
// the call's terms no longer stand. A quick call is over before the first look.
func (c *call) watch(ctx context.Context) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	first := time.AfterFunc(recheckEvery, func() {
		for ctx.Err() == nil {
			if w := c.pipeline.withdrawn(ctx, c.tenure.current()); w != nil {
				cancel(w)
			}
			select {
			case <-ctx.Done():
			case <-time.After(recheckEvery):
			}
		}
	})
	return ctx, func() {
		first.Stop()
		cancel(nil)
	}
}

// stands is the same judgement, for the moments that must not wait for the watch:
// after a queue, and before anything leaves or is kept.
func (c *call) stands(ctx context.Context) error {
	if w, ok := errors.AsType[*withdrawalError](context.Cause(ctx)); ok {
		return w
	}
	if w := c.pipeline.withdrawn(context.WithoutCancel(ctx), c.tenure.current()); w != nil {
		return w
	}
	return nil
}
