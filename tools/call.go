package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/roots"
	"cofferdam/vmpool"
)

// A call is one Request on its way through the pipeline.
type call struct {
	*Config
	approvals *policy.Approvals
	pages     *pageCache
	tools     []tool

	req   Request
	grant *policy.Grant
	gate  *policy.Gate
	args  arguments
	room  room
	// folders is what roots found, since that may have taken a request to the client.
	folders *roots.Set

	began       time.Time
	downloading time.Duration
	record      audit.Record
	// remarks are lines for the result, whatever the tool replies.
	remarks  []line
	cleanups []func()
}

func (p *Pipeline) begin(req Request) *call {
	grant := p.config.Policy().For(req.Caller)
	c := &call{
		Config: &p.config, approvals: p.approvals, pages: p.pages, tools: p.tools,
		req: req, grant: grant, gate: grant.Gate(p.config.Ledger), room: room{bytes: defaultBytes}, began: time.Now(),
	}
	c.record = audit.Record{
		Call: audit.Call{
			CallID: uuid.NewString(), Issuer: req.Caller.Issuer, Subject: req.Caller.Subject, TokenID: req.Caller.TokenID,
			Profile: grant.Name, Tool: req.Tool, Arguments: req.Arguments,
		},
		TimingUS: map[string]int64{}, TraceParent: req.TraceParent,
	}
	c.spent("auth", req.AuthTime)
	return c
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

	t, err := c.allowedTool()
	if err != nil {
		return reply{}, err
	}
	if err := c.admit(ctx); err != nil {
		return reply{}, err
	}
	if c.args, err = parseArguments(t.params, c.req.Arguments); err != nil {
		return reply{}, err
	}
	c.room = roomFor(c.args)
	if err := c.takeAnswer(); err != nil {
		return reply{}, err
	}
	if err := c.write(func() error { return c.Audit.Start(c.record.Call) }); err != nil {
		return reply{}, err
	}
	return t.run(ctx, c)
}

func (c *call) allowedTool() (tool, error) {
	t, ok := find(c.tools, c.req.Tool)
	if !ok {
		names := make([]string, len(c.tools))
		for i, t := range c.tools {
			names[i] = t.name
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

func (c *call) admit(ctx context.Context) error {
	_, done := c.announce("waiting for this subject's earlier calls")
	defer done()
	began, limits := time.Now(), c.grant.Limits
	release, err := c.Boxes.Admit(ctx, c.req.Caller.Identity(), vmpool.Quota{PerMinute: limits.CallsPerMinute, Concurrent: limits.Concurrent})
	c.spent("lease", time.Since(began))
	if err == nil {
		c.atEnd(release)
	}
	return err
}

// atEnd has cleanup run once the tool has returned, before the result is made.
func (c *call) atEnd(cleanup func()) { c.cleanups = append(c.cleanups, cleanup) }

func (c *call) spent(phase string, d time.Duration) { c.record.TimingUS[phase] += d.Microseconds() }

func (c *call) alert(kind, detail string) {
	c.record.Alerts = append(c.record.Alerts, audit.Alert{Kind: kind, Detail: detail})
}

// write appends to the audit log. Without its record a call goes no further.
func (c *call) write(appendLine func() error) error {
	began := time.Now()
	err := appendLine()
	c.spent("audit", time.Since(began))
	if err != nil {
		c.Signals.AuditFailed(err)
		return refuse(Error, "The server cannot write its audit log, and answers no call without a record. The operator will find the cause in the server's log.")
	}
	return nil
}

// explain words an error for the caller. What was not written for a caller goes
// only to the log.
func (c *call) explain(err error) reply {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.reply
	}
	if e, ok := errors.AsType[*roots.Error](err); ok {
		return pathReply(e)
	}
	if d, ok := errors.AsType[*egress.Denial](err); ok {
		return reply{outcome: Denied, rule: d.Rule, lines: []line{{"Not fetched: %s.", []any{d}}}}
	}
	if busy, ok := errors.AsType[*vmpool.BusyError](err); ok {
		wait := max(busy.RetryAfter, time.Second)
		r := refuse(Busy, "Busy: %s. Nothing was run; retry in %v.", sentence(busy.Reason), units.Duration((wait + time.Second - 1).Truncate(time.Second)))
		r.retryAfter = wait
		return r.reply
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return refuse(Error, "The call was cancelled.").reply
	}
	c.record.Reason = err.Error()
	c.Log.Error("a call failed", "call_id", c.record.CallID, "error", c.Egress.Scrub(err.Error()))
	if errors.Is(err, vmpool.ErrBoxLost) {
		return refuse(Error, "The box stopped before it had answered. The call may have run in part, so it was not repeated.").reply
	}
	return refuse(Error, "The server could not do this call. The operator will find the cause in its log, under call %s.", own(c.record.CallID)).reply
}

// finish makes the result, and lets it leave only once it is on record.
func (c *call) finish(r reply, err error) Result {
	if q, ok := errors.AsType[*question](err); ok {
		var result Result
		if result.Question, err = c.ask(q); err == nil {
			return result
		}
	}
	if err != nil {
		r = c.explain(err)
	}
	result := c.result(r)
	if err := c.write(func() error { return c.Audit.Finish(c.record) }); err != nil {
		c.remarks = nil
		result = c.result(c.explain(err))
	}
	result.Meta.TimingUS = maps.Clone(c.record.TimingUS)
	c.Signals.Observe(c.record)
	return result
}

// result presents a reply, and completes the record to match.
func (c *call) result(r reply) Result {
	began, record := time.Now(), &c.record
	if record.Isolation == "process" {
		r.say("Isolation: process. This ran in a jailed process on the host's kernel, not in a VM.")
	}
	r.lines = append(r.lines, c.remarks...)
	result, findings := presenter{c.Links, c.Egress.Scrub}.present(r, c.room)
	result.Meta.CallID, result.Meta.Isolation, result.Meta.Warm = record.CallID, record.Isolation, record.Warm
	c.spent("neutralize", time.Since(began))

	opening, _, _ := strings.Cut(result.Text, "\n")
	if result.Meta.Outcome != OK {
		record.Reason = cmp.Or(record.Reason, opening)
	}
	if r.limit != "" {
		c.alert(audit.AlertLimit, string(r.limit)+": "+opening)
	}
	for _, found := range findings {
		c.alert(audit.AlertInjection, found.Kind+": "+found.Excerpt)
	}
	record.Outcome, record.Rule, record.Limit, record.ExitCode = string(result.Meta.Outcome), r.rule, string(r.limit), r.exitCode
	record.Returned = audit.Returned{Text: result.Text, Images: len(result.Images)}
	record.DurationMS = float64(time.Since(c.began).Microseconds()) / 1000
	return result
}
