package writes

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"cofferdam/internal/base/atomicfile"
	"cofferdam/internal/base/dirlock"
	"cofferdam/internal/host/roots"
)

// A phase is how far a plan has got. It is the extension of the journal entry's
// name, since a rename needs no room on a full disk.
type phase string

const (
	// drafting: no path has changed, and any of the drafts may exist.
	drafting phase = ".drafting"
	// swapping: every draft was made, and any of the steps may have been taken.
	swapping phase = ".swapping"
	// clearing: the plan holds. What it replaced may still lie under the drafts' names.
	clearing phase = ".clearing"
	done     phase = ".done"
	// unrecorded: done, but the audit log could not be told.
	unrecorded phase = ".unrecorded"
)

// An entry is the first line of a file in the journal. The bytes of each file
// that its steps replace follow it, in the order of the steps.
type entry struct {
	V int `json:"v"`
	// Owner is a hash. It comes second, where ownerOf looks for it.
	Owner   string    `json:"owner,omitempty"`
	CallID  string    `json:"call_id"`
	Time    time.Time `json:"time"`
	Folders []string  `json:"folders"`
	Steps   []step    `json:"steps"`

	phase phase
	// left counts the last steps, which are known not to have been completed. After a kill none is.
	left     int
	setAside []Version
	// partly says that some steps could not be taken back, and have an entry that is done.
	partly bool
}

// begun returns the steps that may have changed their paths.
func (e *entry) begun() []step { return e.Steps[:len(e.Steps)-max(e.left-1, 0)] }

// write saves an entry in its phase.
func (s *Store) write(e *entry) error {
	var replaced [][]byte
	for _, step := range e.Steps {
		replaced = append(replaced, step.old)
	}
	if err := s.beforeStep(); err != nil {
		return err
	}
	if err := errors.Join(save(s.file(e), e, replaced, true), atomicfile.SyncDir(s.journal)); err != nil {
		return fmt.Errorf("write the journal: %w", err)
	}
	return nil
}

// readEntry also returns the entry, with its phase, if that is damaged.
func readEntry(path string) (*entry, error) {
	e := &entry{phase: phase(filepath.Ext(path))}
	contents, err := load(path, e)
	for i := 0; err == nil && i < len(e.Steps); i++ {
		if step := &e.Steps[i]; step.Before.Type == roots.Regular {
			var ok bool
			if step.old, ok = take(&contents, step.Before.Size, step.Before.Sum); !ok {
				err = damaged(path)
			}
		}
	}
	return e, err
}

func (s *Store) file(e *entry) string { return filepath.Join(s.journal, e.CallID+string(e.phase)) }

func (s *Store) enter(e *entry, next phase) error {
	from := s.file(e)
	if err := s.beforeStep(); err != nil {
		return err
	}
	if err := os.Rename(from, strings.TrimSuffix(from, string(e.phase))+string(next)); err != nil {
		return err
	}
	e.phase = next
	return atomicfile.SyncDir(s.journal)
}

// ErrHalfDone means that a plan failed part of the way and could not be taken back.
// That is tried again before any other change, and at the next start.
var ErrHalfDone = errors.New("a change to files is half done")

// Apply does all of a plan or none of it, and journals it under callID. The one
// exception is a path that somebody changes while a plan fails: their work stays,
// and the plan's Outcome tells of it. A failure that a caller may see is a *roots.Error.
func (s *Store) Apply(ctx context.Context, callID string, plan *Plan) error {
	if plan.Len() == 0 {
		return nil
	}
	unlock, err := s.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()

	e := &entry{
		V: formatVersion, Owner: File([]byte(plan.Owner), 0).Sum[:32], CallID: callID, Time: s.now().UTC(),
		Folders: plan.writer.Folders(), Steps: plan.withDrafts(), phase: drafting,
	}
	if err := s.write(e); err != nil {
		return err
	}
	failure := s.advance(ctx, e, plan.writer)
	holds := e.phase == clearing
	standing, err := s.settle(e)
	plan.Outcome = e.outcome(standing, holds)
	if err != nil && e.phase == swapping {
		return fmt.Errorf("%w: %v; taking it back: %v", ErrHalfDone, failure, err) //nolint:errorlint // neither is the caller's answer
	} else if err != nil {
		s.log.Warn("drafts are left until the next change", "call_id", callID, "error", err)
	}
	if !holds {
		return failure
	}
	s.evict(callID, journalBound)
	return nil
}

