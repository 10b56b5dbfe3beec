package jail

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"cofferdam/internal/base/tail"
	"cofferdam/internal/box/cgroup"
	"cofferdam/internal/box/logonly"
	"cofferdam/internal/box/proctree"
)

// A Process is a running jail. Its methods are safe for concurrent use.
type Process struct {
	cmd    *exec.Cmd
	group  *cgroup.Group
	output tail.Buffer
	exited chan struct{}
	status error
	kill   sync.Once

	findChain sync.Once
	pids      []int
	// nested are the children of a program that nests: its own sandbox.
	nests  bool
	nested []int
	// supervises has Freeze stop the program last.
	supervises bool

	freezing sync.Mutex
	// stopped are the processes that Freeze has signalled.
	stopped []*os.Process

	mu   sync.Mutex
	seen cgroup.Usage
}

// Exited is closed when everything in the jail has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Wait returns nil if the program ends well before ctx does.
func (p *Process) Wait(ctx context.Context) error {
	select {
	case <-p.exited:
		return p.status
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Explain adds to an error how the program ended, and attaches what it said for
// the log alone.
func (p *Process) Explain(err error) error {
	select {
	case <-p.exited:
		if p.status != nil {
			err = fmt.Errorf("%w (%w)", err, p.status)
		}
	case <-time.After(lastWords):
	}
	said := p.Said()
	for _, sign := range []string{"new namespace", "uid map", "RTM_NEWADDR"} {
		if strings.HasPrefix(said, "bwrap:") && strings.Contains(said, sign) {
			err = fmt.Errorf("%w; this host restricts user namespaces, and `cofferdam doctor` says how to allow them", err)
			break
		}
	}
	return logonly.Attach(err, said)
}

// Said is the end of what the program has written. It is untrusted text.
func (p *Process) Said() string { return strings.TrimSpace(p.output.String()) }

// lastBytes of what the program says are kept.
const lastBytes = 2048

// lastWords is how long Explain waits for a failing program to finish.
const lastWords = 200 * time.Millisecond

// Usage is what the jail has used so far. Without a cgroup, its peak is the
// highest seen by calls to Usage.
func (p *Process) Usage() cgroup.Usage {
	now := p.group.Usage()
	if p.group == nil && p.running() {
		for _, process := range proctree.Descendants(p.cmd.Process.Pid) {
			now.CPU += process.CPU
			now.PeakMemory += process.PrivateMemory()
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.seen = cgroup.Usage{
		CPU:        max(p.seen.CPU, now.CPU),
		PeakMemory: max(p.seen.PeakMemory, now.PeakMemory),
		OOMKills:   max(p.seen.OOMKills, now.OOMKills),
	}
	return p.seen
}

// Hurry is as for a cgroup.Group. Without a cgroup it does nothing, since an
// ordinary user cannot take a lowered priority back.
func (p *Process) Hurry(on bool) { p.group.Hurry(on) }

func (p *Process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

const (
	// killPatience is how long Kill waits for the orderly way before the blunt one.
	killPatience = 2 * time.Second
	// killTimeout gives up on a process that is stuck in the kernel.
	killTimeout = 20 * time.Second
)

// Kill ends everything in the jail, waits for that, and removes its cgroup.
func (p *Process) Kill() {
	p.kill.Do(func() {
		// Killing the jail's process 1 ends the rest and lets bubblewrap reap it.
		// Killing bubblewrap would leave that to an init, which containers may lack.
		if p.running() && p.killInit() {
			select {
			case <-p.exited:
			case <-time.After(killPatience):
			}
		}
		if p.running() {
			_ = unix.Kill(-p.cmd.Process.Pid, unix.SIGKILL)
		}
		select {
		case <-p.exited:
		case <-time.After(killTimeout):
		}
		p.Usage()
		_ = p.releaseStopped() // They have ended, and cannot be signalled.
		// A group that cannot be removed now is swept when the next server starts.
		_ = p.group.Remove()
	})
}

func (p *Process) killInit() bool {
	bwrap := p.cmd.Process.Pid
	children := proctree.Children(bwrap)
	if len(children) == 0 {
		return false
	}
	// The handle is taken before the check, so a reused number is never signalled.
	child, err := os.FindProcess(children[0])
	if err != nil {
		return false
	}
	defer func() { _ = child.Release() }()
	return slices.Contains(proctree.Children(bwrap), child.Pid) && child.Kill() == nil
}
