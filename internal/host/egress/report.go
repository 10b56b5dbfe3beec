package egress

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/egress/hosts"
)

// What one call can put on record. Past maxDetailed, requests are counted by
// host, and past maxEntries, together. Each decision has room of its own, so that
// a flood of denials cannot hide what was allowed.
const (
	maxDetailed = 200
	maxEntries  = 500
	maxRemarks  = 10
	maxText     = 1024
)

// others stands for the hosts and names that did not fit.
const others = "(others)"

// A Report is what a session did. No secret's value is in it, but its strings
// may quote a guest or a server.
type Report struct {
	Destinations []audit.Destination
	Lookups      []audit.Lookup
	SecretsUsed  []string
	Alerts       []audit.Alert
	// Denials are the first few distinct ones, and MoreDenials counts the rest.
	Denials     []*Denial
	MoreDenials int
	// Notes explain what code cannot see the cause of, such as an upstream
	// certificate that failed, or a placeholder that was not swapped.
	Notes []string
}

// Report returns what has happened. Call it once Fetch and Serve have returned.
func (s *Session) Report() Report {
	s.ledger.mu.Lock()
	defer s.ledger.mu.Unlock()
	return s.ledger.report
}

// A ledger builds a Report of bounded size, whatever the guest does.
type ledger struct {
	scrub func(string) string
	log   *slog.Logger

	mu      sync.Mutex
	report  Report
	alerted []string
	names   map[string]bool
}

func (l *ledger) text(untrusted string) string {
	text := l.scrub(untrusted)
	if len(text) > maxText {
		text = text[:maxText] + "…"
	}
	return strings.ToValidUTF8(text, "\ufffd")
}

// exchange records a request that ended with err.
func (l *ledger) exchange(x *exchange, err error) {
	used := x.meter.used()
	d := audit.Destination{
		Host: x.target.Host, Port: int(x.target.Port), Method: l.text(x.method), URL: l.text(x.url.String()),
		Decision: audit.Allowed, Status: x.status, BytesSent: used.sent, BytesReceived: used.received,
	}
	if x.rule != nil {
		d.Rule = x.rule.name
	}
	if d.Address = x.address; d.Address == "" {
		d.BytesSent = 0 // it was charged for, but there was nowhere to send it
	}
	if err != nil {
		d.Reason = l.text(err.Error())
	}
	denial, _ := errors.AsType[*Denial](err)
	l.destination(d, denial)
}

// refuse records a connection that was denied before it made a request.
func (l *ledger) refuse(t hosts.Target, denial *Denial) {
	l.destination(audit.Destination{Host: t.Host, Port: int(t.Port)}, denial)
}

func (l *ledger) destination(d audit.Destination, denial *Denial) {
	d.Host = l.text(d.Host)
	if denial != nil {
		d.Decision, d.Rule, d.Reason = audit.Denied, denial.Rule, l.text(denial.Reason)
		l.denied(denial)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	list, listed := l.report.Destinations, 0
	for i := range list {
		if list[i].Decision == d.Decision {
			listed++
		}
	}
	if listed >= maxDetailed {
		d.Method, d.URL, d.Status, d.Reason = "", "", 0, ""
	}
	if listed >= maxEntries {
		d.Host, d.Port, d.Address, d.Rule = others, 0, "", others
	}
	for i := range list {
		e := &list[i]
		like := d
		like.BytesSent, like.BytesReceived, like.Count = e.BytesSent, e.BytesReceived, e.Count
		if like == *e {
			e.Count, e.BytesSent, e.BytesReceived = max(e.Count, 1)+1, e.BytesSent+d.BytesSent, e.BytesReceived+d.BytesReceived
			return
		}
	}
	l.report.Destinations = append(l.report.Destinations, d)
	l.log.Debug("egress", "host", d.Host, "port", d.Port, "decision", d.Decision, "rule", d.Rule)
}

func (l *ledger) denied(denial *Denial) {
	d := Denial{Target: l.text(denial.Target), Rule: denial.Rule, Reason: l.text(denial.Reason), Cure: l.text(denial.Cure), Ask: denial.Ask}
	switch d.Rule {
	case ruleForbidden, rulePrivate, ruleFronting, ruleNotHTTP:
		l.alert(audit.AlertEgress, d.Rule, d.Target+": "+d.Reason)
	case ruleNames:
		l.alert(audit.AlertDNS, d.Rule, d.Target+": "+d.Reason)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case slices.ContainsFunc(l.report.Denials, func(known *Denial) bool { return *known == d }):
	case len(l.report.Denials) < maxRemarks:
		l.report.Denials = append(l.report.Denials, &d)
	default:
		l.report.MoreDenials++
	}
}

// lookup records a guest's query, and returns how many distinct names it has asked for.
func (l *ledger) lookup(entry audit.Lookup) int {
	entry.Name, entry.Type = l.text(entry.Name), fmt.Sprintf("%.10s", l.text(entry.Type))
	l.mu.Lock()
	defer l.mu.Unlock()
	list := l.report.Lookups
	// The rules bound the names that are allowed, but not the types asked for.
	switch {
	case len(list) < maxEntries:
	case entry.Decision == audit.Allowed:
		entry.Type = ""
	default:
		entry = audit.Lookup{Name: others, Decision: entry.Decision}
	}
	if l.names == nil {
		l.names = map[string]bool{}
	}
	l.names[entry.Name] = true
	i := slices.IndexFunc(list, func(known audit.Lookup) bool {
		known.Count = 0
		return known == entry
	})
	if i < 0 {
		l.report.Lookups = append(l.report.Lookups, entry)
	} else {
		list[i].Count = max(list[i].Count, 1) + 1
	}
	return len(l.names)
}

// alert raises one alert for each key.
func (l *ledger) alert(kind, key, detail string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Contains(l.alerted, key) {
		l.alerted = append(l.alerted, key)
		l.report.Alerts = append(l.report.Alerts, audit.Alert{Kind: kind, Detail: l.text(detail)})
	}
}

func (l *ledger) note(text string) {
	text = l.text(text)
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.report.Notes) < maxRemarks && !slices.Contains(l.report.Notes, text) {
		l.report.Notes = append(l.report.Notes, text)
	}
}

func (l *ledger) secretUsed(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Contains(l.report.SecretsUsed, name) {
		l.report.SecretsUsed = append(l.report.SecretsUsed, name)
	}
}
