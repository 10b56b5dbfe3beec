package agent

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"cofferdam/internal/base/rawfile"
	"cofferdam/internal/wire"
)

// A limit is named only on the kernel's evidence: a counter, a resource seen to
// be used up, or a refusal that ended the interpreter. What the code prints is
// never evidence. So a limit that a child process hits and leaves again between
// two ticks, where the kernel keeps no count, shows as a plain failure.

func (w *watch) measure() {
	peak, now := &w.result.Peak, w.meter.read()
	used, full := w.diskUse(&w.work)
	peak.Memory, peak.Processes, peak.Disk = max(peak.Memory, now.memory), max(peak.Processes, now.processes), max(peak.Disk, used)
	w.pids = now.pids
	if now.outOfMemory {
		w.hit(wire.LimitMemory)
	}
	if now.refusedFork || w.session.isNews(wire.LimitProcesses, now.outOfProcesses) {
		w.hit(wire.LimitProcesses)
	}
	if w.session.isNews(wire.LimitDisk, full) {
		w.hit(wire.LimitDisk)
	}
}

func (w *watch) hit(limit wire.Limit) {
	if w.result.Limit == "" {
		w.result.Limit, w.hitAt = limit, time.Now()
	}
}

// outOfFiles says whether a process of this call has all the descriptors that it may.
func (w *watch) outOfFiles(pid int) bool {
	if pid != w.runner.pid && w.isRunner(pid) || w.session.inherited(pid) {
		return false
	}
	return countDescriptors(pid) >= w.openFiles
}

func countDescriptors(pid int) int {
	path := fmt.Sprintf("/proc/%d/fd", pid)
	// From Linux 6.2 on the folder's size is the count.
	if info, err := os.Stat(path); err == nil && info.Size() > 0 {
		return int(info.Size())
	}
	names, _ := rawfile.Names(path)
	return len(names)
}

// failedForMemory says whether code that failed had been refused memory. V8 does
// not wait for that, but aborts when its heap nears the size that it was given.
func (w *watch) failedForMemory() bool {
	gaveUp := w.runner.kind == node && w.runner.exited && w.result.ExitCode == killedCode(unix.SIGABRT)
	return gaveUp && w.result.Peak.Memory > w.boot.Memory*3/4 || w.meter.refusedMemory()
}
