// Package vmpool keeps boxes warm, lends each to one call or one session, and
// destroys it. It trusts its configuration and the files in its cache once their
// digests match, and nothing that a box says or does.
package vmpool

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"cofferdam/internal/box/image"
	"cofferdam/internal/box/logonly"
)

// A Shape is what must be the same for two boxes to be interchangeable.
type Shape struct {
	// Image is the guest image's name; empty is the default one.
	Image string
	// Memory and Disk are what the code may use, in bytes.
	Memory int64
	Disk   int64
}

// Config says what boxes to make, and how many.
type Config struct {
	// Driver is a driver's name, or "auto".
	Driver string
	// Cache holds images, snapshots and the files of running boxes.
	Cache string
	// GuestBinary is the path of cofferdam-guest.
	GuestBinary string
	// Default is the shape that is kept warm before anyone asks for it.
	Default Shape
	// FirecrackerSnapshots has that driver restore its VMs rather than boot them.
	FirecrackerSnapshots bool
	// Registries are for building again an image with packages from pip or npm.
	Registries image.Registries
	// Sessions rules out a driver that cannot keep a box from call to call.
	Sessions bool

	// Size is how many boxes of one shape are kept waiting. Zero fits that to
	// the host and to demand; NoWarmBoxes starts each box for its call.
	Size int
	// MaxRunning caps the calls of all subjects that run at once. Zero fits that
	// to the host. Either way no more run than the host has memory for.
	MaxRunning int

	Log *slog.Logger
	// Progress, if set, is told each slow step of preparing an image or snapshot.
	Progress func(step string)
}

// NoWarmBoxes is a Config.Size.
const NoWarmBoxes = -1

func (c Config) check() error {
	switch {
	case c.Cache == "" || c.GuestBinary == "" || c.Log == nil:
		return errors.New("a pool needs a cache folder, the guest binary and a logger")
	case c.Size < NoWarmBoxes || c.MaxRunning < 0:
		return errors.New("a number of boxes cannot be negative")
	}
	return thisHost().fits(c.Default)
}

// A Pool lends each box to one call, or to one Lease. It is safe for concurrent use.
//
// A call passes Admit, which holds each subject to its quota, and then Run,
// which waits for room on the host, takes a box from the shelf of its shape,
// and holds it to its limits. Behind them, restock keeps the shelves full.
type Pool struct {
	log      *slog.Logger
	progress func(step string)
	supplier supplier
	host     host
	plan     plan

	quotas *fairQueue
	// room is the host's memory, and space its disk.
	room, space *fairQueue

	// life ends when Close stops waiting, and every box with it.
	life  context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup

	// mu guards the rest, and every shelf and warmBox.
	mu      sync.Mutex
	home    *shelf
	shelves map[Shape]*shelf
	// load counts the jobs that are running, and those that may be over in milliseconds.
	load load
	// opened says that the pool has been ready, or has lent a box.
	opened       bool
	isolation    string
	bootFailures int64
	draining     bool
}

// New fails if the default shape cannot fit this host, or a driver that is named
// cannot run here, since waiting would mend neither. The image, the snapshot and
// the boxes are made in the background, and Status tells how far that has come.
func New(config Config) (*Pool, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	w := newWorkshop(config)
	if !isAuto(config.Driver) {
		if err := w.openNamed(context.Background()); err != nil {
			w.close()
			return nil, logonly.Reveal(err)
		}
	}
	return newPool(config, w, hostFor(config.Driver)), nil
}

func newPool(config Config, from supplier, on host) *Pool {
	p := &Pool{log: config.Log, progress: config.Progress, supplier: from, host: on, plan: on.plan(config)}
	p.life, p.stop = context.WithCancel(context.Background())
	p.quotas = newFairQueue(math.MaxInt, 0, maxQueued, maxQueuedPerSubject)
	p.room = newFairQueue(p.plan.running, p.plan.memory, maxWaitingForRoom, maxWaitingForRoom/4)
	p.space = newFairQueue(math.MaxInt, 0, maxWaitingForRoom, maxWaitingForRoom)
	p.home = &shelf{pool: p, shape: config.Default}
	p.shelves = map[Shape]*shelf{config.Default: p.home}
	p.tasks.Go(p.tend)
	return p
}

