package call

import (
	"context"
	"io"
	"time"

	"cofferdam/internal/base/seam"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/questions"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/workspace"
	"cofferdam/internal/wire"
	"cofferdam/vmpool"
)

// Code is a tool's way to run a program in a box, with the caller's network, files
// and limits.
type Code struct {
	call  *call
	boxes *Boxes
	files Files
}

// A Program is what a caller wants run.
type Program struct {
	Language, Code, Stdin string
	Files, Exclude        []string
	Timeout               time.Duration
	Stdout, Stderr        io.Writer
	// Last ends the session afterwards.
	Last bool
	// Install has the dependencies of the files mounted.
	Install bool
}

// A Run is what became of a program that got a box.
type Run struct {
	vmpool.Report
	// Err is why it was cut short, if that was no limit.
	Err     error
	Network egress.Traffic
	Files   Copied
	Out     Left
	// Work is what the run leaves unapplied. Earlier is what the session's run before
	// did, if the box was lost before it could report.
	Work, Earlier Unapplied
	// Lasting says that it ran in a session.
	Lasting bool
}

// Run uses the call's session, if it names one, and otherwise a box of its own. After
// an error nothing has run.
func (code Code) Run(ctx context.Context, p Program) (*Run, error) {
	c := code.call
	do, files := c.pipeline.config.Boxes.Run, new(workspace.Workspace)
	stay, err := c.rejoin(ctx)
	if err != nil {
		return nil, err
	} else if stay != nil {
		do, files = stay.do, stay.files
	}
	// The network comes before the files: a person who declines has had none read.
	broker, network, err := code.network(ctx, p)
	if err != nil {
		return nil, err
	}
	limits := c.grant.Limits
	if seam.Off("process-limit") {
		limits.Processes *= 10
	}
	c.openLogs(&p)
	job := wire.Call{
		Job: wire.Job{Run: &wire.Run{
			Language: p.Language, Code: p.Code, Stdin: p.Stdin, Env: broker.Env(), Network: network,
			Processes: limits.Processes, OpenFiles: limits.OpenFiles,
		}},
		Network: broker.Serve, Stdout: p.Stdout, Stderr: p.Stderr, MaxOutput: int64(limits.Output),
	}
	staged, err := code.files.stage(ctx, p, &job, files)
	if err != nil {
		return nil, err
	}

	ran := &Run{Lasting: stay != nil}
	ran.Report, ran.Err = code.boxes.through(ctx, "running the code", job, p.Timeout, staged.environment.around(do))
	box := c.record.CallID
	if c.record.Session != nil {
		box = c.record.Session.ID
	}
	var left *work
	ran.Files, ran.Out, left = staged.finish(box)
	ran.Network = broker.Report()
	if stay != nil {
		stay.settle(ctx, ran, left, p.Last)
	} else if left != nil {
		c.leaveCommits(left, nil, true)
	}
	if left != nil {
		ran.Work = left.Unapplied
	}
	if ran.Err != nil && !ran.Ran() {
		return nil, ran.Err
	}
	return ran, nil
}

// network is that of code which is about to run. If it is the public one, this is
// the last moment at which a person can be asked.
func (code Code) network(ctx context.Context, p Program) (*egress.Call, *wire.Network, error) {
	c := code.call
	if c.grant.CodeNetwork == egress.ModePublic && c.grant.Network().Reach().CodeOpen {
		switch d := c.gate.Start(ctx, len(p.Files) > 0); d.Verdict {
		case policy.AskFirst:
			if err := c.agree(ctx, d, func() questions.Sheet { return c.webSheet(p) }); err != nil {
				return nil, nil, err
			}
		case policy.Deny:
			c.remark("Only the hosts that the operator named were open to this call, %s.", reply.Sentence(d.String()))
		case policy.Allow:
		}
	}
	broker := c.openNetwork(ctx, forCode, func(visit egress.Visit) policy.Decision { return c.gate.Code(visit.Host) })
	network, err := broker.Network()
	return broker, network, err
}
