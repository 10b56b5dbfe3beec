package tools

import (
	"context"
	"io"
	"time"

	"cofferdam/internal/host/egress"
	"cofferdam/internal/wire"
	"cofferdam/vmpool"
)

// A codeRunner runs a program in a box, with the caller's network, files and
// limits. After an error nothing has run.
type codeRunner interface {
	// run uses the call's session, if it names one, and otherwise a box of its own.
	run(context.Context, program) (*run, error)
	// endSession ends the call's session, and reports whether there was one.
	endSession(context.Context) bool
}

// A program is what a caller wants run.
type program struct {
	language, code, stdin string
	files, exclude        []string
	timeout               time.Duration
	stdout, stderr        io.Writer
	// last ends the session afterwards.
	last bool
}

// A run is what became of a program that got a box.
type run struct {
	vmpool.Report
	// err is why it was cut short, if that was no limit.
	err     error
	network egress.Report
	files   *stagedFiles
	// lasting says that it ran in a session.
	lasting bool
}

func (c callBoxes) run(ctx context.Context, p program) (*run, error) {
	var s *session
	box := &sessionBox{}
	if c.turn != nil {
		if s = c.turn.Current(ctx); s != nil {
			if err := c.rejoin(ctx, s); err != nil {
				return nil, err
			}
			box = s.Box
		}
	}
	// The network comes before the files: a person who declines has had none read.
	broker, network, err := c.codeNetwork(ctx, p)
	if err != nil {
		return nil, err
	}
	limits := c.grant.Limits
	job := wire.Call{
		Job: wire.Job{Run: &wire.Run{
			Language: p.language, Code: p.code, Stdin: p.stdin, Env: broker.Env(), Network: network,
			Processes: limits.Processes, OpenFiles: limits.OpenFiles,
		}},
		Network: broker.Serve, Stdout: p.stdout, Stderr: p.stderr, MaxOutput: int64(limits.Output),
	}
	ran := &run{lasting: c.turn != nil}
	if ran.files, err = callFiles(c).openWorkspace(ctx, p, &job, &box.files); err != nil {
		return nil, err
	}
	do := c.pipeline.config.Boxes.Run
	if ran.lasting {
		do = func(ctx context.Context, request vmpool.Request) (_ vmpool.Report, err error) {
			if s == nil {
				if s, err = c.beginSession(ctx, request, box); err != nil {
					return vmpool.Report{}, err
				}
			}
			return c.step(ctx, s, request)
		}
	}
	ran.Report, ran.err = c.through(ctx, "running the code", job, p.timeout, do)
	callFiles(c).closeWorkspace(ran.files, ran.Result)
	ran.network = broker.Report()
	if s != nil {
		c.settle(ctx, s, ran, p.last)
	}
	if ran.err != nil && !ran.Ran() {
		return nil, ran.err
	}
	return ran, nil
}
