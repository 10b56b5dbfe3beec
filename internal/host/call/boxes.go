package call

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/state"
	"cofferdam/internal/wire"
	"cofferdam/vmpool"
)

// Pool is what a Pipeline needs of a vmpool.Pool. PoolOf makes one.
type Pool interface {
	Admit(ctx context.Context, subject string, quota vmpool.Quota) (release func(), err error)
	Run(context.Context, vmpool.Request) (vmpool.Report, error)
	Hold(context.Context, vmpool.Request) (Lease, error)
}

// Lease is what a session needs of a vmpool.Lease.
type Lease interface {
	Do(context.Context, vmpool.Request) (vmpool.Report, error)
	Ended() <-chan struct{}
	Release()
}

// PoolOf is a real pool as a Pool.
func PoolOf(pool *vmpool.Pool) Pool { return realPool{pool} }

type realPool struct{ *vmpool.Pool }

func (p realPool) Hold(ctx context.Context, request vmpool.Request) (Lease, error) {
	return p.Pool.Hold(ctx, request)
}

// Boxes is a tool's way to have documents converted, each time in a box of its own.
type Boxes struct {
	call *call
	// downloading is how much of the call's time has gone before the conversion.
	downloading time.Duration
}

// through is the one way to a box. It gives do a request with the caller's limits,
// and puts on record what the box did, which it can tell of even beside an error.
func (b *Boxes) through(ctx context.Context, step string, job wire.Call, timeout time.Duration,
	do func(context.Context, vmpool.Request) (vmpool.Report, error),
) (vmpool.Report, error) {
	c := b.call
	waiting, done := c.announce(step)
	defer done()
	report, err := do(ctx, vmpool.Request{
		Subject: c.req.Caller.Identity(),
		Shape:   vmpool.Shape{Image: c.grant.Image, Memory: int64(c.grant.Memory), Disk: int64(c.grant.Limits.Disk)},
		Timeout: timeout, CPU: time.Duration(c.grant.Limits.CPU), Progress: waiting, Call: job,
	})

	result, record := report.Result, &c.record
	record.Isolation, record.Warm, record.Commands = report.Isolation, report.Warm, result.Commands
	for _, file := range result.Written {
		record.FilesWritten = append(record.FilesWritten, file.Path)
	}
	record.Peak = audit.Peak{
		MemoryBytes: report.PeakMemory, CPUMS: report.CPU.Milliseconds(),
		DiskBytes: result.Peak.Disk, Processes: result.Peak.Processes,
	}
	c.spent("lease", report.LeaseTime)
	c.spent("guest", report.GuestTime)
	switch {
	case err == nil && result.Failure != "" && report.Limit == "":
		err = reply.Refuse(reply.Error, "The box could not do the job: %s", reply.Sentence(result.Failure))
	case errors.Is(err, syscall.ENOSPC), !report.Ran():
		err = noBox(ctx, err)
	}
	return report, err
}

// noBox lets the caller see why the pool has no box: the reason names the cure, and
// whoever runs the server alone reads no log.
func noBox(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil || errors.As(err, new(*vmpool.BusyError)) || errors.As(err, new(*reply.Refusal)) ||
		errors.As(err, new(*state.UnavailableError)) {
		return err
	}
	return reply.Refuse(reply.Error, "The server has no box for this call: %s.", err)
}

// Extract has a box with no network turn sources[i] into a document as jobs[i] says,
// in what is left of the call's time.
func (b *Boxes) Extract(ctx context.Context, jobs []wire.Extract, sources []wire.Source) ([]wire.Document, error) {
	liftMasking(jobs, sources)
	docs, err := b.convert(ctx, "converting to text", jobs, sources, nil)
	if err == nil {
		b.call.sayMasked(maskedIn(sources, docs))
	}
	return docs, err
}

// convert is Extract for a box whose connections go to network, unless that is nil.
func (b *Boxes) convert(ctx context.Context, step string, jobs []wire.Extract, sources []wire.Source, network func(net.Conn)) ([]wire.Document, error) {
	c := b.call
	// A slow download still leaves a little, or it would have been for nothing.
	timeout := time.Duration(c.grant.Timeout)
	timeout = max(timeout-b.downloading, timeout/4)
	for i := range jobs {
		jobs[i].Budget = timeout * 2 / 3 / time.Duration(len(jobs))
	}
	job := wire.Call{Job: wire.Job{Extract: jobs}, Sources: sources, Network: network, MaxOutput: int64(c.grant.Limits.Output)}
	if jobs[0].Page != nil {
		job.MaxOutput = max(job.MaxOutput, jobs[0].Page.MaxBytes)
	}
	report, err := b.through(ctx, step, job, timeout, c.pipeline.config.Boxes.Run)
	docs := report.Result.Documents
	switch {
	case err != nil:
		return nil, err
	case report.Limit != "":
		return nil, reply.AtConversionLimit(report.Limit, c.grant.Profile)
	case len(docs) != len(jobs):
		return nil, fmt.Errorf("%w: %d documents came for %d sources", vmpool.ErrBoxLost, len(docs), len(jobs))
	}
	return docs, nil
}
