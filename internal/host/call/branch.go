package call

import (
	"context"
	"errors"
	"slices"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/branches"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/questions"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/host/writes"
	"cofferdam/internal/wire"
)

// Branched is what has become of a branch.
type Branched struct {
	branches.Move
	// Commits counts those that were new to the host, and Summary lists them. From is
	// the box's name for them. Both texts are untrusted.
	Commits       int
	Summary, From string
}

// Branch brings a box's commits into the host's repository, after a person's yes. The
// call is made again with the answer: so that holds only between the same two commits.
func (w Writer) Branch(ctx context.Context, commits writes.Commits, branch string) (_ Branched, err error) {
	defer func() {
		if refusal, ok := errors.AsType[*branches.RefusalError](err); ok {
			err = wordRefusal(refusal)
		}
	}()
	c := w.call
	to, err := w.writable(ctx)
	if err != nil {
		return Branched{}, err
	}
	plan, err := branches.NewPlan(ctx, to, commits.Top, branch, commits.Bundle)
	if err != nil {
		return Branched{}, err
	}
	defer plan.Close()
	done := Branched{Move: plan.Move, Commits: plan.Len(), From: plan.From}
	if plan.Old == plan.New {
		return done, nil
	}
	if err := w.files.reads(ctx, commits.Top, plan.Folder); err != nil {
		return done, err
	}
	if done.Summary, err = plan.Summary(ctx); err != nil {
		return done, err
	}
	// The plan is closed by the time that a question is worded.
	d, sheet := c.gate.Branch(plan.Digest()), questions.Sheet{}
	if d.Verdict == policy.AskFirst {
		if sheet, err = plan.Sheet(ctx, c.scrub); err != nil {
			return done, err
		}
	}
	if err := c.agree(ctx, d, func() questions.Sheet { return sheet }); err != nil {
		return done, err
	}
	if err := plan.Apply(ctx, branches.JournalIn(c.pipeline.config.Home), c.record.CallID); err != nil {
		return done, w.explain(err)
	}
	c.record.Changes = []audit.Change{plan.Change()}
	c.wrote = writes.Outcome{Changes: c.record.Changes, Undoable: true}
	return done, nil
}

func wordRefusal(refusal *branches.RefusalError) error {
	r := reply.Refuse(reply.Failed, "Nothing was changed: ")
	if refusal.Rule != "" {
		r = reply.Refuse(reply.Denied, "Nothing was changed. Denied by rule ")
		r.Rule, r.Lines[0].Format = refusal.Rule, r.Lines[0].Format+`"`+refusal.Rule+`": `
	}
	r.Lines[0].Format, r.Lines[0].Values = r.Lines[0].Format+refusal.Format+".", refusal.Values
	return r
}

// gitSettings returns the person's settings for each repository that a box is given.
func gitSettings(ctx context.Context, selection *roots.Selection) (all []wire.GitSettings) {
	tops := selection.Checkouts()
	for _, top := range tops[:min(len(tops), wire.MaxRepositories)] {
		all = append(all, wire.GitSettings{Top: top.Path, Config: branches.Settings(ctx, top.HostPath)})
	}
	if !slices.ContainsFunc(all, func(s wire.GitSettings) bool { return s.Config != "" }) {
		return nil
	}
	return all
}
