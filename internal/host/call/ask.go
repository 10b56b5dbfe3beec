package call

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"cofferdam/internal/base/seam"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/questions"
	"cofferdam/internal/host/reply"
)

// A question stops a call until a person has answered.
type question struct {
	decision policy.Decision
	// word returns what the person reads. It need not be inert.
	word func() questions.Sheet
}

func (q *question) Error() string { return q.decision.String() }

// asking is what a call has asked and been told. The network's goroutines share it.
type asking struct {
	mu sync.Mutex
	// answers were given outside the client, and this call has used them.
	answers []audit.Approval
	// waiting has the IDs of the questions that the call leaves.
	waiting []string
	// unanswered says that the call's form came back with no answer.
	unanswered bool
}

// Questions is where people find what this pipeline's calls have asked.
func (p *Pipeline) Questions() *questions.Desk { return p.questions }

func (c *call) binding() policy.Binding {
	return policy.Binding{Caller: c.req.Caller, Tool: c.req.Tool, Arguments: c.args.Canonical()}
}

// about is what a yes from outside the client is bound to: the same as a form's.
func (c *call) about(ask policy.Ask) string {
	if seam.Off("exact-bytes") {
		ask.Digest = ""
	}
	if ask.Kind == policy.AskRequest {
		return fmt.Sprintf("%#v", ask) // whichever code sends it
	}
	return fmt.Sprintf("%#v %q %q", ask, c.req.Tool, c.args.Canonical())
}

// agree returns nil if the decision allows the call, or a person has said yes to its
// question. Any error must end the call before it has had an effect, since the call is
// made again with the answer.
func (c *call) agree(ctx context.Context, d policy.Decision, word func() questions.Sheet) error {
	switch d, err := c.consult(ctx, d); {
	case err != nil, d.Verdict == policy.Allow:
		return err
	case d.Verdict == policy.AskFirst:
		return &question{d, word}
	default:
		return reply.Denial(d)
	}
}

// consult settles a decision that needs a person, if one has answered it already.
func (c *call) consult(ctx context.Context, d policy.Decision) (policy.Decision, error) {
	if d.Verdict != policy.AskFirst {
		return d, nil
	}
	c.asking.mu.Lock()
	defer c.asking.mu.Unlock()
	allow := policy.Decision{Verdict: policy.Allow, Rule: d.Rule}
	if c.gate.Approved(d.Question) {
		return allow, nil
	}
	id, answer, err := c.pipeline.questions.Take(ctx, c.req.Caller, c.about(d.Question))
	if answer == nil {
		return d, err
	}
	if c.asking.answers = append(c.asking.answers, answer.Record(id, d.Question)); !answer.Yes {
		return c.gate.Declined(d.Question), nil
	}
	return allow, c.gate.Approve(ctx, d.Question)
}

// post has a question wait, and returns its ID and its form.
func (c *call) post(ctx context.Context, q *question, origin kept.Origin) (id, form string, err error) {
	ask, sheet := q.decision.Question, q.word().Inert(c.scrub)
	id, err = c.pipeline.questions.Ask(ctx, questions.Draft{
		Caller: c.req.Caller, CallID: c.record.CallID, Tool: c.req.Tool, Ask: ask, About: c.about(ask), Sheet: sheet, Origin: origin,
	})
	if errors.Is(err, kept.ErrTooLarge) {
		err = reply.Refuse(reply.Failed, "Nothing was done: this is too much to put to a person. Ask for less at a time.")
	}
	return id, sheet.Form(c.approveCommand(id)), err
}

// ask has a question wait, and returns it for the client's form. If there is none to
// put it in, the error says how a person can answer.
func (c *call) ask(ctx context.Context, q *question) (*reply.Question, error) {
	id, form, err := c.post(ctx, q, c.origin())
	if err == nil {
		err = c.write(func(log *audit.Log) error {
			return log.Asked(audit.Question{Call: c.record.Call, ID: id, Question: form, Destinations: c.record.Destinations})
		})
	}
	if err != nil {
		return nil, err
	}
	if !c.req.CanAsk || c.asking.unanswered {
		return nil, c.waits(q.decision, id)
	}
	state, err := c.pipeline.config.Approvals.Sign(c.binding(), policy.Ticket{Ask: q.decision.Question, CallID: c.record.CallID, QuestionID: id})
	desk, who := c.pipeline.questions, c.req.Caller
	return &reply.Question{Message: form, State: state, Await: func(ctx context.Context) { desk.Await(ctx, who, id) }}, err
}

