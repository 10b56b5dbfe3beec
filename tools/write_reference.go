package tools

import (
	"context"
	"fmt"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/args"
	"cofferdam/internal/host/call"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/host/writes"
)

// maxEdits bounds the passes over a file that one call can ask for.
const maxEdits = 200

// referenceWriteTools are the writing tools of the reference filesystem server.
// They take its arguments, and put its output in the fence.
func referenceWriteTools() []call.Tool {
	const where = "An absolute path, or one relative to a folder that may be changed."
	path := args.Param{Name: "path", Required: true, About: where}
	return []call.Tool{
		writeTool("write_file", "Write File", call.Overwrites, writeFile,
			"Create a file, or replace all of one. A replaced file keeps its encoding, line ends and mode. Missing folders are made.",
			path, args.Param{Name: "content", Required: true, About: "The whole text of the file."}),
		writeTool("edit_file", "Edit File", call.Edits, editFile,
			"Replace passages of a text file, and get the diff. Either every edit is made or none. The file keeps its encoding, line ends and mode.",
			path,
			args.Param{Name: "edits", Kind: args.Objects, Required: true, About: "Each is made in turn, in the text that the earlier ones leave.", Fields: []args.Param{
				{Name: "oldText", Required: true, About: "The text to find, which must be in exactly one place. Give whole lines, with their indentation."},
				{Name: "newText", Required: true, About: "What to put in its place."},
			}},
			args.Param{Name: "dryRun", Kind: args.Flag, Fallback: false, About: "Only show the diff."}, call.MaxLength),
		writeTool("create_directory", "Create Directory", call.Adds, createDirectory,
			"Make a directory and those above it. One that exists is left as it is.", path),
		writeTool("move_file", "Move File", call.Edits, moveFile,
			"Move or rename a file or a directory. It fails if the destination exists.",
			args.Param{Name: "source", Required: true, About: where}, args.Param{Name: "destination", Required: true, About: where}),
	}
}

// fileToChange is what is at the argument path, once its links are followed.
func fileToChange(ctx context.Context, h *call.Handle) (c writes.Change, _ []byte, err error) {
	if c.Path, err = h.Writer.Resolve(ctx, h.Args.Text("path"), true); err != nil {
		return c, nil, err
	}
	state, data, err := h.Writer.Read(ctx, c.Path)
	c.Before = state
	switch {
	case err != nil:
	case state.Type == roots.Folder:
		err = &roots.Error{Kind: roots.Unreadable, Path: c.Path, Reason: "it is a folder, not a file"}
	case state.Type == roots.Link:
		err = &roots.Error{Kind: roots.Unreadable, Path: c.Path, Reason: "it is a link that leads nowhere; give the path of the file itself"}
	case state.Size > writes.MaxFile:
		err = &roots.Error{Kind: roots.Unreadable, Path: c.Path, Reason: fmt.Sprintf("it is larger than %v, which is the most that can be undone", units.Size(writes.MaxFile))}
	}
	return c, data, err
}

// applyOne plans and applies one change.
func applyOne(ctx context.Context, h *call.Handle, c writes.Change) (changed bool, _ error) {
	plan, err := h.Writer.Plan(ctx, c)
	if err != nil {
		return false, err
	}
	return plan.Len() > 0, h.Writer.Apply(ctx, plan)
}

func writeFile(ctx context.Context, h *call.Handle) (reply.Reply, error) {
	c, old, err := fileToChange(ctx, h)
	if err != nil {
		return reply.Reply{}, err
	}
	var note string
	if c.Data, note, err = writes.Decode(old).Replace(h.Args.Text("content")); err != nil {
		return reply.Reply{}, reply.Refuse(reply.Failed, "Nothing was changed. Cannot write %s: %s.", c.Path, reply.Own(err.Error()))
	}
	c.After = writes.File(c.Data, c.Before.Mode)
	changed, err := applyOne(ctx, h, c)
	if err != nil {
		return reply.Reply{}, err
	}
	r := reply.Reply{Parts: []reply.Part{{Text: "Successfully wrote to " + h.Args.Text("path")}}}
	if changed {
		r.Say("Wrote %s to %s.", reply.Count(len(c.Data), "byte"), c.Path)
	} else {
		r.Say("Nothing to do: %s already holds that.", c.Path)
	}
	if note != "" {
		r.Say("%s", reply.Own(note))
	}
	return r, nil
}

