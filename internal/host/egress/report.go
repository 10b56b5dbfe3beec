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

// Traffic is what a call did. No secret's value is in it, but its strings
// may quote a guest or a server.
type Traffic struct {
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
func (c *Call) Report() Traffic {
	c.record.mu.Lock()
	defer c.record.mu.Unlock()
	return c.record.report
}

// A recorder builds Traffic of bounded size, whatever the guest does.
type recorder struct {
	scrub func(string) string
	log   *slog.Logger

	mu      sync.Mutex
	report  Traffic
	alerted []string
	names   map[string]bool
}

func (r *recorder) text(untrusted string) string {
	text := r.scrub(untrusted)
	if len(text) > maxText {
		text = text[:maxText] + "…"
	}
	return strings.ToValidUTF8(text, "\ufffd")
}

// request records a request that ended with err.
func (r *recorder) request(x *request, err error) {
	used := x.meter.used()
	d := audit.Destination{
		Host: x.target.Host, Port: int(x.target.Port), Method: r.text(x.method), URL: r.text(x.url.String()),
		Decision: audit.Allowed, Status: x.status, BytesSent: used.sent, BytesReceived: used.received,
		Secrets: strings.Join(slices.Compact(slices.Clone(x.secrets)), " "),
	}
	if x.rule != nil {
		d.Rule = x.rule.name
	}
	if d.Address = x.address; d.Address == "" {
		d.BytesSent = 0 // it was charged for, but there was nowhere to send it
	}
	if err != nil {
		d.Reason = r.text(err.Error())
	}
	denial, _ := errors.AsType[*Denial](err)
	r.destination(d, denial)
}

// refuse records a connection that was denied before it made a request.
func (r *recorder) refuse(t hosts.Target, denial *Denial) {
	r.destination(audit.Destination{Host: t.Host, Port: int(t.Port)}, denial)
}

func (r *recorder) destination(d audit.Destination, denial *Denial) {
	d.Host = r.text(d.Host)
	if denial != nil {
		d.Decision, d.Rule, d.Reason = audit.Denied, denial.Rule, r.text(denial.Reason)
		r.denied(denial)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	list, listed := r.report.Destinations, 0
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
		if d.Database != "" {
			d.Database = others
		}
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
	r.report.Destinations = append(r.report.Destinations, d)
	r.log.Debug("egress", "host", d.Host, "port", d.Port, "decision", d.Decision, "rule", d.Rule)
}

func (r *recorder) denied(denial *Denial) {
	d := Denial{Target: r.text(denial.Target), Rule: denial.Rule, Reason: r.text(denial.Reason), Cure: r.text(denial.Cure), Ask: denial.Ask}
	switch d.Rule {
	case ruleForbidden, rulePrivate, ruleFronting, ruleNotHTTP:
		r.alert(audit.AlertEgress, d.Rule, d.Target+": "+d.Reason)
	case ruleNames:
		r.alert(audit.AlertDNS, d.Rule, d.Target+": "+d.Reason)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case slices.ContainsFunc(r.report.Denials, func(known *Denial) bool { return *known == d }):
	case len(r.report.Denials) < maxRemarks:
		r.report.Denials = append(r.report.Denials, &d)
	default:
		r.report.MoreDenials++
	}
}

// lookup records a guest's query, and returns how many distinct names it has asked for.
func (r *recorder) lookup(entry audit.Lookup) int {
	entry.Name, entry.Type = r.text(entry.Name), fmt.Sprintf("%.10s", r.text(entry.Type))
	r.mu.Lock()
	defer r.mu.Unlock()
	list := r.report.Lookups
	// The rules bound the names that are allowed, but not the types asked for.
	switch {
	case len(list) < maxEntries:
	case entry.Decision == audit.Allowed:
		entry.Type = ""
	default:
		entry = audit.Lookup{Name: others, Decision: entry.Decision}
	}
	if r.names == nil {
		r.names = map[string]bool{}
	}
	r.names[entry.Name] = true
	i := slices.IndexFunc(list, func(known audit.Lookup) bool {
		known.Count = 0
		return known == entry
	})
	if i < 0 {
		r.report.Lookups = append(r.report.Lookups, entry)
	} else {
		list[i].Count = max(list[i].Count, 1) + 1
	}
	return len(r.names)
}

// alert raises one alert for each key.
func (r *recorder) alert(kind, key, detail string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.alerted, key) {
		r.alerted = append(r.alerted, key)
		r.report.Alerts = append(r.report.Alerts, audit.Alert{Kind: kind, Detail: r.text(detail)})
	}
}

func (r *recorder) note(text string) {
	text = r.text(text)
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.report.Notes) < maxRemarks && !slices.Contains(r.report.Notes, text) {
		r.report.Notes = append(r.report.Notes, text)
	}
}

func (r *recorder) secretUsed(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Contains(r.report.SecretsUsed, name) {
		r.report.SecretsUsed = append(r.report.SecretsUsed, name)
	}
}
