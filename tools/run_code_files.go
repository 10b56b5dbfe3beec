package tools

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/call"
	"cofferdam/internal/host/reply"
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

// presentFiles says what became of the files that went in and came out.
func presentFiles(r *reply.Reply, ran *call.Run) {
	copied, changes, result := ran.Files, ran.Files.Changes, ran.Result
	r.Changes = changes.Len()
	outputs, left := outputsOf(ran.Out)
	result.Written = slices.DeleteFunc(slices.Clone(result.Written), func(file wire.File) bool {
		_, listed := slices.BinarySearchFunc(changes.List, file.Path, func(c workspace.Change, path string) int { return strings.Compare(c.Path, path) })
		return listed || left[file.Path] != nil
	})
	presentChanges(r, changes, copied.CanApply)
	if list := writtenPart(result); list.Size() > 0 {
		r.Parts = append(r.Parts, list)
	}
	if copied.Named {
		presentInputs(r, copied)
	}
	presentFollowed(r, copied, "move or delete the box's, and it comes with the next call")
	// Only a limit or an error keeps an agent from looking.
	cutShort := !result.Harvested && (r.Limit != "" || r.Cause != nil)
	switch o := copied.Outcome; {
	case errors.Is(o.Err, wire.ErrShrank), errors.Is(o.Err, wire.ErrRewritten):
		r.Say("The code did not run, since a file was changing on the host (%s). Try again, or leave it out with exclude.", o.Err)
	case cutShort && copied.Named && !o.Streamed && r.Limit == wire.LimitTime:
		r.Say("The code did not run: the files were still being copied. %s", call.FewerFiles)
	case cutShort && copied.Any && !o.Reported:
		r.Say("The call ended before the box had given up its files: anything in out/, and any change to the copy, did not come back.")
	case cutShort:
		r.Say("The call ended before the box had given up its files: anything in out/ that is not named here did not come back.")
	case errors.Is(o.Err, wire.ErrProtocol):
		r.Say("The box's account of its changes could not be read, so none is listed.")
	}
	if result.Limit == wire.LimitDisk && slices.ContainsFunc(result.Written, isOutput) {
		r.Say("The files in out/ were not kept, since the disk was full and they may be incomplete.")
	}
	presentLeft(r, ran.Out, outputs)
	if n := result.MoreOut; n > 0 {
		r.Say("Only the first %d files in out/ were kept, and not the other %d. To keep them all, put them in one archive.", wire.MaxWritten, n)
	}
	presentCommits(r, ran.Work)
	presentUnapplied(r, ran.Earlier)
}

func isOutput(file wire.File) bool { return strings.HasPrefix(file.Path, wire.OutFolder+"/") }

func presentInputs(r *reply.Reply, o call.Copied) {
	// Code often opens a file by the host's path, which is the one that it was asked for by.
	if o.Example != "" && r.Outcome == reply.Failed {
		r.Say("The inputs are in the working directory, at paths such as %s.", o.Example)
	}
	sayPaths(r, "Left out, since git ignores them and they are large: ", outsideVenvs(o.Omitted.Ignored, o.Venvs), ". To bring one in, name it in files.")
	sayPaths(r, "Left out, being unreadable, not regular or a link that leads nowhere: ", o.Omitted.Unreadable, ".")
	sayPaths(r, reply.Ownf("Left out, being more than %d folders deep: what is in ", roots.MaxDepth), o.Omitted.TooDeep, ".")
	sayPaths(r, "Git will not work in the worktrees or submodules ", o.Omitted.Git,
		". Name each by itself in files. Its repository must be under the roots too, and fit in the box.")
	if n := len(outsideVenvs(o.Omitted.Denied, o.Venvs)); n > 0 {
		r.Say("Left out as denied, like credential files and links out of the roots: %s.", reply.Count(n, "path"))
	}
}

// presentFollowed says what the host's own changes did to a session's copy. The cure
// is how to get the host's version of a file that both sides changed.
func presentFollowed(r *reply.Reply, o call.Copied, cure reply.Own) {
	sayPaths(r, "No longer following the host, where it cannot be read or has grown too large: ", o.Unfollowed, ". Name it in files for the cause.")
	if o.Updated > 0 {
		r.Say("Updated from the host: %s.", reply.Count(o.Updated, "file"))
	}
	sayPaths(r, "Removed in the box but changed on the host, so brought back: ", o.Restored, ".")
	sayPaths(r, "Changed both in the box and on the host, so the box's version stays: ", o.Kept, ". For the host's, "+cure+".")
}

// sayPaths names the first few paths, if there are any.
func sayPaths(r *reply.Reply, before reply.Own, paths []string, after reply.Own) {
	sayCounted(r, before, paths, len(paths), after)
}

// sayCounted is sayPaths for some of a total.
func sayCounted(r *reply.Reply, before reply.Own, paths []string, total int, after reply.Own) {
	if len(paths) == 0 {
		return
	}
	var values []any
	for _, path := range paths[:min(len(paths), maxExamples)] {
		values = append(values, path)
	}
	list := "%s" + strings.Repeat(", %s", len(values)-1)
	if more := total - len(values); more > 0 {
		list += fmt.Sprintf(" and %d more", more)
	}
	r.Say(string(before)+list+string(after), values...)
}

func writtenPart(result wire.Result) reply.Part {
	files := result.Written
	var list strings.Builder
	shown := min(len(files), maxListed)
	for _, file := range files[:shown] {
		fmt.Fprintf(&list, "%s\t%v\n", roots.OneLine(file.Path), units.Size(file.Size))
	}
	return listPart("New files", list.String(), shown, len(files)+max(result.MoreWritten, 0))
}

func listPart(label reply.Own, text string, shown, total int) reply.Part {
	if total > shown {
		label += reply.Ownf(" (the first %d of %d)", shown, total)
	}
	return reply.Part{Label: label + ":", Text: text, WholeLines: true}
}
