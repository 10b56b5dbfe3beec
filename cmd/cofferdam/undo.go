//go:build linux && (amd64 || arm64)

package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/config"
	"cofferdam/internal/host/telemetry"
	"cofferdam/internal/host/writes"
)

type undoCommand struct {
	CallID string `arg:"" name:"call-id" help:"The ID of the call that changed the files, or its first digits."`
}

func (*undoCommand) Help() string {
	return `It puts back all that the call changed or nothing, and refuses if a file has changed again since. An undo is on record as a call of its own, and can itself be undone.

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
	undo, err := writes.Open(places.State, time.Now, log, records.Finish).Undo(ctx, records, audit.Call{Subject: "operator"}, c.CallID)
	for _, v := range undo.SetAside {
		fmt.Printf("The other version of %q is set aside as %q.\n", v.Path, v.Kept)
	}
	for _, line := range undo.Summary {
		fmt.Println(line)
	}
	if len(undo.Summary) > 0 {
		fmt.Printf("Put back what call %s changed. To take this back: cofferdam undo %s\n", undo.Of, undo.CallID)
	} else if err == nil {
		fmt.Printf("Nothing to put back: the files are as they were before call %s.\n", undo.Of)
	}
	return err
}
