package vmpool

import (
	"context"
	"sync"
	"testing"
	"time"

	"cofferdam/internal/base/units"
	"cofferdam/internal/box/driver"
	"cofferdam/internal/wire"
)

type fakeOutfitter struct{ fakeStarter }

func (f fakeOutfitter) StartWithData(ctx context.Context) (driver.Box, error) {
	b, err := f.Start(ctx)
	f.with(func() { b.(*fakeBox).data = true })
	return b, err
}

func TestDemandDecidesWhichBoxesHaveTheDataStack(t *testing.T) {
	for _, size := range []int{4, NoWarmBoxes} {
		f := &fakeSupplier{outfits: true}
		onFakePool(t, Config{Size: size}, f, func(t *testing.T, p *Pool) {
			for _, step := range []struct {
				plain, pandas int
				after         time.Duration
				want          int
			}{{0, 0, 0, 1}, {10, 0, 0, 0}, {0, 1, 0, 1}, {0, historyLength, 0, 4}, {historyLength / 2, 0, 0, 2}, {0, 0, kindMemory, 1}} {
				var calls sync.WaitGroup
				for i := range step.plain + step.pandas {
					code := map[bool]string{true: "print(1)", false: "import pandas"}[i < step.plain]
					calls.Go(func() { mustRun(t, p, job("a", wire.Python, code)) })
				}
				calls.Wait()
				time.Sleep(step.after)
				settle()
				starts, waiting, data := f.starts, f.alive(), 0
				for _, b := range waiting {
					if b.data {
						data++
					}
				}
				if settle(); len(waiting) != max(size, 0) || data != min(step.want, len(waiting)) || f.starts != starts {
					t.Errorf("after %+v, %d of %d boxes have it, and %d more started", step, data, len(waiting), f.starts-starts)
				}
			}
		})
	}
}

func TestCallsForTheDataStackFindItWaitingWithoutALull(t *testing.T) {
	onFakePool(t, Config{Size: 4}, &fakeSupplier{outfits: true}, func(t *testing.T, p *Pool) {
		for range 10 {
			mustRun(t, p, job("a", wire.Python, "print(1)"))
		}
		settle()
		for i := range 5 {
			if report := mustRun(t, p, job("a", wire.Python, "import pandas")); report.Warm != (i > 0) {
				t.Errorf("whether call %d was warm is %v", i, report.Warm)
			}
			time.Sleep(lullTime / 2)
		}
	})
}

func TestDisksAreReckonedAgainstFreeSpace(t *testing.T) {
	f := &fakeSupplier{free: 3 * usualShape.Disk}
	onFakePool(t, Config{}, f, func(t *testing.T, p *Pool) {
		running := func(inputs int64) int {
			settle()
			var calls sync.WaitGroup
			defer calls.Wait()
			for range 5 {
				req := job("a", wire.Python, "slow")
				req.Call.Job.Run.Workspace = &wire.Workspace{Room: inputs}
				calls.Go(func() { mustRun(t, p, req) })
			}
			time.Sleep(time.Second)
			return p.Status().Running
		}
		for inputs, want := range map[int64]int{0: 3, 100 * units.MiB: 2, units.GiB: 1} {
			if got := running(inputs); got != want {
				t.Errorf("with %d bytes of files each, %d calls run, want %d", inputs, got, want)
			}
		}
		for range 3 {
			mustHold(t, p)
		}
		_, err := p.Hold(t.Context(), job("a", wire.Python, ""))
		wantBusy(t, err, "disk")
		f.with(func() { f.free = 100 * units.GiB })
		if mustHold(t, p); running(0) != 5 {
			t.Error("space that was freed is not used")
		}
	})
}
