package call

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/base/units"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/host/workspace"
	"cofferdam/internal/wire"
)

// FewerFiles is the cure for files that take too long to bring in.
const FewerFiles reply.Own = "Name fewer, leave some out with exclude, or raise timeout_seconds."

// Copied says what became of a box's copy of the host's files.
type Copied struct {
	workspace.Outcome
	// Named says that this call named files, and Any that it or an earlier one of its
	// session did.
	Named, Any bool
	// Example is the path in the box of something that this call brought in.
	Example string
	// CanApply says that the caller may write, and Unfollowed is as in a roots.Selection.
	CanApply   bool
	Unfollowed []string
	// Venvs are the host's virtual environments among the files.
	Venvs []string
}

// staged are the files of one run of code: those that go in, and those that come out.
type staged struct {
	call   *call
	copied Copied
	// transfer is nil if no call to this box has named files.
	transfer *workspace.Transfer
	out      *outbox
	// apply, if set, is offered the changes first, and reports whether the host now has them.
	apply func(workspace.Changes) bool
	// writable is nil unless the caller may write.
	writable *roots.Set
	// environment is nil unless the call asked for an install.
	environment *installed
}

// stage gathers what p brings in, and adds it to job. Unless it fails, finish must follow.
func (f Files) stage(ctx context.Context, p Program, job *wire.Call, given *workspace.Workspace) (_ *staged, err error) {
	c := f.call
	s, disk := &staged{call: c}, int64(c.grant.Limits.Disk)
	if s.copied.Named = len(p.Files) > 0; s.copied.Named || given.Follows() {
		if err := s.begin(ctx, f, p, given); err != nil {
			return nil, err
		}
	} else if p.Install {
		return nil, nothingToInstall(nil)
	}

	s.out = c.openOutbox()
	job.Job.Run.SendOut, job.Save, job.MaxSaved = true, s.save, disk
	if t := s.transfer; t != nil {
		s.copied.Any = true
		job.Job.Run.Workspace, job.Sources = &t.Job, []wire.Source{t.Start(ctx)}
		job.MaxSaved += t.Job.Room + t.MaxReport() + wire.MaxVerdictBytes
	}
	return s, nil
}

// begin works out what the box lacks of the host's files.
func (s *staged) begin(ctx context.Context, f Files, p Program, given *workspace.Workspace) error {
	if p.Install { // The host's own may be too large even to list.
		p.Exclude = append([]string{"/node_modules/", "/.venv/"}, p.Exclude...)
	}
	selection, err := f.choose(ctx, p, given)
	if err == nil && p.Install {
		selection, err = s.install(ctx, f, p, given, selection)
	}
	if err != nil {
		return err
	}
	s.copied.Venvs = hostVenvs(selection)
	if i := slices.IndexFunc(selection.Items, func(it *roots.Item) bool { return it.Path != "." }); i >= 0 && s.copied.Named {
		s.copied.Example = selection.Items[i].Path
	}
	s.copied.CanApply, s.copied.Unfollowed = s.call.mayWrite(), selection.Unfollowed
	if s.copied.CanApply {
		if s.writable, err = f.narrowed(ctx, s.call.grant.Writable()); err != nil {
			return err
		}
	}
	if s.transfer, err = given.Begin(selection, int64(s.call.grant.Limits.Disk), s.writable); err != nil {
		return err
	}
	s.transfer.Job.Git = gitSettings(ctx, selection)
	if reads := s.transfer.Reads(); len(reads) > 0 {
		return f.reads(ctx, reads...)
	}
	return nil
}

// leastFollow is the time that a call has to look at the files of its session's earlier
// ones, which its own timeout was not chosen for.
const leastFollow = 30 * time.Second

// choose walks the host's folders, for no longer than the code may run.
func (f Files) choose(ctx context.Context, p Program, given *workspace.Workspace) (*roots.Selection, error) {
	set, err := f.readable(ctx)
	if err != nil {
		return nil, err
	}
	if given.Follows() {
		p.Timeout = max(p.Timeout, leastFollow)
	}
	timed, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	selection, err := given.Select(timed, set, p.Files, p.Exclude, int64(f.call.grant.Limits.Disk))
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		r := reply.Refuse(reply.Limit, "Stopped at the time limit of %v, while the files were being listed. Nothing was run. %s", units.Duration(p.Timeout), FewerFiles)
		r.Limit = wire.LimitTime
		return nil, r
	}
	return selection, err
}

func (s *staged) save(name string) (io.WriteCloser, error) {
	if name == wire.ReportName && s.transfer != nil {
		return s.transfer.Report(), nil
	}
	if name == wire.VerdictsName && s.transfer != nil {
		return s.transfer.Verdicts(s.call.admission.turn == nil), nil
	}
	return s.out.save(name)
}

// finish takes what came out, once the job is over, however that ended. The work is nil
// if the box did not report on a copy of the host's files.
func (s *staged) finish(box string) (Copied, Left, *work) {
	var w *work
	if s.transfer != nil {
		s.copied.Outcome = s.transfer.Finish()
		s.call.sayMasked(s.copied.Masked)
		s.call.sayWithheld(s.copied.Withheld)
	}
	if c := s.call; s.copied.Reported {
		if s.apply != nil && len(s.copied.Changes.List) > 0 && s.apply(s.copied.Changes) {
			s.copied.Changes.List = nil
		}
		w = &work{caller: c.req.Caller}
		w.addCommits(c.pipeline.kept, box, s.copied.Commits)
		s.leaveChanges(w, s.copied.Changes)
	}
	return s.copied, s.out.finish(), w
}

// leaveChanges has what the code changed kept for apply_changes, and tells the caller
// how to get it onto the host, or what would allow that.
func (s *staged) leaveChanges(w *work, changes workspace.Changes) {
	const onlyCopy = "Only the box's copy changed. "
	c := s.call
	w.Changes = changes
	w.Changes.List = slices.Clone(changes.List)
	for i := range w.Changes.List {
		w.Changes.List[i].Content = nil // the set has it
	}
	seen, d := w.Changes.List, c.grant.Tool(auth.WriteFile)
	switch {
	case len(seen) == 0 && (len(changes.LeftOut)+len(w.Commits) == 0 || !c.mayWrite()):
		return
	case d.Verdict != policy.Allow:
		c.remark(onlyCopy+"Writing to the real files is denied %s; the token needs the scope write_file too.", reply.Sentence(d.String()))
		return
	case !c.mayWrite():
		c.remark(onlyCopy + "Writing to the real files takes a token with the scope write_file.")
		return
	}
	// One with nothing to apply is kept too, so that apply_changes can say why.
	set := changes.Set()
	set.Commits = w.offerCommits(s.writable)
	w.CallID, w.set = c.record.CallID, kept.Record{Key: c.ownKey(kept.Changes), Body: set.Encode()}
	if w.set.Size = int64(len(w.set.Body)); c.admission.turn != nil {
		w.set.Value = func(index int) { seen[index].Applied() }
	}
	c.leave(leftover{Record: w.set, settled: func(err error) {
		switch {
		case len(seen) == 0:
		case err == nil:
			c.remark(onlyCopy+"To write that to the real files, call apply_changes with call_id %s within %v.", c.record.CallID, units.Duration(kept.Changes.Life))
		case !errors.As(err, new(*abandonedError)):
			c.remark(onlyCopy + "The server could not keep the changes, so they cannot be applied. The operator will find the cause in its log.")
		}
	}})
}
