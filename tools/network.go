package tools

import (
	"context"

	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/wire"
)

// openNetwork opens the network until the call ends, and then puts its use on
// record. Decide has the last word on hosts that the operator did not name.
func (c *call) openNetwork(ctx context.Context, decide func(egress.Visit) policy.Decision) *egress.Call {
	s := c.pipeline.config.Egress.Open(ctx, c.grant.Network(), egress.Hooks{
		Private: func(string) error { return c.gate.ReadPrivate(ctx) },
		Gate: func(visit egress.Visit) *egress.Denial {
			d := decide(visit)
			if d.Verdict == policy.Allow {
				return nil
			}
			return &egress.Denial{Rule: d.Rule, Reason: d.Reason, Cure: d.Cure, Ask: d.Verdict == policy.AskFirst}
		},
	})
	c.tenure.update(func(held *policy.Holdings) { held.Network = true })
	c.atEnd(func() {
		s.Close()
		report, record := s.Report(), &c.record
		record.Destinations, record.DNS, record.SecretsUsed = report.Destinations, report.Lookups, report.SecretsUsed
		record.Alerts = append(record.Alerts, report.Alerts...)
	})
	return s
}

// codeNetwork is the network for code that is about to run. If it is the public
// one, this is the last moment at which a person can be asked.
func (c *call) codeNetwork(ctx context.Context, p program) (*egress.Call, *wire.Network, error) {
	if c.grant.CodeNetwork == egress.ModePublic && c.grant.Network().Reach().CodeOpen {
		switch d := c.gate.Start(ctx, len(p.files) > 0); d.Verdict {
		case policy.AskFirst:
			return nil, nil, c.webQuestion(d, p)
		case policy.Deny:
			c.remarks = append(c.remarks, line{"Only the hosts that the operator named were open to this call, %s.", []any{sentence(d.String())}})
		case policy.Allow:
		}
	}
	s := c.openNetwork(ctx, func(visit egress.Visit) policy.Decision { return c.gate.Code(visit.Host) })
	network, err := s.Network()
	return s, network, err
}

// presentNetwork tells what code could not see the cause of.
func presentNetwork(r *reply, report egress.Report) {
	shown := min(len(report.Denials), maxNotes)
	for _, denial := range report.Denials[:shown] {
		r.say("Network: %s.", denial)
	}
	if more := len(report.Denials) - shown + report.MoreDenials; more > 0 {
		r.say("Network: %s denied as well.", count(more, "more request"))
	}
	for _, note := range report.Notes[:min(len(report.Notes), maxNotes)] {
		r.say("Network: %s", sentence(note))
	}
}
