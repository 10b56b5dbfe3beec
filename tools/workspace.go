package tools

import (
	"context"
	"errors"
	"io"

	"cofferdam/auth"
	"cofferdam/internal/base/units"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/host/workspace"
	"cofferdam/internal/wire"
)

// describeFiles is run_code's account of the files that go in and come out.
func describeFiles(grant *policy.Grant) string {
	text := "No folder is granted to this caller, so files cannot be used."
	if folders := grant.Folders().Paths(); len(folders) > 0 && grant.Caller.Can(auth.ReadFile) {
		text = "files gives the code its own copy of up to " + units.Size(workspace.Room(int64(grant.Limits.Disk))).String() + " from: " + listed(folders) +
			". Large folders that git ignores are left out unless named. Edits to the copy are listed, and do not change the host."
	}
	return text + " Files written to out/ are given to the user; other new files are only listed."
}

// A workspaceMemory is what a session remembers of its files from call to call.
// The zero value is that of a new box.
type workspaceMemory = workspace.Workspace

// stagedFiles are the files of one run of code: those that go in, and what becomes
// of those that come out.
type stagedFiles struct {
	memory *workspaceMemory
	// selection is nil if the call names no files, and transfer if none has.
	selection *roots.Selection
	transfer  *workspace.Transfer
	outcome   workspace.Outcome
	out       *callOutputs
}

// openWorkspace gathers what p brings in, and adds it to job. Unless it fails,
// closeWorkspace must follow.
func (c callFiles) openWorkspace(ctx context.Context, p program, job *wire.Call, memory *workspaceMemory) (_ *stagedFiles, err error) {
	w, disk := &stagedFiles{memory: memory}, int64(c.grant.Limits.Disk)
	if len(p.files) > 0 {
		if w.selection, err = c.selectFiles(ctx, p); err != nil {
			return nil, err
		}
	}
	if w.transfer, err = memory.Begin(w.selection, disk, c.mayWrite()); err != nil {
		return nil, err
	}
	if w.selection != nil {
		if err := c.readsMany(ctx, w.transfer.Reads()); err != nil {
			return nil, err
		}
	}

	w.out = c.beginOutputs()
	job.Job.Run.SendOut, job.Save, job.MaxSaved = true, w.save, disk
	if t := w.transfer; t != nil {
		job.Job.Run.Workspace, job.Sources = &t.Job, []wire.Source{t.Start(ctx)}
		job.MaxSaved += t.Job.Room + t.MaxReport()
	}
	return w, nil
}

// selectFiles walks the host's folders, for no longer than the code may run.
func (c callFiles) selectFiles(ctx context.Context, p program) (*roots.Selection, error) {
	set, err := c.readable(ctx)
	if err != nil {
		return nil, err
	}
	timed, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	selection, err := set.Select(timed, p.files, p.exclude, workspace.Room(int64(c.grant.Limits.Disk)))
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		r := refuse(Limit, "Stopped at the time limit of %v, while the files were being listed. Nothing was run. %s", units.Duration(p.timeout), fewerFiles)
		r.limit = wire.LimitTime
		return nil, r
	}
	return selection, err
}

const fewerFiles own = "Name fewer, leave some out with exclude, or raise timeout_seconds."

func (w *stagedFiles) save(name string) (io.WriteCloser, error) {
	if name == wire.ReportName && w.transfer != nil {
		return w.transfer.Report(), nil
	}
	return w.out.save(name)
}

// closeWorkspace keeps what came out, once the job is over, however that ended.
func (c callFiles) closeWorkspace(w *stagedFiles, _ wire.Result) {
	if w.transfer != nil {
		w.outcome = w.transfer.Finish()
		c.keepChanges(w.outcome.Changes)
	}
	c.finishOutputs(w.out, w.memory.Sources())
}
