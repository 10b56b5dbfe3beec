package proctree

import (
	"os"
	"strconv"
	"strings"
	"syscall"
)

// A Status is one reading of a process's status file. It has no fields if the
// process is gone.
type Status string

// ReadStatus takes some tens of microseconds.
func ReadStatus(pid int) Status {
	status, _ := os.ReadFile(path(pid, "status"))
	return Status("\n" + string(status))
}

func (s Status) field(name string) string {
	_, rest, _ := strings.Cut(string(s), "\n"+name+":\t")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

// Name is the start of the program's file name.
func (s Status) Name() string { return s.field("Name") }

// SeccompFilters counts the filters on the process's first thread.
func (s Status) SeccompFilters() int { return number(s.field("Seccomp_filters")) }

// Runnable is false for a process that is gone or stopped, and from the instant
// that it is sent SIGKILL, which is milliseconds before its descriptors close.
func (s Status) Runnable() bool {
	state := s.field("State")
	pending, _ := strconv.ParseUint(s.field("ShdPnd"), 16, 64)
	const fatal = 1<<(syscall.SIGKILL-1) | 1<<(syscall.SIGSTOP-1)
	return state != "" && !strings.ContainsAny(state[:1], "TZX") && pending&fatal == 0
}
