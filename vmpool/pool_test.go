package vmpool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"cofferdam/internal/base/units"
	"cofferdam/internal/box/rehearse"
	"cofferdam/internal/wire"
)

func TestACallDuringStartUpWaitsWithProgress(t *testing.T) {
	onFakePool(t, Config{Size: 2}, &fakeSupplier{}, func(t *testing.T, p *Pool) {
		synctest.Wait()
		if s := p.Status(); s.Ready || s.Step != "building" {
			t.Errorf("while preparing: %+v", s)
		}
		var steps []string
		req := job("a", wire.Python, "")
		req.Progress = func(step string) { steps = append(steps, step) }
		report := mustRun(t, p, req)
		if report.Warm || report.Isolation != "fake" || !slices.Contains(steps, "building") {
			t.Errorf("got %+v after %q", report, steps)
		}
		if report.LeaseTime != fakePrepareTime+fakeStartTime {
			t.Errorf("waited %v, which is more than one start without rehearsal", report.LeaseTime)
		}
	})
}

func TestReadyMeansThatEveryUsualCallIsWarmAndRehearsed(t *testing.T) {
	for _, size := range []int{0, 1, 2, 5} {
		onFakePool(t, Config{Size: size}, &fakeSupplier{}, func(t *testing.T, p *Pool) {
			for range 5 {
				for _, language := range []string{wire.JavaScript, wire.Python, wire.Bash} {
					for deadline := time.Now().Add(time.Minute); !p.Status().Ready; time.Sleep(time.Millisecond) {
						if time.Now().After(deadline) {
							t.Fatalf("size %d: never ready: %+v", size, p.Status())
						}
					}
					if r := mustRun(t, p, job("a", language, "")); !r.Warm || r.LeaseTime != 0 || r.Result.ExitCode != 0 {
						t.Errorf("size %d, %s: %+v", size, language, r)
					}
				}
			}
		})
	}
}

func TestEachBoxServesOneCallAndIsDestroyed(t *testing.T) {
	f := &fakeSupplier{}
	onFakePool(t, Config{Size: 3}, f, func(t *testing.T, p *Pool) {
		var calls sync.WaitGroup
		for i := range 60 {
			calls.Go(func() { mustRun(t, p, job(string(rune('a'+i%3)), wire.Python, "")) })
		}
		calls.Wait()
		settle()
		if alive := f.alive(); len(alive) != 3 || slices.ContainsFunc(alive, func(b *fakeBox) bool { return b.jobs > 0 || !b.dozing }) {
			t.Errorf("%d boxes are alive, want three unused ones that doze", len(alive))
		}
		if f.starts != 63 || f.mostStarting != smallHost.cores {
			t.Errorf("%d starts, %d at once; want 63, and one for each core", f.starts, f.mostStarting)
		}
		for _, b := range f.boxes {
			if b.jobs > 0 && len(b.rehearsed) > 0 {
				t.Fatal("a box rehearsed while callers waited")
			}
		}
	})
}

func TestKindsInDemandAreRehearsedFirstAndThenForgotten(t *testing.T) {
	f := &fakeSupplier{}
	onFakePool(t, Config{Size: 1}, f, func(t *testing.T, p *Pool) {
		req := job("a", wire.Python, "import pandas")
		settle()
		if mustRun(t, p, req).Result.ExitCode == 0 {
			t.Error("an unusual kind was rehearsed without demand")
		}
		settle()
		kind := rehearse.KindOf(req.Call.Job)
		// Of the usual kinds, only Python and files fit beside it.
		if b := f.alive()[0]; !slices.Equal(b.rehearsed, append([]rehearse.Kind{kind}, rehearse.ForVMs().Usual[:2]...)) || !p.Status().Ready || b.leisurelyRehearsals != len(b.rehearsed) {
			t.Errorf("the next box rehearsed %v, %d of them unhurried", b.rehearsed, b.leisurelyRehearsals)
		}
		time.Sleep(kindMemory)
		mustRun(t, p, job("a", wire.Python, ""))
		settle()
		if got := f.alive()[0].rehearsed; slices.Contains(got, kind) {
			t.Errorf("long after the demand, a box rehearsed %v", got)
		}
	})
}

func TestBackgroundWorkWaitsForAQuickCallOnly(t *testing.T) {
	f := &fakeSupplier{}
	onFakePool(t, Config{Size: 2}, f, func(t *testing.T, p *Pool) {
		settle()
		mustRun(t, p, job("a", wire.Python, ""))
		synctest.Wait()
		f.with(func() {
			if f.starts != 2 || slices.ContainsFunc(f.boxes, func(b *fakeBox) bool { return b.destroyed }) {
				t.Error("refill or teardown began before the answer had left")
			}
		})
		settle()
		mustRun(t, p, job("a", wire.Python, "slow"))
		if s := p.Status(); s.Warm != 2 {
			t.Errorf("a slow call held up the refill: %+v", s)
		}
	})
}

