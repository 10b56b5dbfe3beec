package agent

import (
	"errors"
	"os"
	"sync"
	"time"

	"cofferdam/internal/wire"
)

// confinedProcesses has room for a browser's threads.
const confinedProcesses = 512

// startConfined starts a program as code would be, with these files as its
// descriptors, in a job that runs no code. stop kills it with all its children,
// and names the limit that it hit.
func (b *box) startConfined(argv []string, files []*os.File) (stop func() wire.Limit, err error) {
	pid, err := b.spawner.spawn(argv, codeEnv(), files)
	if err != nil {
		return nil, err
	}
	kill := func() {
		killEvery(func() (pids []int) {
			for _, p := range b.background(append(b.meter.read().pids, pid)) {
				pids = append(pids, p.PID)
			}
			return pids
		})
	}
	if err := errors.Join(b.meter.adopt(pid), b.meter.arm(pid, confinedProcesses)); err != nil {
		kill()
		return nil, err
	}
	var hit wire.Limit
	var watching sync.WaitGroup
	done := make(chan struct{})
	watching.Go(func() {
		defer kill()
		for last := false; !last; {
			select {
			case <-done:
				last = true
			case <-time.After(firstTick):
			}
			if b.meter.read().outOfMemory {
				hit, last = wire.LimitMemory, true
			}
		}
	})
	return sync.OnceValue(func() wire.Limit {
		close(done)
		watching.Wait()
		b.reap()
		return hit
	}), nil
}
