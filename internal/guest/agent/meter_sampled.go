package agent

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"cofferdam/internal/box/proctree"
)

// A sampledMeter is for a box that has no cgroup of its own. The kernel holds
// the processes to an rlimit; memory is added up at each tick, and between ticks
// only the host's looser cap holds.
type sampledMeter struct {
	memory int64
	// inUse adds the memory up. It may count too much, but not past exactAbove.
	inUse func(processes []proctree.Process, exactAbove int64) int64
	// oneUser says that the agent is the code's user, so that the rlimit counts its threads too.
	oneUser bool
	// unchanged, if set, says cheaply that the last total is as good as a new one.
	unchanged func() bool
	last      total

	idleMemory int64
	idleTasks  int
	// armed holds the number of processes that each interpreter was given.
	armed     map[int]int
	processes int
}

// A total is what all the processes but the agent come to.
type total struct {
	memory int64
	tasks  int
	pids   []int
}

func newJailMeter(memory int64) *sampledMeter {
	return &sampledMeter{memory: memory, inUse: jailMemory, oneUser: true, armed: map[int]int{}}
}

func jailMemory(processes []proctree.Process, exactAbove int64) (memory int64) {
	for _, p := range processes {
		memory += p.PrivateMemory()
	}
	if memory > exactAbove {
		// Forked processes share pages, which the quick count takes once for each.
		memory = 0
		for _, p := range processes {
			memory += p.ProportionalMemory()
		}
	}
	return memory + usedBytes("/dev/shm")
}

func usedBytes(mounted string) int64 {
	var fs unix.Statfs_t
	_ = unix.Statfs(mounted, &fs)
	return int64(fs.Blocks-fs.Bfree) * fs.Bsize
}

func (m *sampledMeter) adopt(pid int) error {
	delete(m.armed, pid)
	m.last = total{}
	return nil
}

func (m *sampledMeter) rebase() {
	idle := m.total()
	m.idleMemory, m.idleTasks = idle.memory, idle.tasks
	clear(m.armed)
}

func (m *sampledMeter) beginCall() {}

func (m *sampledMeter) total() total {
	processes := allProcesses()
	m.last = total{memory: m.inUse(processes, m.idleMemory+m.memory)}
	for _, p := range processes {
		m.last.tasks, m.last.pids = m.last.tasks+p.Threads, append(m.last.pids, p.PID)
	}
	return m.last
}

func (m *sampledMeter) arm(pid, processes int) error {
	if m.processes = processes; m.armed[pid] == processes {
		return nil
	}
	tasks := m.idleTasks + processes - 1
	if m.oneUser {
		agent, _ := proctree.Read(1)
		tasks += agent.Threads
	}
	m.armed[pid] = processes
	return setLimit(pid, unix.RLIMIT_NPROC, tasks)
}

// setLimit leaves a lower limit in place where the agent may not raise it, as in a jail.
func setLimit(pid, resource, n int) error {
	err := unix.Prlimit(pid, resource, &unix.Rlimit{Cur: uint64(n), Max: uint64(n)}, nil)
	var now unix.Rlimit
	if errors.Is(err, unix.EPERM) && unix.Prlimit(pid, resource, nil, &now) == nil && now.Max <= uint64(n) {
		return nil
	}
	return os.NewSyscallError("prlimit", err)
}

// agentGrowth is how many threads the agent may have started since arm.
const agentGrowth = 4

func (m *sampledMeter) read() reading {
	now := m.last
	// With tasks of the code's own, one may have taken another's place.
	if m.unchanged == nil || !m.unchanged() || now.tasks != m.idleTasks {
		now = m.total()
	}
	r := reading{memory: max(0, now.memory-m.idleMemory), processes: max(1, now.tasks-m.idleTasks+1), pids: now.pids}
	r.outOfMemory, r.outOfProcesses = r.memory > m.memory, r.processes >= m.processes
	if m.oneUser {
		r.outOfProcesses = r.processes > max(m.processes-agentGrowth, m.processes/2)
	}
	return r
}

func (m *sampledMeter) refusedMemory() bool { return false }

func (m *sampledMeter) freeMemory() {
	now, largest, most := m.read(), 0, int64(0)
	for _, pid := range now.pids {
		if held := (proctree.Process{PID: pid}).PrivateMemory(); held > most {
			largest, most = pid, held
		}
	}
	if !now.outOfMemory || largest == 0 {
		return
	}
	_ = unix.Kill(largest, unix.SIGKILL)
	// Until it has let go, the next look would find the limit passed still.
	awaitDeath(largest)
}

func (m *sampledMeter) killAll() { _ = unix.Kill(-1, unix.SIGKILL) }
