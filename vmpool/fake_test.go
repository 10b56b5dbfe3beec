package vmpool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"cofferdam/internal/base/units"
	"cofferdam/internal/box/cgroup"
	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/rehearse"
	"cofferdam/internal/wire"
)

// The pool's own tests run on synctest's clock, against boxes that only take
// time. What a real box does is the driver suite's matter.
const (
	fakePrepareTime   = 3 * time.Second
	fakeStartTime     = 50 * time.Millisecond
	fakeRehearsalTime = 80 * time.Millisecond
	fakeJobTime       = 5 * time.Millisecond
)

var (
	smallHost  = host{cores: 2, memory: 16 * units.GiB}
	usualShape = Shape{Memory: 512 * units.MiB, Disk: 256 * units.MiB}
	errBroken  = errors.New("broken on purpose")
)

type fakeSupplier struct {
	mu                       sync.Mutex
	prepareErr, startErr     error
	spaceErr                 error
	free                     int64
	outfits                  bool
	failingKind              rehearse.Kind
	mendedByCheck, noWarmUp  bool
	prepares, checks, starts int
	starting, mostStarting   int
	openStarters             int
	boxes                    []*fakeBox
}

func (f *fakeSupplier) with(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

func (f *fakeSupplier) alive() (boxes []*fakeBox) {
	f.with(func() {
		boxes = slices.DeleteFunc(slices.Clone(f.boxes), func(b *fakeBox) bool { return isClosed(b.gone) })
	})
	return boxes
}

func pause(ctx context.Context, d time.Duration, gone <-chan struct{}) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-gone:
		return wire.ErrGone
	}
}

func (f *fakeSupplier) prepare(ctx context.Context, shape Shape, suspect bool, progress func(string)) (driver.Starter, string, error) {
	progress("building")
	err := pause(ctx, fakePrepareTime, nil)
	f.with(func() {
		f.prepares++
		if suspect {
			f.checks++
		}
		if suspect && f.mendedByCheck {
			f.startErr = nil
		}
		if err = errors.Join(err, f.prepareErr); err == nil {
			f.openStarters++
		}
	})
	if f.outfits {
		return fakeOutfitter{fakeStarter{f, shape}}, "fake", err
	}
	return fakeStarter{f, shape}, "fake", err
}

func (f *fakeSupplier) connect(b driver.Box) agent { return b.(*fakeBox) }
func (f *fakeSupplier) close()                     {}

func (f *fakeSupplier) freeSpace() (free int64) {
	f.with(func() { free = cmp.Or(f.free, 1000*units.GiB) })
	return free
}

func (f *fakeSupplier) checkSpace() (err error) {
	f.with(func() { err = f.spaceErr })
	return err
}

type fakeStarter struct {
	*fakeSupplier
	shape Shape
}

func (f fakeStarter) WarmUp() rehearse.Plan {
	if f.noWarmUp {
		return rehearse.Plan{}
	}
	return rehearse.ForVMs()
}

func (f fakeStarter) Close() error {
	f.with(func() { f.openStarters-- })
	return nil
}

func (f fakeStarter) Start(ctx context.Context) (driver.Box, error) {
	f.with(func() {
		f.starts++
		f.starting++
		f.mostStarting = max(f.mostStarting, f.starting)
	})
	err := pause(ctx, fakeStartTime, nil)
	b := &fakeBox{fakeSupplier: f.fakeSupplier, shape: f.shape, gone: make(chan struct{})}
	b.kill = sync.OnceFunc(func() { close(b.gone) })
	f.with(func() {
		f.starting--
		if err = errors.Join(err, f.startErr); err == nil {
			f.boxes = append(f.boxes, b)
		}
	})
	return b, err
}

// A fakeBox is its own agent. Its jobs are the words of Run.Code; see Do.
type fakeBox struct {
	*fakeSupplier
	shape Shape
	gone  chan struct{}
	kill  func()

	rehearsed                            []rehearse.Kind
	unhurried, destroyed, data           bool
	leisurelyRehearsals                  int
	spun                                 time.Duration
	spinningSince                        time.Time
	outOfMemory, stopped, frozen, dozing bool
	jobs                                 int
}

func (b *fakeBox) Stream() io.ReadWriteCloser { return nil }
func (b *fakeBox) Exited() <-chan struct{}    { return b.gone }
func (b *fakeBox) Hurry(on bool)              { b.with(func() { b.unhurried = !on }) }
func (b *fakeBox) Wake(context.Context) error { return nil }
func (b *fakeBox) Dead() <-chan struct{}      { return b.gone }
func (b *fakeBox) Explain(err error) error    { return err }
func (b *fakeBox) Close()                     {}

