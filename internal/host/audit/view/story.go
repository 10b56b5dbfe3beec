package view

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"strings"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/neutralize"
)

// Story tells all that the entries of one call say. There must be at least one.
func Story(entries []audit.Entry) string {
	var s story
	last := entries[0]
	for _, e := range entries {
		if e.Event != audit.EventAnswered {
			last = e
		}
	}
	s.fact("Call", last.CallID)
	s.fact("Tool", last.Tool)
	s.fact("Caller", last.Subject, labelled("issuer", last.Issuer), labelled("token", last.TokenID), labelled("profile", last.Profile))
	if last.Session != nil {
		s.fact("Session", last.Session.Name, number("call", last.Session.Step), labelled("ID", last.Session.ID))
	}
	arguments := last.Arguments
	for _, e := range entries {
		switch e.Event {
		case audit.EventStart:
			s.fact("Started", when(e), labelled("log", e.Log))
			arguments = e.Arguments
		case audit.EventAsked:
			s.fact("Asked", when(e), labelled("log", e.Log), e.Question)
		case audit.EventAnswered:
			for _, a := range e.Approvals {
				s.fact("Answered", when(e), labelled("log", e.Log), approval(a))
			}
		default:
			s.fact("Ended", when(e), labelled("log", e.Log), "after "+duration(e.DurationMS))
		}
	}
	switch last.Event {
	case audit.EventStart:
		s.fact("Outcome", "none on record: the call is running, or its server was killed")
	case audit.EventAsked:
		s.fact("Outcome", "none on record: no answer has come")
	case audit.EventAnswered:
	default:
		s.outcome(last.Record)
	}
	s.arguments(arguments)
	s.activity(last.Record)
	if last.Returned.Text != "" {
		s.WriteString("\nResult\n")
		s.quote(last.Returned.Text)
	}
	return s.String()
}

func approval(a audit.Approval) string {
	answer, what := "not approved", a.Host
	if a.Approved {
		answer = "approved"
	}
	if a.Kind != "" {
		what = "the " + a.Kind + " " + a.Digest
	}
	return join(answer+" "+what, labelled("question", a.QuestionID), labelled("by", a.By), labelled("token", a.ByToken), labelled("way", a.Way), a.Reason)
}

func when(e audit.Entry) string { return e.Time.Local().Format("2006-01-02 15:04:05.000 MST") }

// In a story only the labels start at the margin, and every value goes through Printable.
type story struct{ strings.Builder }

func (s *story) fact(label string, parts ...string) {
	if text := join(parts...); text != "" {
		fmt.Fprintf(s, "%-10s%s\n", label, neutralize.Printable(text))
	}
}

func (s *story) quote(text string) {
	for line := range strings.SplitSeq(strings.TrimSuffix(text, "\n"), "\n") {
		fmt.Fprintf(s, "    | %s\n", neutralize.Printable(strings.ReplaceAll(line, "\t", "    ")))
	}
}

func section[T any](s *story, title string, items []T, describe func(T) string) {
	if len(items) > 0 {
		fmt.Fprintf(s, "\n%s\n", title)
	}
	for _, item := range items {
		fmt.Fprintf(s, "  %s\n", neutralize.Printable(describe(item)))
	}
}

func (s *story) outcome(r audit.Record) {
	var exit string
	if r.ExitCode != nil {
		exit = strconv.Itoa(*r.ExitCode)
	}
	s.fact("Outcome", r.Outcome, labelled("exit code", exit), labelled("limit", r.Limit), labelled("rule", r.Rule))
	s.fact("Reason", r.Reason)
	if r.Proposed > 0 {
		s.fact("Proposed", number("paths changed in the box's copy:", r.Proposed))
	}
	if r.Isolation != "" {
		start := "started for this call"
		if r.Warm {
			start = "warm"
		}
		s.fact("Box", r.Isolation, start)
		s.fact("Peak", "memory "+units.Size(r.Peak.MemoryBytes).String(), fmt.Sprintf("CPU %d ms", r.Peak.CPUMS),
			size("disk", r.Peak.DiskBytes), number("processes", r.Peak.Processes))
	}
	var phases []string
	for _, phase := range audit.Phases() {
		if micros := r.TimingUS[phase]; micros > 0 {
			phases = append(phases, phase+" "+duration(float64(micros)/1000))
		}
	}
	s.fact("Time", phases...)
	s.fact("Returned", units.Size(r.Returned.Bytes).String(), number("images", r.Returned.Images), "SHA-256 "+r.Returned.SHA256)
}

