package agent

// A meter holds the code to its memory and processes, and says what it used.
// What the waiting interpreters take is not the code's, and is left out.
type meter interface {
	// adopt puts a new interpreter, and all that it will start, under the meter.
	adopt(pid int) error
	// rebase takes what is in use now as the interpreters' own.
	rebase()
	// beginCall forgets what a session's earlier calls hit. What they hold still counts.
	beginCall()
	// arm sets the limits for the job that this interpreter is about to run.
	arm(pid, processes int) error
	read() reading
	// refusedMemory says whether the kernel has recorded an allocation that it turned down.
	refusedMemory() bool
	// freeMemory kills the largest process if the code is past its limit.
	freeMemory()
	// killAll ends every process at once, which no fork can outrun.
	killAll()
}

// A reading is what is in use, or its peak if that is known.
type reading struct {
	memory    int64
	processes int
	// pids includes the interpreters.
	pids []int

	outOfMemory bool
	// A meter knows either that a fork was refused, or that the next would be.
	refusedFork, outOfProcesses bool
}
