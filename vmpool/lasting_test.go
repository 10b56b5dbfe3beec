package vmpool

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"cofferdam/internal/base/units"
	"cofferdam/internal/wire"
)

func mustHold(t *testing.T, p *Pool) *Lease {
	t.Helper()
	l, err := p.Hold(t.Context(), job("a", wire.Python, ""))
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func fakeOf(l *Lease) *fakeBox { return l.lease.box.Box.(*fakeBox) }

func TestALeaseDoesOneJobAtATimeAndIsFrozenBetween(t *testing.T) {
	onFakePool(t, Config{Size: 1}, &fakeSupplier{}, func(t *testing.T, p *Pool) {
		l, began := mustHold(t, p), time.Now()
		var calls sync.WaitGroup
		for range 3 {
			calls.Go(func() {
				if r, err := l.Do(t.Context(), job("a", wire.Python, "slow")); err != nil || !r.Alive || !r.Ran() {
					t.Errorf("got %+v, %v", r, err)
				}
			})
		}
		calls.Wait()
		took := time.Since(began)
		settle()
		if b := fakeOf(l); took != 30*time.Second || b.jobs != 3 || !b.frozen || p.load != idle {
			t.Errorf("%d jobs took %v; frozen: %v, load: %v", b.jobs, took, b.frozen, p.load)
		}
		if err := p.Close(t.Context()); err != nil || !isClosed(l.Ended()) {
			t.Errorf("closing with an idle lease: %v", err)
		}
	})
}

func TestOnlyCodeThatWillNotStopCostsALeaseItsBox(t *testing.T) {
	for name, c := range map[string]struct {
		code            string
		cancel, release bool
		limit           wire.Limit
		err             error
		took            time.Duration
		alive           bool
	}{
		"time":               {code: "hang", limit: wire.LimitTime, took: time.Minute, alive: true},
		"CPU":                {code: "spin", limit: wire.LimitCPU, took: 2*time.Second + meterInterval, alive: true},
		"cancelled":          {code: "hang", cancel: true, err: context.Canceled, took: time.Second, alive: true},
		"deaf to the limit":  {code: "deaf", limit: wire.LimitTime, took: time.Minute + grace},
		"deaf and cancelled": {code: "deaf", cancel: true, err: context.Canceled, took: time.Second + grace},
		"released":           {code: "deaf", release: true, err: ErrBoxLost, took: time.Second},
		"crashed":            {code: "crash", err: ErrBoxLost},
	} {
		onFakePool(t, Config{Size: 1}, &fakeSupplier{}, func(t *testing.T, p *Pool) {
			l := mustHold(t, p)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			if c.cancel {
				time.AfterFunc(time.Second, cancel)
			} else if c.release {
				time.AfterFunc(time.Second, l.Release)
			}
			req := job("a", wire.Python, c.code)
			req.CPU = 2 * time.Second
			if r, err := l.Do(ctx, req); r.Limit != c.limit || !errors.Is(err, c.err) || r.GuestTime != c.took || r.Alive != c.alive {
				t.Errorf("%s: got %+v, %v", name, r, err)
			}
			settle()
			r, err := l.Do(t.Context(), job("a", wire.Python, ""))
			if r.Ran() != c.alive || errors.Is(err, ErrBoxLost) == c.alive || isClosed(l.Ended()) == c.alive || fakeOf(l).destroyed == c.alive {
				t.Errorf("%s: the next job got %+v, %v", name, r, err)
			}
		})
	}
}

func TestAnIdleLeaseEndsIfItsBoxDiesOrRuns(t *testing.T) {
	for name, spoil := range map[string]func(*fakeBox){
		"dies": func(b *fakeBox) { b.kill() },
		"runs": func(b *fakeBox) { b.with(func() { b.spinningSince = time.Now() }) },
	} {
		onFakePool(t, Config{Size: 1}, &fakeSupplier{}, func(t *testing.T, p *Pool) {
			l := mustHold(t, p)
			_, err := l.Do(t.Context(), job("a", wire.Python, ""))
			settle()
			if err != nil || isClosed(l.Ended()) {
				t.Fatalf("a sound lease has ended: %v", err)
			}
			spoil(fakeOf(l))
			time.Sleep(2 * frozenInterval)
			synctest.Wait()
			if !isClosed(l.Ended()) || !fakeOf(l).destroyed || p.room.reserved != 0 {
				t.Errorf("a box that %s is kept", name)
			}
		})
	}
}

func TestLeasesHaveAShareOfTheMemoryAndLeaveTheRest(t *testing.T) {
	for _, maxRunning := range []int{0, 1} {
		onFakePool(t, Config{Size: 1, MaxRunning: maxRunning}, &fakeSupplier{}, func(t *testing.T, p *Pool) {
			// Of 16 GiB, boxes get nearly 12: fifteen of these, seven of them lasting.
			var last *Lease
			for range 7 {
				last = mustHold(t, p)
			}
			began := time.Now()
			_, err := p.Hold(t.Context(), job("b", wire.Python, ""))
			if wantBusy(t, err, "sessions"); time.Since(began) != 0 {
				t.Error("the refusal was slow")
			}
			var calls sync.WaitGroup
			for range 10 {
				calls.Go(func() { mustRun(t, p, job("b", wire.Python, "slow")) })
			}
			time.Sleep(time.Second)
			if got, want := p.Status().Running, map[int]int{0: 8, 1: 1}[maxRunning]; got != want {
				t.Errorf("%d calls run beside the leases, want %d", got, want)
			}
			calls.Wait()
			last.Release()
			mustHold(t, p)

			huge := job("a", wire.Python, "")
			huge.Shape = Shape{Memory: 10 * units.GiB, Disk: 1}
			if _, err := p.Hold(t.Context(), huge); err == nil || !strings.Contains(err.Error(), "lower the setting") {
				t.Errorf("a lease larger than the share: %v", err)
			}
			mustRun(t, p, huge)
		})
	}
}
