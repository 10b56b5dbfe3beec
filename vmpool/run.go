package vmpool

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"cofferdam/internal/box/driver"
	"cofferdam/internal/wire"
)

// A Request is one call's work for a box.
type Request struct {
	Subject string
	// Shape is the default one when zero.
	Shape Shape
	// Timeout caps the wall clock from the lease on. It is required.
	Timeout time.Duration
	// CPU caps the CPU time of the whole box. Zero leaves that to Timeout.
	CPU time.Duration
	// Progress, if set, is told now and then why the call has no box yet.
	Progress func(step string)
	Call     wire.Call
}

// A Report says how a call went. Result is the guest's word; the rest is what
// the host saw.
type Report struct {
	// Result is partial after a limit or an error.
	Result wire.Result
	// Limit is the one that the host enforced, or else the one in Result.
	Limit wire.Limit
	// Isolation is the driver's name, or empty if the call got no box.
	Isolation string
	// Warm says that the box was waiting when the call came.
	Warm bool

	// CPU is what the box used during the call. PeakMemory is the most that the
	// box ever held, the VMM's own included.
	CPU        time.Duration
	PeakMemory int64

	LeaseTime, GuestTime time.Duration
}

// ErrBoxLost is wrapped by the error of a call whose box died or broke the
// protocol. The job may have run, in part or whole.
var ErrBoxLost = errors.New("the box stopped before it had answered")

const (
	// meterInterval is how far a call can overshoot its CPU time, for each core.
	meterInterval = 50 * time.Millisecond
	// answerTime lets a result reach the client before its box is torn down.
	answerTime = 4 * time.Millisecond
)

// Run does one job in a box of its own, and never tries it again. Hitting a
// limit is no error. The error is a *BusyError, ctx's, ErrBoxLost, that of a
// writer in the Call, or why no box can be made; a Report comes with it.
func (p *Pool) Run(ctx context.Context, req Request) (Report, error) {
	if req.Timeout <= 0 {
		return Report{}, errors.New("a call needs a timeout")
	}
	if req.Shape == (Shape{}) {
		req.Shape = p.home.shape
	}
	arrived := time.Now()
	leave, err := p.room.enter(ctx, req.Subject, 0, p.plan.cost(req.Shape))
	if err != nil {
		return Report{LeaseTime: time.Since(arrived)}, err
	}
	l, err := p.lease(ctx, req)
	if err != nil {
		leave()
		return Report{LeaseTime: time.Since(arrived)}, err
	}
	report := Report{Isolation: l.isolation, Warm: l.warm, LeaseTime: time.Since(arrived)}

	noLongerQuick := sync.OnceFunc(func() {
		if l.quick {
			p.change(func() { p.quick-- })
		}
	})
	err = p.supervise(ctx, l.box, req, &report, noLongerQuick)
	clean := err == nil && report.Limit == ""

	var leisurely bool
	p.change(func() {
		p.running--
		leisurely = clean && !l.shelf.strained(time.Now())
	})
	// Close waits for this goroutine at the gate.
	go func() {
		defer leave()
		if clean && l.quick {
			time.Sleep(answerTime)
		}
		noLongerQuick()
		l.box.discard(leisurely)
	}()
	return report, err
}

// A limitError is the cause with which supervise cancels a call.
type limitError wire.Limit

func (l limitError) Error() string { return "limit: " + string(l) }

// supervise runs the job and holds it to its limits, from outside the box.
func (p *Pool) supervise(caller context.Context, b *warmBox, req Request, report *Report, slow func()) error {
	ctx, cancel := context.WithCancelCause(caller)
	began, before := time.Now(), b.Usage()
	var meter sync.WaitGroup
	meter.Go(func() {
		cancel(p.meter(ctx, b, req, before.CPU, slow))
	})
	result, err := b.agent.Do(ctx, req.Call)
	report.GuestTime = time.Since(began)
	cause := context.Cause(ctx)
	cancel(nil)
	meter.Wait()

	after := b.Usage()
	report.Result, report.Limit = result, result.Limit
	report.CPU, report.PeakMemory = max(0, after.CPU-before.CPU), max(before.PeakMemory, after.PeakMemory)

	var hit limitError
	switch {
	case after.OutOfMemory && (err != nil || result.ExitCode != 0):
		report.Limit, err = wire.LimitMemory, nil
	case err == nil || result.Limit == wire.LimitOutput:
		err = nil
	case errors.As(cause, &hit):
		report.Limit, err = wire.Limit(hit), nil
	case caller.Err() != nil:
		report.Limit = ""
		return caller.Err()
	case p.life.Err() != nil:
		report.Limit = ""
		return fmt.Errorf("%w: the server is shutting down", ErrBoxLost)
	case errors.Is(err, wire.ErrGone), errors.Is(err, wire.ErrProtocol):
		report.Limit, err = "", fmt.Errorf("%w: %w", ErrBoxLost, err)
	default:
		report.Limit = ""
	}
	// When the host's disk fills, the guest stalls or sees its own disk fail.
	// That is not the code's doing.
	if err != nil || report.Limit == wire.LimitTime || report.Limit == wire.LimitDisk {
		if full := p.supplier.checkSpace(); full != nil {
			report.Limit = ""
			return errors.Join(full, err)
		}
	}
	return err
}

// meter returns why the call must end, or nil once it has.
func (p *Pool) meter(ctx context.Context, b driver.Box, req Request, cpuBefore time.Duration, slow func()) error {
	deadline := time.NewTimer(req.Timeout)
	defer deadline.Stop()
	ticker := time.NewTicker(meterInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-p.life.Done():
			return ErrBoxLost
		case <-deadline.C:
			return limitError(wire.LimitTime)
		case <-ticker.C:
			slow()
			if req.CPU > 0 && b.Usage().CPU-cpuBefore > req.CPU {
				return limitError(wire.LimitCPU)
			}
		}
	}
}