// Fits says why boxes of a shape cannot run on this host, if they cannot.
func (p *Pool) Fits(shape Shape) error { return p.host.fits(shape) }

// SetDefault changes Config.Default to a shape that Fits. Waiting boxes of the
// old one are destroyed, and calls that have asked for it still get it.
func (p *Pool) SetDefault(shape Shape) {
	p.change(func() {
		if shape != p.home.shape {
			p.home.demand = nil
			p.home = p.shelfFor(shape)
		}
	})
}

func (p *Pool) shelfFor(shape Shape) *shelf {
	if p.shelves[shape] == nil {
		p.shelves[shape] = &shelf{pool: p, shape: shape}
	}
	return p.shelves[shape]
}

// tick is how soon restock notices that a pause or a back-off is over. It runs
// at once on everything else.
const tick = 200 * time.Millisecond

func (p *Pool) tend() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for p.life.Err() == nil {
		p.change(func() {})
		select {
		case <-ticker.C:
		case <-p.life.Done():
		}
	}
}

// change is the one way to alter the pool's state: what follows from the change
// is set in motion before anyone else sees it.
func (p *Pool) change(alter func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	alter()
	if p.life.Err() == nil {
		p.restock(time.Now())
		p.opened = p.opened || p.home.obstacle() == ""
	}
}

// teardownTimeout is how long Close waits for boxes that it has killed.
const teardownTimeout = time.Minute

// Close refuses new and queued calls, and lets admitted ones finish until ctx
// ends. Then it kills the rest, which is an error, and every idle Lease, which is
// none. When it returns, no box and none of their files are left, unless it says so.
func (p *Pool) Close(ctx context.Context) error {
	p.change(func() { p.draining = true })
	p.quotas.close()
	p.quotas.waitUntilEmpty(ctx)
	p.space.waitUntilEmpty(ctx)
	p.room.waitUntilEmpty(ctx)

	var cutShort int
	p.change(func() {
		cutShort = p.load.running
		p.stop()
	})
	p.space.close()
	p.room.close()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		p.room.waitUntilEmpty(context.WithoutCancel(ctx))
		p.tasks.Wait()
	}()
	select {
	case <-ended:
	case <-time.After(teardownTimeout):
		return errors.New("some boxes did not end when killed; the next start will clean up after them")
	}

	p.change(func() {
		for _, s := range p.shelves {
			s.dropStarter()
		}
		p.supplier.close()
	})
	if cutShort > 0 {
		return fmt.Errorf("shutting down ended %d running calls", cutShort)
	}
	return nil
}

// Status is the state of a pool at one moment.
type Status struct {
	// Ready says that a box of the default shape is waiting, as warmed up as its
	// driver asks, and that more can be made.
	Ready bool
	// Problem says why calls would not be served: the pool is starting, failing or
	// closing. It is empty for a pool that is merely busy.
	Problem string
	// Warm counts the waiting boxes, Running the calls that have a box, and
	// Queued the calls that wait for their turn or for a box.
	Warm, Running, Queued int
	// Isolation is the driver's name, once it has been chosen.
	Isolation string
	// Step says in a few words why the pool is not ready.
	Step string
	// BootFailures counts the boxes that failed before any call had them.
	BootFailures int64
}

// Status is cheap enough to ask on every probe.
func (p *Pool) Status() Status {
	queued := p.quotas.queued() + p.space.queued() + p.room.queued()
	p.mu.Lock()
	defer p.mu.Unlock()
	status := Status{Running: p.load.running, Queued: queued, Isolation: p.isolation, BootFailures: p.bootFailures}
	for _, s := range p.shelves {
		status.Warm += len(s.boxes)
		status.Queued += len(s.waiters)
	}
	status.Step, status.Problem = p.home.obstacle(), p.home.problem()
	status.Ready = status.Step == ""
	return status
}
