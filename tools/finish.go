package tools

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
	"cofferdam/internal/host/roots"
	"cofferdam/internal/host/state"
	"cofferdam/vmpool"
)

// explain words an error for the caller. What was not written for a caller goes
// only to the log.
func (c *call) explain(err error) reply {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.reply
	}
	if w, ok := errors.AsType[*withdrawalError](err); ok {
		return w.reply()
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
	if errors.As(err, new(*state.UnavailableError)) {
		r := refuse(Error, "The server cannot use the state that its replicas share, so it has stopped this call. Try again shortly.")
		r.retryAfter = time.Second
		return r.reply
	}
	c.pipeline.config.Log.Error("a call failed", "call_id", c.record.CallID, "error", c.scrub(err.Error()))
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
	} else if r.cause != nil {
		why := c.explain(r.cause)
		r.outcome, r.rule, r.lines = why.outcome, why.rule, append(why.lines, r.lines...)
	}
	result := c.result(r)
	// A call that was refused costs its caller nothing, so the log bounds those.
	record := (*audit.Log).Rejected
	if c.started {
		record = (*audit.Log).Finish
	}
	if err := c.write(func(log *audit.Log) error { return record(log, c.record) }); err != nil {
		c.remarks = nil
		result = c.result(c.explain(err))
	}
	result.Meta.TimingUS = maps.Clone(c.record.TimingUS)
	c.pipeline.config.Signals.Observe(c.record)
	return result
}

// result presents a reply, and completes the record to match.
func (c *call) result(r reply) Result {
	began, record := time.Now(), &c.record
	if record.Isolation == "process" {
		r.say("Isolation: process. This ran in a jailed process on the host's kernel, not in a VM.")
	}
	first := min(1, len(r.lines))
	r.lines = slices.Concat(r.lines[:first], c.notices, r.lines[first:], c.remarks)
	result, findings := presenter{c.pipeline.config.Links, c.scrub}.present(r, cmp.Or(r.room, c.room))
	result.Meta.CallID, result.Meta.Isolation, result.Meta.Warm = record.CallID, record.Isolation, record.Warm
	result.Links, result.Meta.Changes = r.links, r.changes
	if s := record.Session; s != nil {
		result.Meta.Session = &SessionMeta{Name: s.Name, Call: s.Step}
	}
	record.Proposed = r.changes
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
