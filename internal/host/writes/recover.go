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
		if slices.Contains([]phase{drafting, swapping, clearing}, phase(filepath.Ext(file.Name()))) {
			names = append(names, file.Name())
		}
	}
	return names, err
}

// recover needs the lock, so that the entries' writers are known to be gone.
func (s *Store) recover() error {
	names, err := s.unfinished()
	for _, name := range names {
		path, e := filepath.Join(s.journal, name), &entry{phase: phase(filepath.Ext(name))}
		_, err := load(path, e)
		if err != nil && e.phase == drafting {
			err = os.Remove(path) // cut short, and so before any draft
		} else if err == nil {
			outcome := "taken back"
			if e.phase == clearing {
				outcome = "completed"
			}
			if err = s.settle(e); err == nil {
				s.log.Warn("an interrupted change to files was "+outcome, "call_id", e.CallID)
			}
		}
		switch {
		case err != nil && e.phase == swapping:
			return fmt.Errorf("%w, and no other is made until it is mended or %s is removed: %v", ErrHalfDone, path, err) //nolint:errorlint // not about the caller's paths
		case err != nil:
			s.log.Warn("drafts are left until the next change", "entry", path, "error", err)
		}
	}
	return err
}

// settle ends an entry in any phase: a plan that holds is cleared up after, and
// any other is taken back. It can be interrupted and run again.
func (s *Store) settle(e *entry) error {
	w := roots.Restorer(e.Folders)
	if e.phase == swapping {
		for _, step := range slices.Backward(e.Steps) {
			if err := s.beforeStep(); err != nil {
				return err
			}
			if err := s.takeBack(w, step); err != nil {
				return err
			}
		}
		if err := s.enter(e, drafting); err != nil {
			return err
		}
	}
	for _, step := range e.Steps {
		if err := s.beforeStep(); err != nil {
			return err
		}
		if step.Draft == "" {
			continue
		}
		// A program that had the old file open may have written to it since the swap.
		if e.phase == clearing {
			if old, _, err := w.Inspect(step.Draft, 0); err == nil && old.Type != roots.Nothing && !old.Same(step.Before) {
				if err := s.setAside(w, step, old); err != nil {
					return err
				}
			}
		}
		if err := w.Discard(step.Draft); err != nil {
			return err
		}
	}
	if e.phase == clearing {
		return s.enter(e, done)
	}
	return os.Remove(s.file(e))
}

// takeBack reverses a step if it was taken, which its draft shows: until the swap
// that holds exactly After.
func (s *Store) takeBack(w *roots.Writer, step step) error {
	now, _, err := w.Inspect(step.Path, 0)
	if err != nil {
		return err
	}
	if step.From != "" {
		if source, _, err := w.Inspect(step.From, 0); err != nil || source.Type != roots.Nothing || now.Type == roots.Nothing {
			return err
		}
		if now, err = w.Survey(step.Path, step.From); err != nil {
			return err
		}
		return w.Move(step.Path, step.From, now)
	}
	draft, _, err := w.Inspect(step.Draft, 0)
	switch {
	case err != nil:
		return err
	case draft.Same(step.After), draft.Type == roots.Nothing && step.Before.Type != roots.Nothing:
		return nil
	case now.Same(step.After) && (now.Type != roots.Folder || isEmpty(w, step.Path)):
		err := w.Swap(step.Path, step.Draft, now, draft)
		if e, ok := errors.AsType[*roots.Error](err); !ok || e.Kind != roots.Missing {
			return err
		}
	}
	// Somebody has changed the path, or its folder, since the swap. Their work stays.
	if draft.Type == roots.Nothing {
		return nil
	}
	return s.setAside(w, step, draft)
}

// setAside keeps what is under a draft's name, when it can be neither put back nor dropped.
func (s *Store) setAside(w *roots.Writer, step step, what roots.State) error {
	kept := step.Draft + ".kept"
	s.log.Warn("a file changed while it was being replaced, so its other version is kept", "path", step.Path, "kept", kept)
	return w.Swap(step.Draft, kept, what, roots.State{})
}
