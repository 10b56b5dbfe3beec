//go:build linux && (amd64 || arm64)

package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/config"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/questions"
	"cofferdam/internal/host/safejson"
	"cofferdam/internal/host/telemetry"
)

type approveCommand struct {
	ID string `arg:"" optional:"" name:"id" help:"The question to show and answer. Without it, those that wait are listed."`

	Yes   bool        `xor:"answer" help:"Allow it, without asking."`
	No    bool        `xor:"answer" help:"Refuse it, without asking."`
	JSON  bool        `name:"json" xor:"answer" help:"Print one JSON object for each question, and answer none."`
	URL   string      `name:"url" help:"Use the running server at this URL, with the token in --token, COFFERDAM_TOKEN or COFFERDAM_TOKEN_FILE. It needs the scope approve."`
	Token string      `placeholder:"JWT" help:"The token for --url. Other users of the machine can see a command line."`
	State stateOpener `embed:""`
}

func (*approveCommand) Help() string {
	return `A question waits for an hour. After a yes, the same call or request works once, within ten minutes.

Examples:

  cofferdam approve
  cofferdam approve 3f9c2a71d0
  cofferdam approve 3f9c2a71d0 --no --url https://mcp.example.com`
}

func (c *approveCommand) Validate() error {
	switch {
	case c.ID == "" && (c.Yes || c.No):
		return errors.New("--yes and --no need a question's ID; `cofferdam approve` lists them")
	case c.Token != "" && c.URL == "":
		return errors.New("--token is only for --url")
	}
	return nil
}

// A desk is the questions of a home, or of a running server.
type desk interface {
	List(context.Context, questions.Person) ([]questions.Question, error)
	Get(ctx context.Context, who questions.Person, id string) (questions.Question, error)
	Answer(ctx context.Context, who questions.Person, id string, yes bool) error
}

func (c *approveCommand) Run(ctx context.Context, places config.Places) (err error) {
	if c.URL != "" {
		server, err := reach(c.URL, c.Token, c.State.Shared.CAFile)
		if err != nil {
			return err
		}
		return c.attend(ctx, remoteDesk{server})
	}
	settings, err := config.Load(places, config.Flags{})
	if err != nil {
		return err
	}
	state, err := c.State.open(ctx, places)
	if err != nil {
		return err
	}
	defer state.Close()
	settings.Audit.Log = telemetry.NewLogger(os.Stderr, slog.LevelWarn)
	records, err := audit.Open(places.State, settings.Audit)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, records.Close()) }()
	if err = c.attend(ctx, state.Questions(places, records)); errors.Is(err, questions.ErrMissing) {
		return fmt.Errorf("no question %q waits in %s: it has lapsed or been used, or the server has another --home or --state", c.ID, places.State)
	}
	return err
}

func (c *approveCommand) attend(ctx context.Context, d desk) error {
	who := questions.Operator(questions.ByCommand)
	if c.ID == "" {
		waiting, err := d.List(ctx, who)
		if err != nil {
			return err
		}
		return c.list(waiting)
	}
	q, err := d.Get(ctx, who, c.ID)
	if err != nil {
		return err
	}
	if c.JSON {
		return c.list([]questions.Question{q})
	}
	asks := !c.Yes && !c.No && term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd()))
	if err := showQuestion(ctx, q, asks); err != nil {
		return err
	}
	yes, answered := c.Yes, c.Yes || c.No
	if asks {
		fmt.Printf("\n%s\n", neutralize.Printable(q.Headline))
		yes, answered = askYesOrNo(ctx)
	}
	if !answered {
		fmt.Fprintln(os.Stderr, "\nNot answered: the question is still waiting. Answer it in a terminal, or add --yes or --no.")
		return nil
	}
	if err := d.Answer(ctx, who, q.ID, yes); err != nil {
		return err
	}
	if yes {
		fmt.Printf("\nApproved. Tell the agent to try again: it works once, within %v.\n", units.Duration(questions.AnswerLife))
	} else {
		fmt.Println("\nRefused. The agent is told so if it tries again.")
	}
	return nil
}

func (c *approveCommand) list(waiting []questions.Question) error {
	if len(waiting) == 0 && !c.JSON {
		fmt.Println("No question is waiting.")
	}
	for _, q := range waiting {
		if c.JSON {
			if err := safejson.Print(os.Stdout, q); err != nil {
				return err
			}
			continue
		}
		for _, line := range []string{
			fmt.Sprintf("%s  %s, %s, at %s", q.ID, q.Subject, q.Tool, q.Asked.Local().Format(time.TimeOnly)), "  " + q.Headline, "  " + q.Size,
		} {
			fmt.Println(strings.TrimRight(neutralize.Printable(line), " "))
		}
	}
	return nil
}
