package call

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/reply"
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
	return policy.Binding{Caller: c.req.Caller, Tool: c.req.Tool, Arguments: c.args.Canonical()}
}

// ask turns a question into one for the client, or into a denial if it has no way
// to reach a person.
func (c *call) ask(q *question) (*reply.Question, error) {
	if !c.req.CanAsk {
		d := q.decision
		d.Reason += ", and this client cannot ask a person"
		d.Cure = "use a client that supports elicitation; or " + d.Cure
		return nil, reply.Denial(d)
	}
	state, err := c.pipeline.config.Approvals.Sign(c.binding(), c.record.CallID, q.decision.Question)
	if err != nil {
		return nil, err
	}
	return &reply.Question{Message: q.message, State: state}, c.write(func(log *audit.Log) error {
		return log.Asked(audit.Question{Call: c.record.Call, Question: q.message, Destinations: c.record.Destinations})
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
func (c *call) webQuestion(d policy.Decision, p Program) *question {
	inert := func(text string) string {
		return neutralize.Ends(c.scrub(text), neutralize.Keep, neutralize.Cap{Bytes: questionCodeBytes}).Text
	}
	text := "Let this code reach any host on the public web?\n\nIt may hold private data, and could send that anywhere.\n"
	if c.admission.turn != nil {
		text += "It runs in a session, so what earlier calls left running or defined gets the web as well.\n"
	}
	if len(p.Files) > 0 {
		text += fmt.Sprintf("\nFiles:\n%s\n", inert(strings.Join(p.Files, "\n")))
	}
	return &question{d, text + "\nCode:\n" + inert(p.Code)}
}

// approveChange returns nil if the change that digest stands for may be made, and
// otherwise the question. Message must return scrubbed and neutralized text.
func (c *call) approveChange(digest string, message func() string) error {
	if d := c.gate.Change(digest); d.Verdict != policy.Allow {
		return &question{d, message()}
	}
	return nil
}

// takeAnswer believes an answer only if it is to a question that was asked about
// this very call. Abide then lets a yes count, or returns the denial for a no.
func (c *call) takeAnswer(ctx context.Context) (abide func() error, err error) {
	answer := c.req.Answer
	if answer == nil {
		return func() error { return nil }, nil
	}
	ticket, err := c.pipeline.config.Approvals.Redeem(ctx, c.binding(), answer.State)
	if errors.As(err, new(policy.AnswerError)) {
		c.record.Approvals = []audit.Approval{{Reason: err.Error()}}
		c.alert(audit.AlertApproval, "an answer was refused: "+err.Error())
		return nil, reply.Denial(policy.Decision{Rule: "approval", Reason: "the answer was refused, because " + err.Error(), Cure: "call again without it, to be asked anew"})
	} else if err != nil {
		return nil, err
	}
	approval := audit.Approval{Host: ticket.Host, Approved: answer.Approved}
	switch ticket.Kind {
	case policy.AskWeb:
		approval.Host = anyHost
	case policy.AskChange:
		approval.Kind, approval.Digest = audit.ApprovalChange, ticket.Digest
	}
	c.record.CallID, c.record.Approvals = ticket.CallID, []audit.Approval{approval}

	return func() error {
		if approval.Approved {
			return c.gate.Approve(ctx, ticket.Ask)
		}
		d := c.gate.Declined(ticket.Ask)
		if approval.Host != "" {
			c.record.Destinations = []audit.Destination{{Host: approval.Host, Decision: audit.Denied, Rule: d.Rule, Reason: d.Reason}}
		}
		return reply.Denial(d)
	}, nil
}