func TestThePoolGrowsWithDemandAndShrinksWhenIdle(t *testing.T) {
	for size, want := range map[int][3]int{0: {2, 4, 2}, 3: {3, 3, 3}, NoWarmBoxes: {0, 0, 0}} {
		f := &fakeSupplier{}
		onFakePool(t, Config{Size: size}, f, func(t *testing.T, p *Pool) {
			var got [3]int
			settle()
			got[0] = len(f.alive())
			for range 10 {
				mustRun(t, p, job("a", wire.Python, ""))
			}
			settle()
			got[1] = len(f.alive())
			time.Sleep(2 * sizeMemory)
			got[2] = len(f.alive())
			if s := p.Status(); got != want || !s.Ready || s.Warm != want[2] {
				t.Errorf("size %d: got %v and %+v, want %v", size, got, s, want)
			}
		})
	}
}

func TestAnotherShapeHasItsOwnShelfWhileInUse(t *testing.T) {
	f := &fakeSupplier{}
	onFakePool(t, Config{Size: 1}, f, func(t *testing.T, p *Pool) {
		settle()
		req := job("a", wire.Python, "")
		req.Shape = Shape{Image: "other", Memory: units.GiB, Disk: units.GiB}
		first := mustRun(t, p, req)
		settle()
		if second := mustRun(t, p, req); first.Warm || !second.Warm {
			t.Errorf("warm: %v, then %v", first.Warm, second.Warm)
		}
		time.Sleep(2 * kindMemory)
		synctest.Wait()
		if alive := f.alive(); len(alive) != 1 || alive[0] != f.boxes[0] || f.openStarters != 1 {
			t.Errorf("%d boxes and %d starters remain, want the first of each", len(alive), f.openStarters)
		}
	})
}

func TestPlanFitsTheHost(t *testing.T) {
	for _, c := range []struct {
		on                      host
		maxRunning              int
		floor, ceiling, running int
	}{
		{host{cores: 2, memory: 24 * units.GiB}, 0, 2, 4, 16},
		{host{cores: 2, memory: 24 * units.GiB}, 5, 2, 4, 5},
		{host{cores: 2, memory: 4 * units.GiB}, 0, 2, 4, 3},
		{host{cores: 8, memory: 4 * units.GiB}, 100, 2, 6, 3},
		{host{cores: 1, memory: 512 * units.MiB}, 0, 1, 1, 1},
		{host{cores: 64, memory: 512 * units.GiB}, 0, 2, 32, 256},
	} {
		p := c.on.plan(Config{MaxRunning: c.maxRunning})
		if running := max(1, min(p.running, int(p.memory/p.cost(usualShape)))); p.floor != c.floor || p.ceiling != c.ceiling || running != c.running {
			t.Errorf("%+v: got %+v, with %d running", c, p, running)
		}
	}
}

func TestLimitsAndLostBoxes(t *testing.T) {
	for name, c := range map[string]struct {
		code     string
		cpu      time.Duration
		spaceErr error
		limit    wire.Limit
		err      error
		took     time.Duration
	}{
		"within the limits":               {code: "slow", cpu: time.Second, took: 10 * time.Second},
		"wall clock":                      {code: "hang", cpu: time.Second, limit: wire.LimitTime, took: time.Minute},
		"code that ignores the interrupt": {code: "deaf", limit: wire.LimitTime, took: time.Minute + grace},
		"CPU time":                        {code: "spin", cpu: time.Second, limit: wire.LimitCPU, took: time.Second + meterInterval},
		"killed at the memory cap":        {code: "hog", limit: wire.LimitMemory},
		"the guest's disk":                {code: "fill", limit: wire.LimitDisk, took: fakeJobTime},
		"the host's disk":                 {code: "fill", spaceErr: errBroken, err: errBroken, took: fakeJobTime},
		"a box that dies in flight":       {code: "crash", err: ErrBoxLost},
	} {
		t.Run(name, func(t *testing.T) {
			f := &fakeSupplier{spaceErr: c.spaceErr}
			onFakePool(t, Config{Size: 2}, f, func(t *testing.T, p *Pool) {
				var out strings.Builder
				req := job("a", wire.Python, c.code)
				req.CPU, req.Call.Stdout = c.cpu, &out
				r, err := p.Run(t.Context(), req)
				if r.Limit != c.limit || !errors.Is(err, c.err) || r.GuestTime != c.took || r.PeakMemory == 0 {
					t.Errorf("got %+v, %v", r, err)
				}
				settle()
				if out.String() != "so far" {
					t.Errorf("the output is %q, want that of exactly one attempt", out.String())
				}
			})
		})
	}
}

func TestCancellingKillsTheBoxOrLeavesTheQueue(t *testing.T) {
	f := &fakeSupplier{}
	onFakePool(t, Config{Size: 1}, f, func(t *testing.T, p *Pool) {
		for _, phase := range []string{"waiting", "running"} {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			r, err := p.Run(ctx, job("a", wire.Python, "hang"))
			cancel()
			synctest.Wait()
			if s := p.Status(); !errors.Is(err, context.DeadlineExceeded) || r.Limit != "" || s.Queued+s.Running != 0 {
				t.Errorf("%s: got %+v, %v and %+v", phase, r, err, s)
			}
			if phase == "running" && !f.boxes[0].destroyed {
				t.Error("the box outlived its call")
			}
			settle()
		}
	})
}

