package tools

import (
	"context"
	"errors"
	"slices"
	"strings"
	"syscall"

	"cofferdam/auth"
	"cofferdam/internal/base/dirlock"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/host/writes"
)

// A fileWriter is a tool's way to change the writable folders. A tool can look
// and plan, but only apply changes anything: after a person's yes, and on record.
type fileWriter interface {
	// resolve is roots.Writer.Resolve.
	resolve(ctx context.Context, path string, follow bool) (string, error)
	// spell is roots.Writer.Spell, but returns a path that is malformed as it is.
	spell(path string) string
	// read says what is at a resolved path. It marks the subject, if that is a file.
	read(ctx context.Context, path string) (roots.State, []byte, error)
	// kept returns a change set of this subject's.
	kept(callID string) (writes.Set, error)
	plan(ctx context.Context, changes ...writes.Change) (*writes.Plan, error)
	planMove(ctx context.Context, from, to string) (*writes.Plan, error)
	apply(ctx context.Context, plan *writes.Plan) error
}

type callWrites struct{ *call }

// mayWrite reports whether this caller could apply what its code changes.
func (c *call) mayWrite() bool {
	return c.req.Caller.Can(auth.WriteFile) && c.grant.Tool(auth.WriteFile).Verdict == policy.Allow
}

func (c callWrites) writer(ctx context.Context) (*roots.Writer, error) {
	set, err := c.narrowed(ctx, c.grant.Writable())
	if err != nil {
		return nil, err
	}
	return set.Writer(), nil
}

func (c callWrites) resolve(ctx context.Context, path string, follow bool) (string, error) {
	w, err := c.writer(ctx)
	if err != nil {
		return "", err
	}
	return w.Resolve(path, follow)
}

func (c callWrites) spell(path string) string {
	if spelled, err := c.grant.Writable().Writer().Spell(path); err == nil {
		return spelled
	}
	return path
}

func (c callWrites) read(ctx context.Context, path string) (roots.State, []byte, error) {
	w, err := c.writer(ctx)
	if err == nil {
		err = w.Judge(path, roots.State{})
	}
	if err != nil {
		return roots.State{}, nil, err
	}
	state, data, err := w.Inspect(path, writes.MaxFile)
	if err != nil || state.Type != roots.Regular {
		return state, nil, err
	}
	// Or else the diff would be a way round the scope.
	if !c.req.Caller.Can(auth.ReadFile) {
		return roots.State{}, nil, lacksScope("changing a file shows what is in it, and so takes the scope read_file as well; mint a token with --scope read_file --scope write_file")
	}
	if d := c.grant.Tool(auth.ReadFile); d.Verdict != policy.Allow {
		return roots.State{}, nil, denial(d)
	}
	return state, data, c.reads(ctx, path)
}

func (c callWrites) kept(callID string) (writes.Set, error) {
	// A set holds what was read, so it is no use to a token that may not read.
	if !c.req.Caller.Can(auth.ReadFile) {
		return writes.Set{}, lacksScope("applying changes shows what is in the files, and so takes the scope read_file as well; mint a token with --scope read_file --scope write_file")
	}
	return c.pipeline.config.Writes.Kept(c.req.Caller.Identity(), callID)
}

func (c callWrites) plan(ctx context.Context, changes ...writes.Change) (*writes.Plan, error) {
	w, err := c.writer(ctx)
	if err != nil {
		return nil, err
	}
	plan, err := writes.NewPlan(w, changes)
	// A set may outlast the mark that its run left, and its diff is private data.
	if err == nil && len(c.record.FilesRead) == 0 && len(plan.Replaced()) > 0 {
		err = c.reads(ctx, plan.Replaced()...)
	}
	return plan, err
}

func (c callWrites) planMove(ctx context.Context, from, to string) (*writes.Plan, error) {
	w, err := c.writer(ctx)
	if err != nil {
		return nil, err
	}
	return writes.NewMove(w, from, to)
}

// apply asks about the plan that it is given. The call is made again with the
// answer, and plans afresh: so a yes holds only if every byte is still the same.
func (c callWrites) apply(ctx context.Context, plan *writes.Plan) error {
	if plan.Len() == 0 {
		return nil
	}
	store := c.pipeline.config.Writes
	var unshown error
	if question := c.approveChange(plan.Digest(), func() (form string) {
		form, unshown = store.Form(plan, c.scrub)
		return form
	}); unshown != nil {
		return c.explainWrite(unshown)
	} else if question != nil {
		return question
	}
	if err := store.Apply(ctx, c.record.CallID, plan); err != nil {
		return c.explainWrite(err)
	}
	c.record.Changes = plan.Record()
	c.remarks = append(c.remarks, line{"A person can put this back with `cofferdam undo %s`.", []any{own(c.record.CallID)}})
	return nil
}

func (c callWrites) explainWrite(err error) error {
	switch {
	case errors.Is(err, dirlock.ErrHeld):
		busy := refuse(Busy, "Busy: another change to files is under way. Nothing was changed; retry in a few seconds.")
		busy.retryAfter = dirlock.Patience
		return busy
	case errors.Is(err, writes.ErrHalfDone):
		c.pipeline.config.Log.Error("a call failed", "call_id", c.record.CallID, "error", err)
		return refuse(Error, "A change to files failed part of the way, and could not yet be taken back. The operator will find the cause in the server's log, under call %s.", own(c.record.CallID))
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return refuse(Error, "Nothing was changed: the disk that holds the server's home is full, so the change could not be made reversible.")
	}
	return err
}

// writeTools are listed only for a caller who may write.
func writeTools(compat []string) []tool {
	all := []tool{applyChangesTool()}
	if slices.Contains(compat, "filesystem") {
		all = append(all, referenceWriteTools()...)
	}
	return all
}

// writeTool words the errors of package roots as those of a write.
func writeTool(name, title string, effect effect, run func(context.Context, *handle) (reply, error), about string, params ...param) tool {
	return tool{
		name: name, title: title, scope: auth.WriteFile, effect: effect, params: params, usesRoots: always,
		describe: func(_ *Pipeline, grant *policy.Grant) string { return about + "\n" + describeWritable(grant) },
		run: func(ctx context.Context, h *handle) (reply, error) {
			r, err := run(ctx, h)
			if e, ok := errors.AsType[*roots.Error](err); ok {
				refused := pathReply(e)
				refused.lines[0].format = strings.Replace(refused.lines[0].format, "Cannot read", "Nothing was changed. Cannot change", 1)
				refused.lines = append(refused.lines, r.lines...)
				return reply{}, &refusal{refused}
			}
			return r, err
		},
	}
}

func describeWritable(grant *policy.Grant) string {
	folders := grant.Writable().Paths()
	if len(folders) == 0 {
		return "No folder may be changed."
	}
	for i, folder := range folders {
		folders[i] = neutralize.Line(folder, neutralize.Keep, maxValueBytes)
	}
	text := "Folders that may be changed: " + strings.Join(folders, ", ") +
		". Credential files, .git and the config of editors, shells and MCP clients are refused."
	if grant.Writes != policy.WritesAllow {
		text += " A person is shown each change, and must approve it."
	}
	return text
}