func (b *fakeBox) Freeze(context.Context) error {
	b.with(func() { b.frozen = true })
	return nil
}

func (b *fakeBox) Doze() { b.with(func() { b.dozing = true }) }

func (b *fakeBox) Thaw() error {
	b.with(func() { b.frozen = false })
	return nil
}

func (b *fakeBox) Runnable() (yes bool) {
	b.with(func() { yes = !b.stopped && !isClosed(b.gone) })
	return yes
}

func (b *fakeBox) Destroy() {
	b.kill()
	b.with(func() { b.destroyed = true })
}

func (b *fakeBox) spent() time.Duration {
	if b.spinningSince.IsZero() {
		return b.spun
	}
	return b.spun + time.Since(b.spinningSince)
}

func (b *fakeBox) Usage() cgroup.Usage {
	u := cgroup.Usage{CPU: time.Hour, PeakMemory: 60 * units.MiB}
	b.with(func() {
		if b.outOfMemory {
			u.OOMKills = 1
		}
		u.CPU += b.spent()
	})
	return u
}

func (b *fakeBox) rehearse(ctx context.Context, kind rehearse.Kind) error {
	err := pause(ctx, fakeRehearsalTime, b.gone)
	b.with(func() {
		if kind == b.failingKind {
			err = errBroken
		}
		if b.unhurried {
			b.leisurelyRehearsals++
		}
		b.rehearsed, b.dozing = append(b.rehearsed, kind), false
	})
	return err
}

// Do answers with exit code 0 if the box had rehearsed the job's kind, else 1.
func (b *fakeBox) Do(ctx context.Context, call wire.Call) (result wire.Result, err error) {
	code := call.Job.Run.Code
	b.with(func() {
		if b.jobs++; b.jobs > 1 && !call.Job.Run.Session || b.unhurried || b.frozen {
			err = fmt.Errorf("job %d on a box with unhurried=%v, frozen=%v", b.jobs, b.unhurried, b.frozen)
		}
		if b.outfits && !b.data && call.Job.Run.UsesDataStack() {
			err = errors.New("a lean box had to import the data stack")
		}
		if !slices.Contains(b.rehearsed, rehearse.KindOf(call.Job)) {
			result.ExitCode = 1
		}
		if code == "spin" {
			b.spinningSince = time.Now()
		}
		b.outOfMemory = code == "hog"
	})
	if call.Stdout != nil {
		_, _ = io.WriteString(call.Stdout, "so far")
	}
	takes := fakeJobTime
	switch code {
	case "spin", "hang":
		select {
		case <-call.Interrupt:
			b.with(func() { b.spun, b.spinningSince = b.spent(), time.Time{} })
			return wire.Result{Interrupted: true}, err
		case <-ctx.Done():
			return result, ctx.Err()
		}
	case "panic":
		panic(errBroken)
	case "deaf":
		takes = 24 * time.Hour
	case "slow":
		takes = 10 * time.Second
	case "hog", "crash":
		b.kill()
	case "fill":
		result.Limit = wire.LimitDisk
	}
	return result, errors.Join(err, pause(ctx, takes, b.gone))
}

// onFakePool runs test, and then checks that closing the pool leaves nothing.
// synctest itself fails the test if a goroutine stays behind.
func onFakePool(t *testing.T, config Config, f *fakeSupplier, test func(*testing.T, *Pool)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		config.Default, config.Log = usualShape, cmp.Or(config.Log, slog.New(slog.DiscardHandler))
		p := newPool(config, f, smallHost)
		defer func() {
			ended, cancel := context.WithCancel(t.Context())
			cancel()
			_ = p.Close(ended)
			if slices.ContainsFunc(f.boxes, func(b *fakeBox) bool { return !b.destroyed }) || f.openStarters != 0 {
				t.Errorf("Close left a box, or %d starters", f.openStarters)
			}
		}()
		test(t, p)
	})
}

func job(subject, language, code string) Request {
	return Request{Subject: subject, Timeout: time.Minute, Call: wire.Call{Job: wire.Job{Run: &wire.Run{Language: language, Code: code}}}}
}

func mustRun(t *testing.T, p *Pool, req Request) Report {
	t.Helper()
	report, err := p.Run(t.Context(), req)
	if err != nil {
		t.Errorf("Run: %v", err)
	}
	return report
}

// settle lets the pool finish whatever it has to do.
func settle() {
	time.Sleep(20 * time.Second)
	synctest.Wait()
}
