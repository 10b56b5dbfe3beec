package vmpool

// Status is the state of a pool at one moment.
type Status struct {
	// Ready says that a box of the default shape is waiting, as warmed up as its
	// driver asks, and that more can be made.
	Ready bool
	// Problem says why calls would not be served: the pool is starting, failing or
	// closing. It is empty for a pool that is merely busy.
	Problem string
	// Warm counts the waiting boxes, Running the calls that have a box, and
	// Queued the calls that wait for their turn or for a box.
	Warm, Running, Queued int
	// Isolation is the driver's name, once it has been chosen.
	Isolation string
	// Step says in a few words why the pool is not ready.
	Step string
	// BootFailures counts the boxes that failed before any call had them.
	BootFailures int64
}

// Status is cheap enough to ask on every probe.
func (p *Pool) Status() Status {
	queued := p.quotas.queued() + p.room.queued()
	p.mu.Lock()
	defer p.mu.Unlock()
	status := Status{Running: p.load.running, Queued: queued, Isolation: p.isolation, BootFailures: p.bootFailures}
	for _, s := range p.shelves {
		status.Warm += len(s.boxes)
		status.Queued += len(s.waiters)
	}
	status.Step, status.Problem = p.home.obstacle(), p.home.problem()
	status.Ready = status.Step == ""
	return status
}
