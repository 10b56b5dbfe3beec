package writes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"cofferdam/auth"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/roots"
)

// UndoTool is the tool that an undo is on record as.
const UndoTool = "undo"

// An Undo is what putting back a call's changes has done.
type Undo struct {
	// Of is the whole ID of that call, and CallID the undo's own, if it began.
	Of, CallID string
	// Summary is empty unless the files were put back.
	Summary []string
	Outcome
}

// Undo puts back what a call changed, on record as a call by the person that by names.
// It does not judge that person. An error says how far it got.
func (s *Store) Undo(ctx context.Context, records *audit.Log, by audit.Call, callID string) (undo Undo, err error) {
	var plan *Plan
	if undo.Of, plan, err = s.Reverse(ctx, callID); err != nil {
		return undo, fmt.Errorf("nothing was put back: %w", err)
	} else if plan.Len() == 0 {
		return undo, nil
	}
	by.CallID, by.Tool = uuid.NewString(), UndoTool
	by.Arguments, _ = json.Marshal(map[string]string{"call_id": undo.Of}) // strings cannot fail
	if err := records.Started(ctx, by); err != nil {
		return undo, fmt.Errorf("nothing was put back, since it cannot be put on record: %w", err)
	}
	began := time.Now()
	if by.Issuer != "" {
		plan.Owner = auth.Caller{Issuer: by.Issuer, Subject: by.Subject}.Identity()
	}
	failure := s.Apply(ctx, by.CallID, plan)
	undo.CallID, undo.Outcome = by.CallID, plan.Outcome
	record := audit.Record{Call: by, Outcome: "ok", Changes: undo.Changes, DurationMS: float64(time.Since(began).Microseconds()) / 1000}
	switch {
	case failure == nil:
		undo.Summary = plan.Summary()
	case len(undo.Stuck) > 0:
		failure = fmt.Errorf("undo %s failed part of the way, and has left %q changed: %w", by.CallID, undo.Stuck, failure)
	default:
		failure = fmt.Errorf("nothing was put back: %w", failure)
	}
	if failure != nil {
		record.Outcome, record.Reason = "failed", failure.Error()
	}
	if err = records.Finish(record); err != nil && undo.Undoable {
		s.Unrecorded(by.CallID)
	}
	return undo, errors.Join(failure, err)
}

// Holds reports whether the journal still has what a call changed.
func (s *Store) Holds(callID string) bool {
	_, err := s.findEntry(callID)
	return err == nil
}

// Reverse plans to put back what a call changed. CallID may be the start of one.
// It returns the whole ID, and refuses if any file has changed again since. A
// folder that the call made stays if something else has been put in it. Of
// a file with somebody else's work in it, a copy is set aside.
func (s *Store) Reverse(ctx context.Context, callID string) (string, *Plan, error) {
	unlock, err := s.lock(ctx)
	if err != nil {
		return "", nil, err
	}
	defer unlock()
	path, err := s.findEntry(callID)
	if err != nil {
		return "", nil, err
	}
	e, err := readEntry(path)
	if err != nil {
		return "", nil, err
	}

	plan, gone := &Plan{writer: roots.Restorer(e.Folders)}, map[string]bool{}
	for _, step := range slices.Backward(e.Steps) {
		back, needed, err := step.reverse(plan.writer, gone)
		if err != nil {
			return e.CallID, nil, err
		}
		if needed && step.Mixed && back.Before.Type == roots.Regular {
			plan.steps = append(plan.steps, back.copyTo(step.Draft+".undone"+keptSuffix))
		}
		if needed {
			plan.steps = append(plan.steps, back)
			gone[step.Path] = step.Before.Type == roots.Nothing
		}
	}
	if err := plan.checkUse(nil); err != nil {
		return e.CallID, nil, err
	}
	return e.CallID, plan, nil
}

// copyTo is the step that makes a copy of the file which s replaces.
func (s step) copyTo(path string) step { return step{Path: path, After: s.Before, new: s.old} }

// reverse is told which paths the steps before it will have removed.
func (s step) reverse(w *roots.Writer, gone map[string]bool) (back step, needed bool, err error) {
	changed := &roots.Error{Kind: roots.Unreadable, Path: s.Path, Reason: "it has changed again since that call; undo later calls first, or put it right by hand"}
	now, data, err := w.Inspect(s.Path, MaxFile)
	if err != nil {
		return back, false, err
	}
	if s.From != "" {
		source, _, err := w.Inspect(s.From, 0)
		if err != nil || now.Type == roots.Nothing && source.Type == s.After.Type {
			return back, false, err
		}
		if source.Type != roots.Nothing {
			changed.Path = s.From
		} else if now, err = w.Survey(s.Path, s.From); err == nil && now.Same(s.After) {
			return step{Path: s.From, From: s.Path, After: now}, true, nil
		}
		return back, false, changed
	}
	if now.Same(s.Before) {
		return back, false, nil
	} else if !now.Same(s.After) || now.Size > MaxFile {
		return back, false, changed
	}
	if now.Type == roots.Folder {
		entries, err := w.Entries(s.Path)
		if inUse := slices.ContainsFunc(entries, func(path string) bool { return !gone[path] }); inUse && s.Before.Type != roots.Nothing {
			return back, false, changed
		} else if inUse || err != nil {
			return back, false, err
		}
	}
	return step{Path: s.Path, Before: now, After: s.Before, old: data, new: s.old}, true, nil
}

func (s *Store) findEntry(callID string) (string, error) {
	entries, err := os.ReadDir(s.journal)
	if err != nil {
		return "", err
	}
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool {
		holds := slices.Contains([]phase{clearing, done, unrecorded}, phase(filepath.Ext(e.Name())))
		return !holds || callID == "" || !strings.HasPrefix(e.Name(), strings.ToLower(callID))
	})
	switch len(entries) {
	case 0:
		return "", fmt.Errorf("the journal in %s has no call %q: it changed no files, or is too old; `cofferdam audit --changes` lists the calls that did", s.journal, callID)
	case 1:
		return filepath.Join(s.journal, entries[0].Name()), nil
	}
	return "", fmt.Errorf("more than one call's ID begins with %q; give more of it", callID)
}
