package agent

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cofferdam/internal/wire"
)

// What the agent and an interpreter's script say to each other. The script
// writes a line on descriptor 4 when it is ready, waits for a job on descriptor
// 3, runs the file with the code in it, and writes a line when that is done.

// A job sets a script going.
type job struct {
	mode string
	// call counts a session's calls from 1.
	call  int
	flags []string
	// env is added to the environment, and unset is taken from it.
	env   map[string]string
	unset []string
}

// The modes of a job.
const (
	modeCall      = "call"
	modeRehearsal = "rehearsal"
	modeSession   = "session"
)

// The flags of a job.
const (
	flagTypeScript = "typescript" // the file holds what translate made
	flagCopied     = "copied"     // the code also lies in the working directory
	flagFiles      = "files"      // there may be modules that the interpreter did not start with
	flagNewCA      = "new-ca"     // the broker's certificate has changed since the last job
)

func (j *job) flag(name string, set bool) {
	if set && !slices.Contains(j.flags, name) {
		j.flags = append(j.flags, name)
	}
}

// encode returns a line of words (the mode, the call, the flags), then NAME=VALUE
// to set or NAME to unset, each ended by a NUL, and one more NUL.
func (j *job) encode() string {
	var text strings.Builder
	text.WriteString(j.mode + " " + strconv.Itoa(j.call))
	for _, flag := range j.flags {
		text.WriteString(" " + flag)
	}
	for _, name := range j.unset {
		text.WriteString("\x00" + name)
	}
	for name, value := range j.env {
		fmt.Fprintf(&text, "\x00%s=%s", name, value)
	}
	return text.String() + "\x00\x00"
}

// The lines that a script may send before it is done.
const (
	// saidHeard says that it has had an interrupt, so it is not stuck in a loop.
	saidHeard = "heard"
	// saidEnding says that it has left a session's code, and is only tidying up.
	saidEnding = "ending"
	// saidOutOfFiles says that it is about to die with no descriptor to spare.
	saidOutOfFiles = "refused files"
)

// parseDone reads the line that a script sends in place of exiting, which takes
// an interpreter longer than a small job does: the exit code, and the resource
// that the kernel refused it, if any.
func parseDone(line string) (code int, refused wire.Limit) {
	number, word, _ := strings.Cut(line, " ")
	code, _ = strconv.Atoi(number)
	if limit := wire.Limit(word); limit == wire.LimitFiles || limit == wire.LimitMemory || limit == wire.LimitDisk {
		refused = limit
	}
	return code, refused
}
