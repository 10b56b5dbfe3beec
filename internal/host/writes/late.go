package writes

import (
	"encoding/json"
	"slices"

	"github.com/google/uuid"

	"cofferdam/internal/host/audit"
)

// Unrecorded says that a call's changes could not be put on record. They will be
// before the next change, or at the next start.
func (s *Store) Unrecorded(callID string) {
	if err := s.enter(&entry{CallID: callID, phase: done}, unrecorded); err != nil {
		s.log.Error("a change to files is in the journal, but not on record", "call_id", callID, "error", err)
	}
}

// recordLate puts on record what has become of a call that could not say so itself.
func (s *Store) recordLate(e *entry, what string, changes []audit.Change) error {
	s.log.Warn(what, "call_id", e.CallID)
	arguments, _ := json.Marshal(map[string]string{"call_id": e.CallID}) // strings
	return s.record(audit.Record{
		Call:    audit.Call{CallID: uuid.NewString(), Subject: "operator", Tool: "recover", Arguments: arguments},
		Outcome: "ok", Reason: what, Changes: changes,
	})
}

// putBack returns the reverse of each step that stood before, and no longer does.
func putBack(before, after []step) (reversed []step) {
	for _, s := range before {
		switch {
		case slices.ContainsFunc(after, func(other step) bool { return other.Path == s.Path }):
		case s.From != "":
			reversed = append(reversed, step{Path: s.From, From: s.Path, After: s.After})
		default:
			reversed = append(reversed, step{Path: s.Path, Before: s.After, After: s.Before})
		}
	}
	return reversed
}
