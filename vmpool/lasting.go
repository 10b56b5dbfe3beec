package vmpool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"cofferdam/internal/base/seam"
)

const (
	// freezeAfter lets the answer leave first, and spares a job that follows at once
	// the freeze and the thaw, which take longer than it may.
	freezeAfter = 10 * time.Millisecond
	// freezeTimeout allows for a process that is deep in a write to the disk.
	freezeTimeout = 10 * time.Second
	// A frozen box is looked at every frozenInterval, and ended if it has used
	// more than frozenCPU, which allows for the rounding of the kernel's counters.
	frozenInterval = time.Second
	frozenCPU      = 50 * time.Millisecond
)

var errReleased = errors.New("its lease was released")

// A Lease is a box that lasts from one job to the next, and is frozen between
// them. It is safe for concurrent use.
type Lease struct {
	lease   *lease
	subject string
	end     context.CancelCauseFunc
	// keep sends on turn, with the box thawed, to the one Do that has asked. That
	// Do sends on turn when it is done.
	asked, turn chan struct{}
}

// Hold takes a box for many jobs. Of req it reads the subject, the shape, Progress,
// Environment and what kind of job comes first. Leases share half of the boxes' memory, and
// past that the error is a *BusyError at once. Other errors are as for Run.
func (p *Pool) Hold(ctx context.Context, req Request) (*Lease, error) {
	req.Shape = p.shapeOf(req)
	giveBack, err := p.reserve(req.Shape)
	if err != nil {
		return nil, err
	}
	leave, err := p.room.enter(ctx, req.Subject, 0, 0)
	if err != nil {
		giveBack()
		return nil, err
	}
	// Until then Close cannot begin to wait for its tasks.
	defer leave()
	taken, err := p.acquire(ctx, req, needOf(req, true))
	if err != nil {
		giveBack()
		return nil, err
	}
	l := &Lease{lease: taken, subject: req.Subject, asked: make(chan struct{}), turn: make(chan struct{})}
	life, cancel := context.WithCancelCause(p.life)
	l.end = func(why error) {
		giveBack()
		cancel(why)
	}
	taken.life, taken.lasting = life, true
	err = taken.attach(ctx, &req)
	if taken.become(idle); err != nil {
		l.end(err)
		taken.box.discard(false)
		return nil, err
	}
	p.tasks.Go(func() {
		l.end(l.keep())
		if why := context.Cause(taken.life); p.life.Err() == nil && !errors.Is(why, errReleased) {
			p.log.Warn("a session's box has ended", "why", why)
		}
		taken.box.discard(false)
	})
	return l, nil
}

// Do is Run in this box, whatever subject and shape req names. It waits for any
// other job here to end. At a limit, and when ctx ends, the code is interrupted,
// and the box is killed only if the job then does not end. Report.Alive says which.
func (l *Lease) Do(ctx context.Context, req Request) (report Report, err error) {
	arrived := time.Now()
	unbegun := func(err error) (Report, error) {
		return Report{Alive: l.lease.life.Err() == nil, LeaseTime: time.Since(arrived)}, err
	}
	if req.Timeout <= 0 || req.Call.Job.Run == nil {
		return unbegun(errors.New("a lease takes only code to run, with a timeout"))
	}
	leave, err := l.lease.shelf.pool.room.enter(ctx, l.subject, 0, 0)
	if err != nil {
		return unbegun(err)
	}
	defer leave()
	if err := l.awaitTurn(ctx); err != nil {
		return unbegun(err)
	}
	defer func() {
		if !report.Alive {
			l.end(ErrBoxLost)
		}
		l.lease.warm = true
		l.lease.become(idle)
		l.turn <- struct{}{}
	}()
	l.lease.become(quickJob)
	req.Environment = cmp.Or(req.Environment, l.lease.environment)
	if err := l.lease.attach(ctx, &req); err != nil {
		// A failure may have left it half attached.
		return Report{Alive: errors.Is(err, ErrOtherEnvironment), LeaseTime: time.Since(arrived)}, err
	}
	run := *req.Call.Job.Run
	run.Session, req.Call.Job.Run = true, &run
	return l.lease.do(ctx, req, arrived)
}

func (l *Lease) awaitTurn(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case l.asked <- struct{}{}:
		select {
		case <-l.turn:
			return nil
		case <-l.lease.life.Done():
		}
	case <-l.lease.life.Done():
	case <-ctx.Done():
		return ctx.Err()
	}
	return ErrBoxLost
}

// Ended is closed once the box can take no more jobs: it has died, or been
// released, or the pool has closed. Its memory is then given back.
func (l *Lease) Ended() <-chan struct{} { return l.lease.life.Done() }

// Release has the box destroyed, with any job in it. It does not wait, and may
// be called again.
func (l *Lease) Release() { l.end(errReleased) }

// keep lends the box to one job after another, and returns why it must end.
func (l *Lease) keep() error {
	// Nothing but the server's own jobs has run yet, so there is nothing to freeze.
	for frozen := false; ; frozen = !seam.Off("freeze") {
		if err := l.awaitJob(frozen); err != nil {
			return err
		}
		select {
		case l.turn <- struct{}{}:
			<-l.turn
		case <-l.Ended():
			return nil
		}
	}
}

func (l *Lease) awaitJob(frozen bool) error {
	b, life := l.lease.box, l.lease.life
	if frozen {
		select {
		case <-l.asked:
			return nil
		case <-life.Done():
			return life.Err()
		case <-time.After(freezeAfter):
		}
		ctx, cancel := context.WithTimeout(life, freezeTimeout)
		err := b.Freeze(ctx)
		cancel()
		if err != nil {
			return err
		}
	}
	before := b.Usage().CPU
	for asked := false; !asked; {
		select {
		case <-l.asked:
			asked = true
		case <-life.Done():
			return life.Err()
		case <-b.Exited():
			return errors.New("it died")
		case <-b.agent.Dead():
			return errors.New("its agent stopped")
		case <-time.After(frozenInterval):
			if used := b.Usage().CPU - before; frozen && used > frozenCPU {
				return fmt.Errorf("it used %v of CPU time while frozen", used)
			}
		}
	}
	if frozen {
		return b.Thaw()
	}
	return nil
}
