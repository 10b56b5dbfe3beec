//go:build linux && (amd64 || arm64)

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/google/uuid"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/branches"
	"cofferdam/internal/host/config"
	"cofferdam/internal/host/telemetry"
	"cofferdam/internal/host/writes"
)

type undoCommand struct {
	CallID string `arg:"" name:"call-id" help:"The ID of the call that changed the files, or its first digits."`
}

func (*undoCommand) Help() string {
	return `It puts back all that the call changed or nothing, and refuses if a file has changed again since. A branch that the call made is removed, and one that it moved is moved back, unless it has moved since or is checked out. An undo is on record as a call of its own, and can itself be undone.

Examples:

  cofferdam audit --changes
  cofferdam undo 1b9d6bcd`
}

func (c *undoCommand) Run(ctx context.Context, places config.Places) (err error) {
	settings, err := config.Load(places, config.Flags{})
	if err != nil {
		return err
	}
	log := telemetry.NewLogger(os.Stderr, slog.LevelWarn)
	settings.Audit.Log = log
	records, err := audit.Open(places.State, settings.Audit)
	if err != nil {
		return fmt.Errorf("nothing was put back, since it cannot be put on record: %w", err)
	}
	defer func() { err = errors.Join(err, records.Close()) }()
	store := writes.Open(places.State, time.Now, log, records.Finish)
	undone, plan, err := store.Reverse(ctx, c.CallID)
	journal := branches.JournalIn(places.State)
	switch moved, move, findErr := journal.Find(c.CallID); {
	case findErr != nil:
		err = findErr
	case moved != "" && undone != "":
		err = fmt.Errorf("more than one call's ID begins with %q; give more of it", c.CallID)
	case moved != "":
		return undoBranch(ctx, records, journal, moved, move)
	}
	if err != nil {
		return fmt.Errorf("nothing was put back: %w", err)
	}
	if plan.Len() == 0 {
		fmt.Printf("Nothing to put back: the files are as they were before call %s.\n", undone)
		return nil
	}

	record, err := startUndo(ctx, records, undone)
	if err != nil {
		return err
	}
	began := time.Now()
	failure := store.Apply(ctx, record.CallID, plan)
	record.DurationMS = float64(time.Since(began).Microseconds()) / 1000
	record.Outcome, record.Changes = "ok", plan.Outcome.Changes
	for _, v := range plan.Outcome.SetAside {
		fmt.Printf("The other version of %q is set aside as %q.\n", v.Path, v.Kept)
	}
	switch stuck := plan.Outcome.Stuck; {
	case failure == nil:
		for _, line := range plan.Summary() {
			fmt.Println(line)
		}
		fmt.Printf("Put back what call %s changed. To take this back: cofferdam undo %s\n", undone, record.CallID)
	case len(stuck) > 0:
		failure = fmt.Errorf("undo %s failed part of the way, and has left %q changed: %w", record.CallID, stuck, failure)
	default:
		failure = fmt.Errorf("nothing was put back: %w", failure)
	}
	if failure != nil {
		record.Outcome, record.Reason = "failed", failure.Error()
	}
	if err = records.Finish(record); err != nil && plan.Outcome.Undoable {
		store.Unrecorded(record.CallID)
	}
	return errors.Join(failure, err)
}

// startUndo puts an undo on record, as a call of its own.
func startUndo(ctx context.Context, records *audit.Log, undone string) (audit.Record, error) {
	arguments, _ := json.Marshal(map[string]string{"call_id": undone}) // only strings
	record := audit.Record{Call: audit.Call{CallID: uuid.NewString(), Subject: "operator", Tool: "undo", Arguments: arguments}}
	if err := records.Started(ctx, record.Call); err != nil {
		return record, fmt.Errorf("nothing was put back, since it cannot be put on record: %w", err)
	}
	return record, nil
}