// withDrafts names each step's draft. It lies in the nearest folder that the plan
// leaves alone, which is on the path's own file system.
func (p *Plan) withDrafts() []step {
	steps, touched, id := slices.Clone(p.steps), map[string]bool{}, strings.ToLower(rand.Text()[:12])
	for _, s := range steps {
		touched[s.Path] = true
	}
	for i, s := range steps {
		dir := filepath.Dir(s.Path)
		for touched[dir] {
			dir = filepath.Dir(dir)
		}
		if s.From == "" {
			steps[i].Draft = filepath.Join(dir, fmt.Sprintf("%s%s-%d", roots.DraftPrefix, id, i))
		}
	}
	return steps
}

// advance takes an entry as far as clearing. All that needs room on the disk
// comes before the first path changes.
func (s *Store) advance(ctx context.Context, e *entry, w *roots.Writer) error {
	for _, step := range e.Steps {
		if err := errors.Join(ctx.Err(), s.beforeStep()); err != nil {
			return err
		}
		if err := step.draft(w); err != nil {
			return err
		}
	}
	e.left = len(e.Steps)
	if err := s.enter(e, swapping); err != nil {
		return err
	}
	for _, step := range e.Steps {
		if err := s.beforeStep(); err != nil {
			return err
		}
		if err := step.take(w); err != nil {
			return err
		}
		e.left--
	}
	return s.enter(e, clearing)
}

func (s step) draft(w *roots.Writer) error {
	if s.From != "" {
		return nil
	}
	if err := expect(w, s.Path, s.Before, roots.Changed(s.Path)); err != nil || s.After.Type == roots.Nothing {
		return err
	}
	if err := w.Draft(s.Draft, s.Path, s.After, s.new); err != nil {
		return err
	}
	// Taking a step back relies on knowing its draft again.
	return expect(roots.Restorer(w.Folders()), s.Draft, s.After,
		&roots.Error{Kind: roots.Unreadable, Path: s.Path, Reason: "its file system does not keep a file's mode; use a folder on one that does"})
}

// take checks what it has put out of place, rather than what it is about to, which
// leaves no moment in which another's change could be overwritten.
func (s step) take(w *roots.Writer) error {
	l := lookout{roots.Restorer(w.Folders())}
	if s.From != "" {
		if err := w.Move(s.From, s.Path, s.After); err != nil {
			return err
		}
		return l.allClosed(s.Path, s.From)
	}
	if err := w.Swap(s.Path, s.Draft, s.Before, s.After); err != nil {
		return err
	}
	// Once nobody has the old file open, nobody can come to write to it.
	err := l.released(s, s.Draft)
	if err == nil {
		err = expect(l.Writer, s.Draft, s.Before, roots.Changed(s.Path))
	}
	if e, ok := errors.AsType[*roots.Error](err); ok {
		e.Path = s.Path
	} else if s.Before.Type == roots.Folder && !isEmpty(l.Writer, s.Draft) {
		return roots.Changed(s.Path)
	}
	return err
}

func expect(w *roots.Writer, path string, want roots.State, otherwise error) error {
	now, _, err := w.Inspect(path, 0)
	if err == nil && !now.Same(want) {
		return otherwise
	}
	return err
}

func isEmpty(w *roots.Writer, folder string) bool {
	entries, err := w.Entries(folder)
	return err == nil && len(entries) == 0
}

// lock has the journal to itself, and mends whatever was left unfinished.
func (s *Store) lock(ctx context.Context) (unlock func(), err error) {
	if unlock, err = dirlock.Exclusive(ctx, s.journal); err != nil {
		return nil, err
	}
	if err := s.recover(); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}
