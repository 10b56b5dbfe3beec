package call

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/host/state"
	"cofferdam/vmpool"
)

// start puts the call on record, with the answer that it brings. Only then does
// that answer count.
func (c *call) start(ctx context.Context) error {
	abide, err := c.takeAnswer(ctx)
	if err != nil {
		return err
	}
	opening := c.record.Call
	if turn := c.admission.turn; turn != nil {
		opening.Session = new(auditSession(turn.Next(ctx)))
	}
	if err := c.write(func(log *audit.Log) error { return log.Started(ctx, opening) }); err != nil {
		return err
	}
	c.started = true
	return abide()
}

// explain words an error for the caller. What was not written for a caller goes
// only to the log.
func (c *call) explain(err error) reply.Reply {
	if r, ok := errors.AsType[*reply.Refusal](err); ok {
		return r.Reply
	}
	if w, ok := errors.AsType[*withdrawalError](err); ok {
		return w.reply()
	}
	if l, ok := errors.AsType[*kept.LackingError](err); ok {
		return reply.Denial(l.Decision()).Reply
	}
	if e, ok := errors.AsType[*roots.Error](err); ok {
		return reply.ForPath(e)
	}
	if d, ok := errors.AsType[*egress.Denial](err); ok {
		return reply.Reply{Outcome: reply.Denied, Rule: d.Rule, Lines: []reply.Line{reply.Linef("Not fetched: %s.", d)}}
	}
	if busy, ok := errors.AsType[*vmpool.BusyError](err); ok {
		wait := max(busy.RetryAfter, time.Second)
		r := reply.Refuse(reply.Busy, "Busy: %s. Nothing was run; retry in %v.", reply.Sentence(busy.Reason), units.Duration((wait + time.Second - 1).Truncate(time.Second)))
		r.RetryAfter = wait
		return r.Reply
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return reply.Refuse(reply.Error, "The call was cancelled.").Reply
	}
	c.record.Reason = err.Error()
	if errors.As(err, new(*state.UnavailableError)) {
		r := reply.Refuse(reply.Error, "The server cannot use the state that its replicas share, so it has stopped this call. Try again shortly.")
		r.RetryAfter = time.Second
		return r.Reply
	}
	c.pipeline.config.Log.Error("a call failed", "call_id", c.record.CallID, "error", c.scrub(err.Error()))
	if errors.Is(err, vmpool.ErrBoxLost) {
		return reply.Refuse(reply.Error, "The box stopped before it had answered. The call may have run in part, so it was not repeated.").Reply
	}
	return reply.Refuse(reply.Error, "The server could not do this call. The operator will find the cause in its log, under call %s.", reply.Own(c.record.CallID)).Reply
}

// finish makes the result, and lets it leave only once it is on record.
func (c *call) finish(r reply.Reply, err error) reply.Result {
	if err != nil {
		c.abandon(err)
	}
	c.record.Approvals = append(c.record.Approvals, c.asking.answers...)
	if q, ok := errors.AsType[*question](err); ok {
		var result reply.Result
		if result.Question, err = c.ask(context.Background(), q); err == nil {
			return result
		}
	}
	if err != nil {
		r = c.explain(err)
	} else if r.Cause != nil {
		why := c.explain(r.Cause)
		r.Outcome, r.Rule, r.Lines = why.Outcome, why.Rule, append(why.Lines, r.Lines...)
	}
	if err != nil {
		c.looksAt, c.relayed = nil, nil
	}
	result := c.result(r)
	c.closeLogs(context.Background(), result.Meta.Truncated)
	// A call that was refused costs its caller nothing, so the log bounds those.
	record := (*audit.Log).Rejected
	if c.started {
		record = (*audit.Log).Finish
	}
	if err := c.write(func(log *audit.Log) error { return record(log, c.record) }); err != nil {
		c.abandon(err)
		c.notices, c.remarks, c.looksAt, c.relayed = nil, nil, nil, nil
		if len(c.wrote.Changes) > 0 {
			result = c.result(c.unrecordedChange())
		} else {
			result = c.result(c.explain(err))
		}
	}
	result.Meta.TimingUS = maps.Clone(c.record.TimingUS)
	c.pipeline.config.Signals.Observe(c.record)
	return result
}

// result presents a reply, and completes the record to match.
func (c *call) result(r reply.Reply) reply.Result {
	began, record := time.Now(), &c.record
	if record.Isolation == "process" {
		r.Say("Isolation: process. This ran in a jailed process on the host's kernel, not in a VM.")
	}
	first := min(1, len(r.Lines))
	r.Lines = slices.Concat(r.Lines[:first], c.notices, r.Lines[first:], c.remarks, c.aftermath())
	result, findings := reply.Presenter{Links: c.pipeline.config.Links, Scrub: c.scrub}.Present(r, cmp.Or(r.Room, c.room))
	result.Meta.CallID, result.Meta.Isolation, result.Meta.Warm = record.CallID, record.Isolation, record.Warm
	result.Links, result.Meta.Changes, result.Meta.Commits = r.Links, r.Changes, r.Commits
	if s := record.Session; s != nil {
		result.Meta.Session = &reply.SessionMeta{Name: s.Name, Call: s.Step}
	}
	if len(c.asking.waiting) > 0 {
		result.Meta.Question = c.asking.waiting[0]
	}
	result.Meta.Environment = (*reply.EnvironmentMeta)(record.Environment)
	record.Proposed = r.Changes
	if c.relayed != nil {
		result, r.Rule = *c.relayed, c.looksAt.call.record.Rule
	} else if c.looksAt != nil {
		result.Meta.CallID, result.Meta.Running = c.looksAt.call.record.CallID, true
	}
	c.spent("neutralize", time.Since(began))

	opening, _, _ := strings.Cut(result.Text, "\n")
	if result.Meta.Outcome != reply.OK {
		record.Reason = cmp.Or(record.Reason, opening)
	}
	if r.Limit != "" {
		c.alert(audit.AlertLimit, string(r.Limit)+": "+opening)
	}
	for _, found := range findings {
		c.alert(audit.AlertInjection, found.Kind+": "+found.Excerpt)
	}
	record.Outcome, record.Rule, record.Limit, record.ExitCode = string(result.Meta.Outcome), r.Rule, string(r.Limit), r.ExitCode
	record.Returned = audit.Returned{Text: result.Text, Images: len(result.Images)}
	record.DurationMS = float64(time.Since(c.began).Microseconds()) / 1000
	return result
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
	return reply.Refuse(reply.Error, "The server cannot write its audit log, and answers no call without a record. The operator will find the cause in the server's log.")
}

func (c *call) spent(phase string, d time.Duration) { c.record.TimingUS[phase] += d.Microseconds() }

func (c *call) alert(kind, detail string) {
	c.record.Alerts = append(c.record.Alerts, audit.Alert{Kind: kind, Detail: detail})
}

func (c *call) notice(format string, values ...any) {
	c.notices = append(c.notices, reply.Linef(format, values...))
}

func (c *call) remark(format string, values ...any) {
	c.remarks = append(c.remarks, reply.Linef(format, values...))
}

// scrub takes the values of secrets out of text.
func (c *call) scrub(text string) string { return c.pipeline.config.Egress.Scrub(text) }
