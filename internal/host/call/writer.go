package call

import (
	"context"
	"errors"
	"syscall"

	"cofferdam/auth"
	"cofferdam/internal/base/dirlock"
	"cofferdam/internal/base/mask"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/questions"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/host/writes"
)

// Writer is a tool's way to change the writable folders. A tool can look and plan,
// but only Apply changes anything: after a person's yes, and on record.
type Writer struct {
	call  *call
	files Files
}

// mayWrite reports whether this caller could apply what its code changes.
func (c *call) mayWrite() bool {
	return c.req.Caller.Can(auth.WriteFile) && c.grant.Tool(auth.WriteFile).Verdict == policy.Allow
}

func (w Writer) writable(ctx context.Context) (*roots.Writer, error) {
	set, err := w.files.narrowed(ctx, w.call.grant.Writable())
	if err != nil {
		return nil, err
	}
	return set.Writer(), nil
}

// Resolve is roots.Writer.Resolve.
func (w Writer) Resolve(ctx context.Context, path string, follow bool) (string, error) {
	to, err := w.writable(ctx)
	if err != nil {
		return "", err
	}
	return to.Resolve(path, follow)
}

// Spell is roots.Writer.Spell, but returns a path that is malformed as it is.
func (w Writer) Spell(path string) string {
	if spelled, err := w.call.grant.Writable().Writer().Spell(path); err == nil {
		return spelled
	}
	return path
}

// Read says what is at a resolved path. If that is a file, it marks the subject, and
// gives the content with stand-ins for credentials, which Plan puts back.
func (w Writer) Read(ctx context.Context, path string) (roots.State, []byte, error) {
	to, err := w.writable(ctx)
	if err == nil {
		err = to.Judge(path, roots.State{})
	}
	if err != nil {
		return roots.State{}, nil, err
	}
	state, data, err := to.Inspect(path, writes.MaxFile)
	if err != nil || state.Type != roots.Regular {
		return state, nil, err
	}
	// Or else the diff would be a way round the scope.
	if !w.call.req.Caller.Can(auth.ReadFile) {
		return roots.State{}, nil, lacksScope("changing a file shows what is in it, and so takes the scope read_file as well; mint a token with --scope read_file --scope write_file")
	}
	if d := w.call.grant.Tool(auth.ReadFile); d.Verdict != policy.Allow {
		return roots.State{}, nil, reply.Denial(d)
	}
	former := to.Former(path, data)
	if len(former.Found) > 0 {
		w.call.sayMasked([]roots.Masked{{Path: path, Kinds: mask.Kinds(former.Found)}})
	}
	return state, former.Shown, w.files.reads(ctx, path)
}

// Kept returns the change set of one of the subject's calls, or kept.ErrMissing.
// Applied must be told the index of each change that has reached the host.
func (w Writer) Kept(ctx context.Context, callID string) (set writes.Set, applied func(index int), _ error) {
	// A set holds what was read, so it is no use to a token that may not read.
	if !w.call.req.Caller.Can(auth.ReadFile) {
		return set, nil, lacksScope("applying changes shows what is in the files, and so takes the scope read_file as well; mint a token with --scope read_file --scope write_file")
	}
	record, err := w.call.have(ctx, kept.Changes, callID)
	if err != nil {
		return set, nil, err
	}
	// Only a session of this process has a use for that.
	if applied, _ = record.Value.(func(int)); applied == nil {
		applied = func(int) {}
	}
	set, err = writes.DecodeSet(record.Body)
	return set, applied, err
}

// WithJournals is writes.WithJournals.
func (w Writer) WithJournals(ctx context.Context, changes []writes.Change) ([]writes.Change, error) {
	to, err := w.writable(ctx)
	if err != nil {
		return nil, err
	}
	return writes.WithJournals(to, changes)
}

// Plan says exactly what these changes would do.
func (w Writer) Plan(ctx context.Context, changes ...writes.Change) (*writes.Plan, error) {
	to, err := w.writable(ctx)
	if err != nil {
		return nil, err
	}
	plan, err := writes.NewPlan(to, changes)
	// A set may outlast the mark that its run left, and its diff is private data.
	if err == nil && len(w.call.record.FilesRead) == 0 && len(plan.Replaced()) > 0 {
		err = w.files.reads(ctx, plan.Replaced()...)
	}
	return plan, err
}

// PlanMove is Plan for a move.
func (w Writer) PlanMove(ctx context.Context, from, to string) (*writes.Plan, error) {
	writer, err := w.writable(ctx)
	if err != nil {
		return nil, err
	}
	return writes.NewMove(writer, from, to)
}

