package agent

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"cofferdam/internal/box/proctree"
	"cofferdam/internal/wire"
)

const (
	// tick is how often output is passed on and the limits are looked at.
	tick = 50 * time.Millisecond
	// firstTick is later, so that a short job ends before it. Until then the
	// agent only peeks at the pipes, in case they are filling up.
	firstTick = 250 * time.Millisecond
	peek      = 20 * time.Millisecond
	// floodTick takes its place while floodBytes or more come each time.
	floodTick  = 2 * time.Millisecond
	floodBytes = 60 << 10
	// lastWords is how long code that has hit a limit gets to say what happened.
	lastWords = time.Second
	// chattyBytes is the output after which Python stops writing line by line.
	chattyBytes = 8 << 10
	// maxLinger is how long busy background processes may outlast the code.
	maxLinger = 10 * time.Second
	// stderrTailBytes is as far back as a failure's cause is looked for.
	stderrTailBytes = 4096
)

// A watch follows one run of code.
type watch struct {
	*box
	to        *wire.Agent
	runner    *runner
	openFiles int

	result     wire.Result
	exited     bool
	passed     int
	stderrTail []byte
}

func (b *box) runCode(run *wire.Run, rehearsal bool) (wire.Result, error) {
	interpreter, err := interpreterFor(run)
	if err != nil {
		return wire.Result{}, err
	}
	r, err := b.takeRunner(interpreter, rehearsal)
	if err != nil {
		return wire.Result{}, err
	}
	w := &watch{box: b, to: b.agent.Load(), runner: r, openFiles: cmp.Or(run.OpenFiles, wire.DefaultOpenFiles)}
	if err := b.bringIn(&b.work, run); err != nil {
		return wire.Result{}, err
	}
	if err := w.start(run, rehearsal); err != nil {
		return wire.Result{}, fmt.Errorf("start the code: %w", err)
	}
	w.awaitCode()
	w.awaitBackground()
	b.network.Flush()

	if w.result.Limit == "" && w.result.ExitCode != 0 {
		w.result.Limit = limitBehind(w.stderrTail)
	}
	if w.result.Abandoned > 0 || w.result.Limit != "" {
		// Nothing may change the files while they are gathered, or take the CPU.
		b.meter.killAll()
		w.passOutput()
	}
	err = b.gather(&b.work, run, &w.result)
	if rehearsal {
		err = errors.Join(err, r.load(""))
		if w.exited {
			err = errors.Join(err, b.dropRunner(interpreter, r))
		}
	}
	return w.result, err
}

func (w *watch) start(run *wire.Run, rehearsal bool) error {
	if run.Network != nil {
		if err := w.network.Grant(run.Network); err != nil {
			return err
		}
	}
	files := unix.Rlimit{Cur: uint64(w.openFiles), Max: uint64(w.openFiles)}
	if err := errors.Join(
		w.runner.load(run.Code),
		os.NewSyscallError("limit open files", unix.Prlimit(w.runner.pid, unix.RLIMIT_NOFILE, &files, nil)),
		w.meter.arm(w.runner.pid, cmp.Or(run.Processes, wire.DefaultProcesses)),
	); err != nil {
		return err
	}
	return w.runner.begin(run, rehearsal)
}

// awaitCode returns when the code has ended or has hit a limit.
func (w *watch) awaitCode() {
	began, timer := time.Now(), time.NewTimer(peek)
	defer timer.Stop()
	deadline := time.Now().Add(lastWords)
	for done := false; !done; {
		select {
		case line := <-w.runner.said:
			var outOfFiles bool
			if w.result.ExitCode, outOfFiles = parseDone(line); outOfFiles {
				w.result.Limit = wire.LimitFiles
			}
			done = true
		case <-w.runner.ended:
			w.reap()
			done = true
		case <-timer.C:
			passed := w.passOutput()
			if passed < floodBytes && time.Since(began) < firstTick {
				timer.Reset(peek)
				continue
			}
			timer.Reset(w.step(passed))
			if w.result.Limit == "" {
				deadline = time.Now().Add(lastWords)
			} else if done = w.result.Limit == wire.LimitMemory || time.Now().After(deadline); done && !w.exited {
				w.result.ExitCode = killedCode(unix.SIGKILL)
			}
		}
	}
	w.passOutput()
	w.measure()
}

