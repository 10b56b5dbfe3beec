// Package agent is the agent inside a box: it sets the system up, keeps the
// interpreters waiting, and does one job, or those of one session. It trusts the host. It keeps the code
// unprivileged and within its limits, but the host does not rely on that.
package agent

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"cofferdam/internal/guest/extract"
	"cofferdam/internal/guest/netd"
	"cofferdam/internal/wire"
)

// A box is the agent's state.
type box struct {
	boot        wire.Boot
	agent       atomic.Pointer[wire.Agent]
	network     *netd.Service
	meter       meter
	spawner     *spawner
	work        workspace
	runners     []*runner
	environment environment
	spare       extract.Spare
	session     *session
	server      *server
	// childEnded is told when there is a process to reap.
	childEnded chan os.Signal
	// woken is false in a template.
	woken bool
	// keepsTime is false in a template, whose clock stays in the past.
	keepsTime bool
	// buffer carries output and inputs on their way.
	buffer [256 << 10]byte
}

// Run returns when the host has gone, or when the box cannot be set up.
func Run(encodedBoot string) error {
	boot, err := wire.DecodeBoot(encodedBoot)
	if err != nil {
		return err
	}
	// One short job seldom makes enough garbage to be worth collecting.
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(agentHeap)

	b := &box{boot: boot, childEnded: make(chan os.Signal, 1)}
	if err := b.setUp(); err != nil {
		return err
	}
	accept, err := listen(boot.Stream)
	if err != nil {
		return fmt.Errorf("reach the host: %w", err)
	}
	for {
		stream, err := accept()
		if err != nil {
			return err
		}
		b.agent.Store(wire.NewAgent(stream))
		if err = errors.Join(b.agent.Load().Serve(b), stream.Close()); boot.Stream != wire.StreamVsock {
			return err
		}
	}
}

// agentHeap is where the collector starts while code runs, which is when the
// agent must stay within the VM's room for the system.
const agentHeap = 64 << 20

func (b *box) inJail() bool { return b.boot.Stream == wire.StreamStdin }

func (b *box) setUp() (err error) {
	switch {
	case b.inJail():
		b.meter, err = newJailMeter(b.boot.Memory), prepareJail(b.boot)
	case b.boot.GVisor():
		b.meter, err = bootGVisor(b.boot)
	default:
		if err := b.bootVM(b.boot); err != nil {
			return fmt.Errorf("boot: %w", err)
		}
		b.meter, err = newCgroupMeter(b.boot.Memory)
	}
	if err != nil {
		return err
	}
	if err = errors.Join(b.environment.prepare(b.inJail()), layOut(b.boot)); err == nil && b.inJail() {
		// It is a tmpfs with no cap, and the code's user owns it.
		err = readOnly("/dev", harmless).do()
	}
	if err != nil {
		return fmt.Errorf("lay out the file system: %w", err)
	}
	if b.network, err = startNetwork(b.dial, b.boot.GVisor()); err != nil {
		return fmt.Errorf("start the network: %w", err)
	}
	if b.spawner, err = newSpawner(b.boot, b.reportCommand); err != nil {
		return fmt.Errorf("confine the code: %w", err)
	}
	signal.Notify(b.childEnded, syscall.SIGCHLD)
	b.startInterpreters()
	return nil
}

// Settle implements wire.Worker.
func (b *box) Settle() {
	if !b.boot.Template {
		return
	}
	b.startInterpreters()
	if b.boot.GVisor() {
		settleCheckpoint()
	} else {
		settleTemplate()
	}
}

func (b *box) dial() (net.Conn, error) {
	if agent := b.agent.Load(); agent != nil {
		return agent.Dial()
	}
	return nil, io.ErrClosedPipe
}

func (b *box) reportCommand(line string) {
	if agent := b.agent.Load(); agent != nil {
		agent.Command(line)
	}
}

// Wake implements wire.Worker. Outside a VM the clock and the entropy are the host's.
func (b *box) Wake(now time.Time, entropy []byte) error {
	b.woken = true
	if b.boot.GVisor() {
		return netd.ClaimIPv4() // a checkpoint loses the addresses
	} else if b.inJail() {
		return nil
	}
	b.keepsTime = true
	return errors.Join(setClock(now), reseedKernel(entropy))
}

// Work implements wire.Worker.
func (b *box) Work(job wire.Job) wire.Result {
	var result wire.Result
	var err error
	if b.keepsTime {
		err = correctClock(time.Unix(0, job.Now))
	}
	switch {
	case err != nil:
	case job.Run != nil && job.Run.Server != nil:
		result, err = b.serve(job.Run)
	case job.Run != nil:
		result, err = b.runCode(job.Run, job.Rehearsal)
	default:
		result = b.extract(job.Extract)
		if job.Rehearsal && b.woken && strings.HasSuffix(job.Extract[0].Name, ".pdf") {
			b.startSpare()
		}
	}
	if err != nil {
		result.Failure = err.Error()
	}
	return result
}

// each does the steps in turn, until one fails.
func each[T any](items []T, do func(T) error) error {
	for _, item := range items {
		if err := do(item); err != nil {
			return err
		}
	}
	return nil
}

func writeSetting(path, value string) error { return os.WriteFile(path, []byte(value), 0) }
