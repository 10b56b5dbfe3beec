//go:build linux && (amd64 || arm64)

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"cofferdam/internal/host/config"
	"cofferdam/internal/host/neutralize"
)

type trifectaCommand struct {
	State stateOpener `embed:""`

	Reset trifectaResetCommand `cmd:"" help:"Forget that a subject has read private data, and the hosts approved for it."`
}

type trifectaResetCommand struct {
	Subject *string `placeholder:"S" help:"The subject to forget. The default is all of them."`
}

func (*trifectaResetCommand) Help() string {
	return `Running servers see it at once. Start a new conversation first: the model in the old one still holds what it read.

Example:

  cofferdam trifecta reset --subject alice`
}

func (r *trifectaResetCommand) Run(ctx context.Context, parent *trifectaCommand, places config.Places) error {
	var subject string
	if r.Subject != nil {
		// An unset shell variable must not stand for everyone.
		if subject = *r.Subject; subject == "" {
			return errors.New("--subject is empty; name one, or leave it out to forget them all")
		}
	}
	kept, err := parent.State.open(ctx, places)
	if err != nil {
		return err
	}
	defer kept.Close()
	forgotten, err := kept.Marks.Reset(ctx, subject)
	for _, f := range forgotten {
		if f.Damaged == "" {
			fmt.Printf("Forgot the private reads and approvals of %s.\n", neutralize.Printable(f.Subject))
		} else {
			fmt.Printf("Removed a damaged record, which had closed the open web to %s: %s\n",
				neutralize.Printable(cmp.Or(f.Subject, "its subject")), neutralize.Printable(f.Damaged))
		}
	}
	if err == nil && len(forgotten) == 0 {
		fmt.Println("There was nothing to forget.")
	}
	return err
}
