package agent

import (
	"bytes"
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"cofferdam/internal/base/rawfile"
	"cofferdam/internal/box/proctree"
	"cofferdam/internal/wire"
)

// bootGVisor stands in for bootVM when gVisor has made the root. The agent is
// root there, as in a VM.
func bootGVisor(boot wire.Boot) (meter, error) {
	if err := relaunchFromMemory(); err != nil {
		return nil, err
	}
	inUse := func([]proctree.Process, int64) int64 { return gvisorMemory(boot.DiskInMemory) }
	// gVisor's tmpfs cannot limit the number of files.
	return &sampledMeter{memory: boot.Memory, inUse: inUse, unchanged: gvisorUnchanged(), armed: map[int]int{}}, errors.Join(
		each([]mount{
			{"tmpfs", "/run", "tmpfs", harmless, "mode=0755,size=16m"},
			bind(wire.GVisorDisk, scratchDir),
		}, mount.do),
		// A VM has neither of these.
		os.RemoveAll("/dev/net"), os.RemoveAll("/dev/fuse"))
}

// gvisorMemory is gVisor's own count. That takes in every tmpfs that is kept in
// memory, and the disk has a limit of its own.
func gvisorMemory(diskInMemory bool) int64 {
	_, rest, _ := bytes.Cut(rawfile.Read("/proc/meminfo"), []byte("AnonPages:"))
	number, _, _ := bytes.Cut(rest, []byte("kB"))
	kib, _ := strconv.ParseInt(string(bytes.TrimSpace(number)), 10, 64)
	if diskInMemory {
		return kib<<10 - usedBytes(scratchDir)
	}
	return kib << 10
}

// gvisorUnchanged reports whether the box has as many tasks, and about as much
// memory, as when it last said no. Reading /proc takes longer than a short job.
func gvisorUnchanged() func() bool {
	const slack = 256 << 10 // the agent's own heap grows with every job
	var then unix.Sysinfo_t
	return func() bool {
		var now unix.Sysinfo_t
		err := unix.Sysinfo(&now)
		if err == nil && now.Freeram > 0 && now.Procs == then.Procs && max(now.Freeram, then.Freeram)-min(now.Freeram, then.Freeram) < slack {
			return true
		}
		then = now
		return false
	}
}