// awaitBackground lets processes that are still at work finish, as a pipe's
// reader would. Those that only sleep, such as servers, are not waited for.
func (w *watch) awaitBackground() {
	for start := time.Now(); ; {
		others := w.background()
		w.result.Abandoned = len(others)
		busy := slices.ContainsFunc(others, func(p proctree.Process) bool { return p.State == 'R' || p.State == 'D' })
		if !busy || w.result.Limit != "" || time.Since(start) > maxLinger {
			return
		}
		time.Sleep(tick)
		w.step(w.passOutput())
	}
}

func (w *watch) background() (others []proctree.Process) {
	for _, pid := range w.meter.members() {
		if w.isRunner(pid) {
			continue
		}
		if p, alive := proctree.Read(pid); alive && p.State != 'Z' {
			others = append(others, p)
		}
	}
	return others
}

// step does what is due at a tick, after that much output, and returns the time to the next.
func (w *watch) step(passed int) time.Duration {
	w.to.Flush()
	w.reap()
	if w.passed += passed; w.passed > chattyBytes && w.runner.python && !w.exited {
		_ = unix.Kill(w.runner.pid, unix.SIGURG) // see buffer_output in the script
	}
	if w.measure(); w.result.Limit == "" && slices.ContainsFunc(w.meter.members(), w.outOfFiles) {
		w.result.Limit = wire.LimitFiles
	}
	if passed >= floodBytes {
		return floodTick
	}
	return tick
}

func (w *watch) passOutput() int {
	return drain(w.runner.stdout, w.buffer[:], w.to.Stdout) + drain(w.runner.stderr, w.buffer[:], func(data []byte) {
		w.to.Stderr(data)
		w.stderrTail = append(w.stderrTail, data[max(0, len(data)-stderrTailBytes):]...)
		w.stderrTail = w.stderrTail[max(0, len(w.stderrTail)-stderrTailBytes):]
	})
}

// reap collects the interpreter, and the orphans that would count as processes.
func (w *watch) reap() {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		switch {
		case errors.Is(err, unix.EINTR):
		case pid <= 0:
			return
		case pid == w.runner.pid && status.Signaled():
			w.exited, w.result.ExitCode = true, killedCode(status.Signal())
		case pid == w.runner.pid:
			w.exited, w.result.ExitCode = true, status.ExitStatus()
		}
	}
}

// killedCode is how a shell reports death by a signal.
func killedCode(signal unix.Signal) int { return 128 + int(signal) }

func (w *watch) measure() {
	peak := &w.result.Peak
	memory, processes, hit := w.meter.read()
	peak.Memory, peak.Processes = max(peak.Memory, memory), max(peak.Processes, processes)

	used, full := w.diskUse(&w.work)
	if peak.Disk = max(peak.Disk, used); full {
		hit = cmp.Or(hit, wire.LimitDisk)
	}
	w.result.Limit = cmp.Or(w.result.Limit, hit)
}

// outOfFiles relies on the size of /proc/PID/fd being the number of descriptors.
func (w *watch) outOfFiles(pid int) bool {
	var open unix.Stat_t
	return unix.Stat(fmt.Sprintf("/proc/%d/fd", pid), &open) == nil && open.Size >= int64(w.openFiles)
}

// limitBehind names the limit that made code fail, when it was hit and left
// again between two ticks: the kernel keeps no count of those refusals.
func limitBehind(stderr []byte) wire.Limit {
	for _, s := range []struct {
		limit wire.Limit
		signs []string
	}{
		{wire.LimitFiles, []string{"Too many open files", "EMFILE"}},
		{wire.LimitDisk, []string{"No space left on device", "ENOSPC"}},
		{wire.LimitMemory, []string{"MemoryError", "heap out of memory", "Array buffer allocation failed", "Cannot allocate memory", "cannot allocate"}},
		{wire.LimitProcesses, []string{"can't start new thread", "fork: Resource temporarily unavailable"}},
	} {
		if slices.ContainsFunc(s.signs, func(sign string) bool { return bytes.Contains(stderr, []byte(sign)) }) {
			return s.limit
		}
	}
	return ""
}