func (s *story) arguments(raw json.RawMessage) {
	s.WriteString("\nArguments\n")
	for _, a := range parseArguments(raw) {
		name := column(a.name)
		if a.overridden {
			name += " (not used: it is given again below)"
		}
		if strings.Contains(a.value, "\n") {
			fmt.Fprintf(s, "  %s:\n", name)
			s.quote(a.value)
		} else {
			fmt.Fprintf(s, "  %s: %s\n", name, neutralize.Printable(a.value))
		}
	}
}

func (s *story) activity(r audit.Record) {
	section(s, "Alerts", r.Alerts, func(a audit.Alert) string { return a.Kind + ": " + a.Detail })
	section(s, "Approvals", r.Approvals, approval)
	section(s, "Files changed on the host", r.Changes, func(c audit.Change) string {
		return join(fmt.Sprintf("%-8s %q", Verb(c), c.Path), labelled("was", c.Before), labelled("now", c.After), labelled("mode", c.Mode))
	})
	section(s, "Commands, as the guest reports them", r.Commands, itself)
	section(s, "Files read", r.FilesRead, itself)
	section(s, "Files written, as the guest reports them", r.FilesWritten, itself)
	section(s, "Lookups", r.DNS, func(l audit.Lookup) string {
		return join(fmt.Sprintf("%-8s %s", l.Decision, l.Name), l.Type, labelled("rule", l.Rule), number("times", l.Count))
	})
	section(s, "Destinations", r.Destinations, func(d audit.Destination) string {
		where := d.Host
		if d.Port != 0 {
			where = net.JoinHostPort(d.Host, strconv.Itoa(d.Port))
		}
		return join(fmt.Sprintf("%-8s %s", d.Decision, strings.TrimSpace(d.Method+" "+cmp.Or(d.URL, where))),
			labelled("at", d.Address), number("status", d.Status), size("sent", d.BytesSent), size("received", d.BytesReceived),
			labelled("with", d.Secrets), number("times", d.Count), labelled("rule", d.Rule), d.Reason)
	})
	section(s, "Statements", r.Statements, statement)
	section(s, "Secrets used", r.SecretsUsed, itself)
}

func statement(s audit.Statement) string {
	return join(s.Database, fmt.Sprintf("rows %d", s.Rows), size("sent", s.BytesSent), size("received", s.BytesReceived),
		fmt.Sprintf("times %d", s.Count), labelled("error", s.Error)) + ": " + strings.Join(strings.Fields(s.Text), " ")
}

// Verb says what a change did.
func Verb(c audit.Change) string {
	switch {
	case c.Before == "":
		return "added"
	case c.After == "":
		return "removed"
	}
	return "changed"
}

func itself(text string) string { return text }

// join and the three after it leave out what is empty or zero.
func join(parts ...string) string {
	var kept []string
	for _, part := range parts {
		if part != "" {
			kept = append(kept, part)
		}
	}
	return strings.Join(kept, ", ")
}

func labelled(label, value string) string {
	if value == "" {
		return ""
	}
	return label + " " + value
}

func number(label string, n int) string {
	if n == 0 {
		return ""
	}
	return label + " " + strconv.Itoa(n)
}

func size(label string, n int64) string {
	if n == 0 {
		return ""
	}
	return label + " " + units.Size(n).String()
}
