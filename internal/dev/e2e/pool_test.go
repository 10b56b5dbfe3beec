package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"cofferdam/internal/box/proctree"
	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

// poolVMMs lists the VMM processes of one server, and no other's.
func poolVMMs(s *harness.Server) []proctree.Process {
	return slices.DeleteFunc(proctree.Descendants(s.PID), func(p proctree.Process) bool {
		name := proctree.ReadStatus(p.PID).Name()
		return p.State == 'Z' || !strings.HasPrefix(name, "qemu") && name != "firecracker"
	})
}

func poolAwaitGone(t *testing.T, processes []proctree.Process) {
	t.Helper()
	if len(processes) == 0 {
		t.Fatal("there were no processes to wait for")
	}
	harness.Eventually(t, "the boxes' processes have ended", func() bool {
		return !slices.ContainsFunc(processes, func(p proctree.Process) bool { return !gone(p) })
	})
}

func poolOpenFiles(s *harness.Server) []string {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", s.PID))
	for i, descriptor := range files {
		files[i], _ = os.Readlink(descriptor)
	}
	return files
}

// poolFolders lists what a server has claimed: its scratch folder, and its
// cgroups if it has any.
func poolFolders(t *testing.T, s *harness.Server) (folders []string) {
	t.Helper()
	for _, target := range poolOpenFiles(s) {
		if filepath.Base(filepath.Dir(target)) == "run" || strings.HasPrefix(target, "/sys/fs/cgroup") && strings.HasPrefix(filepath.Base(target), "cofferdam-") {
			withBoxes, _ := filepath.Glob(target + "*")
			folders = append(folders, withBoxes...)
		}
	}
	if len(folders) == 0 {
		t.Fatal("the server holds no folder")
	}
	return folders
}

func poolExisting(paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		_, err := os.Stat(path)
		return err != nil
	})
}

// poolMetric reads one unlabelled metric, with a token that has the scope.
func poolMetric(t *testing.T, s *harness.Server, token, name string) (value float64) {
	t.Helper()
	_, rest, _ := strings.Cut(s.Get(t, "/metrics", token).Body, "\n"+name+" ")
	if _, err := fmt.Sscan(rest, &value); err != nil {
		t.Fatalf("metric %s: %v", name, err)
	}
	return value
}

// poolSlowCall returns once the call has a box.
func poolSlowCall(t *testing.T, s *harness.Server, seconds int) <-chan harness.Result {
	t.Helper()
	c, token := s.Connect(t), s.Home.Token(t, "--scope", "metrics")
	answer := make(chan harness.Result, 1)
	go func() {
		// A server that is killed gives no answer, which the caller expects.
		r, _ := c.Try(t.Context(), "run_code", harness.Args{"code": fmt.Sprintf("import time; time.sleep(%d); print(6 * 7)", seconds), "timeout_seconds": 300})
		answer <- r
	}()
	harness.Eventually(t, "the call runs", func() bool { return len(answer) > 0 || poolMetric(t, s, token, "cofferdam_pool_running") > 0 })
	return answer
}

func TestKilledVMsCostOnlyTheCallThatWasRunning(t *testing.T) {
	s := harness.HTTP(t, harness.Options{})
	s.WaitReady(t)
	answer := poolSlowCall(t, s, 200)
	s.WaitReady(t)
	killed := poolVMMs(s)
	for _, vmm := range killed {
		_ = syscall.Kill(vmm.PID, syscall.SIGKILL)
	}
	if len(killed) != 2 {
		t.Errorf("killed %v, want one running and one waiting", killed)
	}
	(<-answer).Want(t, tools.Error, "not repeated")
	s.WaitLog(t, "a waiting box died")

	// The call comes before the VM has finished dying, or finds it frozen.
	c := s.Connect(t)
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		s.WaitReady(t)
		for _, vmm := range poolVMMs(s) {
			_ = syscall.Kill(vmm.PID, signal)
		}
		c.Call(t, "run_code", harness.Args{"code": "print(6 * 7)"}).Want(t, tools.OK, "42")
	}
}

