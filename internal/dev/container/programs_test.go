//go:build cluster

package container

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"cofferdam/internal/dev/harness"
)

// storage is podman's, so that the tests leave the user's images alone.
// COFFERDAM_TEST_PODMAN names one to keep, whose image later runs use as it is.
var storage string

func TestMain(m *testing.M) {
	// The tests listen on fixed ports, and one of them trusts whoever calls.
	if links, err := net.Interfaces(); err != nil || os.Geteuid() != 0 || reachesOut(links) {
		fmt.Fprintln(os.Stderr, "Run these tests with `make test-cluster`, which gives them a network of their own.")
		os.Exit(2)
	}
	if storage = os.Getenv("COFFERDAM_TEST_PODMAN"); storage == "" {
		storage = "/var/tmp/podman-" + rand.Text()
		defer os.RemoveAll(storage)
	}
	if err := os.MkdirAll(storage, 0o711); err != nil {
		panic(err)
	}
	defer syscall.Unmount(storage+"/root/overlay", syscall.MNT_DETACH)
	m.Run()
}

func reachesOut(links []net.Interface) bool {
	for _, link := range links {
		if link.Flags&net.FlagUp != 0 && link.Flags&net.FlagLoopback == 0 {
			return true
		}
	}
	return false
}

// podman uses runc, since crun does not support a host with both versions of cgroups.
func podman(args ...string) *exec.Cmd {
	return exec.Command("podman", append([]string{
		"--root", storage + "/root", "--runroot", storage + "/run", "--tmpdir", storage + "/tmp", "--runtime", "runc", "--events-backend", "none",
	}, args...)...)
}

// podmanRun asks for no more than the test may have itself. Under cgroups v1 the
// container stays beneath the test's own limit on memory.
func podmanRun(args ...string) *exec.Cmd {
	run := []string{"run", "--rm", "--cgroups", "no-conmon", "--ulimit", "nofile=16384", "--ulimit", "nproc=16384", "--pids-limit", "-1", "--log-driver", "none"}
	cgroups, _ := os.ReadFile("/proc/self/cgroup")
	if own := regexp.MustCompile(`:memory:(/.+)`).FindSubmatch(cgroups); own != nil {
		run = append(run, "--cgroup-parent", string(own[1]))
	}
	return podman(append(run, args...)...)
}

var loadImage = sync.OnceValues(func() (string, error) {
	archives, _ := filepath.Glob("../../../dist/*-" + runtime.GOARCH + ".oci.tar")
	if len(archives) != 1 {
		return "", errors.New("dist/ needs one OCI archive; run `make container`")
	}
	if kept, _ := podman("images", "--format", "{{.Repository}}:{{.Tag}}").Output(); len(strings.Fields(string(kept))) == 1 {
		return strings.TrimSpace(string(kept)), nil
	}
	out, err := podman("load", "--quiet", "--input", archives[0]).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("podman load: %w\n%s", err, out)
	}
	words := strings.Fields(string(out))
	return words[len(words)-1], nil
})

func image(t *testing.T) string {
	t.Helper()
	name, err := loadImage()
	check(t, err)
	return name
}

func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// daemon runs until stop, which sends SIGTERM and returns how it ended.
func daemon(t *testing.T, cmd *exec.Cmd, ready func() bool) (stop func() error) {
	t.Helper()
	log, err := os.CreateTemp(t.TempDir(), "log")
	check(t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	check(t, cmd.Start())
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	stop = sync.OnceValue(func() error {
		cmd.Process.Signal(syscall.SIGTERM)
		defer time.AfterFunc(time.Minute, func() { cmd.Process.Kill() }).Stop()
		return <-exited
	})
	t.Cleanup(func() {
		if stop(); t.Failed() {
			text, _ := os.ReadFile(log.Name())
			t.Logf("the end of the log of %s:\n%s", cmd.Args[0], text[max(0, len(text)-2000):])
		}
	})
	harness.Eventually(t, cmd.Args[0]+" is ready", func() bool {
		if len(exited) > 0 {
			t.Fatalf("%s has ended", cmd)
		}
		time.Sleep(200 * time.Millisecond)
		return ready()
	})
	return stop
}

func listens(address string) func() bool {
	return func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}
}

// folder is one that a container's user can reach, whoever that is on the host.
func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir, err := os.MkdirTemp(storage, "volume-")
	check(t, errors.Join(err, os.Chmod(dir, 0o755)))
	t.Cleanup(func() { os.RemoveAll(dir) })
	for name, content := range files {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	return dir
}
