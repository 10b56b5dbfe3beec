package workspace

import (
	"encoding/hex"
	"slices"
	"strings"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/host/writes"
	"cofferdam/internal/wire"
)

// Changes are the files and links in which a box's copy differs from the host as
// it was last seen. As in git, a folder is never one.
type Changes struct {
	// List has those that can be applied, in order of Path.
	List []Change
	// LeftOut has the others, in order of Reason and then of Path. Unnamed counts
	// those that it has no room for.
	LeftOut []LeftOut
	Unnamed [wire.LastReason + 1]int
}

// A LeftOut is a path that differs, and cannot be applied. A folder stands for all in it.
type LeftOut struct {
	// Path is in the box, as is With. Both are untrusted text.
	Path   string
	Reason wire.Reason
	// With is set for wire.OtherHalf. It is the path that this one cannot do without.
	With string
}

// Why gives the reason, and the cure if there is one. It may hold With.
func (l LeftOut) Why() string {
	return [wire.LastReason + 1]string{
		wire.OtherHalf:    "it is one change with " + roots.OneLine(l.With) + ", which cannot be applied",
		wire.Unsure:       "its content may have gone into a file that did not fit, so it is not removed",
		wire.TooLarge:     "a change set holds " + units.Size(wire.MaxChangeBytes).String() + "; put it in out/",
		wire.TooManyEdits: "there are too many changes",
		wire.Unreadable:   "it could not be read in the box",
		wire.Linked:       "on the host it is a link, or behind one, and the box had only a copy",
		wire.Denied:       "its name is on the list of credential and private files",
		wire.Unseen:       "the host has another file there, which was not brought in; name it in files to replace it",
		wire.Pointer:      "it is a Git LFS pointer in place of the file's content",
		wire.TooManyNew:   "there are too many new files",
		wire.GitFolder:    "git's own folder is never written",
		wire.ToolsOwn:     "installed packages and caches stay in the box",
		wire.Ignored:      "new, and ignored by git; to keep such files, name their ignored folder in files or put them in out/",
		wire.Unplaced:     "new, and in no writable folder that was brought in; put results in out/",
	}[l.Reason]
}

// Count returns how many are left out for a reason.
func (c Changes) Count(reason wire.Reason) int {
	n := c.Unnamed[reason]
	for _, left := range c.LeftOut {
		if left.Reason == reason {
			n++
		}
	}
	return n
}

// Len counts the List, and those that it would have with more room.
func (c Changes) Len() int {
	return len(c.List) + c.Count(wire.TooManyEdits) + c.Count(wire.TooManyNew) + c.Count(wire.TooLarge)
}

// Unapplied returns the changes without those that the host has been given since.
func (c Changes) Unapplied() Changes {
	c.List = slices.DeleteFunc(slices.Clone(c.List), func(change Change) bool {
		w := change.workspace
		w.mu.Lock()
		defer w.mu.Unlock()
		had := w.copies[change.Path]
		return had != nil && had.untold && had.state == change.After
	})
	return c
}

// Set is the changes as they are kept for apply_changes.
func (c Changes) Set() writes.Set {
	set := writes.Set{More: c.Count(wire.TooManyEdits)}
	for _, change := range c.List {
		set.Changes = append(set.Changes, change.proposal())
	}
	for _, left := range c.LeftOut {
		set.LeftOut = append(set.LeftOut, writes.LeftOut{Name: left.Path, Why: left.Why(), Denied: left.Reason == wire.Denied})
	}
	for _, n := range c.Unnamed {
		set.Unnamed += n
	}
	return set
}

// Commits are those of one repository in the box that the host lacks. All of it but
// HostPath is the agent's word.
type Commits struct {
	// Repository is its top, in the box. HostPath is empty unless it came from the host.
	Repository, HostPath string
	// Count is without the stashes.
	Count int
	// Refs lead to them: HEAD, those under refs/, and stashes under wire.StashRefs.
	Refs []string
	// Bundle is a git bundle of those refs, on top of commits that the host has. It
	// is nil if it would be past wire.MaxBundleBytes, or git could not make it.
	Bundle []byte
}

// A Change is one path that the code changed, added or removed.
type Change struct {
	// Path is in the box. HostPath is absolute, had no links in its folders when it
	// was brought in, and has not been judged for writing. Both are untrusted text.
	Path, HostPath string
	// Before is what the host sent or last applied. After is the agent's word.
	Before, After wire.State
	// Content is a regular file's, and has After's Size and Sum. It is nil if contents
	// were not asked for, and After.Sum then means nothing.
	Content []byte
	// Group is the same for those that are applied together or not at all, as the two
	// ends of a move are. It is zero for one that stands alone.
	Group int

	// emptied is the highest of a removal's folders that the code has removed too.
	emptied string
	// beside marks a new path that is in no folder that was brought in.
	beside    bool
	workspace *Workspace
}

// Applied notes that the host now has After, so that the box's later changes
// start from there.
func (c Change) Applied() {
	if w := c.workspace; w != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.copies[c.Path] = &copied{hostPath: c.HostPath, state: c.After, untold: true}
		if c.beside { // the box follows the host for it from now on
			w.asked = append(w.asked, roots.Asked{Path: c.Path, HostPath: c.HostPath})
		}
	}
}

func (c Change) proposal() writes.Change {
	proposal := writes.Change{Path: c.HostPath, Name: c.Path, Before: stateOf(c.Before), After: stateOf(c.After), Data: c.Content, Group: c.Group}
	if c.emptied != "" {
		proposal.Emptied = strings.Count(c.Path[len(c.emptied):], "/")
	}
	return proposal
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
