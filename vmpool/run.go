package vmpool

import (
	"context"
	"errors"
	"time"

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
	// Alive says that a Lease can take another job. After Run it is false.
	Alive bool

	// CPU is what the box used during the call. PeakMemory is the most that the
	// box ever held, the VMM's own included.
	CPU        time.Duration
	PeakMemory int64

	LeaseTime, GuestTime time.Duration
}

// Ran says that the job reached a box, and so may have had its effects.
func (r Report) Ran() bool { return r.Isolation != "" }

// ErrBoxLost is wrapped by the error of a call whose box died or broke the
// protocol. The job may have run, in part or whole.
var ErrBoxLost = errors.New("the box stopped before it had answered")

var errNoTimeout = errors.New("a call needs a timeout")

// Run does one job in a box of its own, and never tries it again. Hitting a
// limit is no error. The error is a *BusyError, ctx's, ErrBoxLost, that of a
// writer in the Call, or why no box can be made; a Report comes with it.
func (p *Pool) Run(ctx context.Context, req Request) (Report, error) {
	if req.Timeout <= 0 {
		return Report{}, errNoTimeout
	}
	arrived := time.Now()
	req.Shape = p.shapeOf(req)
	leave, err := p.room.enter(ctx, req.Subject, 0, p.plan.cost(req.Shape))
	if err != nil {
		return Report{LeaseTime: time.Since(arrived)}, err
	}
	l, err := p.acquire(ctx, req)
	if err != nil {
		leave()
		return Report{LeaseTime: time.Since(arrived)}, err
	}
	defer l.release(leave)
	return l.do(ctx, req, arrived)
}

func (p *Pool) shapeOf(req Request) Shape {
	if req.Shape != (Shape{}) {
		return req.Shape
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.home.shape
}
