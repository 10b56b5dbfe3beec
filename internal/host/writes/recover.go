package writes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"cofferdam/internal/host/roots"
)

// unfinished names the entries that are not done.
func (s *Store) unfinished() (names []string, err error) {
	entries, err := os.ReadDir(s.journal)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, file := range entries {
		if slices.Contains([]phase{drafting, swapping, clearing, unrecorded}, phase(filepath.Ext(file.Name()))) {
			names = append(names, file.Name())
		}
	}
	return names, err
}

// recover needs the lock, so that the entries' writers are known to be gone.
func (s *Store) recover() error {
	names, err := s.unfinished()
	for _, name := range names {
		path := filepath.Join(s.journal, name)
		e, err := readEntry(path)
		if err != nil && e.phase == drafting {
			err = os.Remove(path) // cut short, and so before any draft
		} else if err == nil {
			err = s.mend(e)
		}
		switch {
		case err != nil && e.phase == swapping:
			return fmt.Errorf("%w, and no other is made until it is mended or %s is removed: %v", ErrHalfDone, path, err) //nolint:errorlint // not about the caller's paths
		case err != nil:
			s.log.Warn("an entry of the journal is left until the next change", "entry", path, "error", err)
		}
	}
	return err
}

// mend ends an entry that its own call could not, and puts that on record.
func (s *Store) mend(e *entry) error {
	switch e.phase {
	case drafting:
		_, err := s.settle(e)
		return err
	case swapping:
		before := e.standing(roots.Restorer(e.Folders))
		standing, err := s.settle(e)
		if err != nil {
			return err
		}
		what := "an interrupted change to files was taken back"
		if len(standing) > 0 {
			what += ", except where a path has been changed since; cofferdam undo " + e.CallID + " puts those back too"
		}
		return s.recordLate(e, what, append(record(putBack(before, standing)), e.outcome(standing, false).Changes...))
	case unrecorded:
		if err := s.recordLate(e, "a change to files was made while the audit log could not be written", record(e.Steps)); err != nil {
			return err
		}
		return s.enter(e, done)
	default:
		standing, err := s.settle(e)
		if err != nil {
			return err
		}
		if err = s.recordLate(e, "an interrupted change to files was completed", e.outcome(standing, true).Changes); err != nil {
			s.Unrecorded(e.CallID)
		}
		return err
	}
}

// settle ends an entry in any phase: a plan that holds is cleared up after, and
// any other is taken back. It can be interrupted and run again. Even if it fails,
// it returns the steps that stand.
func (s *Store) settle(e *entry) (standing []step, err error) {
	w := roots.Restorer(e.Folders)
	if e.phase == swapping {
		err = s.takeAllBack(w, e)
		if standing = e.standing(w); err == nil {
			err = s.keepForUndo(e, standing)
		}
		if err == nil {
			err = s.enter(e, drafting)
		}
		if err != nil {
			return standing, err
		}
	}
	if e.phase == clearing {
		standing = e.Steps
	}
	for _, step := range e.Steps {
		if err := s.beforeStep(); err != nil {
			return standing, err
		}
		if step.Draft == "" {
			continue
		}
		// A program that had the old file open, unseen, may have written to it since the swap.
		if e.phase == clearing {
			if err := s.keepUnless(w, e, step, step.Draft, step.Before); err != nil {
				return standing, err
			}
		}
		if err := w.Discard(step.Draft); err != nil {
			return standing, err
		}
	}
	if e.phase == clearing {
		return standing, s.enter(e, done)
	}
	return standing, os.Remove(s.file(e))
}

// keepForUndo gives the steps that could not be taken back an entry of their own,
// since what they replaced may be nowhere else.
func (s *Store) keepForUndo(e *entry, standing []step) error {
	rest := &entry{V: e.V, Owner: e.Owner, CallID: e.CallID, Time: e.Time, Folders: e.Folders, Steps: standing, phase: done}
	// A try that was interrupted may have left one.
	if err := os.Remove(s.file(rest)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	} else if len(standing) == 0 {
		return nil
	}
	err := s.write(rest)
	e.partly = err == nil
	return err
}

// tries is how often a step is begun again, if its path changes while it is being taken back.
const tries = 20

func (s *Store) takeAllBack(w *roots.Writer, e *entry) error {
	for _, step := range slices.Backward(e.begun()) {
		if err := s.beforeStep(); err != nil {
			return err
		}
		err := s.takeBack(w, e, step)
		for try := 1; err != nil && try < tries; try++ {
			err = s.takeBack(w, e, step)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// takeBack reverses a step if it was taken, which its draft shows: until the swap
// that holds exactly After.
func (s *Store) takeBack(w *roots.Writer, e *entry, step step) error {
	if step.From != "" {
		return step.moveBack(w)
	}
	outgoing := step.Draft + roots.OutgoingSuffix
	if err := w.Mend(step.Path, step.Draft); err != nil {
		return err
	} else if err := s.keepUnless(w, e, step, outgoing, step.After); err != nil {
		return err
	} else if err := w.Discard(outgoing); err != nil {
		return err
	}
	now, _, err := w.Inspect(step.Path, 0)
	if err != nil {
		return err
	}
	draft, _, err := w.Inspect(step.Draft, 0)
	switch {
	case err != nil:
		return err
	case draft.Same(step.After), draft.Type == roots.Nothing && step.Before.Type != roots.Nothing:
		return nil
	case now.Same(step.After) && (now.Type != roots.Folder || isEmpty(w, step.Path)):
		err := w.Swap(step.Path, step.Draft, now, draft)
		if e, ok := errors.AsType[*roots.Error](err); ok && e.Kind != roots.Missing {
			return err
		}
	}
	// Somebody may have changed the path, or its folder, since the swap. Their work stays.
	return s.keepUnless(w, e, step, step.Draft, step.After)
}

func (s step) moveBack(w *roots.Writer) error {
	source, _, err := w.Opening(s.From, 0)
	if err != nil || source != roots.Nothing {
		return err
	}
	if moved, _, err := w.Opening(s.Path, 0); err != nil || moved == roots.Nothing {
		return err
	}
	now, err := w.Survey(s.Path, s.From)
	if err != nil {
		return err
	}
	return w.Move(s.Path, s.From, now)
}

// keepUnless sets aside what is under a draft's name, unless that is only what the
// plan itself knows, and nobody is writing to it.
func (s *Store) keepUnless(w *roots.Writer, e *entry, step step, draft string, known roots.State) error {
	use, _ := w.UseOf(draft, false) // an error comes again from Inspect
	what, _, err := w.Inspect(draft, 0)
	switch {
	case err != nil:
		return err
	case what.Type == roots.Nothing, what.Same(known) && use != roots.InUse && (what.Type != roots.Folder || isEmpty(w, draft)):
		return nil
	}
	kept := draft + keptSuffix
	if err := w.Swap(draft, kept, what, roots.State{}); err != nil {
		return err
	}
	s.log.Warn("a file changed while it was being replaced, so its other version is kept", "path", step.Path, "kept", kept)
	e.setAside = append(e.setAside, Version{step.Path, kept, what})
	return nil
}