func TestSIGTERMDrainsAndLeavesNothing(t *testing.T) {
	s := harness.HTTP(t, harness.Options{})
	s.WaitReady(t)
	answer := poolSlowCall(t, s, 2)
	processes, folders := proctree.Descendants(s.PID), poolFolders(t, s)
	s.Signal(syscall.SIGTERM)
	(<-answer).Want(t, tools.OK, "42")
	if code, left := s.Wait(t), poolExisting(folders); code != 0 || len(left) > 0 {
		t.Errorf("the server ended with %d and left %v", code, left)
	}
	poolAwaitGone(t, processes)
}

func TestAfterSIGKILLNoVMSurvivesAndTheNextStartSweeps(t *testing.T) {
	neighbour := harness.HTTP(t, harness.Options{})
	neighbour.WaitReady(t)
	victim := harness.HTTP(t, harness.Options{})
	victim.WaitReady(t)
	poolSlowCall(t, victim, 200)
	processes, abandoned, inUse := proctree.Descendants(victim.PID), poolFolders(t, victim), poolFolders(t, neighbour)
	victim.Signal(syscall.SIGKILL)
	victim.Wait(t)
	poolAwaitGone(t, processes)

	harness.HTTP(t, harness.Options{}).WaitReady(t)
	if left, kept := poolExisting(abandoned), poolExisting(inUse); len(left) > 0 || len(kept) != len(inUse) {
		t.Errorf("the sweep left %v, and of the neighbour's %v kept %v", left, inUse, kept)
	}
	if r := neighbour.Connect(t).Call(t, "run_code", harness.Args{"code": "print(6 * 7)"}).Want(t, tools.OK, "42"); !r.Meta.Warm {
		t.Error("the neighbour lost its waiting VM")
	}
}

func TestFailingBootsShowInReadyzUntilTheHostIsMended(t *testing.T) {
	programs := t.TempDir()
	s := harness.HTTP(t, harness.Options{Env: []string{"PATH=" + programs}})
	c, args := s.Connect(t), harness.Args{"code": "print(6 * 7)"}
	c.Call(t, "run_code", args).Want(t, tools.Error, "QEMU is not installed")
	harness.Eventually(t, "/readyz names the failure", func() bool {
		r := s.Get(t, "/readyz", "")
		return r.Status == http.StatusServiceUnavailable && strings.Contains(r.Body, "fail to start")
	})
	if err := os.Remove(programs); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink("/usr/bin", programs); err != nil {
		t.Fatal(err)
	}
	s.WaitReady(t)
	c.Call(t, "run_code", args).Want(t, tools.OK, "42")
}

// A jail asks to die with the server only once it is set up, a few milliseconds
// after it has begun. These kills aim for that gap.
func TestNoVMSurvivesASIGKILLDuringItsStart(t *testing.T) {
	home := harness.NewHome(t)
	first := harness.HTTP(t, harness.Options{Home: home}) // sees to the snapshot
	first.WaitReady(t)
	first.Stop(t)
	for round := range 12 {
		server := home.Command(t, "serve", "--http", "127.0.0.1:0", "--pool", "1")
		if err := server.Start(); err != nil {
			t.Fatal(err)
		}
		var jail []proctree.Process
		for began, mounting := time.Now(), false; !mounting && time.Since(began) < harness.Patience; {
			if jail = proctree.Descendants(server.Process.Pid); len(jail) >= 2 {
				mounts, _ := os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", jail[1].PID))
				mounting = len(jail) > 2 || strings.Contains(string(mounts), "/newroot")
			}
		}
		time.Sleep(time.Duration(round) * 100 * time.Microsecond)
		server.Process.Kill()
		server.Wait()
		harness.Eventually(t, "the jail has ended", func() bool {
			p, alive := proctree.Read(jail[1].PID)
			return !alive || p.State == 'Z'
		})
	}
}
