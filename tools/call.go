package tools

import (
	"context"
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

// A call is one Request on its way through the pipeline.
type call struct {
	pipeline *Pipeline

	req   Request
	grant *policy.Grant
	gate  *policy.Gate
	args  arguments
	room  room
	// clientRoots is nil until the client has listed them.
	clientRoots *[]string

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
		pipeline: p, req: req, grant: grant, gate: grant.Gate(p.config.Ledger), room: room{bytes: defaultBytes}, began: time.Now(),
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
	if c.args, err = parseArguments(t.paramsFor(c.pipeline, c.grant), c.req.Arguments); err != nil {
		return reply{}, err
	}
	c.room = roomFor(c.args)
	if err := c.takeAnswer(); err != nil {
		return reply{}, err
	}
	if err := c.write(func() error { return c.pipeline.config.Audit.Start(c.record.Call) }); err != nil {
		return reply{}, err
	}
	return t.run(ctx, c.handle())
}

func (c *call) allowedTool() (tool, error) {
	t, ok := find(c.pipeline.tools, c.req.Tool)
	if !ok {
		names := make([]string, len(c.pipeline.tools))
		for i, t := range c.pipeline.tools {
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
	release, err := c.pipeline.config.Boxes.Admit(ctx, c.req.Caller.Identity(), vmpool.Quota{PerMinute: limits.CallsPerMinute, Concurrent: limits.Concurrent})
	c.spent("lease", time.Since(began))
	if err == nil {
		c.atEnd(release)
	}
	return err
}

// atEnd has cleanup run once the tool has returned, before the result is made.
func (c *call) atEnd(cleanup func()) { c.cleanups = append(c.cleanups, cleanup) }

func (c *call) spent(phase string, d time.Duration) { c.record.TimingUS[phase] += d.Microseconds() }

// scrub takes the values of secrets out of text.
func (c *call) scrub(text string) string { return c.pipeline.config.Egress.Scrub(text) }

func (c *call) alert(kind, detail string) {
	c.record.Alerts = append(c.record.Alerts, audit.Alert{Kind: kind, Detail: detail})
}

// write appends to the audit log. Without its record a call goes no further.
func (c *call) write(appendLine func() error) error {
	began := time.Now()
	err := appendLine()
	c.spent("audit", time.Since(began))
	if err != nil {
		c.pipeline.config.Signals.AuditFailed(err)
		return refuse(Error, "The server cannot write its audit log, and answers no call without a record. The operator will find the cause in the server's log.")
	}
	return nil
}
