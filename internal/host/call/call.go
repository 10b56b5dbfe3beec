// Package call is the one path that every call takes. It judges the caller, admits
// the call, puts it on record, asks a person where one must agree, and keeps what the
// call leaves. A tool sees only a Handle, through which all of that happens by itself.
//
// It trusts the Caller in a Request, and neither the arguments nor anything that
// comes from a box.
package call

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/google/uuid"

	"cofferdam/internal/host/args"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/writes"
)

// A call is one Request on its way through the pipeline.
type call struct {
	pipeline *Pipeline
	req      Request
	began    time.Time

	// Judging sets these. It is done again if the policy changes while the call waits.
	grant *policy.Grant
	gate  *policy.Gate
	args  args.Values
	room  reply.Room

	tenure    tenure
	admission admission
	leftovers leftovers
	asking    asking
	// clientRoots is nil until the client has listed them.
	clientRoots *[]string

	record audit.Record
	// started says that the call's start is on record, and so its whole record is owed.
	started bool
	// wrote is what the call has done to the writable folders.
	wrote writes.Outcome
	// These are lines for the result, whatever the tool replies. Notices come after
	// its first line, and remarks after its last.
	notices, remarks []reply.Line
	// logs is nil unless the call runs code, and job unless it does so in the background.
	logs *logs
	job  *job
	// looksAt is the job that the result is about, and relayed that job's own result.
	looksAt *job
	relayed *reply.Result
	// opened is what the tool has open, which is closed as soon as it returns.
	opened undoList
}

// Call does one call, or stops at a question. Ending ctx kills its box.
func (p *Pipeline) Call(ctx context.Context, req Request) reply.Result {
	if p.wantsBackground(req) {
		return p.inBackground(ctx, p.tools, req)
	}
	return p.callOneOf(ctx, p.toolsFor(req.Tool), req)
}

func (p *Pipeline) callOneOf(ctx context.Context, tools []Tool, req Request) reply.Result {
	c := p.begin(req)
	defer c.admission.held.run()
	return c.finish(c.do(ctx, tools))
}

// Refuse puts on record a call that the transport denied, and words the denial.
func (p *Pipeline) Refuse(req Request, reason string) reply.Result {
	return p.begin(req).finish(reply.Reply{}, lacksScope(reason))
}

func (p *Pipeline) begin(req Request) *call {
	c := &call{pipeline: p, req: req, room: reply.RoomFor(0), began: time.Now()}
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

// do is every step of a call up to its result, in order. The cheapest checks come first.
func (c *call) do(ctx context.Context, tools []Tool) (_ reply.Reply, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()

	t, err := c.judgeTool(tools)
	if err == nil {
		err = c.count(ctx)
	}
	if err == nil {
		err = c.judgeArguments(t)
	}
	if err != nil {
		return reply.Reply{}, err
	}

	ctx, stop := c.watch(ctx)
	defer stop()
	err = c.queue(ctx, t)
	// Time has passed, in which anything may have been withdrawn.
	if gone := c.judgeAgain(ctx, t); gone != nil {
		err = gone
	}
	if err == nil {
		err = c.start(ctx)
	}
	if err != nil {
		return reply.Reply{}, err
	}

	r, err := c.run(ctx, t)
	// A change that was made is told of, whatever has happened since.
	if len(c.record.Changes) == 0 {
		if gone := c.stands(ctx); gone != nil {
			return reply.Reply{}, gone
		}
	}
	if err == nil {
		c.commit(ctx)
	}
	return r, err
}

// run has the tool do its work. Afterwards all that fed the call is known.
func (c *call) run(ctx context.Context, t Tool) (reply.Reply, error) {
	defer c.opened.run()
	return t.Run(ctx, c.handle())
}

// An undoList is run in the opposite order to that in which it was made.
type undoList []func()

func (u *undoList) add(undo func()) { *u = append(*u, undo) }

func (u *undoList) run() {
	for _, undo := range slices.Backward(*u) {
		undo()
	}
	*u = nil
}
