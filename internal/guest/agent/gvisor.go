package agent

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"cofferdam/internal/box/proctree"
	"cofferdam/internal/wire"
)

// bootGVisor stands in for bootVM when gVisor has made the root. The agent is
// root there, as in a VM, and the disk is memory, as in a jail.
func bootGVisor(boot wire.Boot) (meter, error) {
	if err := leaveLaunchFile(); err != nil {
		return nil, err
	}
	// gVisor's tmpfs cannot limit the number of files.
	return &gvisorMeter{memory: boot.Memory}, errors.Join(
		each([]mount{
			{"tmpfs", "/run", "tmpfs", harmless, "mode=0755,size=16m"},
			{"tmpfs", scratchDir, "tmpfs", harmless, fmt.Sprint("mode=0755,size=", boot.Disk+wire.InputRoom)},
		}, mount.do),
		// A VM has neither of these.
		os.RemoveAll("/dev/net"), os.RemoveAll("/dev/fuse"))
}

// leaveLaunchFile starts the agent again from standard input. The descriptor
// from which runsc started it could not be restored with a checkpoint.
func leaveLaunchFile() error {
	const done = "relaunched"
	if os.Args[len(os.Args)-1] == done {
		return nil
	}
	return os.NewSyscallError("execve", unix.Exec("/proc/self/fd/0", append(os.Args, done), os.Environ()))
}

// A gvisorMeter has no cgroup. gVisor holds the code's user to an rlimit on
// processes. Memory is its own count, read at each tick; between ticks only the
// host's looser cap holds.
type gvisorMeter struct {
	memory int64

	idleMemory int64
	idleTasks  int
	processes  int
}

func (m *gvisorMeter) adopt(int) error { return nil }

func (m *gvisorMeter) rebase() { m.idleMemory, m.idleTasks = m.total() }

func (m *gvisorMeter) total() (memory int64, tasks int) {
	for _, p := range proctree.Descendants(1) {
		tasks += p.Threads
	}
	// This counts every tmpfs too, of which the scratch disk has a limit of its own.
	info, _ := os.ReadFile("/proc/meminfo")
	_, rest, _ := bytes.Cut(info, []byte("AnonPages:"))
	number, _, _ := bytes.Cut(rest, []byte("kB"))
	memory, _ = strconv.ParseInt(string(bytes.TrimSpace(number)), 10, 64)
	var disk unix.Statfs_t
	_ = unix.Statfs(scratchDir, &disk)
	return memory<<10 - int64(disk.Blocks-disk.Bfree)*disk.Bsize, tasks
}

func (m *gvisorMeter) arm(pid, processes int) error {
	m.processes = processes
	tasks := uint64(m.idleTasks + processes - 1)
	return os.NewSyscallError("limit processes", unix.Prlimit(pid, unix.RLIMIT_NPROC, &unix.Rlimit{Cur: tasks, Max: tasks}, nil))
}

func (m *gvisorMeter) read() (memory int64, processes int, hit wire.Limit) {
	memory, tasks := m.total()
	memory, processes = max(0, memory-m.idleMemory), max(1, tasks-m.idleTasks+1)
	switch {
	case memory > m.memory:
		hit = wire.LimitMemory
	case processes >= m.processes:
		hit = wire.LimitProcesses
	}
	return memory, processes, hit
}

func (m *gvisorMeter) members() (pids []int) {
	for _, p := range proctree.Descendants(1) {
		pids = append(pids, p.PID)
	}
	return pids
}

func (m *gvisorMeter) killAll() { _ = unix.Kill(-1, unix.SIGKILL) }
