package tools

import (
	"fmt"
	"math"
	"strings"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/policy"
)

const (
	// questionCodeBytes is about as much code as a person will read in a dialog.
	questionCodeBytes = 3000
	// anyHost stands on record for an approval of the whole public web.
	anyHost = "*"
)

// A question stops a call until a person has answered.
type question struct {
	decision policy.Decision
	// message is what the person reads. It has been scrubbed and neutralized.
	message string
}

func (q *question) Error() string { return q.decision.String() }

func (c *call) binding() policy.Binding {
	return policy.Binding{Caller: c.req.Caller, Tool: c.req.Tool, Arguments: encode(c.args)}
}

// ask turns a question into one for the client, or into a denial if it has no way
// to reach a person.
func (c *call) ask(q *question) (*Question, error) {
	if !c.req.CanAsk {
		d := q.decision
		d.Reason += ", and this client cannot ask a person"
		d.Cure = "use a client that supports elicitation; or " + d.Cure
		return nil, denial(d)
	}
	state, err := c.pipeline.approvals.Sign(c.binding(), c.record.CallID, q.decision.Question)
	if err != nil {
		return nil, err
	}
	return &Question{Message: q.message, State: state}, c.write(func() error {
		return c.pipeline.config.Audit.Asked(audit.Question{Call: c.record.Call, Question: q.message, Destinations: c.record.Destinations})
	})
}

// hostQuestion asks about a fetch. Whatever --links says, the person sees the
// whole URL, since that is where data would leave.
func (c *call) hostQuestion(d policy.Decision, url string) *question {
	inert := func(text string) string { return neutralize.Line(c.scrub(text), neutralize.Keep, math.MaxInt32) }
	text := fmt.Sprintf("Allow requests to the host %s?\n\nURL: %s\n\n", inert(d.Question.Host), inert(url))
	if d.Question.Unlisted {
		text += "The operator has not listed this host. "
	}
	if d.Question.Private {
		text += "The agent has read private data, and a URL can carry that out. "
	}
	return &question{d, text + "If you allow it, you will not be asked about this host again."}
}

// webQuestion asks about code that could reach any public host.
func (c *call) webQuestion(d policy.Decision, p program) *question {
	inert := func(text string) string {
		return neutralize.Ends(c.scrub(text), neutralize.Keep, neutralize.Cap{Bytes: questionCodeBytes}).Text
	}
	text := "Let this code reach any host on the public web?\n\nIt may hold private data, and could send that anywhere.\n"
	if len(p.files) > 0 {
		text += fmt.Sprintf("\nFiles:\n%s\n", inert(strings.Join(p.files, "\n")))
	}
	return &question{d, text + "\nCode:\n" + inert(p.code)}
}

// approveChange returns nil if the change that digest stands for may be made, and
// otherwise the question. Message must return scrubbed and neutralized text.
func (c *call) approveChange(digest string, message func() string) error {
	if d := c.gate.Change(digest); d.Verdict != policy.Allow {
		return &question{d, message()}
	}
	return nil
}

// takeAnswer lets a call that comes with an answer go on only if that is a yes to
// a question that was asked about this very call.
func (c *call) takeAnswer() error {
	answer := c.req.Answer
	if answer == nil {
		return nil
	}
	ticket, err := c.pipeline.approvals.Redeem(c.binding(), answer.State)
	if err != nil {
		c.record.Approvals = []audit.Approval{{Reason: err.Error()}}
		c.alert(audit.AlertApproval, "an answer was refused: "+err.Error())
		return denial(policy.Decision{Rule: "approval", Reason: "the answer was refused, because " + err.Error(), Cure: "call again without it, to be asked anew"})
	}
	yes := answer.Approved && (!answer.Bare || ticket.Kind != policy.AskChange)
	host := ticket.Host
	if ticket.Kind == policy.AskWeb {
		host = anyHost
	}
	c.record.CallID, c.record.Approvals = ticket.CallID, []audit.Approval{{Host: host, Approved: yes}}
	if yes {
		return c.gate.Approve(ticket.Ask)
	}
	d := c.gate.Declined(ticket.Ask)
	if answer.Approved {
		d.Reason, d.Cure = "the client accepted the form without allow: true, so nothing was changed", "call again, and have a person tick allow"
	}
	if host != "" {
		c.record.Destinations = []audit.Destination{{Host: host, Decision: audit.Denied, Rule: d.Rule, Reason: d.Reason}}
	}
	return denial(d)
}
