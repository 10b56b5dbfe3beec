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
	run(context.Context, program) (*run, error)
}

// A program is what a caller wants run.
type program struct {
	language, code, stdin string
	files, exclude        []string
	timeout               time.Duration
	stdout, stderr        io.Writer
}

// A run is what became of a program that got a box.
type run struct {
	vmpool.Report
	// err is why it was cut short, if that was no limit.
	err     error
	network egress.Report
	files   *stagedFiles
}

func (c callBoxes) run(ctx context.Context, p program) (*run, error) {
	// The network comes first: a person who declines has had no file read.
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
	files, err := callFiles(c).openWorkspace(ctx, p, &job, &workspaceMemory{})
	if err != nil {
		return nil, err
	}
	report, err := c.inBox(ctx, "running the code", job, p.timeout)
	callFiles(c).closeWorkspace(files, report.Result)
	if err != nil && report.Isolation == "" {
		return nil, err
	}
	return &run{Report: report, err: err, network: broker.Report(), files: files}, nil
}
