// Package seccomp assembles system call filters for x86-64. It trusts the rules
// that it is given.
//
// A filter here is a deny list: it narrows the kernel's surface for a process
// that namespaces and an unprivileged user already confine, and is no boundary
// on its own. Calls through the 32-bit ABIs, which number things differently,
// are all refused.
package seccomp

import (
	"encoding/binary"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// An Action is the kernel's answer to a call.
type Action uint32

// The actions.
const (
	Deny Action = unix.SECCOMP_RET_ERRNO | Action(unix.EPERM)
	// Absent makes a library fall back to an older call.
	Absent Action = unix.SECCOMP_RET_ERRNO | Action(unix.ENOSYS)
	// ReturnZero skips the call and reports success.
	ReturnZero Action = unix.SECCOMP_RET_ERRNO
	// Notify holds the call until the filter's listener has answered.
	Notify Action = unix.SECCOMP_RET_USER_NOTIF
)

// A Rule matches a call, and optionally the low 32 bits of one argument.
type Rule struct {
	Call   uint32
	Action Action
	// With Equals or AnyOf set, the argument at this index must equal the one,
	// or have a bit of the other.
	Argument      uint32
	Equals, AnyOf uint32
}

// Answer gives each of the calls the same answer.
func Answer(action Action, calls ...uint32) []Rule {
	rules := make([]Rule, len(calls))
	for i, call := range calls {
		rules[i] = Rule{Call: call, Action: action}
	}
	return rules
}

// Refuse denies each of the calls.
func Refuse(calls ...uint32) []Rule { return Answer(Deny, calls...) }

// Hardening refuses what no box needs and kernel exploits tend to.
func Hardening() []Rule {
	return append(Refuse(
		unix.SYS_UNSHARE, unix.SYS_SETNS, unix.SYS_PIVOT_ROOT, unix.SYS_CHROOT,
		unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT,
		unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PIDFD_GETFD, unix.SYS_KCMP,
		unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_MODIFY_LDT, unix.SYS_VMSPLICE,
		unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_FANOTIFY_INIT,
		unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE, unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD,
		unix.SYS_REBOOT, unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_SYSLOG, unix.SYS_ACCT, unix.SYS_QUOTACTL,
		unix.SYS_IOPL, unix.SYS_IOPERM,
	),
		Rule{Call: unix.SYS_CLONE, Action: Deny, AnyOf: unix.CLONE_NEWUSER},
		// clone3 keeps its flags in memory, where a filter cannot see them.
		Rule{Call: unix.SYS_CLONE3, Action: Absent},
		Rule{Call: unix.SYS_IO_URING_SETUP, Action: Absent},
		// vsock pays no heed to network namespaces.
		Rule{Call: unix.SYS_SOCKET, Action: Deny, Equals: unix.AF_VSOCK},
		Rule{Call: unix.SYS_SOCKET, Action: Deny, Equals: unix.AF_ALG},
		Rule{Call: unix.SYS_IOCTL, Action: Deny, Argument: 1, Equals: unix.TIOCSTI},
	)
}

// The layout of the kernel's struct seccomp_data, and the bit that marks x32 calls.
const (
	callOffset      = 0
	archOffset      = 4
	argumentsOffset = 16
	x32Bit          = 0x40000000
)

// Assemble returns a program in which the first matching rule decides, and a
// call that matches none is allowed.
func Assemble(rules []Rule) ([]unix.SockFilter, error) {
	load := func(offset uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: 4} }
	program := []bpf.Instruction{
		load(archOffset),
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: unix.AUDIT_ARCH_X86_64, SkipFalse: 2},
		load(callOffset),
		bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: x32Bit, SkipFalse: 1},
		bpf.RetConstant{Val: uint32(Absent)},
	}
	for _, rule := range rules {
		body := []bpf.Instruction{bpf.RetConstant{Val: uint32(rule.Action)}}
		if rule.Equals != 0 || rule.AnyOf != 0 {
			test := bpf.JumpIf{Cond: bpf.JumpEqual, Val: rule.Equals, SkipFalse: 1}
			if rule.AnyOf != 0 {
				test.Cond, test.Val = bpf.JumpBitsSet, rule.AnyOf
			}
			body = []bpf.Instruction{load(argumentsOffset + 8*rule.Argument), test, body[0], load(callOffset)}
		}
		program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: rule.Call, SkipFalse: uint8(len(body))})
		program = append(program, body...)
	}
	raw, err := bpf.Assemble(append(program, bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}))
	filter := make([]unix.SockFilter, len(raw))
	for i, in := range raw {
		filter[i] = unix.SockFilter{Code: in.Op, Jt: in.Jt, Jf: in.Jf, K: in.K}
	}
	return filter, err
}

// Encode is Assemble, in the form that bubblewrap reads.
func Encode(rules []Rule) ([]byte, error) {
	program, err := Assemble(rules)
	if err != nil {
		return nil, err
	}
	return binary.Append(nil, binary.NativeEndian, program)
}
