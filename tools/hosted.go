package tools

import (
	"context"
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"cofferdam/internal/host/call"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/wire"
)

// Hosted is what every tool of a hosted server runs. Their names and schemas are pinned.
func Hosted(ctx context.Context, h *call.Handle) (reply.Reply, error) {
	text := neutralize.NewStream(h.Room.Most()*utf8.UTFMax + reply.LookAhead)
	ran, err := h.Server.Call(ctx, text)
	if err != nil {
		return reply.Reply{}, err
	}
	r, served := presentServerEnd(ran, h), ran.Result.Served
	r.Pictures = ran.Result.Pictures
	if answer := streamPart(h.ID, "stdout", text); answer.Size() > 0 {
		answer.Label = ""
		r.Parts = append(r.Parts, answer)
	}
	if strings.TrimSpace(served.LastWords) != "" {
		r.Parts = append(r.Parts, reply.Part{Label: "Its last words:", Text: served.LastWords})
	}
	if len(served.Omitted) > 0 {
		r.Say("Not passed on: %s.", reply.Sentence(strings.Join(served.Omitted, ", ")))
	}
	if served.Restarted {
		r.Say("The server had ended since its last call, and was started again with its files.")
	}

	r.Changes = ran.Work.Changes.Len()
	if ran.Applied > 0 {
		r.Changes += ran.Applied
		r.Say("Wrote %s to the real files.", reply.Count(ran.Applied, "change"))
	} else if ran.Unwritten != nil {
		r.Say("What it changed was not written to the real files, from which it will start afresh.")
		if e, ok := errors.AsType[*roots.Error](ran.Unwritten); ok {
			r.Outcome, r.Rule = reply.Failed, e.Rule
			r.Say("Cannot change %s: %s.", e.Path, reply.Sentence(e.Reason))
		} else {
			r.Cause = ran.Unwritten
		}
	}
	presentChanges(&r, ran.Work.Changes, ran.Files.CanApply)
	if ran.Files.Named {
		presentInputs(&r, ran.Files)
	}
	presentFollowed(&r, ran.Files, "a person must end the server's box: `cofferdam session list` names it, and `cofferdam session end` ends it")
	presentCommits(&r, ran.Work)
	presentNetwork(&r, ran.Network)
	return r, nil
}

func presentServerEnd(ran *call.ServerRun, h *call.Handle) (r reply.Reply) {
	served := ran.Result.Served
	switch {
	case ran.Err != nil:
		r.Cause = ran.Err
	case ran.Limit == wire.LimitTime:
		r.Outcome, r.Limit = reply.Limit, ran.Limit
		r.Say("The server did not answer within the time limit of %v. The operator can raise --timeout.", h.Profile.Timeout)
	case ran.Limit != "":
		r = reply.AtLimit(ran.Limit, h.Profile, time.Duration(h.Profile.Timeout))
		r.Lines = r.Lines[:1] // the rest is advice for code
	case served.State == wire.ServerAnswered:
		r.Say("The server answered.")
		return r
	case served.State == wire.ServerRefused:
		return reply.Refuse(reply.Failed, "The server answered with an error.").Reply
	case served.Fault != "":
		r.Outcome = reply.Failed
		r.Say("The server was stopped: %s.", reply.Sentence(served.Fault))
	default:
		r.Outcome, r.ExitCode = reply.Failed, &ran.Result.ExitCode
		r.Say("The server ended with exit code %d.", ran.Result.ExitCode)
	}
	if served.Called || ran.Err != nil || !ran.Result.Harvested {
		r.Say("The call may have run in part, so it was not repeated. The server will be started afresh for the next.")
	} else {
		r.Say("No tool was called. The server will be started afresh for the next call.")
	}
	return r
}
