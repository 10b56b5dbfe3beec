package cgroup

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Limits cap a group. Zero is no cap.
type Limits struct {
	// Memory is in bytes. Swap does not add to it.
	Memory int64
	// Processes counts threads too.
	Processes int
}

// Usage is what a group has used since it was made.
type Usage struct {
	CPU        time.Duration
	PeakMemory int64
	// OOMKills counts the processes that the kernel killed at the memory cap.
	OOMKills int64
}

// A Group holds the processes of one box. It is safe for concurrent use.
type Group struct {
	layout
}

// New makes an empty group. The name must be unique in the tree.
func (t *Tree) New(name string, limits Limits) (*Group, error) {
	if t == nil {
		return nil, nil
	}
	g := &Group{t.layout}
	for _, dir := range []*string{&g.memory, &g.cpu, &g.cpuacct, &g.pids} {
		if *dir != "" {
			*dir = filepath.Join(*dir, t.name+"."+name)
		}
	}
	var err error
	for i, dir := range g.parents() {
		if err = os.Mkdir(dir, 0o755); err != nil {
			for _, made := range g.parents()[:i] {
				_ = unix.Rmdir(made)
			}
			return nil, fmt.Errorf("make a cgroup: %w", err)
		}
	}
	if err = g.limit(limits); err != nil {
		return nil, errors.Join(fmt.Errorf("cap a cgroup: %w", err), g.Remove())
	}
	return g, nil
}

func (g *Group) limit(limits Limits) error {
	var errs []error
	// A kernel without swap accounting or the pids controller lacks their files.
	setIfPresent := func(dir, file, value string) {
		if err := write(dir, file, value); !errors.Is(err, os.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	switch bytes := strconv.FormatInt(limits.Memory, 10); {
	case limits.Memory == 0:
	case g.unified:
		errs = append(errs, write(g.memory, "memory.max", bytes))
		setIfPresent(g.memory, "memory.swap.max", "0")
	default:
		errs = append(errs, write(g.memory, "memory.limit_in_bytes", bytes))
		setIfPresent(g.memory, "memory.memsw.limit_in_bytes", bytes)
		// A parent that has the killer turned off would leave the box hanging at its cap.
		setIfPresent(g.memory, "memory.oom_control", "0")
	}
	if limits.Processes > 0 && g.pids != "" {
		setIfPresent(g.pids, "pids.max", strconv.Itoa(limits.Processes))
	}
	return errors.Join(errs...)
}

// Start starts cmd inside the group, so that it never runs uncapped. Moving a
// process in afterwards would also wait for an RCU grace period, which takes
// longer than a whole call.
func (g *Group) Start(cmd *exec.Cmd) error {
	switch {
	case g == nil:
		return cmd.Start()
	case g.unified:
		dir, err := os.Open(g.memory)
		if err != nil {
			return err
		}
		defer dir.Close()
		if cmd.SysProcAttr == nil {
			cmd.SysProcAttr = &syscall.SysProcAttr{}
		}
		cmd.SysProcAttr.UseCgroupFD, cmd.SysProcAttr.CgroupFD = true, int(dir.Fd())
		return cmd.Start()
	}
	return g.startFromInside(cmd)
}

// startFromInside is for v1, where one thread may enter a group, and fork there.
func (g *Group) startFromInside(cmd *exec.Cmd) (err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if unix.Gettid() == os.Getpid() {
		// The main thread would take the server's memory along. While it is
		// locked here, another goroutine must get another thread.
		done := make(chan error)
		go func() { done <- g.startFromInside(cmd) }()
		return <-done
	}
	const thisThread = "0"
	for _, dir := range g.parents() {
		err = errors.Join(err, write(dir, "tasks", thisThread))
	}
	if err == nil {
		err = cmd.Start()
	}
	var stuck error
	for _, dir := range g.parents() {
		stuck = errors.Join(stuck, write(filepath.Dir(dir), "tasks", thisThread))
	}
	if err == nil && stuck != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	return errors.Join(err, stuck)
}

// Usage is zero for a nil or removed group.
func (g *Group) Usage() Usage {
	switch {
	case g == nil:
		return Usage{}
	case g.unified:
		peak := number(g.memory, "memory.peak", "")
		if peak == 0 { // before Linux 5.19
			peak = number(g.memory, "memory.current", "")
		}
		return Usage{
			CPU:        time.Duration(number(g.cpu, "cpu.stat", "usage_usec")) * time.Microsecond,
			PeakMemory: peak,
			OOMKills:   number(g.memory, "memory.events", "oom_kill"),
		}
	}
	return Usage{
		CPU:        time.Duration(number(g.cpuacct, "cpuacct.usage", "")),
		PeakMemory: number(g.memory, "memory.max_usage_in_bytes", ""),
		OOMKills:   number(g.memory, "memory.oom_control", "oom_kill"),
	}
}

// Hurry is on to begin with. Turned off, it gives the group only the CPU time that
// nothing else wants. It needs the cpu controller.
func (g *Group) Hurry(on bool) {
	if g == nil || g.cpu == "" {
		return
	}
	idle, weight, shares := "1", "1", "2"
	if on {
		idle, weight, shares = "0", "100", "1024"
	}
	switch {
	case write(g.cpu, "cpu.idle", idle) == nil: // from Linux 5.15 on
	case g.unified:
		_ = write(g.cpu, "cpu.weight", weight)
	default:
		_ = write(g.cpu, "cpu.shares", shares)
	}
}

// CanFreeze is true under v2 only. What v1 has frozen cannot be killed, and would
// stay for ever if the server died.
func (g *Group) CanFreeze() bool { return g != nil && g.unified }

// Freeze begins to stop the group's processes, or lets them go on.
func (g *Group) Freeze(on bool) error {
	if on {
		return write(g.memory, "cgroup.freeze", "1")
	}
	return write(g.memory, "cgroup.freeze", "0")
}

// Frozen says that they have all stopped.
func (g *Group) Frozen() bool { return number(g.memory, "cgroup.events", "frozen") == 1 }

// A killed process leaves its group once the kernel has freed its memory, which
// on a busy host may take seconds.
const removeTimeout = 30 * time.Second

// Remove kills whatever is still in the group, waits for it, and removes the
// group. It may be called more than once.
func (g *Group) Remove() error {
	if g == nil {
		return nil
	}
	deadline := time.Now().Add(removeTimeout)
	for _, dir := range g.parents() {
		for pause := time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
			err := unix.Rmdir(dir)
			if err == nil || errors.Is(err, unix.ENOENT) {
				break
			}
			if !errors.Is(err, unix.EBUSY) || time.Now().After(deadline) {
				return &os.PathError{Op: "remove cgroup", Path: dir, Err: err}
			}
			g.kill(dir)
			time.Sleep(pause)
		}
	}
	return nil
}

func (g *Group) kill(dir string) {
	if g.unified {
		_ = write(dir, "cgroup.kill", "1")
		return
	}
	for _, word := range fields(dir, "cgroup.procs") {
		if pid, _ := strconv.Atoi(word); pid > 0 && pid != os.Getpid() {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
}
