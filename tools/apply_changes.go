package tools

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/writes"
)

func applyChangesTool() tool {
	return writeTool("apply_changes", "Apply changes", overwrites, applyChanges,
		"Write to the real folders what a run_code call changed, added or removed in its copy of files. Nothing is run again. "+
			"It is done whole or not at all, and never over a file that has changed meanwhile.",
		param{name: "call_id", required: true, about: "The run_code call whose changes to apply, as its result gives it."},
		param{name: "paths", kind: kindList, about: "Apply only the changes to these files, or below these folders, as that result names them."})
}

func applyChanges(ctx context.Context, h *handle) (reply, error) {
	id := h.args.text("call_id")
	set, err := h.writer.kept(id)
	if errors.Is(err, writes.ErrNoSet) {
		return reply{}, refuse(Failed, "No changes are kept for the call %s. They are kept for %v, for the subject whose run_code call changed its files. Run the code again.",
			id, units.Duration(writes.SetLife))
	} else if err != nil {
		return reply{}, err
	}
	chosen, err := choose(set, h.args, h.writer.spell)
	if err != nil {
		return reply{}, err
	}
	changes := make([]writes.Change, len(chosen))
	for i, index := range chosen {
		changes[i] = set.Changes[index]
	}

	var r reply
	plan, err := h.writer.plan(ctx, changes...)
	if err != nil {
		if len(changes) > 1 {
			r.say("To apply the other changes, name them in paths.")
		}
		return r, err
	}
	if err := h.writer.apply(ctx, plan); err != nil {
		return reply{}, err
	}
	for _, index := range chosen {
		set.Applied(index)
	}
	if plan.Len() == 0 {
		r.say("Nothing to do: the files are already as the code left them.")
	} else {
		r.say("Applied %s.", count(plan.Len(), "change"))
		r.parts = []part{{text: strings.Join(plan.Summary(), "\n"), wholeLines: true}}
	}
	if left := len(set.Changes) + set.More - len(chosen); left > 0 {
		r.say("Not applied, since paths leaves them out: %s.", count(left, "change"))
	}
	return r, nil
}

// choose returns the indexes of the changes that paths names. Of a set that is not
// whole, only single files can be chosen: a folder's changes may not all be there.
func choose(set writes.Set, args arguments, spell func(string) string) (chosen []int, _ error) {
	paths := args.list("paths")
	if !args.has("paths") {
		paths = []string{"."}
	} else if len(paths) == 0 {
		return nil, refuse(Invalid, "The argument paths is empty. Name what to apply, or leave it out to apply everything.")
	}
	for _, given := range paths {
		path, before := filepath.Clean(given), len(chosen)
		is := func(c writes.Change) bool { return c.Name == path || c.Path == path }
		holds := func(c writes.Change) bool {
			return given != "" && (path == "." || strings.HasPrefix(c.Name, path+"/") || strings.HasPrefix(c.Path, path+"/"))
		}
		if !slices.ContainsFunc(set.Changes, is) && !slices.ContainsFunc(set.Changes, holds) {
			path = spell(given)
		}
		for i, c := range set.Changes {
			below := holds(c)
			if below && set.More > 0 {
				return nil, refuse(Failed, "Nothing was changed. The code changed %s, of which only %d are kept. Name single files in paths, or change less in one call.",
					count(len(set.Changes)+set.More, "path"), len(set.Changes))
			}
			if below || is(c) {
				chosen = append(chosen, i)
			}
		}
		if len(chosen) == before {
			return nil, refuse(Invalid, "Nothing was changed: that call made no change at or below %s. Give paths as its result names them.", given)
		}
	}
	slices.Sort(chosen)
	return slices.Compact(chosen), nil
}
