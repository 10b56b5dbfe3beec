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
	// url is what would be fetched. It is empty for code.
	url string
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
	state, err := c.approvals.Sign(c.binding(), c.record.CallID, q.decision.Question)
	if err != nil {
		return nil, err
	}
	message := c.word(q)
	return &Question{Message: message, State: state}, c.write(func() error {
		return c.Audit.Asked(audit.Question{Call: c.record.Call, Question: message, Destinations: c.record.Destinations})
	})
}

// word puts a question to a person. Whatever --links says, they see the whole URL,
// since that is where data would leave.
func (c *call) word(q *question) string {
	inert := func(text string) string { return neutralize.Line(c.Egress.Scrub(text), neutralize.Keep, math.MaxInt32) }
	ask := q.decision.Question
	var text strings.Builder
	if ask.Host == "" {
		text.WriteString("Let this code reach any host on the public web?\n\nIt may hold private data, and could send that anywhere.\n")
		if files := c.args.list("files"); len(files) > 0 {
			fmt.Fprintf(&text, "\nFiles:\n%s\n", neutralize.Ends(strings.Join(files, "\n"), neutralize.Keep, neutralize.Cap{Bytes: questionCodeBytes}).Text)
		}
		fmt.Fprintf(&text, "\nCode:\n%s", neutralize.Ends(c.Egress.Scrub(c.args.text("code")), neutralize.Keep, neutralize.Cap{Bytes: questionCodeBytes}).Text)
		return text.String()
	}
	fmt.Fprintf(&text, "Allow requests to the host %s?\n\nURL: %s\n\n", inert(ask.Host), inert(q.url))
	if ask.Unlisted {
		text.WriteString("The operator has not listed this host. ")
	}
	if ask.Private {
		text.WriteString("The agent has read private data, and a URL can carry that out. ")
	}
	text.WriteString("If you allow it, you will not be asked about this host again.")
	return text.String()
}

// takeAnswer lets a call that comes with an answer go on only if that is a yes to
// a question that was asked about this very call.
func (c *call) takeAnswer() error {
	answer := c.req.Answer
	if answer == nil {
		return nil
	}
	ticket, err := c.approvals.Redeem(c.binding(), answer.State)
	if err != nil {
		c.record.Approvals = []audit.Approval{{Reason: err.Error()}}
		c.alert(audit.AlertApproval, "an answer was refused: "+err.Error())
		return denial(policy.Decision{Rule: "approval", Reason: "the answer was refused, because " + err.Error(), Cure: "call again without it, to be asked anew"})
	}
	host := ticket.Host
	if host == "" {
		host = anyHost
	}
	c.record.CallID, c.record.Approvals = ticket.CallID, []audit.Approval{{Host: host, Approved: answer.Approved}}
	if answer.Approved {
		return c.gate.Approve(ticket.Ask)
	}
	d := c.gate.Declined(ticket.Ask)
	c.record.Destinations = []audit.Destination{{Host: host, Decision: audit.Denied, Rule: d.Rule, Reason: d.Reason}}
	return denial(d)
}