// Apply asks about the plan that it is given. The call is made again with the
// answer, and plans afresh: so a yes holds only if every byte is still the same.
func (w Writer) Apply(ctx context.Context, plan *writes.Plan) error {
	if plan.Len() == 0 {
		return nil
	}
	c, store := w.call, w.call.pipeline.config.Writes
	if err := c.agree(ctx, c.gate.Change(plan.Digest()), func() questions.Sheet { return plan.Sheet(c.scrub) }); err != nil {
		return err
	}
	plan.Owner = c.req.Caller.Identity()
	err := store.Apply(ctx, c.record.CallID, plan)
	c.wrote, c.record.Changes = plan.Outcome, plan.Outcome.Changes
	if err != nil && len(c.wrote.Stuck) > 0 {
		return w.partly(err)
	} else if err != nil {
		return w.explain(err)
	}
	if n := len(plan.Masked()); n > 0 {
		c.remark("The real credentials were written in place of their stand-ins, in %s.", reply.Count(n, "file"))
	}
	return nil
}

// partly words the failure of a plan that has left some paths changed.
func (w Writer) partly(err error) error {
	c := w.call
	paths := reply.Count(len(c.wrote.Stuck), "path")
	r := reply.Refuse(reply.Failed, "The change failed part of the way. It was taken back, except for %s that changed on the host at the same time.", paths)
	if errors.Is(err, writes.ErrHalfDone) {
		r = reply.Refuse(reply.Error, "The change failed part of the way, and could not yet be taken back for %s. That is tried again before the next change.", paths)
	}
	if e, ok := errors.AsType[*roots.Error](err); ok {
		r.Say("It stopped at %s: %s.", e.Path, reply.Sentence(e.Reason))
	} else {
		c.pipeline.config.Log.Error("a call failed", "call_id", c.record.CallID, "error", err)
		r.Say("The operator will find the cause in the server's log, under call %s.", reply.Own(c.record.CallID))
	}
	return r
}

// aftermath is what a caller must be told of the folders, however the call ends.
func (c *call) aftermath() (lines []reply.Line) {
	for _, path := range c.wrote.Stuck[:min(len(c.wrote.Stuck), reply.MaxNotes)] {
		lines = append(lines, reply.Linef("Not put back: %s, which may still have this call's change in it.", path))
	}
	for _, v := range c.wrote.SetAside[:min(len(c.wrote.SetAside), reply.MaxNotes)] {
		lines = append(lines, reply.Linef("The other version of %s is set aside as %s.", v.Path, v.Kept))
	}
	if max(len(c.wrote.Stuck), len(c.wrote.SetAside)) > reply.MaxNotes {
		lines = append(lines, reply.Linef("There are more. `cofferdam audit show %s` lists them all.", reply.Own(c.record.CallID)))
	}
	if c.wrote.Undoable {
		lines = append(lines, reply.Linef("A person can put this back with `cofferdam undo %s`.", reply.Own(c.record.CallID)))
	}
	return lines
}

// unrecordedChange is the reply to a call that has changed files, and then cannot be put on record.
func (c *call) unrecordedChange() reply.Reply {
	const withheld = " The server then could not write its audit log, so the rest of the result is withheld. The operator will find the cause in the server's log."
	if c.wrote.Undoable {
		c.pipeline.config.Writes.Unrecorded(c.record.CallID)
	}
	switch {
	case len(c.wrote.Stuck) > 0:
		return reply.Refuse(reply.Error, "The change failed part of the way, and was not taken back for %s."+withheld, reply.Count(len(c.wrote.Stuck), "path")).Reply
	case c.wrote.Undoable:
		return reply.Refuse(reply.Error, "The change was applied, so do not repeat it."+withheld).Reply
	}
	return reply.Refuse(reply.Error, "The change failed, and was taken back."+withheld).Reply
}

func (w Writer) explain(err error) error {
	c := w.call
	switch {
	case errors.Is(err, dirlock.ErrHeld):
		busy := reply.Refuse(reply.Busy, "Busy: another change to files is under way. Nothing was changed; retry in a few seconds.")
		busy.RetryAfter = dirlock.Patience
		return busy
	case errors.Is(err, writes.ErrHalfDone):
		c.pipeline.config.Log.Error("a call failed", "call_id", c.record.CallID, "error", err)
		return reply.Refuse(reply.Error, "Nothing was changed: a change to files was interrupted, and no other is made until that is mended. The operator will find the cause in the server's log, under call %s.", reply.Own(c.record.CallID))
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return reply.Refuse(reply.Error, "Nothing was changed: the disk that holds the server's home is full, so the change could not be made reversible.")
	}
	return err
}
