//go:build linux && (amd64 || arm64)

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
	"cofferdam/internal/host/safejson"
)

type auditCommand struct {
	JSON bool     `help:"Print JSON, one record a line."`
	Dir  []string `placeholder:"DIR" sep:"none" help:"Read the log of this home, or of each home directly below it, in place of this home's. Repeatable."`

	List   auditList   `cmd:"" default:"withargs" help:"List calls and refused requests, oldest first. This is the default."`
	Show   auditShow   `cmd:"" help:"Tell the whole story of one call, or of one session."`
	Verify auditVerify `cmd:"" help:"Check that no record was changed, removed or reordered."`
}

func (*auditCommand) Help() string {
	return `Examples:

    cofferdam audit --follow
    cofferdam audit --subject alice --tool fetch_url --outcome denied --since 2h
    cofferdam audit --sent --since today
    cofferdam audit --session analysis
    cofferdam audit show 1b9d6bcd
    cofferdam audit verify

"cofferdam audit list --help" gives all the filters.`
}

func (c *auditCommand) homes(places config.Places) ([]string, error) {
	if len(c.Dir) == 0 {
		return []string{places.State}, nil
	}
	return audit.Homes(c.Dir)
}

// read has an entry name its log only with --dir. Otherwise JSON is as stored.
func (c *auditCommand) read(logs *audit.Merged, visit func(audit.Entry) error) error {
	return logs.Read(func(e audit.Entry) error {
		if len(c.Dir) == 0 {
			e.Log = ""
		} else {
			name, _ := json.Marshal(e.Log) // a string always encodes
			e.JSON = slices.Concat([]byte(`{"log":`), safejson.Escape(name), []byte(","), e.JSON[1:])
		}
		return visit(e)
	})
}

type auditList struct {
	Sent    bool     `xor:"sum" help:"Sum up what left the machine, by host: calls, methods, bytes sent and secrets used."`
	Follow  bool     `xor:"sum" short:"f" help:"Go on printing records as they are written."`
	Last    *int     `short:"n" placeholder:"N" help:"Begin with the last N records. --follow takes 20, unless --since is given."`
	Subject []string `placeholder:"S" sep:"none" help:"Only this subject. Repeatable."`
	Tool    []string `placeholder:"NAME" help:"Only this tool. Repeatable."`
	Outcome []string `placeholder:"O" enum:"ok,failed,invalid,denied,limit,busy,error,start,asked,refused,session_end,recovery,break,retention" help:"Only this outcome, or this kind of line: ${enum}. Repeatable."`
	Alerts  bool     `help:"Only calls that raised an alert."`
	Session string   `placeholder:"NAME" help:"Only the calls of sessions with this name or ID."`
	Changes bool     `help:"Only calls that changed files on the host."`
	Since   moment   `placeholder:"WHEN" help:"Only from this time on: today, yesterday, 15m, 7d, 2026-01-31, \"2026-01-31 09:00\" or RFC 3339."`
	Until   moment   `placeholder:"WHEN" help:"Only before this time."`
}

const (
	followBacklog  = 20
	followInterval = 200 * time.Millisecond
)

func (c *auditList) Run(ctx context.Context, parent *auditCommand, places config.Places) error {
	homes, err := parent.homes(places)
	if err != nil {
		return err
	}
	reader, err := c.open(homes)
	if err != nil {
		return err
	}
	if c.Sent {
		return parent.printSent(ctx, reader)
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
		if err := errors.Join(parent.read(reader, visit), list.Flush(), out.Flush()); err != nil && ctx.Err() == nil {
			return err
		}
		warnOfUnreadable(reader)
		if !c.Follow {
			if !parent.JSON && list.Empty() {
				fmt.Fprintf(os.Stderr, "No such records in the audit log of %s.\n", strings.Join(homes, ", "))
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

func warnOfUnreadable(logs *audit.Merged) {
	if n := logs.Unreadable(); n > 0 {
		fmt.Fprintf(os.Stderr, "cofferdam: passed over %d lines that are not records; run `cofferdam audit verify`\n", n)
	}
}

func (c *auditCommand) printSent(ctx context.Context, logs *audit.Merged) error {
	var sent view.Sent
	if err := logs.Read(func(e audit.Entry) error {
		sent.Add(e)
		return ctx.Err()
	}); err != nil {
		return err
	}
	warnOfUnreadable(logs)
	hosts := sent.Hosts()
	switch {
	case c.JSON:
		for _, host := range hosts {
			if err := safejson.Print(os.Stdout, host); err != nil {
				return err
			}
		}
	case len(hosts) == 0:
		fmt.Fprintln(os.Stderr, "Nothing left the machine in the calls on record.")
	default:
		fmt.Print(view.SentTable(hosts))
	}
	return nil
}

func (c *auditList) open(homes []string) (*audit.Merged, error) {
	reader := audit.NewMerged(homes, audit.Filter{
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

// A moment is a time as people type it: how long ago, or the start of a day in the local zone.
type moment struct{ at time.Time }

func (m *moment) UnmarshalText(text []byte) (err error) {
	if days := slices.Index([]string{"today", "yesterday"}, strings.ToLower(string(text))); days >= 0 {
		year, month, day := time.Now().Date()
		m.at = time.Date(year, month, day-days, 0, 0, 0, 0, time.Local)
		return nil
	}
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
	return fmt.Errorf("%q is not a time; write it like today, yesterday, 15m, 7d, 2026-01-31 or \"2026-01-31 09:00\"", text)
}

type auditVerify struct {
	PublicKey string `placeholder:"HEX" help:"Check against this key, not the home's. A copy of the log then needs no private key."`
	Anchor    string `placeholder:"HASH" help:"Also require the line with this hash, which an earlier verify printed as the head."`
}

func (c *auditVerify) Run(parent *auditCommand, places config.Places) error {
	homes, err := parent.homes(places)
	if err != nil {
		return err
	}
	if len(homes) > 1 && c.PublicKey+c.Anchor != "" {
		return errors.New("each log has its own key and head; with --public-key or --anchor, give one home as --dir")
	}
	var failed error
	intact := true
	for n, home := range homes {
		verdict, err := audit.Verify(home, audit.Trust{PublicKey: c.PublicKey, Anchor: c.Anchor})
		if err != nil {
			failed = errors.Join(failed, err)
			continue
		}
		if intact = intact && len(verdict.Problems) == 0; len(parent.Dir) > 0 {
			verdict.Log = home
		}
		if parent.JSON {
			failed = errors.Join(failed, safejson.Print(os.Stdout, verdict))
		} else {
			fmt.Print(strings.Repeat("\n", min(n, 1)), view.Verdict(verdict))
		}
	}
	if failed == nil && !intact {
		return exitStatus(1)
	}
	return failed
}
