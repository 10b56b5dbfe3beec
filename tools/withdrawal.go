package tools

import (
	"context"
	"errors"
	"sync"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/host/policy"
)

// recheckEvery is how long a revoked token or a withdrawn grant can go unnoticed
// by a call under way or by a session.
const recheckEvery = 400 * time.Millisecond

// A tenure is a grant together with what has been taken of it. It is safe for
// concurrent use.
type tenure struct {
	mu    sync.Mutex
	grant *policy.Grant
	held  policy.Holdings
}

func (t *tenure) update(change func(*policy.Holdings)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.held)
}

func (t *tenure) moveTo(grant *policy.Grant) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.grant = grant
}

func (t *tenure) terms() (*policy.Grant, policy.Holdings) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.grant, t.held
}

// A withdrawalError is why a tenure no longer stands.
type withdrawalError struct {
	rule, reason string
	// unsure says that the token could not be checked, rather than that it failed.
	unsure bool
}

func (w *withdrawalError) Error() string { return w.reason }

func (w *withdrawalError) reply() reply {
	if w.unsure {
		return refuse(Error, "Stopped, and nothing is returned: %s. Try again.", w).reply
	}
	r := refuse(Denied, "Stopped, and nothing is returned: %s.", w)
	r.rule = w.rule
	return r.reply
}

// withdrawn judges a tenure by the revocations and the policy of this moment. It
// returns nil if that stands. A token that has merely expired still does.
func (p *Pipeline) withdrawn(ctx context.Context, t *tenure) *withdrawalError {
	was, held := t.terms()
	if p.config.Recheck != nil {
		if err := p.config.Recheck(ctx, was.Caller); err != nil && ctx.Err() == nil {
			refused, known := errors.AsType[*auth.TokenError](err)
			if !known || refused.Reason == "unavailable" {
				return &withdrawalError{reason: "the server cannot tell whether the token has been revoked", unsure: true}
			}
			return &withdrawalError{rule: "revoked", reason: "the token has been revoked"}
		}
	}
	if current := p.config.Policy(); !was.From(current) {
		if lost := current.For(was.Caller).Lacks(was, held); lost != "" {
			return &withdrawalError{rule: "withdrawn", reason: "the operator has withdrawn " + lost}
		}
	}
	return nil
}

// watch returns a context that ends, with a *withdrawalError as its cause, once
// the call's tenure no longer stands. A quick call is over before the first look.
func (c *call) watch(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(ctx)
	first := time.AfterFunc(recheckEvery, func() {
		for ctx.Err() == nil {
			if w := c.pipeline.withdrawn(ctx, &c.tenure); w != nil {
				cancel(w)
			}
			select {
			case <-ctx.Done():
			case <-time.After(recheckEvery):
			}
		}
	})
	c.atEnd(func() {
		first.Stop()
		cancel(nil)
	})
	return ctx
}

// stands is the same judgement, for the moments that must not wait for the watch:
// after a queue, and before a result leaves.
func (c *call) stands(ctx context.Context) error {
	if w, ok := errors.AsType[*withdrawalError](context.Cause(ctx)); ok {
		return w
	}
	if w := c.pipeline.withdrawn(context.WithoutCancel(ctx), &c.tenure); w != nil {
		return w
	}
	return nil
}
