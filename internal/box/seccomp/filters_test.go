package seccomp

import (
	"encoding/binary"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

const allow = Action(unix.SECCOMP_RET_ALLOW)

// abis has the kernel's values from <linux/audit.h>, and libseccomp's and QEMU's name.
var abis = map[string]struct {
	own, narrow uint32
	name, other string
}{
	"amd64": {0xc000003e, 0x40000003, "x86_64", "arm64"},
	"arm64": {0xc00000b7, 0x40000028, "aarch64", "amd64"},
}

// number asks libseccomp, whose tables owe nothing to Go's. It is negative for a
// call that this architecture lacks.
func number(t *testing.T, name string) int {
	t.Helper()
	if name == "fchmodat2" {
		return 452 // Too new for some releases. From 424 on, all architectures agree.
	}
	out, err := exec.CommandContext(t.Context(), "scmp_sys_resolver", "-a", abis[runtime.GOARCH].name, name).Output()
	n, _ := strconv.Atoi(strings.TrimSpace(string(out)))
	if err != nil || n == -1 {
		t.Fatalf("scmp_sys_resolver, of Debian's package seccomp, does not know %s: %v", name, err)
	}
	return n
}

// judge runs a filter as the kernel would.
func judge(t *testing.T, rules []Rule) func(abi uint32, call int, arguments ...uint32) Action {
	t.Helper()
	filter, err := Assemble(rules)
	if err != nil {
		t.Fatal(err)
	}
	var program []bpf.Instruction
	for _, in := range filter {
		program = append(program, bpf.RawInstruction{Op: in.Code, Jt: in.Jt, Jf: in.Jf, K: in.K}.Disassemble())
	}
	machine, err := bpf.NewVM(program)
	if err != nil {
		t.Fatal(err)
	}
	return func(abi uint32, call int, arguments ...uint32) Action {
		// This machine is for packets, so each word is big-endian.
		words := [16]uint32{uint32(call), abi}
		for i, argument := range arguments {
			words[4+2*i] = argument
		}
		data, _ := binary.Append(nil, binary.BigEndian, words)
		action, err := machine.Run(data)
		if err != nil {
			t.Fatal(err)
		}
		return Action(action)
	}
}

func TestFiltersAnswerTheCallsThatTheyName(t *testing.T) {
	abi := abis[runtime.GOARCH]
	for name, c := range map[string]struct {
		rules []Rule
		want  map[Action]string
	}{
		"hardening": {Hardening(), map[Action]string{Absent: "clone3 io_uring_setup", Deny: `unshare setns pivot_root chroot fsopen fsconfig
			fsmount fspick open_tree move_mount ptrace process_vm_readv process_vm_writev pidfd_getfd kcmp bpf perf_event_open userfaultfd
			modify_ldt vmsplice keyctl add_key request_key open_by_handle_at fanotify_init init_module finit_module delete_module
			kexec_load kexec_file_load reboot swapon swapoff syslog acct quotactl iopl ioperm`}},
		"the server's": {ForServer(), map[Action]string{Absent: "io_uring_setup", Deny: `bpf perf_event_open userfaultfd modify_ldt vmsplice
			keyctl add_key request_key open_by_handle_at fanotify_init init_module finit_module delete_module kexec_load kexec_file_load
			reboot swapon swapoff syslog acct quotactl iopl ioperm`}},
		"QEMU": {ForQEMU(), map[Action]string{Deny: "fchmod fchmodat2 fchown fchownat fsetxattr utimensat futimesat linkat mount"}},
		"a build": {PretendRoot(), map[Action]string{ReturnZero: `chown fchown lchown fchownat setuid setreuid setresuid setgid setregid
			setresgid setgroups fsync fdatasync sync syncfs sync_file_range`}},
		"the agent's": {WatchPrograms(), map[Action]string{Notify: "execve execveat"}},
	} {
		want := map[int]Action{}
		for action, names := range c.want {
			for call := range strings.FieldsSeq(names) {
				want[number(t, call)] = action
			}
		}
		answer := judge(t, c.rules)
		for call := range 512 {
			expected, named := want[call]
			if !named {
				expected = allow
			}
			if got := answer(abi.own, call); got != expected {
				t.Errorf("%s: call %d gets %#x, not %#x", name, call, got, expected)
			}
			if answer(abi.narrow, call) != Absent || answer(abis[abi.other].own, call) != Absent ||
				runtime.GOARCH == "amd64" && answer(abi.own, call|1<<30) != Absent {
				t.Errorf("%s: call %d gets through by another ABI", name, call)
			}
		}
	}
}

func TestFiltersLookAtArguments(t *testing.T) {
	for _, c := range []struct {
		rules         []Rule
		call          string
		caught, other []uint32
		want          Action
	}{
		{Hardening(), "clone", []uint32{0x10000011}, []uint32{0x11}, Deny},
		{Hardening(), "socket", []uint32{40}, []uint32{2}, Deny},
		{Hardening(), "socket", []uint32{38}, []uint32{1}, Deny},
		{Hardening(), "ioctl", []uint32{0, 0x5412}, []uint32{0, 0x5401}, Deny},
		{ForQEMU(), "openat", []uint32{0, 0, 2}, []uint32{0, 0, 0x80002}, ReturnZero},
		{WatchPrograms(), "seccomp", []uint32{1, 8}, []uint32{1, 0}, Deny},
	} {
		answer, call, abi := judge(t, c.rules), number(t, c.call), abis[runtime.GOARCH].own
		if caught, other := answer(abi, call, c.caught...), answer(abi, call, c.other...); caught != c.want || other != allow {
			t.Errorf("%s gets %#x with %#x, and %#x with %#x", c.call, caught, c.caught, other, c.other)
		}
	}
}

func TestOnTheOtherArchitecture(t *testing.T) {
	other := abis[runtime.GOARCH].other
	cmd := exec.CommandContext(t.Context(), "go", "test", "-trimpath", "-count=1", "-v", "-exec=qemu-"+abis[other].name, "-run=^TestFilters")
	cmd.Env = append(os.Environ(), "GOARCH="+other, "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil || strings.Count(string(out), "--- PASS") != 2 {
		t.Errorf("on %s, through Debian's package qemu-user: %v\n%s", other, err, out)
	}
}
