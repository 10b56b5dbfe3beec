package agent

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"cofferdam/internal/base/rawfile"
	"cofferdam/internal/box/proctree"
	"cofferdam/internal/wire"
)

// bootGVisor stands in for bootVM when gVisor has made the root. The agent is
// root there, as in a VM, and the disk is memory, as in a jail.
func bootGVisor(boot wire.Boot) (meter, error) {
	if err := relaunchFromMemory(); err != nil {
		return nil, err
	}
	// gVisor's tmpfs cannot limit the number of files.
	return &sampledMeter{memory: boot.Memory, inUse: gvisorMemory, unchanged: gvisorUnchanged(), armed: map[int]int{}}, errors.Join(
		each([]mount{
			{"tmpfs", "/run", "tmpfs", harmless, "mode=0755,size=16m"},
			{"tmpfs", scratchDir, "tmpfs", harmless, fmt.Sprint("mode=0755,size=", boot.Disk+wire.InputRoom)},
		}, mount.do),
		// A VM has neither of these.
		os.RemoveAll("/dev/net"), os.RemoveAll("/dev/fuse"))
}

// gvisorMemory is gVisor's own count. That takes in every tmpfs, of which the
// scratch disk has a limit of its own.
func gvisorMemory([]proctree.Process, int64) int64 {
	_, rest, _ := bytes.Cut(rawfile.Read("/proc/meminfo"), []byte("AnonPages:"))
	number, _, _ := bytes.Cut(rest, []byte("kB"))
	kib, _ := strconv.ParseInt(string(bytes.TrimSpace(number)), 10, 64)
	return kib<<10 - usedBytes(scratchDir)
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
