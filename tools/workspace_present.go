package tools

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/host/workspace"
	"cofferdam/internal/wire"
)

const (
	// maxListed is how many files a result's list names before it only counts them.
	maxListed = 30
	// maxExamples is the same for a line.
	maxExamples = 3
)

// present says what became of the files that went in and came out.
func (w *stagedFiles) present(r *reply, result wire.Result) {
	changes := w.outcome.Changes
	r.changes = changes.Len()
	result.Written = slices.DeleteFunc(slices.Clone(result.Written), func(file wire.File) bool {
		_, listed := slices.BinarySearchFunc(changes.List, file.Path, func(c workspace.Change, path string) int { return strings.Compare(c.Path, path) })
		return listed
	})
	for _, list := range []part{changedPart(changes), writtenPart(result)} {
		if list.size() > 0 {
			r.parts = append(r.parts, list)
		}
	}
	if w.selection != nil {
		w.presentInputs(r)
	}
	// Only a limit or an error keeps an agent from looking.
	cutShort := !result.Harvested && (r.limit != "" || r.cause != nil)
	switch o := w.outcome; {
	case errors.Is(o.Err, wire.ErrShrank):
		r.say("The code did not run, since a file was changing on the host (%s). Try again, or leave it out with exclude.", o.Err)
	case cutShort && w.selection != nil && !o.Streamed && r.limit == wire.LimitTime:
		r.say("The code did not run: the files were still being copied. %s", fewerFiles)
	case cutShort && w.transfer != nil && !o.Reported:
		r.say("The call ended before the box had given up its files: anything in out/, and any change to the copy, did not come back.")
	case cutShort:
		r.say("The call ended before the box had given up its files: anything in out/ that is not named here did not come back.")
	case errors.Is(o.Err, wire.ErrProtocol):
		r.say("The box's account of its changes could not be read, so none is listed.")
	}
	if result.Limit == wire.LimitDisk && slices.ContainsFunc(result.Written, isOutput) {
		r.say("The files in out/ were not kept, since the disk was full and they may be incomplete.")
	}
	w.out.present(r)
}

func isOutput(file wire.File) bool { return strings.HasPrefix(file.Path, wire.OutFolder+"/") }

func (w *stagedFiles) presentInputs(r *reply) {
	// Code often opens a file by the host's path, which is the one that it was asked for by.
	if i := slices.IndexFunc(w.selection.Items, func(it *roots.Item) bool { return it.Path != "." }); i >= 0 && r.outcome == Failed {
		r.say("The inputs are in the working directory, at paths such as %s.", w.selection.Items[i].Path)
	}
	o := w.outcome
	sayPaths(r, "Left out, since git ignores them and they are large: ", o.Omitted.Ignored, ". To bring one in, name it in files.")
	sayPaths(r, "Left out, being unreadable, not regular or a link that leads nowhere: ", o.Omitted.Unreadable, ".")
	sayPaths(r, ownf("Left out, being more than %d folders deep: what is in ", roots.MaxDepth), o.Omitted.TooDeep, ".")
	if n := len(o.Omitted.Denied); n > 0 {
		r.say("Left out as denied, like credential files and links out of the roots: %s.", count(n, "path"))
	}
	if o.Updated > 0 {
		r.say("Updated from the host: %s.", count(o.Updated, "file"))
	}
	sayPaths(r, "Removed in the box but changed on the host, so brought back: ", o.Restored, ".")
	sayPaths(r, "Changed both in the box and on the host, so the box's version stays: ", o.Kept,
		". For the host's, move or delete the box's and name it in files again.")
}

// sayPaths names the first few paths, if there are any.
func sayPaths(r *reply, before own, paths []string, after own) {
	if len(paths) == 0 {
		return
	}
	var values []any
	for _, path := range paths[:min(len(paths), maxExamples)] {
		values = append(values, path)
	}
	list := "%s" + strings.Repeat(", %s", len(values)-1)
	if more := len(paths) - len(values); more > 0 {
		list += fmt.Sprintf(" and %d more", more)
	}
	r.say(string(before)+list+string(after), values...)
}

func changedPart(changes workspace.Changes) part {
	var list strings.Builder
	shown := min(len(changes.List), maxListed)
	for _, c := range changes.List[:shown] {
		verb := "changed"
		if c.Before.Kind == wire.Absent {
			verb = "added"
		} else if c.After.Kind == wire.Absent {
			verb = "removed"
		}
		fmt.Fprintf(&list, "%s\t%s\n", verb, roots.OneLine(c.Path))
	}
	return listPart("Changes to the box's copy, which the host does not have", list.String(), shown, changes.Len())
}

func writtenPart(result wire.Result) part {
	files := result.Written
	var list strings.Builder
	shown := min(len(files), maxListed)
	for _, file := range files[:shown] {
		fmt.Fprintf(&list, "%s\t%v\n", roots.OneLine(file.Path), units.Size(file.Size))
	}
	return listPart("New files", list.String(), shown, len(files)+max(result.MoreWritten, 0))
}

func listPart(label own, text string, shown, total int) part {
	if total > shown {
		label += ownf(" (the first %d of %d)", shown, total)
	}
	return part{label: label + ":", text: text, wholeLines: true}
}
