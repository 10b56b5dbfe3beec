package vmpool

import (
	"context"
	"math"
	"time"

	"golang.org/x/sys/unix"
)

// A box's disk is sparse, so the host may promise more than it has. Boxes that run
// code are therefore let in only while all of them could fill their disks. One
// that does not fit runs alone, and a full disk is named if it comes to that.

// freeSpace is what boxes may take of the cache's disk, or plenty if that is unknown.
func freeSpace(cache string) int64 {
	var fs unix.Statfs_t
	if unix.Statfs(cache, &fs) != nil || fs.Blocks == 0 {
		return math.MaxInt64 / 2
	}
	return max(0, int64(fs.Bavail)*fs.Bsize-lowSpace)
}

// inputs is the room that the host's files take in the box.
func (r Request) inputs() int64 {
	if run := r.Call.Job.Run; run != nil && run.Workspace != nil {
		return run.Workspace.Room
	}
	return 0
}

// enter waits for the disk and the memory that one call may take.
func (p *Pool) enter(ctx context.Context, req Request) (leave func(), err error) {
	memory, freeDisk := p.plan.cost(req.Shape), func() {}
	if p.plan.diskInMemory {
		memory += req.inputs()
	} else if req.Call.Job.Run != nil {
		p.space.resize(p.supplier.freeSpace())
		if freeDisk, err = p.space.enter(ctx, req.Subject, 0, req.Shape.Disk+req.inputs()); err != nil {
			return nil, err
		}
	}
	freeMemory, err := p.room.enter(ctx, req.Subject, 0, memory)
	if err != nil {
		freeDisk()
		return nil, err
	}
	return func() {
		freeDisk()
		freeMemory()
	}, nil
}

// reserve sets the disk and the memory of a lasting lease aside.
func (p *Pool) reserve(shape Shape) (giveBack func(), err error) {
	freeMemory, err := p.room.reserve(p.plan.cost(shape))
	if err != nil || p.plan.diskInMemory {
		return freeMemory, err
	}
	p.space.resize(p.supplier.freeSpace())
	freeDisk, fits := p.space.reserveUpTo(shape.Disk)
	if !fits {
		freeMemory()
		return nil, &BusyError{Reason: "the server's disk has no room for another session; end one, or call without a session", RetryAfter: time.Minute}
	}
	return func() {
		freeDisk()
		freeMemory()
	}, nil
}
