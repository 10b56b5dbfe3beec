package vmpool

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"cofferdam/internal/box/proctree"
	"cofferdam/internal/box/qemu"
)

// Every later VM starts from the snapshot, so a QEMU that has been taken over
// must have no way to write to it, nor to reach anything else of the host.
func TestQEMUCannotChangeTheSnapshot(t *testing.T) {
	env := realEnv(t, guestBinary(t))
	d, err := qemu.NewEmulated(t.Context(), env)
	if err != nil {
		t.Fatal(err)
	}
	r := newRig(t, env, d)
	inspected := false
	r.python(t, "print(1)", func(req *Request) {
		req.Call.Stdout = writerFunc(func() {
			for _, p := range proctree.Descendants(os.Getpid()) {
				if read := procReader(p.PID); strings.HasPrefix(read("comm"), "qemu") {
					inspected = true
					inspectQEMU(t, p.PID)
				}
			}
		})
	})
	if !inspected {
		t.Error("no QEMU was running")
	}
}

type writerFunc func()

func (f writerFunc) Write(data []byte) (int, error) { f(); return len(data), nil }

func procReader(pid int) func(string) string {
	return func(name string) string {
		content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
		return string(content)
	}
}

func inspectQEMU(t *testing.T, pid int) {
	read := procReader(pid)
	fds, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
	held := 0
	for _, fd := range fds {
		link := fmt.Sprintf("/proc/%d/fd/%s", pid, fd.Name())
		if target, _ := os.Readlink(link); strings.Contains(target, "/snapshots/") {
			held++
			// The link's own mode shows how the file was opened.
			if info, err := os.Lstat(link); err != nil || info.Mode()&0o200 != 0 {
				t.Errorf("QEMU can write %s", target)
			}
		}
	}
	if held != 1 {
		t.Errorf("QEMU holds %d of the snapshot's files", held)
	}
	for mount := range strings.Lines(read("mounts")) {
		if fields := strings.Fields(mount); !strings.HasPrefix(fields[3], "ro") || fields[2] == "proc" {
			t.Errorf("QEMU has the mount %s", mount)
		}
	}
	status, environment := read("status"), strings.Trim(read("environ"), "\x00")
	if !strings.Contains(status, "Seccomp:\t2") || strings.Contains(status, "Uid:\t0") || !strings.Contains(status, "CapEff:\t0000000000000000") {
		t.Errorf("QEMU runs with:\n%s", status)
	}
	if environment != "PWD=/" || strings.Count(read("net/dev"), ":") != 1 {
		t.Errorf("QEMU has the environment %q and the interfaces:\n%s", environment, read("net/dev"))
	}
}
