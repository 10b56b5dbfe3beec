package e2e

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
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

// poolVMMs lists the VMMs, or gVisor's kernels, of one server, and no other's.
func poolVMMs(s *harness.Server) []proctree.Process {
	return slices.DeleteFunc(proctree.Descendants(s.PID), func(p proctree.Process) bool {
		name := proctree.ReadStatus(p.PID).Name()
		command, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.PID))
		return p.State == 'Z' || !strings.HasPrefix(name, "qemu") && name != "firecracker" && !strings.HasPrefix(string(command), "runsc-sandbox")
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
	// The call's VM is held still, so that the call cannot end before the drain has begun.
	signalVMs := func(signal syscall.Signal) {
		for _, vmm := range poolVMMs(s) {
			_ = syscall.Kill(vmm.PID, signal)
		}
	}
	token := s.Home.Token(t, "--scope", "metrics")
	var answer <-chan harness.Result
	for seconds := 2; ; seconds *= 2 {
		answer = poolSlowCall(t, s, seconds)
		signalVMs(syscall.SIGSTOP)
		if time.Sleep(200 * time.Millisecond); poolMetric(t, s, token, "cofferdam_pool_running") == 1 {
			break
		}
		signalVMs(syscall.SIGCONT)
	}
	processes, folders := proctree.Descendants(s.PID), poolFolders(t, s)
	s.Signal(syscall.SIGTERM)
	harness.Eventually(t, "the server takes no new connection", func() bool {
		address, _ := url.Parse(s.URL)
		conn, err := net.Dial("tcp", address.Host)
		return err != nil || conn.Close() != nil
	})
	if len(answer) > 0 {
		t.Fatalf("the call ended as the drain began: %+v", <-answer)
	}
	signalVMs(syscall.SIGCONT)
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
	s := harness.HTTP(t, harness.Options{Env: []string{"PATH=" + programs, "COFFERDAM_DRIVER=auto"}})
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

// bubblewrap asks to die with the server only once it has set the jail up. Here it
// is held just before that, by a wrapper that has it wait on a silent pipe.
func TestNoJailSurvivesASIGKILLDuringItsSetUp(t *testing.T) {
	bwrap, err := exec.LookPath("bwrap")
	if err != nil {
		t.Fatal(err)
	}
	// A root server's jails run as nobody, and do not see /tmp.
	dir, err := os.MkdirTemp("/var/tmp", "cofferdam-test")
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(dir)
	wrapper := fmt.Sprintf("#!/bin/sh\nexec %s --block-fd 9 \"$@\" 9<>%s/pipe\n", bwrap, dir)
	if err := errors.Join(os.Chmod(dir, 0o755), syscall.Mkfifo(dir+"/pipe", 0), os.Chmod(dir+"/pipe", 0o666),
		os.WriteFile(dir+"/bwrap", []byte(wrapper), 0o700), os.Chmod(dir+"/bwrap", 0o755)); err != nil {
		t.Fatal(err)
	}
	s := harness.HTTP(t, harness.Options{Env: []string{"PATH=" + dir + ":" + os.Getenv("PATH")}})
	var started []proctree.Process
	harness.Eventually(t, "a jail is held in its set-up", func() bool {
		started = proctree.Descendants(s.PID)
		return slices.ContainsFunc(started, func(p proctree.Process) bool {
			theirs, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", p.PID))
			ours, _ := os.Readlink("/proc/self/ns/pid")
			return theirs != "" && theirs != ours && p.State == 'S'
		})
	})
	if vmms := poolVMMs(s); len(vmms) > 0 {
		t.Fatalf("the jail was not held: %v", vmms)
	}
	s.Signal(syscall.SIGKILL)
	s.Wait(t)
	poolAwaitGone(t, started)
}
