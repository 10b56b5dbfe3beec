package agent

import (
	"bytes"
	"context"
	"time"

	"golang.org/x/sys/unix"

	"cofferdam/internal/wire"
)

// A stopping is the course of stopping a session's code while keeping its
// interpreter. The methods that a watch calls on every job take nil.
type stopping struct {
	began time.Time
	steps int
	// heard is done once the script has had the signal, and obeyed set once it has
	// left the code, which then needs no more.
	heard  context.Context
	hear   context.CancelFunc
	obeyed bool
	// inspected says that Node's inspector was opened.
	inspected bool
}

// The times, from the first interrupt, of the firmer steps.
const (
	inspectAfter = 300 * time.Millisecond
	insistAfter  = wire.StopWithin / 2
)

// press takes the next step, if it is due.
func (w *watch) press() {
	if w.stopping == nil {
		w.stopping = &stopping{began: time.Now()}
		w.stopping.heard, w.stopping.hear = context.WithCancel(context.Background())
	}
	s := w.stopping
	steps := []struct {
		after time.Duration
		take  func()
	}{
		{0, w.interruptAll},
		{inspectAfter, w.breakIntoNode},
		{insistAfter, func() { w.runner.signal(unix.SIGINT); killEvery(w.own) }},
		{wire.StopWithin, func() { w.runner.signal(unix.SIGKILL) }},
	}
	if s.steps < len(steps) && !s.obeyed && time.Since(s.began) >= steps[s.steps].after {
		steps[s.steps].take()
		s.steps++
	}
}

// interruptAll does what Ctrl-C would. The interpreter hears first, so that a
// shell does not go on to its next command.
func (w *watch) interruptAll() {
	if w.result.Limit == wire.LimitMemory {
		w.meter.freeMemory()
	}
	w.runner.signal(unix.SIGINT)
	signal := unix.SIGINT
	if w.result.Limit == wire.LimitProcesses {
		// So many would leave the interpreter no CPU to stop in time.
		signal = unix.SIGKILL
	}
	for _, pid := range w.own() {
		_ = unix.Kill(pid, signal)
	}
}

// breakIntoNode is for a loop in a callback, where Node never gets to a signal's handler.
func (w *watch) breakIntoNode() {
	if w.runner.kind == node && w.stopping.heard.Err() == nil {
		w.stopping.inspected = true
		w.runner.signal(unix.SIGUSR1)
		w.network.Overlook(inspectorPort)
		go terminateScript(w.stopping.heard)
	}
}

func (s *stopping) end() {
	if s != nil {
		s.hear()
		s.obeyed = true
	}
}

// quieten keeps the inspector's greeting out of the code's stderr.
func (s *stopping) quieten(write func([]byte)) func([]byte) {
	if s == nil || !s.inspected {
		return write
	}
	return func(data []byte) { write(bytes.ReplaceAll(data, []byte("Debugger attached.\n"), nil)) }
}

// killOwn ends what a session's call has left behind after it was cut short.
func (w *watch) killOwn() {
	if w.result.Limit == wire.LimitMemory {
		w.meter.freeMemory()
	}
	killEvery(w.own)
	w.reap()
	w.measure()
}
