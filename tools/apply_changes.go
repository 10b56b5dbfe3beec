package tools

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/args"
	"cofferdam/internal/host/call"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/host/writes"
)

func applyChangesTool() call.Tool {
	t := writeTool("apply_changes", "Apply changes", call.Overwrites, applyChanges,
		"Write to the real folders what a run_code call changed, added or removed in its copy of files. Nothing is run again. "+
			"It is done whole or not at all, and never over a file that has changed meanwhile.",
		args.Param{Name: "call_id", Required: true, About: "The run_code call whose changes to apply, as its result gives it."},
		args.Param{Name: "paths", Kind: args.List, About: "Apply only the changes to these files, or below these folders, as that result names them."},
		args.Param{Name: "branch", About: "Bring the commits that the code made into the host's repository as this branch, and write no working file. " +
			"A person must approve it. It must be new, or move forward and not be checked out. If several repositories have commits, name one in paths."})
	t.Concerns = func(given args.Values) (*kept.Kind, string) { return kept.Changes, given.Text("call_id") }
	return t
}

func applyChanges(ctx context.Context, h *call.Handle) (reply.Reply, error) {
	id := h.Args.Text("call_id")
	set, applied, err := h.Writer.Kept(ctx, id)
	if errors.Is(err, kept.ErrMissing) {
		return reply.Reply{}, reply.Refuse(reply.Failed, "No changes are kept for the call %s. They are kept for %v, for the subject whose run_code call changed its files. Run the code again.",
			id, units.Duration(kept.Changes.Life))
	} else if err != nil {
		return reply.Reply{}, err
	}
	if h.Args.Text("branch") != "" {
		return applyBranch(ctx, h, set)
	}
	named, err := choose(set, h.Args, h.Writer.Spell)
	if err != nil {
		return reply.Reply{}, err
	}
	chosen := withGroups(set, named)
	changes := make([]writes.Change, len(chosen))
	for i, index := range chosen {
		changes[i] = set.Changes[index]
	}

	var r reply.Reply
	var plan *writes.Plan
	if changes, err = h.Writer.WithJournals(ctx, changes); err == nil {
		plan, err = h.Writer.Plan(ctx, changes...)
	}
	if err != nil {
		if len(chosen) > 1 {
			r.Say("To apply the other changes, name them in paths.")
		}
		return r, err
	}
	if err := h.Writer.Apply(ctx, plan); err != nil {
		return reply.Reply{}, err
	}
	for _, index := range chosen {
		applied(index)
	}
	if plan.Len() == 0 {
		r.Say("Nothing to do: the files are already as the code left them.")
	} else {
		r.Say("Applied %s.", reply.Count(plan.Len(), "change"))
		r.Parts = []reply.Part{{Text: strings.Join(plan.Summary(), "\n"), WholeLines: true}}
	}
	if n := len(chosen) - len(named); n > 0 {
		r.Say("That takes in %s that paths does not name, since a move is applied whole.", reply.Count(n, "path"))
	}
	if left := len(set.Changes) - len(chosen); left > 0 {
		r.Say("Not applied, since paths leaves them out: %s.", reply.Count(left, "change"))
	}
	if len(set.Commits) > 0 {
		r.Say("The code's commits were not brought in. For those, call again with branch.")
	}
	if len(set.LeftOut) > 0 {
		r.Parts = append(r.Parts, leftOutPart(set.LeftOut, set.Unnamed))
	}
	return r, nil
}

func leftOutPart(all []writes.LeftOut, unnamed int) reply.Part {
	var list strings.Builder
	shown := min(len(all), maxListed)
	for _, left := range all[:shown] {
		list.WriteString(roots.OneLine(left.Name) + "\t" + left.Why + "\n")
	}
	return listPart("Left out, and on the host as they were", list.String(), shown, len(all)+unnamed)
}

// withGroups adds to chosen what they are one change with.
func withGroups(set writes.Set, chosen []int) (all []int) {
	groups := map[int]bool{}
	for _, i := range chosen {
		groups[set.Changes[i].Group] = true
	}
	for i, c := range set.Changes {
		if _, named := slices.BinarySearch(chosen, i); named || c.Group != 0 && groups[c.Group] {
			all = append(all, i)
		}
	}
	return all
}

// nothingAt refuses a path at and below which a set has no change.
func nothingAt(set writes.Set, path, named string) error {
	left := slices.DeleteFunc(slices.Clone(set.LeftOut), func(left writes.LeftOut) bool {
		return named == "" || path != "." && !strings.HasPrefix(left.Name+"/", path+"/") && !strings.HasPrefix(path, left.Name+"/")
	})
	if len(left) == 0 && set.Unnamed > 0 {
		return reply.Refuse(reply.Failed, "Nothing was changed: no change at or below %s was kept. It may be among the %s that there was no room to name.", named, reply.Count(set.Unnamed, "path"))
	} else if len(left) == 0 {
		return reply.Refuse(reply.Invalid, "Nothing was changed: that call made no change at or below %s. Give paths as its result names them.", named)
	}
	r := reply.Refuse(reply.Failed, "Nothing was changed: all that the code did at or below %s is left out.", named)
	if r.Parts = []reply.Part{leftOutPart(left, 0)}; slices.ContainsFunc(left, func(left writes.LeftOut) bool { return left.Denied }) {
		r.Outcome, r.Rule = reply.Denied, "deny-list"
	}
	return r
}

// choose returns the indexes of the changes that paths names. Of a set that lacks some
// edits, only single files can be chosen: a folder's changes may not all be there.
func choose(set writes.Set, given args.Values, spell func(string) string) (chosen []int, _ error) {
	paths := given.List("paths")
	if !given.Has("paths") {
		paths = []string{"."}
	} else if len(paths) == 0 {
		return nil, reply.Refuse(reply.Invalid, "The argument paths is empty. Name what to apply, or leave it out to apply everything.")
	}
	for _, named := range paths {
		path, before := filepath.Clean(named), len(chosen)
		is := func(c writes.Change) bool { return c.Name == path || c.Path == path }
		holds := func(c writes.Change) bool {
			return named != "" && (path == "." || strings.HasPrefix(c.Name, path+"/") || strings.HasPrefix(c.Path, path+"/"))
		}
		if !slices.ContainsFunc(set.Changes, is) && !slices.ContainsFunc(set.Changes, holds) {
			path = spell(named)
		}
		for i, c := range set.Changes {
			below := holds(c)
			if below && set.More > 0 {
				return nil, reply.Refuse(reply.Failed, "Nothing was changed. The code changed %s, of which only %d are kept. Name single files in paths, or change less in one call.",
					reply.Count(len(set.Changes)+set.More, "path"), len(set.Changes))
			}
			if below || is(c) {
				chosen = append(chosen, i)
			}
		}
		if len(chosen) == before {
			return nil, nothingAt(set, filepath.Clean(named), named)
		}
	}
	slices.Sort(chosen)
	return slices.Compact(chosen), nil
}
