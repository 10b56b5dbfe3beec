package call

import (
	"context"
	"encoding/hex"
	"errors"
	"io"
	"slices"

	"cofferdam/auth"
	"cofferdam/internal/base/units"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/host/workspace"
	"cofferdam/internal/host/writes"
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
}

// staged are the files of one run of code: those that go in, and those that come out.
type staged struct {
	call   *call
	copied Copied
	// transfer is nil if no call to this box has named files.
	transfer *workspace.Transfer
	out      *outbox
}

// stage gathers what p brings in, and adds it to job. Unless it fails, finish must follow.
func (f Files) stage(ctx context.Context, p Program, job *wire.Call, given *workspace.Workspace) (_ *staged, err error) {
	c := f.call
	s, disk := &staged{call: c}, int64(c.grant.Limits.Disk)
	var selection *roots.Selection
	if s.copied.Named = len(p.Files) > 0; s.copied.Named {
		if selection, err = f.choose(ctx, p); err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(selection.Items, func(it *roots.Item) bool { return it.Path != "." }); i >= 0 {
			s.copied.Example = selection.Items[i].Path
		}
	}
	if s.transfer, err = given.Begin(selection, disk, c.mayWrite()); err != nil {
		return nil, err
	}
	if selection != nil {
		if err := f.reads(ctx, s.transfer.Reads()...); err != nil {
			return nil, err
		}
	}

	s.out = c.openOutbox()
	job.Job.Run.SendOut, job.Save, job.MaxSaved = true, s.save, disk
	if t := s.transfer; t != nil {
		s.copied.Any = true
		job.Job.Run.Workspace, job.Sources = &t.Job, []wire.Source{t.Start(ctx)}
		job.MaxSaved += t.Job.Room + t.MaxReport()
	}
	return s, nil
}

// choose walks the host's folders, for no longer than the code may run.
func (f Files) choose(ctx context.Context, p Program) (*roots.Selection, error) {
	set, err := f.readable(ctx)
	if err != nil {
		return nil, err
	}
	timed, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	selection, err := set.Select(timed, p.Files, p.Exclude, workspace.Room(int64(f.call.grant.Limits.Disk)))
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
	return s.out.save(name)
}

// finish takes what came out, once the job is over, however that ended.
func (s *staged) finish() (Copied, Left) {
	if s.transfer != nil {
		if s.copied.Outcome = s.transfer.Finish(); s.copied.Changes.Len() > 0 {
			s.leaveChanges(s.copied.Changes)
		}
	}
	return s.copied, s.out.finish()
}

// leaveChanges has what the code changed kept for apply_changes, and tells the caller
// how to get it onto the host, or what would allow that.
func (s *staged) leaveChanges(changes workspace.Changes) {
	const onlyCopy = "Only the box's copy changed. "
	c := s.call
	if d := c.grant.Tool(auth.WriteFile); d.Verdict != policy.Allow {
		c.remark(onlyCopy+"Writing to the real files is denied %s; the token needs the scope write_file too.", reply.Sentence(d.String()))
		return
	}
	if !c.mayWrite() {
		c.remark(onlyCopy + "Writing to the real files takes a token with the scope write_file.")
		return
	}
	seen := slices.Clone(changes.List)
	set := writes.Set{More: changes.More}
	for i, change := range changes.List {
		set.Changes = append(set.Changes, writes.Change{
			Path: change.HostPath, Name: change.Path, Before: stateOf(change.Before), After: stateOf(change.After), Data: change.Content, Missing: change.Withheld,
		})
		seen[i].Content = nil // the home has it, on the disk
	}
	record := kept.Record{Key: c.ownKey(kept.Changes), Body: set.Encode()}
	if record.Size = int64(len(record.Body)); c.admission.turn != nil {
		record.Value = func(index int) { seen[index].Applied() }
	}
	c.leave(leftover{Record: record, settled: func(err error) {
		switch {
		case err == nil:
			c.remark(onlyCopy+"To write that to the real files, call apply_changes with call_id %s within %v.", c.record.CallID, units.Duration(kept.Changes.Life))
		case !errors.As(err, new(*abandonedError)):
			c.remark(onlyCopy + "The server could not keep the changes, so they cannot be applied. The operator will find the cause in its log.")
		}
	}})
}

func stateOf(s wire.State) roots.State {
	switch s.Kind {
	case wire.Regular:
		return roots.State{Type: roots.Regular, Mode: s.Mode, Size: s.Size, Sum: hex.EncodeToString(s.Sum[:])}
	case wire.Link:
		return roots.State{Type: roots.Link, Target: s.Target}
	}
	return roots.State{}
}
