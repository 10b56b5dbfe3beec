package vmpool

import (
	"context"
	"errors"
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
	// Environment, if set, is an EROFS file in the cache that anyone may read. The code
	// finds it at wire.EnvironmentDir, under a writable layer of the box's own, and
	// its folders also where Mounts say. A Lease keeps the first that it is given.
	Environment string
	Mounts      []wire.Mount
	Call        wire.Call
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
	leave, err := p.enter(ctx, req)
	if err != nil {
		return Report{LeaseTime: time.Since(arrived)}, err
	}
	l, err := p.acquire(ctx, req, needOf(req, false))
	if err != nil {
		leave()
		return Report{LeaseTime: time.Since(arrived)}, err
	}
	defer l.release(leave)
	if err := l.attach(ctx, &req); err != nil {
		return Report{LeaseTime: time.Since(arrived)}, err
	}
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

// answerTime lets a result reach the client before its box is torn down.
const answerTime = 4 * time.Millisecond

// A lease is a box that has left its shelf for good: acquire it, do a job, and
// release it.
type lease struct {
	box       *warmBox
	shelf     *shelf
	isolation string
	warm      bool
	// life ends any job at once. It is the pool's, unless the lease is lasting.
	life    context.Context
	lasting bool
	used    bool
	// environment is the file that the box has attached, and tree what its driver said.
	environment, tree string
	// clean says that the last job met no limit and no error.
	clean bool
	// load is guarded by Pool.mu.
	load load
}

// A load is what a lease adds to the pool's counts of running and of quick calls.
type load struct{ running, quick int }

var (
	idle     = load{}
	slowJob  = load{running: 1}
	quickJob = load{running: 1, quick: 1}
	// answering keeps the cores free for a moment after a quick job.
	answering = load{quick: 1}
)

// bear is the one place where those counts change. It needs Pool.mu.
func (l *lease) bear(next load) {
	total := &l.shelf.pool.load
	total.running += next.running - l.load.running
	total.quick += next.quick - l.load.quick
	l.load = next
}

func (l *lease) become(next load) { l.shelf.pool.change(func() { l.bear(next) }) }

// acquire waits for a box, for a call that has room on the host.
//
// A box that was killed a moment ago is still on its shelf, so each is looked at
// once more. This is the last point at which a call can take another.
func (p *Pool) acquire(ctx context.Context, req Request, n need) (*lease, error) {
	for {
		l, err := p.awaitBox(ctx, req.Subject, req.Shape, n, req.Progress)
		if err != nil {
			return nil, err
		}
		// Runnable cannot tell a stopped box from one that dozes. The job wakes both
		// once the box counts as dozing.
		if dozer, can := l.box.Box.(driver.Dozer); can {
			dozer.Doze()
		}
		if l.box.Runnable() {
			return l, nil
		}
		l.box.discard(false)
		p.change(func() {
			l.bear(idle)
			l.shelf.lostOne(l.box)
		})
	}
}

// release destroys the box in the background, and then gives up its room on the
// host, which is what Close waits for.
func (l *lease) release(leave func()) {
	var leisurely, linger bool
	l.shelf.pool.change(func() {
		leisurely = l.clean && !l.shelf.strained(time.Now())
		if linger = l.clean && l.load == quickJob; linger {
			l.bear(answering)
		} else {
			l.bear(idle)
		}
	})
	go func() {
		defer leave()
		if linger {
			time.Sleep(answerTime)
			l.become(idle)
		}
		l.box.discard(leisurely)
	}()
}
