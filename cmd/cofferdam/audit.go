package main

import (
	"bufio"
	"context"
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
	"cofferdam/internal/host/safejson"
)

type auditCommand struct {
	JSON bool `help:"Print JSON, one record a line."`

	List   auditList   `cmd:"" default:"withargs" help:"List calls and refused requests, oldest first. This is the default."`
	Show   auditShow   `cmd:"" help:"Tell the whole story of one call, or of one session."`
	Verify auditVerify `cmd:"" help:"Check that no record was changed, removed or reordered."`
}

func (*auditCommand) Help() string {
	return `Examples:

    cofferdam audit --follow
    cofferdam audit --subject alice --tool fetch_url --outcome denied --since 2h
    cofferdam audit --session analysis
    cofferdam audit show 1b9d6bcd
    cofferdam audit verify

"cofferdam audit list --help" gives all the filters.`
}

type auditList struct {
	Follow  bool     `short:"f" help:"Go on printing records as they are written."`
	Last    *int     `short:"n" placeholder:"N" help:"Begin with the last N records. --follow takes 20, unless --since is given."`
	Subject []string `placeholder:"S" sep:"none" help:"Only this subject. Repeatable."`
	Tool    []string `placeholder:"NAME" help:"Only this tool. Repeatable."`
	Outcome []string `placeholder:"O" enum:"ok,failed,invalid,denied,limit,busy,error,start,asked,refused,session_end,recovery,break,retention" help:"Only this outcome, or this kind of line: ${enum}. Repeatable."`
	Alerts  bool     `help:"Only calls that raised an alert."`
	Session string   `placeholder:"NAME" help:"Only the calls of sessions with this name or ID."`
	Changes bool     `help:"Only calls that changed files on the host."`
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
		Subjects: c.Subject, Tools: c.Tool, Statuses: c.Outcome, Session: c.Session,
		Alerts: c.Alerts, Changes: c.Changes, Since: c.Since.at, Until: c.Until.at,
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
	CallID  string `arg:"" name:"call-id" help:"The ID of a call or a session, or its first digits."`
	Session bool   `help:"Tell every call of the session that this call was in."`
}

func (c *auditShow) Run(parent *auditCommand, places config.Places) error {
	if c.CallID == "" {
		return errors.New("the call ID is empty; `cofferdam audit` lists them")
	}
	entries, tell, err := c.find(places.State)
	switch {
	case err != nil:
		return err
	case len(entries) == 0:
		return fmt.Errorf("the audit log of %s has no call %q; `cofferdam audit` lists them", places.State, c.CallID)
	case !parent.JSON:
		fmt.Print(tell(entries))
		return nil
	}
	for _, e := range entries {
		fmt.Printf("%s\n", e.JSON)
	}
	return nil
}

func (c *auditShow) find(home string) (_ []audit.Entry, tell func([]audit.Entry) string, _ error) {
	call, err := c.readOne(home, audit.Filter{CallID: strings.ToLower(c.CallID)}, func(e audit.Entry) string { return e.CallID })
	if err != nil || len(call) > 0 && !c.Session {
		return call, view.Story, err
	}
	id := c.CallID
	if len(call) > 0 {
		n := slices.IndexFunc(call, func(e audit.Entry) bool { return e.Session != nil && e.Session.ID != "" })
		if n < 0 {
			return nil, nil, fmt.Errorf("the call %q was in no session; leave out --session", c.CallID)
		}
		id = call[n].Session.ID
	}
	session, err := c.readOne(home, audit.Filter{SessionID: id}, func(e audit.Entry) string { return e.Session.ID })
	return session, view.Session, err
}

// readOne returns the entries that filter picks, which must all have the same ID.
func (c *auditShow) readOne(home string, filter audit.Filter, id func(audit.Entry) string) (entries []audit.Entry, err error) {
	err = audit.NewReader(home, filter).Read(func(e audit.Entry) error {
		if len(entries) > 0 && id(entries[0]) != id(e) {
			return fmt.Errorf("more than one ID begins with %q; give more of it", c.CallID)
		}
		entries = append(entries, e)
		return nil
	})
	return entries, err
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
		err = safejson.Print(os.Stdout, verdict)
	} else {
		fmt.Print(view.Verdict(verdict))
	}
	if err == nil && len(verdict.Problems) > 0 {
		return exitStatus(1)
	}
	return err
}
