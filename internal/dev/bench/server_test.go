//go:build bench

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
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

func start(t *testing.T, args ...string) subject {
	s := harness.Stdio(t, harness.Options{Args: append([]string{"--pool", *poolSize}, args...)})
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
	const unmeasured, measured = 1, 7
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
	for before := time.Duration(-1); ; time.Sleep(window) {
		now := s.vmTime()
		if before > 0 && (now-before).Abs() < quiet {
			return
		}
		before = now
	}
}

func (s subject) vms() (pids []int) {
	for _, p := range proctree.Descendants(s.PID) {
		if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", p.PID)); string(name) != "bwrap\n" {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

// vmTime is the CPU time of the VMs that exist, to the nanosecond.
func (s subject) vmTime() (total time.Duration) {
	for _, pid := range s.vms() {
		for _, file := range must(filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))) {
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
