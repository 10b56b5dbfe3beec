//go:build linux && (amd64 || arm64)

package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/branches"
)

// undoBranch takes back the move of a branch, on record.
func undoBranch(ctx context.Context, records *audit.Log, journal branches.Journal, undone string, move branches.Move) error {
	record, err := startUndo(ctx, records, undone)
	if err != nil {
		return err
	}
	began := time.Now()
	back, failure := journal.Undo(ctx, record.CallID, move)
	record.Outcome, record.DurationMS = "ok", float64(time.Since(began).Microseconds())/1000
	switch {
	case failure != nil:
		failure = fmt.Errorf("nothing was put back: %w", failure)
		record.Outcome, record.Reason = "failed", failure.Error()
	case back == nil:
		fmt.Printf("Nothing to put back: the branch %q is as it was before call %s.\n", move.Branch, undone)
	default:
		did := fmt.Sprintf("Put the branch %q back at %.12s", back.Branch, back.New)
		if back.New == "" {
			did = fmt.Sprintf("Removed the branch %q", back.Branch)
		}
		record.Changes = []audit.Change{back.Change()}
		fmt.Printf("%s, in %q. To take this back: cofferdam undo %s\n", did, back.Folder, record.CallID)
	}
	return errors.Join(failure, records.Finish(record))
}
