package gvisor

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/jail"
	"cofferdam/internal/box/proctree"
)

// A box is its own stream, so that a write can end its doze.
type box struct {
	*driver.Jailed
	trace *trace
	hatch driver.Hatch
	disk  string

	mu sync.Mutex
	// dozing is gVisor's kernel, while it is stopped.
	dozing *os.Process
}

// Commands implements driver.Tracer.
func (b *box) Commands() []string { return b.trace.take() }

// Doze stops a box that has no job, until the next write to its stream. Debian
// 13's gVisor would wake 2,500 times a second to tune itself. This only saves
// CPU: Freeze is what holds code still.
func (b *box) Doze() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.doze()
}

// Freeze stops gVisor's kernel before its helpers. Linux can drop an order that is
// given just as its helper stops, and the kernel would take it for done.
func (b *box) Freeze(ctx context.Context) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.doze(); b.dozing == nil {
		return errors.New("gVisor's kernel could not be stopped")
	}
	if err := jail.AwaitHalt(ctx, "stop gVisor's kernel", func() bool {
		kernel, alive := proctree.Read(b.dozing.Pid)
		return !alive || kernel.Halted()
	}); err != nil {
		return err
	}
	return b.Jailed.Freeze(ctx)
}

func (b *box) Thaw() error {
	defer b.wake()
	return b.Jailed.Thaw()
}

func (b *box) doze() {
	if b.dozing != nil {
		return
	}
	runsc := b.trace.peer()
	children := proctree.Children(runsc)
	if len(children) != 1 {
		return
	}
	// The handle is taken before the checks, so a reused number is never signalled.
	kernel, _ := os.FindProcess(children[0]) // It never fails on Unix.
	if slices.Equal(children, proctree.Children(runsc)) && b.Runnable() && kernel.Signal(unix.SIGSTOP) == nil {
		b.dozing = kernel
	} else {
		_ = kernel.Release()
	}
}

func (b *box) wake() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.dozing != nil {
		_ = b.dozing.Signal(unix.SIGCONT) // If it has died, the stream says so.
		_ = b.dozing.Release()
		b.dozing = nil
	}
}

func (b *box) Stream() io.ReadWriteCloser { return b }
func (b *box) Read(p []byte) (int, error) { return b.Conn.Read(p) }
func (b *box) Close() error               { return b.Conn.Close() }

func (b *box) Write(p []byte) (int, error) {
	b.wake()
	return b.Conn.Write(p)
}

func (b *box) Destroy() {
	b.Jailed.Destroy()
	b.wake()
	b.removeFiles()
}

// removeFiles leaves what it cannot remove to the server's scratch folder.
func (b *box) removeFiles() {
	if b.trace != nil {
		b.trace.close()
	}
	b.hatch.Remove()
	_ = os.Remove(b.disk)
}
