package egress

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"cofferdam/internal/base/seam"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/egress/hosts"
	"cofferdam/internal/wire"
)

// manyNames is more than an ordinary script looks up.
const manyNames = 16

// lookup answers the guest's resolver from the rules alone. No query is made.
func (c *Call) lookup(req wire.NetRequest) wire.NetReply {
	if seam.Off("no-query") {
		_, _ = c.egress.config.Resolver.LookupNetIP(c.ctx, "ip", req.Host) // asking is the leak
	}
	entry := audit.Lookup{Name: req.Host, Type: req.Type, Decision: audit.Denied}
	var reply wire.NetReply
	var refusal *Denial
	if name, err := hosts.Canonical(req.Host); err != nil {
		refusal = &Denial{Rule: ruleURL, Reason: "it is not a host name"}
	} else {
		entry.Name = name
		for _, port := range c.rules.ports() {
			g, denial := c.reach(forCode, hosts.Target{Host: name, Port: port}, "")
			switch {
			case denial == nil:
				reply = wire.NetReply{Allowed: true, Ports: append(reply.Ports, port)}
				entry.Decision, entry.Rule = audit.Allowed, cmp.Or(entry.Rule, g.rules[0].name)
			case refusal == nil || (refusal.Rule == ruleDefault && denial.Rule != ruleDefault):
				refusal = denial
			}
		}
	}
	if !reply.Allowed {
		entry.Rule = refusal.Rule
		c.listDeniedName(entry.Name, *refusal)
	}
	if c.record.lookup(entry) > manyNames {
		c.record.alert(audit.AlertDNS, "many", fmt.Sprintf("the code looked up more than %d names", manyNames))
	}
	if looksRandom(req.Host) {
		c.record.alert(audit.AlertDNS, "random", "the code looked up a name that looks like encoded data: "+req.Host)
	}
	return reply
}

func (c *Call) listDeniedName(name string, denial Denial) {
	// Libraries make reverse lookups unasked, and manage without an answer.
	if strings.HasSuffix(name, ".arpa") {
		return
	}
	// A lookup does not say which port is wanted.
	denial.Target = name
	if denial.Rule == ruleDefault {
		denial.Cure += " (add :PORT for a port other than 80 and 443)"
	}
	c.record.refuse(hosts.Target{Host: name}, &denial)
}

// looksRandom guesses whether a name carries data: it is very long, or has a
// long run that reads as hex, base32 or base64 rather than as words.
func looksRandom(name string) bool {
	const (
		longName = 100
		longRun  = 16
		// No word or product name is this long, or goes this far without a vowel.
		hugeRun     = 32
		unspeakable = 7
	)
	for run := range strings.FieldsFuncSeq(strings.ToLower(name), func(r rune) bool { return r == '.' || r == '-' }) {
		if len(run) < longRun {
			continue
		}
		numbers := strings.FieldsFunc(run, func(r rune) bool { return !unicode.IsDigit(r) })
		clusters := strings.FieldsFunc(run, func(r rune) bool { return strings.ContainsRune("aeiouy", r) })
		if len(run) >= hugeRun || len(numbers) >= 3 || slices.ContainsFunc(clusters, func(c string) bool { return len(c) >= unspeakable }) {
			return true
		}
	}
	return len(name) >= longName
}
