package tools

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"cofferdam/internal/host/call"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/writes"
)

// applyBranch is apply_changes with branch.
func applyBranch(ctx context.Context, h *call.Handle, set writes.Set) (r reply.Reply, _ error) {
	commits, err := chooseRepository(set.Commits, h)
	if err != nil {
		return r, err
	}
	done, err := h.Writer.Branch(ctx, commits, h.Args.Text("branch"))
	if err != nil {
		r.Say("That is in the commits, or is their repository. No branch was changed.")
		return r, err
	}
	switch count := reply.Count(done.Commits, "new commit"); done.Old {
	case done.New:
		r.Say("Nothing to do: the branch %s has those commits already.", done.Branch)
		return r, nil
	case "":
		r.Say("Made the branch %s in %s from the box's %s, with %s.", done.Branch, commits.Top, done.From, count)
	default:
		r.Say("Moved the branch %s in %s forward to the box's %s, with %s.", done.Branch, commits.Top, done.From, count)
	}
	r.Say("The working tree is as it was. What the code did not commit is not on the branch.")
	if done.Summary != "" {
		r.Parts = []reply.Part{{Text: done.Summary, WholeLines: true}}
	}
	return r, nil
}

// chooseRepository takes the one that paths names, or the only one.
func chooseRepository(all []writes.Commits, h *call.Handle) (writes.Commits, error) {
	if len(all) == 0 {
		return writes.Commits{}, reply.Refuse(reply.Failed, "Nothing was changed: that call left no new commits in a repository that it was given. Have the code commit its work, or leave out branch to write the files.")
	}
	var names []string
	for _, c := range all {
		names = append(names, c.Name)
	}
	if paths := h.Args.List("paths"); len(paths) > 0 {
		all = slices.DeleteFunc(slices.Clone(all), func(c writes.Commits) bool {
			return len(paths) > 1 || c.Name != filepath.Clean(paths[0]) && c.Top != h.Writer.Spell(paths[0])
		})
	}
	if len(all) != 1 {
		return writes.Commits{}, reply.Refuse(reply.Invalid, "Nothing was changed. A branch takes whole commits of one repository, so with branch, paths must name just one of: %s.", strings.Join(names, ", "))
	}
	return all[0], nil
}
