// Package seccomp assembles system call filters for the CPU that it is built for.
// It trusts the rules that it is given.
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

	"cofferdam/internal/box/arch"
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

// The layout of the kernel's struct seccomp_data.
const (
	callOffset      = 0
	archOffset      = 4
	argumentsOffset = 16
)

// Assemble returns a program in which the first matching rule decides, and a
// call that matches none is allowed.
func Assemble(rules []Rule) ([]unix.SockFilter, error) {
	load := func(offset uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: 4} }
	program := []bpf.Instruction{
		load(archOffset),
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: arch.Audit, SkipFalse: 2},
		load(callOffset),
		bpf.JumpIf{Cond: bpf.JumpBitsSet, Val: arch.ForeignCalls, SkipFalse: 1},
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
