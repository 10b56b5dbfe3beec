//go:build linux && (amd64 || arm64)

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"cofferdam/internal/host/config"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/safejson"
	"cofferdam/internal/host/state"
)

// dismissalTime is many times what a running server takes to notice.
const dismissalTime = 10 * time.Second

type sessionCommand struct {
	State stateOpener `embed:""`

	List sessionListCommand `cmd:"" help:"List the sessions of the servers that run on this home or state."`
	End  sessionEndCommand  `cmd:"" help:"End sessions, and destroy their boxes."`
}

type sessionListCommand struct {
	Subject string `placeholder:"S" help:"Only this subject's."`
	JSON    bool   `name:"json" help:"Print one JSON object for each."`
}

func (c *sessionListCommand) Run(ctx context.Context, parent *sessionCommand, places config.Places) error {
	kept, err := parent.State.open(ctx, places)
	if err != nil {
		return err
	}
	defer kept.Close()
	live, err := liveSessions(ctx, kept.Sessions, c.Subject, "")
	switch {
	case err != nil:
		return err
	case c.JSON:
		for _, s := range live {
			if err := safejson.Print(os.Stdout, s); err != nil {
				return err
			}
		}
		return nil
	case len(live) == 0:
		fmt.Println("There are no sessions.")
		return nil
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tSUBJECT\tCALLS\tSTARTED\tLAST CALL\tPRIVATE\tID")
	for _, s := range live {
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\t%t\t%s\n", neutralize.Printable(s.Name), neutralize.Printable(s.Subject), s.Calls,
			s.Started.Local().Format(time.DateTime), s.LastCall.Local().Format(time.DateTime), s.Private, neutralize.Printable(s.ID))
	}
	return table.Flush()
}

type sessionEndCommand struct {
	Name    *string `arg:"" optional:"" help:"The name of the sessions to end. The default is all of them."`
	Subject *string `placeholder:"S" help:"Only this subject's."`
}

func (*sessionEndCommand) Help() string {
	return `A call under way is stopped. The next call to the name gets a new session, and is told why.

Examples:

  cofferdam session end analysis --subject alice
  cofferdam session end --subject alice`
}

func (c *sessionEndCommand) Run(ctx context.Context, parent *sessionCommand, places config.Places) error {
	subject, name := *cmp.Or(c.Subject, new("")), *cmp.Or(c.Name, new(""))
	// An unset shell variable must not stand for everyone.
	if c.Subject != nil && subject == "" || c.Name != nil && name == "" {
		return errors.New("the name or the subject is empty; give one, or leave it out to mean all of them")
	}
	kept, err := parent.State.open(ctx, places)
	if err != nil {
		return err
	}
	defer kept.Close()
	records := kept.Sessions
	left, err := liveSessions(ctx, records, subject, name)
	switch {
	case err != nil:
		return err
	case len(left) == 0 && name != "":
		return errors.New("there is no such session; `cofferdam session list` shows those that there are")
	case len(left) == 0:
		fmt.Println("There are no sessions to end.")
	}
	for _, s := range left {
		if err := records.Dismiss(ctx, s); err != nil {
			return err
		}
	}
	return awaitEnds(ctx, records, subject, left)
}

func awaitEnds(ctx context.Context, records state.Sessions, subject string, left []state.Session) error {
	for deadline := time.Now().Add(dismissalTime); len(left) > 0; time.Sleep(50 * time.Millisecond) {
		live, err := liveSessions(ctx, records, subject, "")
		if err != nil {
			return err
		}
		left = slices.DeleteFunc(left, func(s state.Session) bool {
			gone := !slices.ContainsFunc(live, func(other state.Session) bool { return other.ID == s.ID })
			if gone {
				fmt.Printf("Ended the session %s of %s.\n", neutralize.Printable(s.Name), neutralize.Printable(s.Subject))
			}
			return gone
		})
		if len(left) > 0 && time.Now().After(deadline) {
			return fmt.Errorf("%d sessions have yet to end; their server is stopped or stuck, and will end them before it runs anything else in them", len(left))
		}
	}
	return nil
}

// liveSessions takes an empty subject or name for any.
func liveSessions(ctx context.Context, records state.Sessions, subject, name string) ([]state.Session, error) {
	all, err := records.List(ctx, subject)
	return slices.DeleteFunc(all, func(s state.Session) bool { return s.Ended != "" || name != "" && s.Name != name }), err
}
