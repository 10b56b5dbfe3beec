//go:build linux && (amd64 || arm64)

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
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
	journal := branches.JournalIn(places.State)
	switch moved, move, err := journal.Find(c.CallID); {
	case err != nil:
		return fmt.Errorf("nothing was put back: %w", err)
	case moved != "" && store.Holds(c.CallID):
		return fmt.Errorf("nothing was put back: more than one call's ID begins with %q; give more of it", c.CallID)
	case moved != "":
		return undoBranch(ctx, records, journal, moved, move)
	}

	undo, err := store.Undo(ctx, records, audit.Call{Subject: "operator"}, c.CallID)
	for _, v := range undo.SetAside {
		fmt.Printf("The other version of %q is set aside as %q.\n", v.Path, v.Kept)
	}
	switch {
	case undo.Summary != nil:
		fmt.Println(strings.Join(undo.Summary, "\n"))
		fmt.Printf("Put back what call %s changed. To take this back: cofferdam undo %s\n", undo.Of, undo.CallID)
	case err == nil:
		fmt.Printf("Nothing to put back: the files are as they were before call %s.\n", undo.Of)
	}
	return err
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
