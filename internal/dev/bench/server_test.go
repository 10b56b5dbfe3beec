//go:build bench

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"cofferdam/internal/box/proctree"
	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

// A subject is the server under test, on stdio with its defaults.
type subject struct {
	*harness.Server
	client *harness.Client
}

func (b *bench) start(t *testing.T, args ...string) subject {
	if !slices.Contains(args, "--pool") {
		args = append(args, "--pool", *poolSize)
	}
	s := harness.Stdio(t, harness.Options{Args: append(args, "--driver", b.driver)})
	return subject{s, s.Connect(t)}
}

// A work is one call and what its answer must hold.
type work struct {
	tool string
	args harness.Args
	want string
}

func code(language, code, want string) work {
	return work{"run_code", harness.Args{"language": language, "code": code}, want}
}

func (s subject) do(t *testing.T, w work) tools.Meta {
	t.Helper()
	return s.client.Call(t, w.tool, w.args).Want(t, tools.OK, w.want).Meta
}

// timeWarm is the median of a few calls, each on a pool that has settled.
func (s subject) timeWarm(t *testing.T, w func() work) float64 {
	const unmeasured, measured = 1, 3
	var times series
	for range unmeasured + measured {
		s.settle()
		times.time(func() { s.do(t, w()) })
	}
	return times[unmeasured:].median()
}

// settle waits until the pool has done its refilling and rehearsing, which
// would also slow the peers down.
func (s subject) settle() {
	const window, quiet = 150 * time.Millisecond, 3 * time.Millisecond
	const patience = 10 * time.Second // A box that never rests shows in its own row.
	for before, began := time.Duration(-1), time.Now(); time.Since(began) < patience; time.Sleep(window) {
		now := s.boxTime()
		if before > 0 && (now-before).Abs() < quiet {
			return
		}
		before = now
	}
}

// boxes lists the processes of each jail.
func (s subject) boxes() (boxes [][]proctree.Process) {
	for _, pid := range proctree.Children(s.PID) {
		if inside := proctree.Descendants(pid); len(inside) > 0 {
			boxes = append(boxes, inside)
		}
	}
	return boxes
}

// ownMemory is what ending a box would free, in MB. Pages of the snapshot and
// the image are page cache, even while one box alone maps them.
func ownMemory(box []proctree.Process) (total float64) {
	counted := map[uint64]bool{}
	for _, p := range box {
		total += megabytes(p.PID, "smaps_rollup", "Pss_Anon")
		// gVisor keeps a box's memory in files, which need not be mapped.
		for _, fd := range must(filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", p.PID))) {
			var file syscall.Stat_t
			if name, _ := os.Readlink(fd); strings.HasPrefix(name, "/memfd:") && syscall.Stat(fd, &file) == nil && !counted[file.Ino] {
				counted[file.Ino] = true
				total += float64(file.Blocks) * 512 / 1e6
			}
		}
	}
	return total
}

// idleCPU is the percentage of a core that each box uses while no call runs.
func (s subject) idleCPU(window time.Duration) float64 {
	time.Sleep(time.Second)
	before := s.boxTime()
	time.Sleep(window)
	return 100 * (s.boxTime() - before).Seconds() / window.Seconds() / float64(len(s.boxes()))
}

// boxTime is the CPU time of the boxes that exist, to the nanosecond.
func (s subject) boxTime() (total time.Duration) {
	for _, p := range proctree.Descendants(s.PID) {
		for _, file := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.PID))) {
			var ns time.Duration
			content, _ := os.ReadFile(file)
			fmt.Sscan(string(content), &ns)
			total += ns
		}
	}
	return total
}

// megabytes adds up fields of a file in /proc that counts in kB.
func megabytes(pid int, file string, fields ...string) (total float64) {
	content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	for _, field := range fields {
		_, after, _ := strings.Cut(string(content), "\n"+field+":")
		kib, _, _ := strings.Cut(after, "kB")
		n, _ := strconv.ParseFloat(strings.TrimSpace(kib), 64)
		total += n * 1024 / 1e6
	}
	return total
}

// growth is how far the server's memory rises above its present level while it does something.
func (s subject) growth(t *testing.T, do func()) float64 {
	write(t, fmt.Sprintf("/proc/%d/clear_refs", s.PID), "5") // resets the peak
	before := megabytes(s.PID, "status", "VmRSS")
	do()
	return max(0, megabytes(s.PID, "status", "VmHWM")-before)
}