// waits words the denial of a call whose question is left waiting.
func (c *call) waits(d policy.Decision, id string) error {
	why := reply.Own("this client cannot ask a person")
	if c.asking.unanswered {
		why = "nobody answered the form"
	}
	c.asking.waiting = append(c.asking.waiting, id)
	r := reply.Refuse(reply.Denied, "Denied by rule %s: %s, and %s. Nothing was done.", reply.Ownf("%q", d.Rule), reply.Sentence(d.Reason), why)
	r.Rule, r.Lines = d.Rule, append(r.Lines, c.howToAnswer(id, "make the same call again, with the same arguments"))
	r.Say("To do without such questions, the operator can use a client that supports elicitation; or %s.", reply.Sentence(d.Cure))
	return r
}

func (c *call) howToAnswer(id string, then reply.Own) reply.Line {
	where := reply.Own("in a terminal of their own")
	if c.req.ServerURL != "" {
		where += ", with a token that has the scope approve (the operator needs neither that nor --url)"
	}
	return reply.Linef("Question %s is waiting. Ask the user to run %s %s; it is not for you to answer. Once they have said yes, %s.",
		reply.Own(id), reply.Own("`"+c.approveCommand(id)+"`"), where, then)
}

// approveCommand shows a question to whoever sits where this call came from.
func (c *call) approveCommand(id string) string {
	flags := c.pipeline.config.StateFlags
	if c.req.ServerURL != "" {
		flags = []string{"--url", c.req.ServerURL}
	}
	command := []string{"cofferdam", "approve", id}
	for _, word := range flags {
		command = append(command, shellWord(word))
	}
	return strings.Join(command, " ")
}

func shellWord(text string) string {
	if strings.Trim(strings.ToLower(text), "abcdefghijklmnopqrstuvwxyz0123456789/:._-+@,=") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// takeAnswer believes a form's answer only if it is to a question that was asked about
// this very call. Abide then lets a yes count, or returns the denial for a no.
func (c *call) takeAnswer(ctx context.Context) (abide func() error, err error) {
	form, goOn := c.req.Answer, func() error { return nil }
	if form == nil {
		return goOn, nil
	}
	ticket, err := c.pipeline.config.Approvals.Redeem(ctx, c.binding(), form.State)
	if err == nil {
		c.record.CallID = ticket.CallID
	}
	// The call comes to its question again, which another view may have answered by now.
	if c.asking.unanswered = !form.Approved && !form.Declined; c.asking.unanswered {
		return goOn, nil
	}
	answer := questions.Answer{Yes: form.Approved, By: c.req.Caller.Subject, TokenID: c.req.Caller.TokenID, Way: questions.ByForm}
	if err == nil {
		var earlier *questions.Answer
		// Of two answers the first counts, but a person can still take back a yes.
		if earlier, err = c.pipeline.questions.Settle(ctx, c.req.Caller, ticket.QuestionID); earlier != nil && answer.Yes {
			answer = *earlier
		}
	}
	if errors.Is(err, questions.ErrMissing) || errors.Is(err, questions.ErrAnswered) {
		err = policy.AnswerError("the question has been answered before, or has made way for newer ones")
	}
	if errors.As(err, new(policy.AnswerError)) {
		c.record.Approvals = []audit.Approval{{Reason: err.Error()}}
		c.alert(audit.AlertApproval, "an answer was refused: "+err.Error())
		return nil, reply.Denial(policy.Decision{Rule: "approval", Reason: "the answer was refused, because " + err.Error(), Cure: "call again without it, to be asked anew"})
	} else if err != nil {
		return nil, err
	}
	approval := answer.Record(ticket.QuestionID, ticket.Ask)
	c.record.Approvals = []audit.Approval{approval}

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
