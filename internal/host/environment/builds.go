package environment

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxBuilds is how many one subject may have under way. They outlive their calls, so
	// no quota of calls bounds them.
	maxBuilds = 2
	// unheardFor is how long the failure of a build that nobody waited for is kept for the
	// next call, whose client may well give up before a second build has failed too.
	unheardFor = 10 * time.Minute
	// lookEvery is how often a build that another process has is looked at.
	lookEvery  = 250 * time.Millisecond
	sweepEvery = time.Hour
)

// ErrBusy says that a subject has as many builds as it may.
var ErrBusy = fmt.Errorf("this subject has %d environments being built", maxBuilds)

// ErrAbandoned is wrapped by a Make that stopped for a reason of its own caller's, and
// not of the plan's. Other calls that wait for it then build for themselves.
var ErrAbandoned = errors.New("the build was given up")

// An Order asks for one environment.
type Order struct {
	Key, Subject string
	Projects     []Project
	// Make builds it, if nobody has or is doing so. It may outlive the call to Get.
	Make func(ctx context.Context, out io.Writer, step func(string)) error
	// Progress is told of each step, until Get returns.
	Progress func(step string)
}

// Builds fills a store, with one build for all who want the same. It is safe for
// concurrent use.
type Builds struct {
	store   *Store
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	builds map[string]*build
}

// A build is guarded by Builds.mu.
type build struct {
	subject string
	step    string
	// changed is closed and replaced at each step, and closed at the end.
	changed chan struct{}
	waiting int
	ended   time.Time
	err     error
}

// NewBuilds returns builds that go on until Close. It keeps the store within its bounds.
func NewBuilds(store *Store) *Builds {
	b := &Builds{store: store, builds: map[string]*build{}}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	b.running.Go(func() {
		for b.ctx.Err() == nil {
			_, _ = store.sweep(store.most) // the next one tries again
			select {
			case <-time.After(sweepEvery):
			case <-b.ctx.Done():
			}
		}
	})
	return b
}

// Close ends the builds that are under way, and keeps nothing of them.
func (b *Builds) Close() {
	b.mu.Lock()
	b.cancel()
	b.mu.Unlock()
	b.running.Wait()
}

// Has reports whether Get would have no need to wait.
func (b *Builds) Has(key string) bool {
	_, err := os.Stat(b.store.path(key, packedExt))
	return err == nil
}

// Get returns an environment, once it is there. Ending ctx leaves its build going.
func (b *Builds) Get(ctx context.Context, order Order) (*Environment, error) {
	for built := false; ; built = true {
		e, err := b.store.open(order.Key)
		if err == nil {
			e.Built = built
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return e, err
		}
		joined, own, err := b.join(order)
		if err != nil {
			return nil, err
		}
		if err := b.await(ctx, order, joined); err != nil && (own || !errors.Is(err, ErrAbandoned)) {
			return nil, err
		}
	}
}

// join counts the caller among those who wait for a build, which it starts if need be.
func (b *Builds) join(order Order) (joined *build, own bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.ctx.Err(); err != nil {
		return nil, false, err
	}
	maps.DeleteFunc(b.builds, func(_ string, each *build) bool {
		return !each.ended.IsZero() && b.store.now().Sub(each.ended) > unheardFor
	})
	if joined = b.builds[order.Key]; joined != nil {
		joined.waiting++
		return joined, false, nil
	}
	underWay := 0
	for _, each := range b.builds {
		if each.subject == order.Subject && each.ended.IsZero() {
			underWay++
		}
	}
	if underWay >= maxBuilds {
		return nil, false, ErrBusy
	}
	joined = &build{subject: order.Subject, step: "building the environment", changed: make(chan struct{}), waiting: 1}
	b.builds[order.Key] = joined
	b.running.Go(func() { b.run(order, joined) })
	return joined, true, nil
}

func (b *Builds) await(ctx context.Context, order Order, awaited *build) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer func() { awaited.waiting-- }()
	for awaited.ended.IsZero() {
		step, changed := awaited.step, awaited.changed
		b.mu.Unlock()
		if order.Progress != nil {
			order.Progress(step)
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
		if b.mu.Lock(); ctx.Err() != nil {
			return ctx.Err()
		}
	}
	if b.builds[order.Key] == awaited {
		delete(b.builds, order.Key)
	}
	return awaited.err
}

func (b *Builds) run(order Order, own *build) {
	err := b.fill(order, func(step string) {
		b.mu.Lock()
		defer b.mu.Unlock()
		if own.step != step && own.ended.IsZero() {
			close(own.changed)
			own.step, own.changed = step, make(chan struct{})
		}
	})
	b.mu.Lock()
	defer b.mu.Unlock()
	close(own.changed)
	if own.err, own.ended = err, b.store.now(); err == nil {
		delete(b.builds, order.Key)
	}
}

// fill has the environment made and stored, unless another process does so first.
func (b *Builds) fill(order Order, step func(string)) error {
	s := b.store
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	partial, err := b.claim(order.Key, step)
	if err != nil {
		return err
	}
	defer partial.Close()
	if b.Has(order.Key) {
		return os.Remove(partial.Name())
	}
	if err = partial.Truncate(0); err == nil {
		err = order.Make(b.ctx, partial, step)
	}
	if err == nil {
		err = s.publish(order.Key, partial, order.Projects)
	}
	if err != nil {
		_ = os.Remove(partial.Name()) // or else a sweep will
		return err
	}
	_, _ = s.sweep(s.most) // its own lock keeps the new one
	return nil
}

// claim waits until no other process is building the key.
func (b *Builds) claim(key string, step func(string)) (*os.File, error) {
	for {
		partial, err := lock(b.store.path(key, partialExt), os.O_WRONLY|os.O_CREATE, unix.LOCK_EX|unix.LOCK_NB)
		// A PathError is from opening it, and waiting would not mend that.
		if err == nil || errors.As(err, new(*fs.PathError)) || !errors.Is(err, unix.EWOULDBLOCK) && !errors.Is(err, fs.ErrNotExist) {
			return partial, err
		}
		step("waiting for another server, which is building the same environment")
		select {
		case <-time.After(lookEvery):
		case <-b.ctx.Done():
			return nil, b.ctx.Err()
		}
	}
}
