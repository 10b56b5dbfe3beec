package vmpool

import (
	"context"
	"time"

	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/rehearse"
)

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
func (p *Pool) acquire(ctx context.Context, req Request) (*lease, error) {
	for {
		l, err := p.awaitBox(ctx, req.Subject, req.Shape, rehearse.KindOf(req.Call.Job), req.Progress)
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
