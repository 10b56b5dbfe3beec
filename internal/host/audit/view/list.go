// Package view prints the audit log for people. It trusts nothing in an entry:
// no text in one can start a line, pass for a column or drive the terminal.
package view

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/neutralize"
)

// A List prints one line for each entry, with times in the local zone.
type List struct {
	out    io.Writer
	colour bool
	rows   int
	// started holds back the starts of calls, which their ends say more about.
	started map[string]audit.Entry
}

// NewList writes to out, in colour if asked.
func NewList(out io.Writer, colour bool) *List {
	return &List{out: out, colour: colour, started: map[string]audit.Entry{}}
}

// Add takes the next entry.
func (l *List) Add(e audit.Entry) error {
	if e.Event == audit.EventStart {
		l.started[e.CallID] = e
		return nil
	}
	if aside(e) == "" {
		delete(l.started, e.CallID)
	}
	return l.print(e)
}

// aside words a line that does not stop its call: an answer, or a question about a request.
func aside(e audit.Entry) string {
	switch {
	case e.Event == audit.EventAnswered && len(e.Approvals) > 0:
		a := e.Approvals[0]
		return map[bool]string{true: "yes", false: "no"}[a.Approved] + " to question " + a.QuestionID + ", from " + a.By
	case e.Event == audit.EventAsked && string(e.Arguments) == "null":
		headline, _, _ := strings.Cut(e.Question, "\n")
		return headline
	}
	return ""
}

// Flush prints the calls that have started and not ended: they are running, or
// their server was killed.
func (l *List) Flush() error {
	defer clear(l.started)
	for _, e := range slices.SortedFunc(maps.Values(l.started), func(a, b audit.Entry) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Seq, b.Seq)) }) {
		if err := l.print(e); err != nil {
			return err
		}
	}
	return nil
}

// Empty says that nothing has been printed.
func (l *List) Empty() bool { return l.rows == 0 }

const (
	rowFormat = "%-19s  %-8s  %-12s  %-10s  %s  %7s  %s\n"
	idLength  = 8
	maxColumn = 40
	maxDetail = 80
)

func (l *List) print(e audit.Entry) error {
	if l.rows++; l.rows == 1 {
		if _, err := fmt.Fprintf(l.out, rowFormat, "TIME", "CALL", "SUBJECT", "TOOL", "OUTCOME  ", "TOOK", logColumn(e, "LOG")+"WHAT"); err != nil {
			return err
		}
	}
	took := "-"
	if e.Event == audit.EventCall {
		took = duration(e.DurationMS)
	}
	_, err := fmt.Fprintf(l.out, rowFormat, e.Time.Local().Format(time.DateTime), column(e.CallID[:min(idLength, len(e.CallID))]),
		column(e.Subject), column(e.Tool), l.paint(e.Status()), took, logColumn(e, e.Log)+detail(e))
	return err
}

// logColumn is there only for entries that name their log.
func logColumn(e audit.Entry, text string) string {
	if e.Log == "" {
		return ""
	}
	// Homes differ at their ends.
	return fmt.Sprintf("%-12s  ", column(strings.ToValidUTF8(text[max(0, len(text)-maxColumn):], "")))
}

func column(value string) string { return oneColumn(shorten(neutralize.Printable(value), maxColumn)) }

// oneColumn quotes a value with spaces, which could otherwise pass for the next columns.
func oneColumn(shown string) string {
	if len(strings.Fields("|"+shown+"|")) > 1 {
		return strconv.Quote(shown)
	}
	return cmp.Or(shown, "-")
}

func (l *List) paint(status string) string {
	const red, green, yellow = "31", "32", "33"
	if status == string(audit.EventSessionEnd) {
		status = "ended" // to fit the column
	}
	padded, colour := fmt.Sprintf("%-9s", column(status)), yellow
	switch status {
	case "ok":
		colour = green
	case "denied", "limit", "error", string(audit.EventRefused), string(audit.EventBreak):
		colour = red
	}
	if !l.colour {
		return padded
	}
	return "\x1b[" + colour + "m" + padded + "\x1b[0m"
}

// detail puts the server's remarks first, where no argument can push them out of sight.
func detail(e audit.Entry) string {
	if text := aside(e); text != "" {
		return shorten(neutralize.Printable(text), maxDetail)
	}
	var remarks []string
	if e.Limit != "" {
		remarks = append(remarks, e.Limit+" limit")
	} else if e.ExitCode != nil && *e.ExitCode != 0 {
		remarks = append(remarks, fmt.Sprintf("exit %d", *e.ExitCode))
	}
	if e.Outcome == "denied" && e.Rule != "" {
		remarks = append(remarks, e.Rule)
	}
	for _, alert := range e.Alerts {
		if remark := "alert: " + alert.Kind; alert.Kind != audit.AlertLimit && !slices.Contains(remarks, remark) {
			remarks = append(remarks, remark)
		}
	}
	if e.Kind != "" {
		remarks = append(remarks, strings.TrimSuffix(e.Kind+" from "+e.Remote, " from "))
	}
	if e.Suppressed > 0 {
		remarks = append(remarks, fmt.Sprintf("%d more not listed", e.Suppressed))
	}
	what := neutralize.Printable(e.Reason)
	if e.CallID != "" {
		var repeated bool
		if what, repeated = MainArgument(e.Arguments); repeated {
			remarks = append(remarks, "repeated argument")
		}
	}
	if len(e.Changes) > 0 {
		remarks = append(remarks, fmt.Sprintf("%d changed", len(e.Changes)))
	}
	if e.Session != nil {
		remarks = append(remarks, "session "+strconv.Quote(shorten(e.Session.Name, maxColumn))+number(" call", e.Session.Step))
	}
	if len(remarks) == 0 {
		return what
	}
	return "[" + neutralize.Printable(strings.Join(remarks, ", ")) + "] " + what
}

func shorten(s string, maxChars int) string {
	for i := range s {
		if maxChars--; maxChars < 0 {
			return s[:i] + "…"
		}
	}
	return s
}

func duration(ms float64) string {
	switch {
	case ms < 10:
		return fmt.Sprintf("%.1f ms", ms)
	case ms < 1000:
		return fmt.Sprintf("%.0f ms", ms)
	}
	return fmt.Sprintf("%.1f s", ms/1000)
}
