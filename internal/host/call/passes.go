package call

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/questions"
	"cofferdam/internal/host/reply"
)

// maxRequestQuestions keeps one loop from pushing all of a subject's other questions out.
const maxRequestQuestions = 16

// passes deals with one network's requests that need a person's yes. Code cannot wait for
// a form, so such a request is refused, and the yes is a pass for when it is sent again.
type passes struct {
	call *call
	// used is what the network has fed the call so far.
	used func() egress.Used

	mu    sync.Mutex
	asked int
	// waiting has the questions that are open, the oldest first.
	waiting []waitingRequest
}

type waitingRequest struct {
	id, digest string
	push       bool
}

// judge is an egress.Hooks.Ask.
func (p *passes) judge(ctx context.Context, request egress.Pending) *egress.Denial {
	p.mu.Lock()
	defer p.mu.Unlock()
	c, same := p.call, func(w waitingRequest) bool { return w.digest == request.Digest }
	d, err := c.consult(ctx, policy.Decision{
		Verdict: policy.AskFirst, Rule: request.Rule, Reason: "a person must approve this request first",
		Question: policy.Ask{Kind: policy.AskRequest, Host: request.Host, Digest: request.Digest},
	})
	if err == nil && d.Verdict != policy.AskFirst {
		if p.waiting = slices.DeleteFunc(p.waiting, same); d.Verdict == policy.Allow {
			return nil
		}
		return &egress.Denial{Rule: request.Rule, Reason: d.Reason, Cure: d.Cure}
	}
	if err == nil && !slices.ContainsFunc(p.waiting, same) {
		if p.asked == maxRequestQuestions {
			return &egress.Denial{Rule: d.Rule, Reason: fmt.Sprintf("%s, and one call may ask about %d", d.Reason, p.asked), Cure: "send it in a later call"}
		}
		err = p.ask(ctx, d, request)
	}
	if err != nil {
		c.pipeline.config.Log.Error("a person could not be asked", "call_id", c.record.CallID, "error", err)
		return &egress.Denial{Rule: d.Rule, Reason: d.Reason + ", and the server cannot ask now", Cure: "try again"}
	}
	id := p.waiting[slices.IndexFunc(p.waiting, same)].id
	return &egress.Denial{Rule: d.Rule, Reason: d.Reason + ", and nothing was sent", Cure: "it waits for cofferdam approve " + id}
}

func (p *passes) ask(ctx context.Context, d policy.Decision, request egress.Pending) error {
	c, who := p.call, p.call.req.Caller
	if err := c.stands(ctx); err != nil {
		return err
	}
	p.asked++
	id, form, err := c.post(ctx, &question{d, func() questions.Sheet { return c.requestSheet(request) }}, c.origin().With(kept.Origin{Network: p.used()}))
	if err != nil {
		return err
	}
	// The call's start has its arguments.
	asker := audit.Call{CallID: c.record.CallID, Issuer: who.Issuer, Subject: who.Subject, TokenID: who.TokenID, Tool: c.req.Tool}
	if err := c.pipeline.config.Audit.Asked(audit.Question{Call: asker, ID: id, Question: form}); err != nil {
		return err
	}
	p.waiting = append(p.waiting, waitingRequest{id, request.Digest, request.Push != nil})
	return nil
}

// tell puts the questions that are still open into the call's result.
func (p *passes) tell() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiting) == 0 {
		return
	}
	c := p.call
	var ids []string
	for _, w := range p.waiting {
		ids = append(ids, w.id)
	}
	c.asking.waiting = append(c.asking.waiting, ids...)
	c.notices = append(c.notices, c.howToAnswer(ids[0], "send the very same request again; the yes is good for it once"))
	if len(ids) > 1 {
		c.notice("Waiting in the same way: %s.", reply.Own(strings.Join(ids[1:], ", ")))
	}
	if slices.ContainsFunc(p.waiting, func(w waitingRequest) bool { return w.push }) {
		c.notice("The push must have the same commit IDs then. A commit that is made again has another, unless GIT_AUTHOR_DATE and GIT_COMMITTER_DATE are fixed.")
	}
}
