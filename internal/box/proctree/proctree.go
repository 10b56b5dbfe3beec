// Package proctree reads what /proc says about processes. It trusts the kernel's
// numbers. A process may end at any moment, so what cannot be read is left out.
package proctree

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"time"

	"cofferdam/internal/base/rawfile"
)

// A Process is one reading of one process.
type Process struct {
	PID int
	// State is a letter as ps shows it: R, S, D, Z and so on.
	State   byte
	Threads int
	// CPU includes the children that it has reaped.
	CPU time.Duration
}

// tick is the unit of the times in /proc, which is the same on x86-64 and arm64.
const tick = 10 * time.Millisecond

// Read returns false if the process is gone.
func Read(pid int) (Process, bool) {
	stat := rawfile.Read(path(pid, "stat"))
	// The name before the last parenthesis may hold anything.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	const state, firstTime, lastTime, threads = 0, 11, 14, 17
	if len(fields) <= threads {
		return Process{}, false
	}
	p := Process{PID: pid, State: fields[state][0], Threads: number(fields[threads])}
	for _, field := range fields[firstTime : lastTime+1] {
		p.CPU += time.Duration(number(field)) * tick
	}
	return p, true
}

// Halted says that each of the process's threads is stopped or dead.
func (p Process) Halted() bool {
	halted := func(state byte) bool { return strings.IndexByte("TtZX", state) >= 0 }
	if p.Threads <= 1 || !halted(p.State) {
		return halted(p.State)
	}
	threads, _ := rawfile.Names(path(p.PID, "task"))
	for _, thread := range threads {
		if t, alive := Read(number(thread)); alive && !halted(t.State) {
			return false
		}
	}
	return true
}

// PrivateMemory is the resident memory that no file backs, in bytes.
func (p Process) PrivateMemory() int64 {
	statm := rawfile.Read(path(p.PID, "statm"))
	fields := strings.Fields(string(statm))
	const resident, shared = 1, 2
	if len(fields) <= shared {
		return 0
	}
	return int64(number(fields[resident])-number(fields[shared])) * int64(os.Getpagesize())
}

// ProportionalMemory is PrivateMemory with each page divided among the
// processes that share it. The kernel walks every page to tell.
func (p Process) ProportionalMemory() int64 {
	rollup := rawfile.Read(path(p.PID, "smaps_rollup"))
	_, after, _ := strings.Cut(string(rollup), "Pss_Anon:")
	kib, _, found := strings.Cut(after, "kB")
	if !found {
		return p.PrivateMemory()
	}
	return int64(number(strings.TrimSpace(kib))) << 10
}

// Children lists the children of every thread of a process.
func Children(pid int) []int {
	var children []int
	threads, _ := rawfile.Names(path(pid, "task"))
	for _, thread := range threads {
		list := rawfile.Read(path(pid, "task/"+thread+"/children"))
		for _, child := range strings.Fields(string(list)) {
			children = append(children, number(child))
		}
	}
	return children
}

// Descendants reads every process below pid.
func Descendants(pid int) []Process {
	var all []Process
	for _, child := range Children(pid) {
		if p, alive := Read(child); alive {
			all = append(append(all, p), Descendants(child)...)
		}
	}
	return all
}

func path(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

func number(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}
