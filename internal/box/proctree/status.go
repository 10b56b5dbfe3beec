package proctree

import (
	"strconv"
	"strings"
	"syscall"

	"cofferdam/internal/base/rawfile"
)

// A Status is one reading of a process's status file. It has no fields if the
// process is gone.
type Status string

// ReadStatus takes some tens of microseconds.
func ReadStatus(pid int) Status {
	status := rawfile.Read(path(pid, "status"))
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

// Alive is false for a process that is gone, and from the instant that it is sent
// SIGKILL, which is milliseconds before its descriptors close.
func (s Status) Alive() bool { return s.isNot("ZX", syscall.SIGKILL) }

// Runnable says that the process is alive, and neither stopped nor about to be.
func (s Status) Runnable() bool { return s.Alive() && s.isNot("T", syscall.SIGSTOP) }

func (s Status) isNot(states string, signal syscall.Signal) bool {
	state := s.field("State")
	pending, _ := strconv.ParseUint(s.field("ShdPnd"), 16, 64)
	return state != "" && !strings.ContainsAny(state[:1], states) && pending&(1<<(signal-1)) == 0
}
