package agent

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"cofferdam/internal/wire"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	codeCgroup = cgroupRoot + "/code/"
)

// A cgroupMeter is a VM's. Its files are root's, out of the code's reach, and
// stay open because reading them is on every call's path.
type cgroupMeter struct {
	memory int64
	files  map[string]int
	buffer [4096]byte

	idleMemory, idleCharge, idleTasks int64
	armedFor                          int
	// The kernel's counts at the last reading, and at the last before this call.
	latest, before struct{ kills, refusedForks, peakTasks int64 }
	lasts          bool
	// kernelLog is where the kernel notes an allocation that is too large to try.
	kernelLog int
}

func newCgroupMeter(memory int64) (*cgroupMeter, error) {
	m := &cgroupMeter{memory: memory, files: map[string]int{}}
	var err error
	m.kernelLog, err = unix.Open("/dev/kmsg", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	return m, errors.Join(os.NewSyscallError("open /dev/kmsg", err),
		writeSetting(cgroupRoot+"/cgroup.subtree_control", "+memory +pids"),
		os.Mkdir(codeCgroup, 0o755),
		writeSetting(codeCgroup+"memory.oom.group", "1"))
}

func (m *cgroupMeter) adopt(pid int) error {
	return writeSetting(codeCgroup+"cgroup.procs", strconv.Itoa(pid))
}

func (m *cgroupMeter) rebase() {
	m.idleMemory = m.number("memory.stat", "anon") + m.number("memory.stat", "kernel")
	m.idleCharge, m.idleTasks = m.number("memory.current", ""), m.number("pids.current", "")
	m.armedFor = 0
	m.startAfresh()
	// Should this fail, the job's own arm fails too, and says so.
	_ = m.arm(0, wire.DefaultProcesses)
}

func (m *cgroupMeter) startAfresh() {
	// A write starts the peak afresh, for readers of this descriptor.
	_, _ = unix.Write(m.open("memory.peak"), []byte("reset"))
	_, _ = unix.Seek(m.kernelLog, 0, io.SeekEnd)
}

func (m *cgroupMeter) beginCall() {
	if !m.lasts {
		// One greedy process must not take the session's interpreters with it.
		m.lasts = writeSetting(codeCgroup+"memory.oom.group", "0") == nil
		return
	}
	m.startAfresh()
	m.before = m.latest
}

func (m *cgroupMeter) arm(_, processes int) error {
	if m.armedFor == processes {
		return nil
	}
	// The interpreter that runs the code counts as one of its processes.
	err := errors.Join(
		writeSetting(codeCgroup+"pids.max", strconv.FormatInt(m.idleTasks+int64(processes)-1, 10)),
		writeSetting(codeCgroup+"memory.max", strconv.FormatInt(m.idleMemory+m.memory, 10)))
	if err == nil {
		m.armedFor = processes
	}
	return err
}

func (m *cgroupMeter) read() (r reading) {
	now := &m.latest
	now.kills, now.refusedForks, now.peakTasks = m.number("memory.events", "oom_kill"), m.number("pids.events", "max"), m.number("pids.peak", "")
	r.outOfMemory, r.refusedFork = now.kills > m.before.kills, now.refusedForks > m.before.refusedForks
	r.memory = max(0, m.number("memory.peak", "")-m.idleCharge)
	if r.outOfMemory {
		r.memory = m.memory // the idle charge was mostly cache, which has made way
	}
	tasks := now.peakTasks
	if tasks == m.before.peakTasks { // that peak was an earlier call's
		tasks = m.number("pids.current", "")
	}
	r.processes = int(max(1, tasks-m.idleTasks+1))
	for word := range bytes.FieldsSeq(m.content("cgroup.procs")) {
		pid, _ := strconv.Atoi(string(word))
		r.pids = append(r.pids, pid)
	}
	return r
}

func (m *cgroupMeter) refusedMemory() bool {
	for {
		n, err := unix.Read(m.kernelLog, m.buffer[:])
		if errors.Is(err, unix.EPIPE) { // older records were overwritten
			continue
		} else if n <= 0 {
			return false
		}
		if _, message, _ := bytes.Cut(m.buffer[:n], []byte(";")); bytes.HasPrefix(message, []byte("__vm_enough_memory:")) {
			return true
		}
	}
}

// freeMemory has nothing to do: the kernel has chosen already.
func (m *cgroupMeter) freeMemory() {}

func (m *cgroupMeter) killAll() { _ = writeSetting(codeCgroup+"cgroup.kill", "1") }

func (m *cgroupMeter) open(name string) int {
	fd, open := m.files[name]
	if !open {
		fd, _ = unix.Open(codeCgroup+name, unix.O_RDWR|unix.O_CLOEXEC, 0)
		if fd < 0 {
			fd, _ = unix.Open(codeCgroup+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		}
		m.files[name] = fd
	}
	return fd
}

func (m *cgroupMeter) content(name string) []byte {
	n, _ := unix.Pread(m.open(name), m.buffer[:], 0)
	return m.buffer[:max(0, n)]
}

// number reads the value after a key, or the file's only one.
func (m *cgroupMeter) number(name, key string) int64 {
	found := key == ""
	for word := range bytes.FieldsSeq(m.content(name)) {
		if found {
			n, _ := strconv.ParseInt(string(word), 10, 64)
			return n
		}
		found = string(word) == key
	}
	return 0
}