func TestCloseDrains(t *testing.T) {
	for grace, wantErr := range map[time.Duration]error{time.Minute: nil, time.Second: ErrBoxLost} {
		onFakePool(t, Config{Size: 1}, &fakeSupplier{}, func(t *testing.T, p *Pool) {
			settle()
			quota := Quota{Concurrent: 1}
			release, err := p.Admit(t.Context(), "a", quota)
			if err != nil {
				t.Fatal(err)
			}
			var calls sync.WaitGroup
			calls.Go(func() {
				defer release()
				time.Sleep(500 * time.Millisecond) // as if downloading
				if _, err := p.Run(t.Context(), job("a", wire.Python, "slow")); !errors.Is(err, wantErr) {
					t.Errorf("with %v to drain, the admitted call got %v", grace, err)
				}
			})
			calls.Go(func() {
				_, err := p.Admit(t.Context(), "a", quota)
				wantBusy(t, err, "shutting down")
				_, err = p.Admit(t.Context(), "b", quota)
				wantBusy(t, err, "shutting down")
				if p.Status().Ready {
					t.Error("a draining pool is ready")
				}
			})
			synctest.Wait()
			ctx, cancel := context.WithTimeout(t.Context(), grace)
			defer cancel()
			if err := p.Close(ctx); (err == nil) != (wantErr == nil) {
				t.Errorf("with %v to drain, Close gave %v", grace, err)
			}
			calls.Wait()
			_, err = p.Run(t.Context(), job("a", wire.Python, ""))
			wantBusy(t, err, "shutting down")
		})
	}
}

func TestADriverWithNoWarmUpIsReadyOnceABoxAnswers(t *testing.T) {
	f := &fakeSupplier{noWarmUp: true}
	onFakePool(t, Config{Size: 2}, f, func(t *testing.T, p *Pool) {
		time.Sleep(fakePrepareTime + fakeStartTime)
		synctest.Wait()
		if s := p.Status(); !s.Ready {
			t.Errorf("got %+v", s)
		}
		mustRun(t, p, job("a", wire.Python, "import pandas"))
		settle()
		if slices.ContainsFunc(f.boxes, func(b *fakeBox) bool { return len(b.rehearsed) > 0 }) {
			t.Error("a box rehearsed")
		}
	})
}

func TestAPanicInAJobCostsOnlyItsBox(t *testing.T) {
	onFakePool(t, Config{Size: 1, MaxRunning: 1}, &fakeSupplier{}, func(t *testing.T, p *Pool) {
		l := mustHold(t, p)
		for _, do := range []func(context.Context, Request) (Report, error){p.Run, l.Do} {
			func() {
				defer func() { _ = recover() }()
				_, _ = do(t.Context(), job("a", wire.Python, "panic"))
				t.Error("the job did not panic")
			}()
			mustRun(t, p, job("a", wire.Python, ""))
		}
		if settle(); p.load != idle || !isClosed(l.Ended()) {
			t.Errorf("the load is %v, or the lease lives on", p.load)
		}
	})
}

func TestThePoolFollowsANewDefaultShape(t *testing.T) {
	f := &fakeSupplier{}
	onFakePool(t, Config{Size: 2}, f, func(t *testing.T, p *Pool) {
		mustRun(t, p, job("a", wire.Python, ""))
		next := Shape{Image: "other", Memory: units.GiB, Disk: units.GiB}
		p.SetDefault(next)
		if s := p.Status(); s.Problem != "" {
			t.Errorf("during the change: %+v", s)
		}
		settle()
		alive := f.alive()
		if len(alive) != 2 || alive[0].shape != next || alive[1].shape != next || f.openStarters != 1 || !mustRun(t, p, job("a", wire.Python, "")).Warm {
			t.Errorf("%d boxes and %d starters are left", len(alive), f.openStarters)
		}
	})
}

func TestAShapeMustFitTheHost(t *testing.T) {
	on := host{memory: 8 * units.GiB}
	for shape, want := range map[Shape]string{
		{Memory: 8 * units.GiB, Disk: 20 * units.GiB}: "<nil>",
		{Memory: 100 * units.GiB, Disk: 1}:            "`memory`",
		{Memory: 1}:                                   "some disk",
	} {
		if err := on.fits(shape); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%+v: got %v, want %s", shape, err, want)
		}
	}
}

func TestInABurstBoxesRehearseOnlyWhatIsCalled(t *testing.T) {
	f := &fakeSupplier{}
	onFakePool(t, Config{Size: 4}, f, func(t *testing.T, p *Pool) {
		settle()
		for range 30 {
			mustRun(t, p, job("a", wire.Python, ""))
			time.Sleep(burstTime / 3)
		}
		f.with(func() {
			for _, b := range f.boxes[6:] {
				if len(b.rehearsed) > 1 {
					t.Errorf("a box rehearsed %v", b.rehearsed)
				}
			}
		})
		if settle(); !p.Status().Ready {
			t.Errorf("after the burst: %+v", p.Status())
		}
	})
}
