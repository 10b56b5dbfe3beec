package vmpool

import (
	"errors"
	"fmt"
	"runtime"

	"golang.org/x/sys/unix"

	"cofferdam/internal/base/units"
	"cofferdam/internal/box/cgroup"
)

const (
	// waitingCost is the private memory of a rehearsed box, with a margin.
	waitingCost = 80 * units.MiB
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
	// disk is the size of the cache's file system, or zero if that is not known.
	disk int64
}

func thisHost(cache string) host {
	h := host{cores: runtime.GOMAXPROCS(0), memory: cgroup.MemoryLimit()}
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) == nil {
		h.memory = min(h.memory, int64(info.Totalram)*int64(info.Unit))
	}
	var fs unix.Statfs_t
	if unix.Statfs(cache, &fs) == nil {
		h.disk = int64(fs.Blocks) * fs.Bsize
	}
	return h
}

// A plan is how many boxes a pool may have.
type plan struct {
	cores int
	// The default shape has between floor and ceiling waiting boxes.
	floor, ceiling int
	// memory is shared by the running boxes, of which there are at most running.
	memory  int64
	running int
}

// plan gives waiting boxes at most an eighth of the memory, and all boxes
// together three quarters.
func (h host) plan(config Config) plan {
	p := plan{cores: h.cores, running: config.MaxRunning}
	if config.Size == 0 {
		p.ceiling = max(1, min(2*h.cores, int(h.memory/8/waitingCost), mostWarm))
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
	p.memory = max(h.memory/4*3-int64(p.ceiling)*waitingCost, runningOverhead)
	return p
}

// cost is the part of p.memory that a running box takes. A box too large for
// the plan runs alone.
func (plan) cost(shape Shape) int64 { return shape.Memory + runningOverhead }

// fits refuses a shape whose limits the host could not honour even for one box.
func (h host) fits(shape Shape) error {
	const mebibytes = ^int64(units.MiB - 1)
	switch {
	case shape.Memory <= 0 || shape.Disk <= 0:
		return errors.New("a box needs some memory and some disk")
	case shape.Memory > h.memory:
		return fmt.Errorf("a box cannot have %s of memory on a host with %s; lower the setting `memory`",
			units.Size(shape.Memory), units.Size(h.memory&mebibytes))
	case h.disk > 0 && shape.Disk > h.disk:
		return fmt.Errorf("a box cannot have %s of disk when the cache's disk has %s in all; lower the limit `disk`, or move the cache with --cache",
			units.Size(shape.Disk), units.Size(h.disk&mebibytes))
	}
	return nil
}
