package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/base/units"
	"cofferdam/internal/host/args"
	"cofferdam/internal/host/call"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/reply"
)

var backgroundParam = args.Param{
	Name: "background", Kind: args.Flag,
	About: "With session: answer at once, and let the code run on. Use it for builds and test runs, and wait with the tool job.",
	Needs: call.Background, Withheld: "The operator can allow background calls with --max-job D and --sessions N.",
}

func jobTool() call.Tool {
	return call.Tool{
		Name: "job", Title: "Wait for a background call", Scope: auth.RunCode, Effect: call.Runs, Needs: call.Background, OnlyWaits: true,
		Params: []args.Param{
			{Name: "call_id", Required: true, About: "The background call, as run_code's result gives it."},
			// Some clients end a call after a minute.
			{Name: "wait_seconds", Kind: args.Number, Most: 50, Fallback: 25.0, About: "How long to wait for it to end."},
			{Name: "cancel", Kind: args.Flag, About: "Interrupt the code, and get its result. The session goes on."},
		},
		Describe: func(offer call.Offer) string {
			return fmt.Sprintf("Wait for a run_code call that was made with background. While it runs, this gives what it has printed since the last look; call again to go on waiting. "+
				"Once it has ended, this gives its result, for %v. A background call may run for %v.", units.Duration(kept.Job.Life), offer.MaxJob)
		},
		Concerns: func(given args.Values) (*kept.Kind, string) { return kept.Job, given.Text("call_id") },
		Run:      lookAtJob,
	}
}

func lookAtJob(ctx context.Context, h *call.Handle) (r reply.Reply, _ error) {
	id, wait := h.Args.Text("call_id"), time.Duration(h.Args.Number("wait_seconds")*float64(time.Second))
	out := newStreams(h.Room)
	look, err := h.Jobs.Look(ctx, id, wait, h.Args.Flag("cancel"), out.stdout, out.stderr)
	switch {
	case errors.Is(err, kept.ErrMissing):
		return r, reply.Refuse(reply.Failed, "There is no background call %s. One is for the subject who made it, ends with the server, and keeps its result for %v.", id, units.Duration(kept.Job.Life))
	case err != nil || look.Ended:
		return r, err
	}
	r.Say("Still running after %v: %s. Call job again to go on waiting.", look.Age, reply.Sentence(cmp.Or(look.Step, "running the code")))
	if r.Parts = out.parts(id); len(r.Parts) == 0 {
		r.Say("It has printed nothing since the last look.")
	}
	return r, nil
}
