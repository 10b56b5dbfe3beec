package main

import (
	"errors"
	"fmt"
	"time"

	"cofferdam/internal/host/config"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/policy"
)

type trifectaCommand struct {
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

func (r *trifectaResetCommand) Run(places config.Places) error {
	var subject string
	if r.Subject != nil {
		// An unset shell variable must not stand for everyone.
		if subject = *r.Subject; subject == "" {
			return errors.New("--subject is empty; name one, or leave it out to forget them all")
		}
	}
	forgotten, err := policy.NewLedger(places.State, time.Now).Reset(subject)
	for _, subject := range forgotten {
		fmt.Printf("Forgot the private reads and approvals of %s.\n", neutralize.Printable(subject))
	}
	if err == nil && len(forgotten) == 0 {
		fmt.Println("There was nothing to forget.")
	}
	return err
}
