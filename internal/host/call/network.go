package call

import (
	"context"

	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/policy"
)

// Who a network is for.
const forCode, forFetch = true, false

// openNetwork opens the network until the tool returns, and then puts its use on
// record. Decide has the last word on hosts that the operator did not name.
func (c *call) openNetwork(ctx context.Context, byCode bool, decide func(egress.Visit) policy.Decision) *egress.Call {
	passes := &passes{call: c}
	broker := c.pipeline.config.Egress.Open(ctx, c.reachable(), egress.Hooks{
		Private: func(string) error { return c.gate.ReadPrivate(ctx) },
		Ask:     func(request egress.Pending) *egress.Denial { return passes.judge(ctx, request) },
		Gate: func(visit egress.Visit) *egress.Denial {
			d := decide(visit)
			if d.Verdict == policy.Allow {
				return nil
			}
			return &egress.Denial{Rule: d.Rule, Reason: d.Reason, Cure: d.Cure, Ask: d.Verdict == policy.AskFirst}
		},
	})
	passes.used = func() egress.Used { return broker.Used(byCode) }
	c.tenure.update(func(t *terms) { t.network = true })
	c.opened.add(func() {
		broker.Close()
		passes.tell()
		c.fedBy(kept.Origin{Network: broker.Used(byCode)})
		report, record := broker.Report(), &c.record
		record.Destinations, record.DNS, record.SecretsUsed = report.Destinations, report.Lookups, report.SecretsUsed
		record.Statements = broker.Statements()
		record.Alerts = append(record.Alerts, report.Alerts...)
	})
	return broker
}
