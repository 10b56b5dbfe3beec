package vmpool

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"

	"cofferdam/internal/base/units"
	"cofferdam/internal/box/cgroup"
	"cofferdam/internal/box/gvisor"
)

const (
	// waitingCost is the private memory of a rehearsed box, with a margin.
	// A gVisor box has a copy of its checkpoint, where a VM shares its snapshot.
	waitingCost       = 80 * units.MiB
	waitingCostGVisor = 160 * units.MiB
	// runningOverhead is what a box may need beyond its code's memory: the guest's
	// kernel, the interpreters and the VMM.
	runningOverhead = 256 * units.MiB

	// A pool that sizes itself stays between these. With two boxes, one can be
	// leased while the other rehearses.
	fewestWarm = 2
	mostWarm   = 32
)

// A host is what the machine, or the server's cgroup, has to give.
type host struct {
	cores  int
	memory int64
	// foreignGVisor says that boxes may be those of a runsc on PATH.
	foreignGVisor bool
}

func thisHost() host {
	h := host{cores: runtime.GOMAXPROCS(0), memory: cgroup.MemoryLimit()}
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) == nil {
		h.memory = min(h.memory, int64(info.Totalram)*int64(info.Unit))
	}
	return h
}

// SessionRoom is the memory that each of n sessions could have on this host under a driver,
// and whether its disk must come out of that.
func SessionRoom(driver string, n int) (memory int64, withDisk bool) {
	p := hostFor(driver).plan(Config{Driver: driver})
	return p.memory/2/int64(n) - runningOverhead, p.diskInMemory
}

// hostFor is this host as the named driver finds it.
func hostFor(driver string) host {
	on := thisHost()
	if driver == driverGVisor {
		newer, _ := gvisor.Find(context.Background())
		on.foreignGVisor = newer != ""
	}
	return on
}

// A plan is how many boxes a pool may have.
type plan struct {
	cores int
	// The default shape has between floor and ceiling waiting boxes.
	floor, ceiling int
	// memory is shared by the running boxes, of which there are at most running.
	memory  int64
	running int
	// diskInMemory is so where nothing can mount a file: under the process driver,
	// and a gVisor that is not our own.
	diskInMemory bool
}

// plan gives waiting boxes at most an eighth of the memory, and all boxes
// together three quarters.
func (h host) plan(config Config) plan {
	p := plan{cores: h.cores, running: config.MaxRunning, diskInMemory: h.foreignGVisor || config.Driver == driverProcess}
	waiting := int64(waitingCost)
	if config.Driver == driverGVisor {
		waiting = waitingCostGVisor
	}
	if config.Size == 0 {
		p.ceiling = max(1, min(2*h.cores, int(h.memory/8/waiting), mostWarm))
		p.floor = min(fewestWarm, p.ceiling)
	} else {
		p.ceiling = max(0, config.Size)
		p.floor = p.ceiling
	}
	if p.running == 0 {
		// Calls often wait on the network, and one subject at its usual quota of
		// eight must leave room for others.
		p.running = max(16, 4*h.cores)
	}
	p.memory = max(h.memory/4*3-int64(p.ceiling)*waiting, runningOverhead)
	return p
}

// cost is the part of p.memory that a running box takes. A box too large for
// the plan runs alone.
func (p plan) cost(shape Shape) int64 {
	if p.diskInMemory {
		return shape.Memory + shape.Disk + runningOverhead
	}
	return shape.Memory + runningOverhead
}

// fits refuses a shape whose memory the host could not give even to one box. The
// disk is sparse, and a full one is named when it fills.
func (h host) fits(shape Shape) error {
	const mebibytes = ^int64(units.MiB - 1)
	switch {
	case shape.Memory <= 0 || shape.Disk <= 0:
		return errors.New("a box needs some memory and some disk")
	case shape.Memory > h.memory:
		return fmt.Errorf("a box cannot have %s of memory on a host with %s; lower the setting `memory`",
			units.Size(shape.Memory), units.Size(h.memory&mebibytes))
	}
	return nil
}
