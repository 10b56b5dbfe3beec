package tools

import (
	"encoding/hex"
	"slices"

	"cofferdam/auth"
	"cofferdam/internal/base/units"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/host/workspace"
	"cofferdam/internal/host/writes"
	"cofferdam/internal/wire"
)

// keepChanges holds what the code changed for apply_changes, and tells the caller
// how to get it onto the host, or what would allow that.
func (c *call) keepChanges(changes workspace.Changes) {
	if changes.Len() > 0 {
		c.remarks = append(c.remarks, c.offer(changes))
	}
}

func (c *call) offer(changes workspace.Changes) line {
	const onlyCopy = "Only the box's copy changed. "
	if d := c.grant.Tool(auth.WriteFile); d.Verdict != policy.Allow {
		return line{onlyCopy + "Writing to the real files is denied %s; the token needs the scope write_file too.", []any{sentence(d.String())}}
	}
	if !c.mayWrite() {
		return line{format: onlyCopy + "Writing to the real files takes a token with the scope write_file."}
	}
	seen := slices.Clone(changes.List)
	set := writes.Set{More: changes.More}
	for i, change := range changes.List {
		set.Changes = append(set.Changes, writes.Change{
			Path: change.HostPath, Name: change.Path, Before: stateOf(change.Before), After: stateOf(change.After), Data: change.Content, Missing: change.Withheld,
		})
		seen[i].Content = nil // the store has it, on the disk
	}
	if c.turn != nil {
		set.Applied = func(index int) { seen[index].Applied() }
	}
	if err := c.pipeline.config.Writes.Keep(c.req.Caller.Identity(), c.record.CallID, set); err != nil {
		c.pipeline.config.Log.Error("a change set could not be kept", "call_id", c.record.CallID, "error", err)
		return line{format: onlyCopy + "The server could not keep the changes, so they cannot be applied. The operator will find the cause in its log."}
	}
	return line{onlyCopy + "To write that to the real files, call apply_changes with call_id %s within %v.", []any{c.record.CallID, units.Duration(writes.SetLife)}}
}

func stateOf(s wire.State) roots.State {
	switch s.Kind {
	case wire.Regular:
		return roots.State{Type: roots.Regular, Mode: s.Mode, Size: s.Size, Sum: hex.EncodeToString(s.Sum[:])}
	case wire.Link:
		return roots.State{Type: roots.Link, Target: s.Target}
	}
	return roots.State{}
}
