package tools

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/policy"
	"cofferdam/vmpool"
)

// A call is one Request on its way through the pipeline. A tool sees only its handle.
type call struct {
	pipeline *Pipeline

	req    Request
	grant  *policy.Grant
	gate   *policy.Gate
	tenure tenure
	args   arguments
	room   room
	// turn is nil unless the call names a session.
	turn *sessionTurn
	// keepPlace is nil unless the call was given a place in the replicas' quota as it
	// arrived. It reports whether the call still has that.
	keepPlace func() bool
	// clientRoots is nil until the client has listed them.
	clientRoots *[]string

	began       time.Time
	downloading time.Duration
	record      audit.Record
	// started says that the call's start is on record, and so its whole record is owed.
	started bool
	// These are lines for the result, whatever the tool replies. Notices come after
	// its first line, and remarks after its last.
	notices, remarks []line
	cleanups         []func()
}

func (p *Pipeline) begin(req Request) *call {
	c := &call{pipeline: p, req: req, room: room{bytes: defaultBytes}, began: time.Now()}
	c.record = audit.Record{
		Call: audit.Call{
			CallID: uuid.NewString(), Issuer: req.Caller.Issuer, Subject: req.Caller.Subject, TokenID: req.Caller.TokenID,
			Tool: req.Tool, Arguments: req.Arguments,
		},
		TimingUS: map[string]int64{}, TraceParent: req.TraceParent,
	}
	c.takeGrant()
	c.spent("auth", req.AuthTime)
	return c
}

// takeGrant judges the caller by the policy that is in force.
func (c *call) takeGrant() {
	config := &c.pipeline.config
	c.grant = config.Policy().For(c.req.Caller)
	c.gate, c.record.Profile = c.grant.Gate(config.Ledger.Marks), c.grant.Name
	c.tenure.moveTo(c.grant)
}

// do makes every check that does not depend on the tool, and then runs the tool.
func (c *call) do(ctx context.Context) (_ reply, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
		for _, cleanup := range slices.Backward(c.cleanups) {
			cleanup()
		}
	}()

	t, err := c.accept(ctx)
	if err != nil {
		return reply{}, err
	}
	ctx = c.watch(ctx)
	err = c.queue(ctx)
	// Time has passed, in which anything may have been withdrawn.
	if gone := c.stands(ctx); gone != nil {
		return reply{}, gone
	} else if err != nil {
		return reply{}, err
	}
	if !c.grant.From(c.pipeline.config.Policy()) {
		c.takeGrant()
	}
	if err := c.start(ctx); err != nil {
		return reply{}, err
	}

	r, err := t.run(ctx, c.handle())
	// A change that was made is told of, whatever has happened since.
	if changed := err == nil && t.effect != reads && t.effect != runs; !changed {
		if gone := c.stands(ctx); gone != nil {
			return reply{}, gone
		}
	}
	if r.changes > 0 || len(r.links) > 0 {
		if err := c.place(ctx, callKey(c.req.Caller, c.record.CallID), leftoversFor); err != nil {
			r.say("Other replicas could not be told of this call, so its files and changes may not be found.")
		}
	}
	return r, err
}

// accept makes the checks that take no waiting, the cheapest first.
func (c *call) accept(ctx context.Context) (t tool, err error) {
	if t, err = c.allowedTool(); err != nil {
		return t, err
	}
	c.tenure.update(func(held *policy.Holdings) { held.Scope = t.scope })
	perMinute := c.grant.Limits.CallsPerMinute
	if wait, err := c.count(ctx, perMinute); err != nil {
		return t, err
	} else if wait > 0 {
		return t, &vmpool.BusyError{Reason: fmt.Sprintf("this subject has made its %d calls a minute", perMinute), RetryAfter: wait}
	}
	if c.args, err = t.parse(c.pipeline, c.grant, c.req.Arguments); err != nil {
		return t, err
	}
	c.room = roomFor(c.args)
	return t, nil
}

func (c *call) allowedTool() (tool, error) {
	t, ok := find(c.pipeline.tools, c.req.Tool)
	if !ok {
		var names []string
		for _, t := range c.pipeline.tools {
			if c.grant.Tool(t.scope).Verdict == policy.Allow {
				names = append(names, t.name)
			}
		}
		return t, refuse(Invalid, "There is no tool %s. The tools are: %s.", c.req.Tool, own(strings.Join(names, ", ")))
	}
	// A transport checks this too, but not every call comes through one.
	if !c.req.Caller.Can(t.scope) {
		return t, lacksScope("the token lacks the scope " + t.scope + "; mint one with cofferdam token new --scope " + t.scope)
	}
	if decision := c.grant.Tool(t.scope); decision.Verdict != policy.Allow {
		return t, denial(decision)
	}
	return t, nil
}

// queue waits for the call's turn in its session, and then for room in the
// subject's quota. The other way round, later calls could fill the quota and keep
// the first one out.
func (c *call) queue(ctx context.Context) error {
	if err := c.joinSession(); err != nil {
		return err
	}
	if c.req.Placed != nil {
		c.req.Placed()
	}
	_, done := c.announce("waiting for this subject's earlier calls")
	defer done()
	began := time.Now()
	defer func() { c.spent("lease", time.Since(began)) }()
	if c.turn != nil {
		if err := c.turn.Wait(ctx); err != nil {
			return err
		}
	}
	release, err := c.pipeline.config.Boxes.Admit(ctx, c.req.Caller.Identity(), vmpool.Quota{Concurrent: c.grant.Limits.Concurrent})
	if err != nil {
		return err
	}
	c.atEnd(release)
	return c.occupy(ctx)
}

// start puts the call on record, with the answer that it brings. Only then does
// that answer count.
func (c *call) start(ctx context.Context) error {
	abide, err := c.takeAnswer(ctx)
	if err != nil {
		return err
	}
	opening := c.record.Call
	if c.turn != nil {
		opening.Session = new(auditSession(c.turn.Next(ctx)))
	}
	if err := c.write(func(log *audit.Log) error { return log.Started(ctx, opening) }); err != nil {
		return err
	}
	c.started = true
	return abide()
}

// atEnd has cleanup run once the tool has returned, before the result is made.
func (c *call) atEnd(cleanup func()) { c.cleanups = append(c.cleanups, cleanup) }

func (c *call) spent(phase string, d time.Duration) { c.record.TimingUS[phase] += d.Microseconds() }

// scrub takes the values of secrets out of text.
func (c *call) scrub(text string) string { return c.pipeline.config.Egress.Scrub(text) }

func (c *call) notice(format string, values ...any) {
	c.notices = append(c.notices, line{format, values})
}

func (c *call) alert(kind, detail string) {
	c.record.Alerts = append(c.record.Alerts, audit.Alert{Kind: kind, Detail: detail})
}

// write appends to the audit log. Without its record a call goes no further.
func (c *call) write(appendLine func(*audit.Log) error) error {
	began := time.Now()
	err := appendLine(c.pipeline.config.Audit)
	c.spent("audit", time.Since(began))
	switch full, isFull := errors.AsType[*audit.FullError](err); {
	case err == nil, errors.Is(err, context.Canceled):
		return err
	case isFull:
		return &vmpool.BusyError{Reason: full.Error(), RetryAfter: time.Minute}
	}
	c.pipeline.config.Signals.AuditFailed(err)
	return refuse(Error, "The server cannot write its audit log, and answers no call without a record. The operator will find the cause in the server's log.")
}
