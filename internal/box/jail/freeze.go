package jail

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"cofferdam/internal/box/proctree"
)

// Freeze stops everything in the jail until Thaw, once its program has answered.
// A frozen jail can be killed, and still dies with the server. After an error
// it is only fit to be killed. Freeze and Thaw must not overlap.
//
// Without the freezer of cgroups v2 it uses SIGSTOP, which a process in the jail
// can undo with a timer that sends SIGCONT. The caller must watch Usage for that.
func (p *Process) Freeze(ctx context.Context) error {
	// bubblewrap is left out: it only waits, and must see the program end.
	chain := p.chain()
	frozen := func() bool {
		p.freezing.Lock()
		defer p.freezing.Unlock()
		if !p.running() {
			return true // The chain's numbers may be another's by now.
		}
		// A process in vfork waits for its child to execute, and that for the supervisor.
		return (!p.supervises || p.stopBelow(chain[len(chain)-1])) && p.stopBelow(chain[max(0, len(chain)-2)])
	}
	if p.group.CanFreeze() {
		if err := p.group.Freeze(true); err != nil {
			return err
		}
		frozen = p.group.Frozen
	}
	return AwaitHalt(ctx, "freeze the jail", frozen)
}

// AwaitHalt polls for processes to stop, of which Linux gives no word. What begins its error.
func AwaitHalt(ctx context.Context, what string, halted func() bool) error {
	for pause := 50 * time.Microsecond; !halted(); pause = min(2*pause, 20*time.Millisecond) {
		select {
		case <-ctx.Done():
			return fmt.Errorf("%s: %w", what, context.Cause(ctx))
		case <-time.After(pause):
		}
	}
	return nil
}

// stopBelow signals what still runs, and says whether nothing did. Children wait
// until their parent has stopped: one in vfork cannot stop before its child has run.
func (p *Process) stopBelow(parent int) (settled bool) {
	settled = true
	for _, child := range proctree.Children(parent) {
		process, alive := proctree.Read(child)
		if !alive || process.Halted() {
			settled = p.stopBelow(child) && alive && settled
			continue
		}
		settled = false
		i := slices.IndexFunc(p.stopped, func(known *os.Process) bool { return known.Pid == process.PID })
		if i < 0 {
			handle, _ := os.FindProcess(process.PID) // It never fails on Unix.
			i, p.stopped = len(p.stopped), append(p.stopped, handle)
		}
		_ = p.stopped[i].Signal(unix.SIGSTOP) // The next round sees whether it worked.
	}
	return settled
}

// Thaw undoes Freeze. What the program had stopped by itself stays stopped.
func (p *Process) Thaw() error {
	if p.group.CanFreeze() {
		return p.group.Freeze(false)
	}
	return p.releaseStopped()
}

// releaseStopped continues what Freeze has signalled, and closes the handles.
func (p *Process) releaseStopped() (err error) {
	p.freezing.Lock()
	defer p.freezing.Unlock()
	for _, process := range slices.Backward(p.stopped) {
		if failure := process.Signal(unix.SIGCONT); !errors.Is(failure, os.ErrProcessDone) {
			err = errors.Join(err, failure)
		}
		_ = process.Release()
	}
	p.stopped = nil
	return err
}
