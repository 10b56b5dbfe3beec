package tools

import (
	"fmt"
	"slices"
	"strings"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/call"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/host/workspace"
	"cofferdam/internal/wire"
)

// presentChanges says how a box's copy differs from the host. What is left out as a
// matter of course gets a line only for a caller who could apply the rest.
func presentChanges(r *reply.Reply, changes workspace.Changes, canApply bool) {
	var list strings.Builder
	var shown, total int
	expected := map[wire.Reason][]string{}
	for _, left := range changes.LeftOut {
		if left.Reason.Expected() {
			expected[left.Reason] = append(expected[left.Reason], left.Path)
		} else if total++; shown < maxListed {
			fmt.Fprintf(&list, "%s\t%s\n", roots.OneLine(left.Path), left.Why())
			shown++
		}
	}
	for reason := wire.Reason(1); reason <= wire.LastReason; reason++ {
		switch {
		case !reason.Expected():
			total += changes.Unnamed[reason]
		case canApply:
			sayCounted(r, "Not among the changes: ", expected[reason], changes.Count(reason), reply.Ownf(" (%s).", workspace.LeftOut{Reason: reason}.Why()))
		}
	}
	if n := changes.Count(wire.TooManyEdits) + changes.Count(wire.TooManyNew); n > 0 {
		r.Say("A change set holds %d paths, edits first, so %s of the code's were not kept. Change less in one call, or apply these and go on in a session.", wire.MaxChanges, reply.Count(n, "path"))
	}
	for _, part := range []reply.Part{changedPart(changes.List), listPart("Left out of the changes, so they cannot be applied", list.String(), shown, total)} {
		if part.Size() > 0 {
			r.Parts = append(r.Parts, part)
		}
	}
}

// changedPart shows what happens to the host's files first, if it cannot show everything.
func changedPart(changes []workspace.Change) reply.Part {
	total := len(changes)
	if total > maxListed {
		isNew := func(c workspace.Change) bool { return c.Before.Kind == wire.Absent }
		changes = slices.Concat(slices.DeleteFunc(slices.Clone(changes), isNew),
			slices.DeleteFunc(slices.Clone(changes), func(c workspace.Change) bool { return !isNew(c) }))[:maxListed]
	}
	var list strings.Builder
	for _, c := range changes {
		verb := "changed"
		if c.Before.Kind == wire.Absent {
			verb = "added"
		} else if c.After.Kind == wire.Absent {
			verb = "removed"
		}
		fmt.Fprintf(&list, "%s\t%s\n", verb, roots.OneLine(c.Path))
	}
	return listPart("Changes to the box's copy, which the host does not have", list.String(), len(changes), total)
}

// presentCommits names the commits and stashes that the host lacks, and says how to get them.
func presentCommits(r *reply.Reply, work call.Unapplied) {
	for _, c := range work.Commits {
		r.Commits += c.Count
		var names []string
		stashes := 0
		for _, ref := range c.Refs {
			if number, isStash := strings.CutPrefix(ref, wire.StashRefs); isStash {
				names, stashes = append(names, "stash@{"+number+"}"), stashes+1
			} else if ref != "HEAD" {
				names = append(names, strings.TrimPrefix(ref, "refs/heads/"))
			}
		}
		what := reply.Count(c.Count, "commit")
		if stashes > 0 {
			what += " and " + reply.Count(stashes, "stashed change")
		}
		r.Say("The repository %s has %s that the host lacks, on: %s.", c.Repository, what, strings.Join(names[:min(len(names), maxListed)], ", "))
		if c.Offered && len(work.Commits) == 1 {
			r.Say("To bring the commits into the host's repository, call apply_changes with call_id %s and a name as branch.", work.CallID)
		} else if c.Offered {
			r.Say("To bring the commits into the host's repository, call apply_changes with call_id %s, a name as branch, and %s in paths.", work.CallID, c.Repository)
		}
		if c.Path == "" {
			r.Say("They could not be kept, being over %v or unreadable to git. Put a bundle or patches in out/ instead.", units.Size(wire.MaxBundleBytes))
		} else {
			r.Say("They are kept in a git bundle until %v after the box has gone. A person gets them with: %s.",
				units.Duration(kept.Commits.Life), "git fetch '"+strings.ReplaceAll(c.Path, "'", `'\''`)+"' '+refs/*:refs/cofferdam/*'")
		}
	}
	for _, link := range work.Links {
		r.Say("The bundle is also the MCP resource %s.", link.URI)
	}
	r.Links = append(r.Links, work.Links...)
}

// presentUnapplied says what an ended session leaves behind.
func presentUnapplied(r *reply.Reply, work call.Unapplied) {
	if n := len(work.Changes.List); n > 0 && work.CallID != "" {
		r.Say("It leaves %s that nobody has applied. To write that to the real files, call apply_changes with call_id %s within %v.",
			reply.Count(n, "change"), work.CallID, units.Duration(kept.Changes.Life))
	} else if n > 0 {
		r.Say("It had %s to its copy of the files, which this token could not apply.", reply.Count(n, "change"))
	}
	presentChanges(r, work.Changes, true)
	presentCommits(r, work)
}
