package cgroup

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"cofferdam/internal/base/rawfile"
)

// A layout holds the folder of the server's own cgroup for each controller.
// Under v2 they are all the same. Under v1 all but memory may be empty.
type layout struct {
	unified                    bool
	memory, cpu, cpuacct, pids string
}

func ownLayout() (layout, error) {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return layout{}, err
	}
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return layout{}, err
	}
	return findLayout(string(membership), string(mounts))
}

// findLayout follows the memory controller: a hybrid host mounts v2 as well,
// but with nothing in it.
func findLayout(membership, mounts string) (layout, error) {
	find := func(controller string) string { return locate(controller, membership, mounts) }
	if memory := find("memory"); memory != "" {
		l := layout{memory: memory, cpu: find("cpu"), cpuacct: find("cpuacct"), pids: find("pids")}
		if l.cpuacct == "" {
			return layout{}, errors.New("the cpuacct controller of cgroups v1 is not mounted")
		}
		return l, nil
	}
	if dir := find(""); dir != "" {
		return layout{unified: true, memory: dir, cpu: dir, cpuacct: dir, pids: dir}, nil
	}
	return layout{}, errors.New("no cgroup file system with the memory controller is mounted")
}

// locate finds the process's folder for a v1 controller, or for v2 given "".
// The formats are those of cgroups(7) and proc_pid_mountinfo(5).
func locate(controller, membership, mounts string) string {
	listed := func(list string) bool { return slices.Contains(strings.Split(list, ","), controller) }
	var own string
	for line := range strings.Lines(membership) {
		if f := strings.SplitN(strings.TrimSpace(line), ":", 3); len(f) == 3 && listed(f[1]) {
			own = f[2]
		}
	}
	for line := range strings.Lines(mounts) {
		before, after, _ := strings.Cut(line, " - ")
		mount, fs := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(fs) < 3 {
			continue
		}
		if controller == "" && fs[0] == "cgroup2" || fs[0] == "cgroup" && listed(fs[2]) {
			// A container's mount shows only the part of the hierarchy under mount[3].
			if rel, err := filepath.Rel(mount[3], own); err == nil && filepath.IsLocal(rel) && !strings.HasPrefix(own, "/..") {
				return filepath.Join(mount[4], rel)
			}
		}
	}
	return ""
}

// MemoryLimit is the lowest cap on this process's cgroup and those above it, in
// bytes. With none it is more than any host has.
func MemoryLimit() int64 {
	limit := int64(math.MaxInt64)
	l, err := ownLayout()
	if err != nil {
		return limit
	}
	for dir := l.memory; dir != "/"; dir = filepath.Dir(dir) {
		if n := max(number(dir, "memory.max", ""), number(dir, "memory.limit_in_bytes", "")); n > 0 {
			limit = min(limit, n)
		}
	}
	return limit
}

// parents lists each hierarchy's folder once.
func (l layout) parents() []string {
	var dirs []string
	for _, dir := range []string{l.memory, l.cpu, l.cpuacct, l.pids} {
		if dir != "" && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// write sets a control file, never creating one.
func write(dir, file, value string) error {
	f, err := os.OpenFile(filepath.Join(dir, file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}

// fields returns the words of a control file, or none if it cannot be read.
func fields(dir, file string) []string {
	return strings.Fields(string(rawfile.Read(filepath.Join(dir, file))))
}

// number reads the figure after key, or with no key the file's only figure.
// What this kernel does not report is zero.
func number(dir, file, key string) int64 {
	words := fields(dir, file)
	i := slices.Index(words, key) + 1
	if i == len(words) || i == 0 && key != "" {
		return 0
	}
	n, _ := strconv.ParseInt(words[i], 10, 64)
	return n
}
