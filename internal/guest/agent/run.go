package agent

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"cofferdam/internal/box/proctree"
	"cofferdam/internal/guest/workdir"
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
	// maxLinger is how long busy background processes may outlast the code. In a
	// session they go on later, so they only get the time that a server needs to start.
	maxLinger     = 10 * time.Second
	sessionLinger = time.Second
)

// A watch follows one run of code.
type watch struct {
	*box
	to        *wire.Agent
	interrupt <-chan struct{}
	runner    *runner
	openFiles int

	result wire.Result
	done   bool
	passed int
	// pids are the processes at the last measure, and hitAt is when it first found a limit.
	pids  []int
	hitAt time.Time
	// stopping is nil until a session's code is told to stop.
	stopping *stopping
}

func (b *box) runCode(run *wire.Run, rehearsal bool) (wire.Result, error) {
	w := &watch{box: b, to: b.agent.Load(), openFiles: cmp.Or(run.OpenFiles, wire.DefaultOpenFiles)}
	w.interrupt = w.to.Interrupt()
	if run.Session && !rehearsal {
		b.beginCall()
	}
	var err error
	if w.runner, err = b.runnerFor(run, rehearsal); err != nil {
		return w.result, err
	}
	if err := b.bringIn(&b.work, run); errors.Is(err, workdir.ErrStopped) {
		return wire.Result{Interrupted: true}, nil
	} else if err != nil {
		return w.result, err
	}
	if err := b.mountEnvironment(run.Environment); err != nil {
		return w.result, err
	}
	pointCargo(run)
	if code, complaint := translate(run); complaint != "" {
		w.to.Stderr([]byte(complaint))
		w.result.ExitCode = 1
	} else if err := w.follow(run, code, rehearsal); err != nil {
		return w.result, fmt.Errorf("start the code: %w", err)
	}

	err = b.gather(&b.work, run, &w.result)
	if b.session != nil {
		w.endCall()
	} else if rehearsal {
		err = errors.Join(err, w.runner.load(""), b.network.Reset())
		if w.runner.exited {
			b.dropRunner(w.runner)
			b.meter.rebase()
		}
	}
	return w.result, err
}

// follow runs the code to its end. The error says why it could not begin.
func (w *watch) follow(run *wire.Run, code string, rehearsal bool) error {
	job := job{mode: modeCall, env: run.Env}
	if rehearsal {
		job.mode = modeRehearsal
	}
	job.flag(flagTypeScript, run.Language == wire.TypeScript)
	job.flag(flagFiles, run.Workspace != nil)
	if copied := w.runner.kind.copyBesideData(run); copied != "" {
		defer os.Remove(copied)
		job.flag(flagCopied, true)
	}
	if w.session != nil {
		w.continueSession(run, &job)
	}
	if err := errors.Join(
		w.network.Grant(run.Network), w.runner.load(code), w.runner.limitFiles(w.openFiles),
		w.meter.arm(w.runner.pid, cmp.Or(run.Processes, wire.DefaultProcesses)),
	); err != nil {
		return err
	}
	if err := w.runner.begin(job, run.Stdin); err != nil {
		return err
	}
	w.awaitCode()
	w.awaitBackground()
	w.network.Flush()

	cutShort := w.result.Limit != "" || w.result.Interrupted
	if w.session != nil && cutShort {
		w.killOwn()
		w.passOutput()
	} else if w.session == nil && (cutShort || w.result.Abandoned > 0) {
		// Nothing may change the files while they are gathered, or take the CPU.
		w.meter.killAll()
		w.passOutput()
	}
	return nil
}

// awaitCode returns when the code has ended, or is to be killed.
func (w *watch) awaitCode() {
	began, timer := time.Now(), time.NewTimer(peek)
	defer timer.Stop()
	for !w.done {
		select {
		case line := <-w.runner.said:
			w.hear(line)
		case <-w.childEnded:
			if w.reap(); w.runner.exited {
				w.done, w.result.ExitCode = true, w.runner.exitCode
			}
		case <-w.interrupt:
			w.interrupt, w.result.Interrupted = nil, true
			w.stop()
		case <-timer.C:
			passed := w.passOutput()
			if passed < floodBytes && time.Since(began) < firstTick {
				timer.Reset(peek)
				continue
			}
			timer.Reset(w.step(passed))
			if w.stopping != nil || w.result.Limit == wire.LimitMemory || w.result.Limit != "" && time.Since(w.hitAt) > lastWords {
				w.stop()
			}
		}
	}
	if w.runner.exited && len(w.runner.said) > 0 && <-w.runner.said == saidOutOfFiles {
		w.hit(wire.LimitFiles)
	}
	w.stopping.end()
	w.passOutput()
	w.measure()
	if w.result.Limit == "" && w.result.ExitCode != 0 && w.failedForMemory() {
		w.result.Limit = wire.LimitMemory
	}
}

func (w *watch) hear(line string) {
	switch line {
	case saidHeard:
		if w.stopping != nil {
			w.stopping.hear()
		}
	case saidEnding:
		w.stopping.end()
	case saidOutOfFiles:
		w.hit(wire.LimitFiles)
	default:
		code, refused := parseDone(line)
		w.done, w.result.ExitCode, w.result.Limit = true, code, cmp.Or(w.result.Limit, refused)
	}
}

// stop ends the code. A session's is asked, more firmly at each tick.
func (w *watch) stop() {
	if w.session != nil {
		w.press()
	} else {
		w.done, w.result.ExitCode = true, killedCode(unix.SIGKILL)
	}
}

// awaitBackground lets processes that are still at work finish, as a pipe's
// reader would. Those that only sleep, such as servers, are not waited for.
func (w *watch) awaitBackground() {
	linger := maxLinger
	if w.session != nil {
		linger = sessionLinger
	}
	for start := time.Now(); ; {
		others := w.background(w.pids)
		w.result.Abandoned = len(others)
		busy := slices.ContainsFunc(others, func(p proctree.Process) bool {
			return (p.State == 'R' || p.State == 'D') && !w.session.inherited(p.PID)
		})
		if !busy || w.result.Limit != "" || w.result.Interrupted || time.Since(start) > linger {
			return
		}
		select {
		case <-w.interrupt:
			w.result.Interrupted = w.session == nil
			return
		case <-time.After(tick):
		}
		w.reap()
		w.step(w.passOutput())
	}
}

// step does what is due at a tick, after that much output, and returns the time to the next.
func (w *watch) step(passed int) time.Duration {
	w.to.Flush()
	if w.passed += passed; w.passed > chattyBytes && w.runner.kind.language() == wire.Python {
		w.runner.signal(unix.SIGURG) // see buffer_output in the script
	}
	if w.measure(); w.result.Limit == "" && slices.ContainsFunc(w.pids, w.outOfFiles) {
		w.hit(wire.LimitFiles)
	}
	if passed >= floodBytes {
		return floodTick
	}
	return tick
}

// passOutput also passes on what a session's other interpreters, and the
// processes that they left running, have printed meanwhile.
func (w *watch) passOutput() (passed int) {
	for _, r := range w.runners {
		if r == w.runner || r.holdsState {
			passed += drain(r.stdout, w.buffer[:], w.to.Stdout) + drain(r.stderr, w.buffer[:], w.stopping.quieten(w.to.Stderr))
		}
	}
	return passed
}