func editFile(ctx context.Context, h *call.Handle) (reply.Reply, error) {
	list := h.Args.Objects("edits")
	if len(list) > maxEdits {
		return reply.Reply{}, reply.Refuse(reply.Invalid, "The argument edits may hold at most %d. Make the rest in another call.", maxEdits)
	}
	c, old, err := fileToChange(ctx, h)
	if err != nil {
		return reply.Reply{}, err
	}
	before := writes.Decode(old)
	if c.Before.Type == roots.Nothing {
		return reply.Reply{}, &roots.Error{Kind: roots.Missing, Path: c.Path, Reason: "no such file; write_file makes a new one"}
	} else if before.Binary() {
		return reply.Reply{}, &roots.Error{Kind: roots.Unreadable, Path: c.Path, Reason: "it is not a text file; change it with run_code and apply_changes"}
	}
	var r reply.Reply
	after := before
	for i, edit := range list {
		if after, err = after.Edit(edit.Text("oldText"), edit.Text("newText")); err != nil {
			refused := reply.Refuse(reply.Failed, "Nothing was changed. Edit %d of %d cannot be made in %s: %s.", i+1, len(list), c.Path, reply.Own(err.Error()))
			if i > 0 {
				refused.Say("This is about the text as the edits before it would leave it.")
			}
			return reply.Reply{}, refused
		} else if err := ctx.Err(); err != nil {
			return reply.Reply{}, err
		}
	}
	c.Data = after.Bytes()
	c.After = writes.File(c.Data, c.Before.Mode)

	if h.Args.Flag("dryRun") {
		if _, err := h.Writer.Plan(ctx, c); err != nil {
			return reply.Reply{}, err
		}
		r.Say("Dry run: %s is unchanged. This is what the edits would do.", c.Path)
	} else if changed, err := applyOne(ctx, h, c); err != nil {
		return reply.Reply{}, err
	} else if changed {
		r.Say("Edited %s.", c.Path)
	} else {
		r.Say("Nothing to do: the edits leave %s as it is.", c.Path)
	}
	r.Parts = []reply.Part{{Text: writes.Patch(c.Path, before, after), WholeLines: true, Extent: func(shown neutralize.Block) reply.Extent {
		if !shown.Truncated {
			return reply.Extent{}
		}
		return reply.Extent{More: true, Line: reply.Ownf("The end of the diff is left out. With dryRun, max_length (up to %d) shows more.", reply.MaxLength)}
	}}}
	return r, nil
}

func createDirectory(ctx context.Context, h *call.Handle) (reply.Reply, error) {
	path, err := h.Writer.Resolve(ctx, h.Args.Text("path"), true)
	if err != nil {
		return reply.Reply{}, err
	}
	changed, err := applyOne(ctx, h, writes.Change{Path: path, After: roots.State{Type: roots.Folder}})
	if err != nil {
		return reply.Reply{}, err
	}
	r := reply.Reply{Parts: []reply.Part{{Text: "Successfully created directory " + h.Args.Text("path")}}}
	if changed {
		r.Say("Made %s.", path)
	} else {
		r.Say("Nothing to do: %s exists already.", path)
	}
	return r, nil
}

func moveFile(ctx context.Context, h *call.Handle) (reply.Reply, error) {
	source, destination := h.Args.Text("source"), h.Args.Text("destination")
	from, err := h.Writer.Resolve(ctx, source, false)
	if err != nil {
		return reply.Reply{}, err
	}
	to, err := h.Writer.Resolve(ctx, destination, false)
	if err != nil {
		return reply.Reply{}, err
	}
	plan, err := h.Writer.PlanMove(ctx, from, to)
	if err == nil {
		err = h.Writer.Apply(ctx, plan)
	}
	if err != nil {
		return reply.Reply{}, err
	}
	r := reply.Reply{Parts: []reply.Part{{Text: "Successfully moved " + source + " to " + destination}}}
	r.Say("Moved %s to %s.", from, to)
	return r, nil
}
