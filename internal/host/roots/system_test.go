package roots

import (
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

func TestKernelFileSystems(t *testing.T) {
	tr := newTree(t, "file", "environ -> /proc/self/environ")
	guard, err := NewGuard(allowAll(), nil, "")
	tr.must(err)
	set, warnings := guard.Roots([]string{"/", "/proc", "/sys/kernel", "/dev"})
	if len(warnings) != 3 {
		t.Errorf("warnings: %v", warnings)
	}
	for _, path := range []string{
		"/proc/self/environ", "/proc/self/root$TOP/file", "/proc/no-such-file", "/proc", "$TOP/environ",
		"/sys/kernel", "/dev/zero", "/dev/no-such-file", "/dev",
	} {
		tr.wantDenied(set, path, "system-files")
	}
	tr.wantContent(set, "$TOP/file", "file")
}

// inOwnMounts runs the calling test again in a user and mount namespace of its
// own, and reports whether this is that run.
func inOwnMounts(t *testing.T) bool {
	t.Helper()
	const marker = "ROOTS_TEST_IN_NAMESPACE"
	if os.Getenv(marker) != "" {
		return true
	}
	again := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), marker+"=1")
	again.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	if out, err := again.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

func (tr tree) mount(source, name, kind string, flags uintptr) {
	tr.Helper()
	tr.must(unix.Mount(source, tr.path(name), kind, flags, ""))
	tr.Cleanup(func() { tr.must(unix.Unmount(tr.path(name), unix.MNT_DETACH)) })
}

func TestMountPointsUnderARoot(t *testing.T) {
	if !inOwnMounts(t) {
		return
	}
	tr := newTree(t, "root/p/", "root/s/", "root/d/", "root/one", "root/home/", "root/logs/", "root/key", "root/memory/", "root/shared/",
		"data/file", "home/key")
	set := tr.guarded(allowAll(), []string{"home"}, "root")
	tr.make("home/audit/log", "home/new")
	const bind = unix.MS_BIND | unix.MS_REC
	for name, source := range map[string]string{
		"root/p": "/proc", "root/s": "/sys", "root/d": "/dev", "root/one": "/proc/version",
		"root/home": tr.path("home"), "root/logs": tr.path("home/audit"), "root/key": tr.path("home/new"), "root/shared": tr.path("data"),
	} {
		tr.mount(source, name, "", bind)
	}
	tr.mount("tmpfs", "root/memory", "tmpfs", 0)
	tr.make("root/memory/file")

	for _, path := range []string{"p/version", "p/no-such-file", "s/kernel", "d/null", "d/no-such-file", "one"} {
		tr.wantDenied(set, path, "system-files")
	}
	for path, content := range map[string]string{"home/key": "home/key", "logs/log": "home/audit/log", "key": "home/new"} {
		tr.wantDenied(set, path, "server-files")
		tr.wantContent(tr.set("root"), path, content)
	}
	tr.wantDenied(set, "logs/no-such-file", "server-files")
	tr.wantContent(set, "shared/file", "data/file")
	tr.wantContent(set, "memory/file", "root/memory/file")
	tr.wantListing(set, ".", "memory memory/file shared shared/file")
}

func TestSpecialFiles(t *testing.T) {
	tr := newTree(t, "root/link -> fifo")
	tr.must(unix.Mkfifo(tr.path("root/fifo"), 0o600))
	t.Chdir(tr.path("root")) // a socket's path must be short
	socket, err := new(net.ListenConfig).Listen(t.Context(), "unix", "socket")
	tr.must(err)
	defer socket.Close()

	set := tr.guarded(allowAll(), nil, "root")
	for _, path := range []string{"fifo", "link", "socket"} {
		tr.wantDenied(set, path, "special-file")
	}
	tr.wantError(set, "fifo/below", Missing)

	tr.must(os.Remove(tr.path("root/fifo")))
	tr.make("root/fifo")
	tr.wantContent(set, "link", "root/fifo")
}

func TestRootReplacedByFIFO(t *testing.T) {
	tr := newTree(t, "root/file")
	set := tr.set("root")
	tr.must(os.RemoveAll(tr.path("root")))
	tr.must(unix.Mkfifo(tr.path("root"), 0o600))
	tr.wantError(set, "file", Missing)

	tr.must(os.Remove(tr.path("root")))
	tr.make("root/file")
	tr.wantContent(set, "file", "root/file")
}
