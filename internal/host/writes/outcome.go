package writes

import (
	"slices"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/roots"
)

// keptSuffix ends the name of what has been set aside, which only a person removes.
const keptSuffix = ".kept"

// An Outcome is what applying a plan has done to the folders, whether it held or not.
type Outcome struct {
	// Changes is for the audit record. It is empty only if every path is as it was.
	Changes []audit.Change
	// Stuck are the paths that a plan which failed has left changed.
	Stuck []string
	// SetAside are the versions that could be neither put back nor dropped.
	SetAside []Version
	// Undoable says that the journal has an entry for the call.
	Undoable bool
}

// A Version is something that was at Path, and is now at Kept.
type Version struct {
	Path, Kept string
	state      roots.State
}

// outcome is that of an entry of which these steps stand.
func (e *entry) outcome(standing []step, holds bool) Outcome {
	o := Outcome{Changes: record(standing), SetAside: e.setAside, Undoable: holds || e.partly}
	for _, v := range e.setAside {
		o.Changes = append(o.Changes, audit.Change{Path: v.Kept, After: recorded(v.state)})
	}
	if !holds {
		for _, s := range byPath(standing) {
			o.Stuck = append(o.Stuck, s.Path)
		}
	}
	return o
}

// standing returns the steps that were taken and have not been reversed, with what
// is there now as their After. A path that cannot be looked at may have changed.
func (e *entry) standing(w *roots.Writer) (steps []step) {
	there := func(path string) bool {
		what, _, err := w.Opening(path, 0)
		return err != nil || what != roots.Nothing
	}
	for i, s := range e.begun() {
		if s.From != "" {
			if now, err := w.Survey(s.Path, s.From); err == nil && (now.Same(s.After) || !there(s.From)) {
				steps = append(steps, s)
			}
			continue
		}
		now, _, err := w.Inspect(s.Path, 0)
		if err == nil && now.Same(s.Before) {
			continue
		}
		// Until the swap, and once it is reversed, the draft holds exactly After.
		draft, _, unseen := w.Inspect(s.Draft, 0)
		outgoing := s.Draft + roots.OutgoingSuffix
		// A removal's draft cannot show that, if its path is empty too.
		lost := err == nil && now.Type == roots.Nothing && s.After.Type == roots.Nothing && i < len(e.Steps)-e.left
		if unseen == nil && draft.Same(s.After) && !lost && !slices.ContainsFunc([]string{s.Draft + keptSuffix, outgoing, outgoing + keptSuffix}, there) {
			continue
		}
		if err == nil {
			s.Mixed, s.After = !now.Same(s.After), now
		}
		steps = append(steps, s)
	}
	return steps
}
