package agent

import (
	"cofferdam/internal/wire"
)

// A meter holds the code to its memory and processes, and says what it used.
// What the waiting interpreters take is not the code's, and is left out.
type meter interface {
	// adopt puts a new interpreter, and all that it will start, under the meter.
	adopt(pid int) error
	// rebase takes what is in use now as the interpreters' own.
	rebase()
	// arm sets the limits for the job that this interpreter is about to run.
	arm(pid, processes int) error
	// read returns the use, at its peak if that is known, and a limit that was hit.
	read() (memory int64, processes int, hit wire.Limit)
	// members lists the processes.
	members() []int
	// killAll ends them all at once, which no fork can outrun.
	killAll()
}
