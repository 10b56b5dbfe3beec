package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/audit/view"
	"cofferdam/internal/host/config"
)

type auditCommand struct {
	JSON bool `help:"Print JSON, one record a line."`

	List   auditList   `cmd:"" default:"withargs" help:"List calls and refused requests, oldest first. This is the default."`
	Show   auditShow   `cmd:"" help:"Tell one call's whole story."`
	Verify auditVerify `cmd:"" help:"Check that no record was changed, removed or reordered."`
}

func (*auditCommand) Help() string {
	return `Examples:

    cofferdam audit --follow
    cofferdam audit --subject alice --tool fetch_url --outcome denied --since 2h
    cofferdam audit show 1b9d6bcd
    cofferdam audit verify

"cofferdam audit list --help" gives all the filters.`
}

type auditList struct {
	Follow  bool     `short:"f" help:"Go on printing records as they are written."`
	Last    *int     `short:"n" placeholder:"N" help:"Begin with the last N records. --follow takes 20, unless --since is given."`
	Subject []string `placeholder:"S" sep:"none" help:"Only this subject. Repeatable."`
	Tool    []string `placeholder:"NAME" help:"Only this tool. Repeatable."`
	Outcome []string `placeholder:"O" enum:"ok,failed,invalid,denied,limit,busy,error,start,asked,refused,recovery,break,retention" help:"Only this outcome, or this kind of line: ${enum}. Repeatable."`
	Alerts  bool     `help:"Only calls that raised an alert."`
	Since   moment   `placeholder:"WHEN" help:"Only from this time on: 15m, 7d, 2026-01-31, \"2026-01-31 09:00\" or RFC 3339."`
	Until   moment   `placeholder:"WHEN" help:"Only before this time."`
}

const (
	followBacklog  = 20
	followInterval = 200 * time.Millisecond
)

func (c *auditList) Run(ctx context.Context, parent *auditCommand, places config.Places) error {
	reader, err := c.open(places.State)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(os.Stdout)
	list := view.NewList(out, term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == "")
	visit := func(e audit.Entry) error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if !parent.JSON {
			return list.Add(e)
		}
		_, err := fmt.Fprintf(out, "%s\n", e.JSON)
		return err
	}
	for {
		if err := errors.Join(reader.Read(visit), list.Flush(), out.Flush()); err != nil && ctx.Err() == nil {
			return err
		}
		if reader.Unreadable > 0 {
			fmt.Fprintf(os.Stderr, "cofferdam: passed over %d lines that are not records; run `cofferdam audit verify`\n", reader.Unreadable)
			reader.Unreadable = 0
		}
		if !c.Follow {
			if !parent.JSON && list.Empty() {
				fmt.Fprintf(os.Stderr, "No such records in the audit log of %s.\n", places.State)
			}
			return nil
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(followInterval):
		}
	}
}

func (c *auditList) open(home string) (*audit.Reader, error) {
	reader := audit.NewReader(home, audit.Filter{
		Subjects: c.Subject, Tools: c.Tool, Statuses: c.Outcome, Alerts: c.Alerts, Since: c.Since.at, Until: c.Until.at,
	})
	switch {
	case c.Last != nil:
		return reader, reader.SkipToLast(max(0, *c.Last))
	case c.Follow && c.Since.at.IsZero():
		return reader, reader.SkipToLast(followBacklog)
	}
	return reader, nil
}

// A moment is a time as people type it: how long ago, or a date in the local zone.
type moment struct{ at time.Time }

func (m *moment) UnmarshalText(text []byte) (err error) {
	var ago units.Duration
	if ago.UnmarshalText(text) == nil {
		m.at = time.Now().Add(-time.Duration(ago))
		return nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if m.at, err = time.ParseInLocation(layout, strings.Replace(string(text), " ", "T", 1), time.Local); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%q is not a time; write it like 15m, 7d, 2026-01-31 or \"2026-01-31 09:00\"", text)
}

type auditShow struct {
	CallID string `arg:"" name:"call-id" help:"The call's ID, or its first digits."`
}

func (c *auditShow) Run(parent *auditCommand, places config.Places) error {
	if c.CallID == "" {
		return errors.New("the call ID is empty; `cofferdam audit` lists them")
	}
	var entries []audit.Entry
	err := audit.NewReader(places.State, audit.Filter{CallID: strings.ToLower(c.CallID)}).Read(func(e audit.Entry) error {
		if slices.ContainsFunc(entries, func(other audit.Entry) bool { return other.CallID != e.CallID }) {
			return fmt.Errorf("more than one call's ID begins with %q; give more of it", c.CallID)
		}
		entries = append(entries, e)
		return nil
	})
	switch {
	case err != nil:
		return err
	case len(entries) == 0:
		return fmt.Errorf("the audit log of %s has no call %q; `cofferdam audit` lists them", places.State, c.CallID)
	case !parent.JSON:
		fmt.Print(view.Story(entries))
		return nil
	}
	for _, e := range entries {
		fmt.Printf("%s\n", e.JSON)
	}
	return nil
}

type auditVerify struct {
	PublicKey string `placeholder:"HEX" help:"Check against this key, not the home's. A copy of the log then needs no private key."`
	Anchor    string `placeholder:"HASH" help:"Also require the line with this hash, which an earlier verify printed as the head."`
}

func (c *auditVerify) Run(parent *auditCommand, places config.Places) error {
	verdict, err := audit.Verify(places.State, audit.Trust{PublicKey: c.PublicKey, Anchor: c.Anchor})
	if err != nil {
		return err
	}
	if parent.JSON {
		err = json.NewEncoder(os.Stdout).Encode(verdict)
	} else {
		fmt.Print(view.Verdict(verdict))
	}
	if err == nil && len(verdict.Problems) > 0 {
		return exitStatus(1)
	}
	return err
}
