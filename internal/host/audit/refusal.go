package audit

import (
	"context"
	"encoding/json"
	"errors"

	"cofferdam/internal/base/seam"
	"cofferdam/internal/host/safejson"
)

// Anyone who can reach the port can be refused, and so can any token, at any
// rate. These bound what one such line holds; throttle.go bounds how many there are.
const (
	maxRefusalField     = 300
	maxRefusalItems     = 4
	maxRefusalArguments = 2 << 10
	// refusalsPart keeps all refusals together to an eighth of the room left, and
	// countsPart leaves room beyond that for their counts.
	refusalsPart = 8
	countsPart   = 4
)

// Refused records a refused request, or past a bounded rate for its kind and
// subject only counts it. It has no error, since the request is refused either way.
func (l *Log) Refused(r Refusal) {
	class := refusalClass{kind: r.Kind, writer: writer{r.Issuer, r.Subject}}
	var admitted bool
	if r.Suppressed, admitted = l.refusals.admit(class, l.config.Now()); !admitted {
		return
	}
	l.cutAll(&r.Reason, &r.Remote, &r.Subject, &r.TokenID)
	if written, err := l.writeRefusal(EventRefused, r, refusalsPart); !written {
		l.refusals.count(class, 1+r.Suppressed)
		l.report(err)
	}
}

// Rejected takes the place of Finish for a call that was refused before Started
// had succeeded. It cuts the record short, and past a bounded rate for the subject
// and outcome, or in all, only counts it. It returns an error if the log is broken.
func (l *Log) Rejected(r Record) error {
	if seam.Off("refusal-cap") {
		return l.Finish(r)
	}
	class := refusalClass{kind: r.Outcome, writer: writer{r.Issuer, r.Subject}}
	if !l.rejections.allow(class, l.config.Now()) {
		l.rejections.count(class, 1)
		return nil
	}
	written, err := l.writeRefusal(EventCall, l.complete(l.shortened(r)), refusalsPart)
	if !written {
		l.rejections.count(class, 1)
	}
	return err
}

// writeRefusal writes a line unless that would take long or crowd out calls.
func (l *Log) writeRefusal(event Event, fields any, part int64) (written bool, err error) {
	ctx, cancel := l.chain.briefly()
	defer cancel()
	err = l.write(ctx, draft{event: event, fields: fields, fits: func(n int64) error { return l.space.admit(writer{}, n, part) }})
	if _, full := errors.AsType[*FullError](err); full || errors.Is(err, context.DeadlineExceeded) {
		return false, nil
	}
	return err == nil, err
}

// shortened names each field that it keeps, so that a new one cannot lift the bound.
func (l *Log) shortened(r Record) Record {
	s := Record{
		Call: Call{
			CallID: r.CallID, Issuer: r.Issuer, Subject: r.Subject, TokenID: r.TokenID, Profile: r.Profile, Tool: r.Tool,
			Arguments: l.shortArguments(r.Arguments),
		},
		Outcome: r.Outcome, Rule: r.Rule, Reason: r.Reason, Limit: r.Limit, DurationMS: r.DurationMS, TimingUS: r.TimingUS,
		Returned: r.Returned, TraceParent: r.TraceParent,
	}
	l.cutAll(&s.Subject, &s.TokenID, &s.Tool, &s.Rule, &s.Reason, &s.TraceParent)
	if r.Session != nil {
		s.Session = &Session{Name: l.cut(r.Session.Name, maxRefusalField), ID: r.Session.ID, Step: r.Session.Step}
	}
	for _, a := range firstFew(r.Approvals) {
		l.cutAll(&a.Host, &a.Reason)
		s.Approvals = append(s.Approvals, a)
	}
	for _, a := range firstFew(r.Alerts) {
		l.cutAll(&a.Detail)
		s.Alerts = append(s.Alerts, a)
	}
	for _, d := range firstFew(r.Destinations) {
		l.cutAll(&d.Host, &d.URL, &d.Rule, &d.Reason)
		s.Destinations = append(s.Destinations, d)
	}
	return s
}

func firstFew[T any](items []T) []T { return items[:min(len(items), maxRefusalItems)] }

// shortArguments goes by the size on disk, where one byte may take six.
func (l *Log) shortArguments(arguments json.RawMessage) json.RawMessage {
	if len(arguments) <= maxRefusalArguments {
		if stored := storable(arguments); len(safejson.Escape(stored)) <= maxRefusalArguments {
			return stored
		}
	}
	return l.abridge(arguments, maxRefusalArguments/2)
}

func (l *Log) cutAll(fields ...*string) {
	for _, field := range fields {
		*field = l.cut(*field, maxRefusalField)
	}
}

// flushRefusals records the counts that no later line has carried. What it cannot
// write, it keeps for next time.
func (l *Log) flushRefusals() (err error) {
	for _, t := range []*throttle{l.refusals, l.rejections} {
		for class, n := range t.drain(l.config.Now()) {
			counted := Refusal{Kind: class.kind, Issuer: class.issuer, Subject: l.cut(class.subject, maxRefusalField), Suppressed: n}
			if written, failed := l.writeRefusal(EventRefused, counted, countsPart); !written {
				t.count(class, n)
				err = failed
			}
		}
	}
	return err
}
