package agent

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"cofferdam/internal/base/rawfile"
	"cofferdam/internal/box/proctree"
)

// reap collects the interpreters that have ended, and the orphans that would
// count as processes.
func (b *box) reap() {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if pid <= 0 {
			return
		}
		for _, r := range b.runners {
			if r.pid == pid && !r.exited {
				r.exited, r.exitCode = true, exitCode(status)
			}
		}
	}
}

func exitCode(status unix.WaitStatus) int {
	if status.Signaled() {
		return killedCode(status.Signal())
	}
	return status.ExitStatus()
}

// killedCode is how a shell reports death by a signal.
func killedCode(signal unix.Signal) int { return 128 + int(signal) }

func (b *box) isRunner(pid int) bool {
	return slices.ContainsFunc(b.runners, func(r *runner) bool { return r.pid == pid && !r.exited })
}

// allProcesses reads every process but the agent. It does not follow the lists of
// children, in which gVisor also names each thread.
func allProcesses() (all []proctree.Process) {
	names, _ := rawfile.Names("/proc")
	for _, name := range names {
		if pid, _ := strconv.Atoi(name); pid > 1 {
			if p, alive := proctree.Read(pid); alive {
				all = append(all, p)
			}
		}
	}
	return all
}

// background reads those of the processes that live and are neither an interpreter nor the spare converter.
func (b *box) background(pids []int) (others []proctree.Process) {
	for _, pid := range pids {
		if b.isRunner(pid) || pid == b.spare.PID() {
			continue
		}
		if p, alive := proctree.Read(pid); alive && p.State != 'Z' {
			others = append(others, p)
		}
	}
	return others
}

// killEvery kills what list returns, until that is nothing. Forks cannot outrun
// it, since the dead keep their places under the limit until they are reaped.
// Stopping them first would have gVisor hang up on their whole process group.
func killEvery(list func() []int) {
	const patience = 2 * time.Second
	for start := time.Now(); ; {
		pids := list()
		for _, pid := range pids {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
		if len(pids) == 0 || time.Since(start) > patience {
			return
		}
		awaitDeath(pids...)
	}
}

// awaitDeath gives killed processes a moment to be gone.
func awaitDeath(pids ...int) {
	const patience, pause = time.Second, 2 * time.Millisecond
	deadline := time.Now().Add(patience)
	for _, pid := range pids {
		for p, there := proctree.Read(pid); there && p.State != 'Z' && time.Now().Before(deadline); p, there = proctree.Read(pid) {
			time.Sleep(pause)
		}
	}
}
