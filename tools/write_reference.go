package tools

import (
	"context"
	"fmt"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/host/writes"
)

// maxEdits bounds the passes over a file that one call can ask for.
const maxEdits = 200

// referenceWriteTools are the writing tools of the reference filesystem server.
// They take its arguments, and put its output in the fence.
func referenceWriteTools() []tool {
	const where = "An absolute path, or one relative to a folder that may be changed."
	path := param{name: "path", required: true, about: where}
	return []tool{
		writeTool("write_file", "Write File", overwrites, writeFile,
			"Create a file, or replace all of one. A replaced file keeps its encoding, line ends and mode. Missing folders are made.",
			path, param{name: "content", required: true, about: "The whole text of the file."}),
		writeTool("edit_file", "Edit File", edits, editFile,
			"Replace passages of a text file, and get the diff. Either every edit is made or none. The file keeps its encoding, line ends and mode.",
			path,
			param{name: "edits", kind: kindObjects, required: true, about: "Each is made in turn, at the first place where it matches.", fields: []param{
				{name: "oldText", required: true, about: "The text to find. Give enough of it to match in only one place."},
				{name: "newText", required: true, about: "What to put in its place."},
			}},
			param{name: "dryRun", kind: kindFlag, fallback: false, about: "Only show the diff."}, maxLengthParam),
		writeTool("create_directory", "Create Directory", adds, createDirectory,
			"Make a directory and those above it. One that exists is left as it is.", path),
		writeTool("move_file", "Move File", edits, moveFile,
			"Move or rename a file or a directory. It fails if the destination exists.",
			param{name: "source", required: true, about: where}, param{name: "destination", required: true, about: where}),
	}
}

// fileToChange is what is at the argument path, once its links are followed.
func fileToChange(ctx context.Context, h *handle) (c writes.Change, _ []byte, err error) {
	if c.Path, err = h.writer.resolve(ctx, h.args.text("path"), true); err != nil {
		return c, nil, err
	}
	state, data, err := h.writer.read(ctx, c.Path)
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
func applyOne(ctx context.Context, h *handle, c writes.Change) (changed bool, _ error) {
	plan, err := h.writer.plan(ctx, c)
	if err != nil {
		return false, err
	}
	return plan.Len() > 0, h.writer.apply(ctx, plan)
}

func writeFile(ctx context.Context, h *handle) (reply, error) {
	c, old, err := fileToChange(ctx, h)
	if err != nil {
		return reply{}, err
	}
	var note string
	c.Data, note = writes.Decode(old).Replace(h.args.text("content"))
	c.After = writes.File(c.Data, c.Before.Mode)
	changed, err := applyOne(ctx, h, c)
	if err != nil {
		return reply{}, err
	}
	r := reply{parts: []part{{text: "Successfully wrote to " + h.args.text("path")}}}
	if changed {
		r.say("Wrote %s to %s.", count(len(c.Data), "byte"), c.Path)
	} else {
		r.say("Nothing to do: %s already holds that.", c.Path)
	}
	if note != "" {
		r.say("%s", own(note))
	}
	return r, nil
}

func editFile(ctx context.Context, h *handle) (reply, error) {
	list := h.args.objects("edits")
	if len(list) > maxEdits {
		return reply{}, refuse(Invalid, "The argument edits may hold at most %d. Make the rest in another call.", maxEdits)
	}
	c, old, err := fileToChange(ctx, h)
	if err != nil {
		return reply{}, err
	}
	before := writes.Decode(old)
	if c.Before.Type == roots.Nothing {
		return reply{}, &roots.Error{Kind: roots.Missing, Path: c.Path, Reason: "no such file; write_file makes a new one"}
	} else if before.Binary() {
		return reply{}, &roots.Error{Kind: roots.Unreadable, Path: c.Path, Reason: "it is not a text file; change it with run_code and apply_changes"}
	}
	var remarks, r reply
	after := before
	for i, edit := range list {
		var places int
		if after, places, err = after.Edit(edit.text("oldText"), edit.text("newText")); err != nil {
			return reply{}, refuse(Failed, "Nothing was changed. Edit %d of %d cannot be made in %s: %s.", i+1, len(list), c.Path, own(err.Error()))
		} else if err := ctx.Err(); err != nil {
			return reply{}, err
		}
		if places > 1 {
			remarks.say("The oldText of edit %d is in %d places. Only the first is replaced.", i+1, places)
		}
	}
	c.Data = after.Bytes()
	c.After = writes.File(c.Data, c.Before.Mode)

	if h.args.flag("dryRun") {
		if _, err := h.writer.plan(ctx, c); err != nil {
			return reply{}, err
		}
		r.say("Dry run: %s is unchanged. This is what the edits would do.", c.Path)
	} else if changed, err := applyOne(ctx, h, c); err != nil {
		return reply{}, err
	} else if changed {
		r.say("Edited %s.", c.Path)
	} else {
		r.say("Nothing to do: the edits leave %s as it is.", c.Path)
	}
	r.lines = append(r.lines, remarks.lines...)
	r.parts = []part{{text: writes.Patch(c.Path, before, after), wholeLines: true, extent: func(shown neutralize.Block) extent {
		if !shown.Truncated {
			return extent{}
		}
		return extent{more: true, line: ownf("The end of the diff is left out. With dryRun, max_length (up to %d) shows more.", maxLength)}
	}}}
	return r, nil
}

func createDirectory(ctx context.Context, h *handle) (reply, error) {
	path, err := h.writer.resolve(ctx, h.args.text("path"), true)
	if err != nil {
		return reply{}, err
	}
	changed, err := applyOne(ctx, h, writes.Change{Path: path, After: roots.State{Type: roots.Folder}})
	if err != nil {
		return reply{}, err
	}
	r := reply{parts: []part{{text: "Successfully created directory " + h.args.text("path")}}}
	if changed {
		r.say("Made %s.", path)
	} else {
		r.say("Nothing to do: %s exists already.", path)
	}
	return r, nil
}

func moveFile(ctx context.Context, h *handle) (reply, error) {
	source, destination := h.args.text("source"), h.args.text("destination")
	from, err := h.writer.resolve(ctx, source, false)
	if err != nil {
		return reply{}, err
	}
	to, err := h.writer.resolve(ctx, destination, false)
	if err != nil {
		return reply{}, err
	}
	plan, err := h.writer.planMove(ctx, from, to)
	if err == nil {
		err = h.writer.apply(ctx, plan)
	}
	if err != nil {
		return reply{}, err
	}
	r := reply{parts: []part{{text: "Successfully moved " + source + " to " + destination}}}
	r.say("Moved %s to %s.", from, to)
	return r, nil
}
