package tools

import (
	"context"
	"fmt"
	"strings"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/outdir"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/wire"
)

// maxListed is how many files a result names before it only counts them.
const maxListed = 30

// stagedFiles are the files of one run of code: those that go in, and what becomes
// of those that come out.
type stagedFiles struct {
	inputs *roots.Inputs
	batch  *outdir.Batch
	out    outdir.Report
}

// A workspaceMemory is what a session remembers of its files from call to call.
// The zero value is that of a new box.
type workspaceMemory struct{}

// openWorkspace gathers what p brings in, and adds it to job. Unless it fails,
// closeWorkspace must follow.
func (c callFiles) openWorkspace(ctx context.Context, p program, job *wire.Call, _ *workspaceMemory) (*stagedFiles, error) {
	inputs, err := c.collect(ctx, p.files)
	if err != nil {
		return nil, err
	}
	w := &stagedFiles{inputs: inputs}
	job.Job.Run.Inputs, job.Sources = inputs.List, inputs.Sources
	if c.grant.Output != nil {
		w.batch = c.grant.Output.Begin(c.record.CallID, c.pipeline.config.Now())
		job.Job.Run.SendOut, job.Save, job.MaxSaved = true, w.batch.Save, int64(c.grant.Limits.Disk)
	}
	return w, nil
}

// closeWorkspace keeps what came out, once the job is over, however that ended.
func (c callFiles) closeWorkspace(w *stagedFiles, _ wire.Result) {
	if w.batch == nil {
		return
	}
	w.out = w.batch.Finish()
	for _, file := range w.out.Saved {
		c.record.FilesWritten = append(c.record.FilesWritten, w.out.Folder+"/"+file.Path)
	}
}

// present says what became of the files that went in and came out.
func (w *stagedFiles) present(r *reply, result wire.Result) {
	inputs, out := w.inputs, w.out
	if written := writtenPart(result); written.size() > 0 {
		r.parts = append(r.parts, written)
	}
	// Code often opens a file by the host's path, which is the one that it was asked for by.
	if r.outcome == Failed && len(inputs.List) > 0 {
		r.say("The inputs are in the working directory, at paths such as %s.", inputs.List[0].Path)
	}
	if n := len(inputs.Skipped); n > 0 {
		r.say("%s could not be brought in, being unreadable or not regular, such as %s.", count(n, "file"), inputs.Skipped[0])
	}
	if n := len(out.Saved); n > 0 {
		r.say("Saved %s from out/ in %s.", count(n, "file"), out.Folder)
	}
	renamed := 0
	for _, file := range out.Saved {
		if file.Name != file.Path && renamed < maxNotes {
			r.say("%s was saved as %s.", file.Name, file.Path)
			renamed++
		}
	}
	if out.Lost > 0 {
		r.say("%s from out/ could not be saved: %s.", count(out.Lost, "file"), sentence(out.Reason))
	}
	for _, file := range result.Written {
		if w.batch == nil && strings.HasPrefix(file.Path, "out/") {
			r.say("The files in out/ were not kept. The operator can keep them with --output-dir DIR.")
			break
		}
	}
}

func writtenPart(result wire.Result) part {
	var list strings.Builder
	shown := min(len(result.Written), maxListed)
	for _, file := range result.Written[:shown] {
		fmt.Fprintf(&list, "%s\t%v\n", roots.OneLine(file.Path), units.Size(file.Size))
	}
	label := own("New files:")
	if total := len(result.Written) + max(result.MoreWritten, 0); total > shown {
		label = ownf("New files (the first %d of %d):", shown, total)
	}
	return part{label: label, text: list.String(), wholeLines: true}
}
