package agent

import (
	"os"

	"golang.org/x/sys/unix"

	"cofferdam/internal/box/proctree"
	"cofferdam/internal/wire"
)

// A procMeter is a jail's, which has no cgroup of its own. The kernel holds the
// processes to an rlimit; memory is added up at each tick, and between ticks
// only the host's looser cap holds.
type procMeter struct {
	memory int64

	idleMemory int64
	idleTasks  int
	processes  int
}

func (m *procMeter) adopt(int) error { return nil }

func (m *procMeter) rebase() { m.idleMemory, m.idleTasks = m.total() }

func (m *procMeter) total() (memory int64, tasks int) {
	processes := proctree.Descendants(1)
	for _, p := range processes {
		memory += p.PrivateMemory()
		tasks += p.Threads
	}
	if memory-m.idleMemory > m.memory {
		// Forked processes share pages, which the quick count takes once for each.
		memory = 0
		for _, p := range processes {
			memory += p.ProportionalMemory()
		}
	}
	var shared unix.Statfs_t
	if unix.Statfs("/dev/shm", &shared) == nil {
		memory += int64(shared.Blocks-shared.Bfree) * shared.Bsize
	}
	return memory, tasks
}

func (m *procMeter) arm(pid, processes int) error {
	m.processes = processes
	// The rlimit counts the agent's threads too, since there is only one user.
	agent, _ := proctree.Read(1)
	tasks := uint64(agent.Threads + m.idleTasks + processes - 1)
	return os.NewSyscallError("limit processes", unix.Prlimit(pid, unix.RLIMIT_NPROC, &unix.Rlimit{Cur: tasks, Max: tasks}, nil))
}

// agentGrowth is how many threads the agent may have started since arm.
const agentGrowth = 4

func (m *procMeter) read() (memory int64, processes int, hit wire.Limit) {
	memory, tasks := m.total()
	memory, processes = max(0, memory-m.idleMemory), max(1, tasks-m.idleTasks+1)
	switch {
	case memory > m.memory:
		hit = wire.LimitMemory
	case processes > max(m.processes-agentGrowth, m.processes/2):
		hit = wire.LimitProcesses
	}
	return memory, processes, hit
}

func (m *procMeter) members() (pids []int) {
	for _, p := range proctree.Descendants(1) {
		pids = append(pids, p.PID)
	}
	return pids
}

func (m *procMeter) killAll() { _ = unix.Kill(-1, unix.SIGKILL) }
