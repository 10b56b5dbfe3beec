package seccomp

import (
	"errors"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Load holds the calling thread to the rules for good, with all that it starts, and
// returns what the kernel does for these flags. No program then gains privileges.
func Load(rules []Rule, flags uintptr) (int, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	program, err := Assemble(rules)
	if err = errors.Join(err, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)); err != nil {
		return 0, err
	}
	filter := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	result, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&filter)))
	if errno != 0 {
		return 0, os.NewSyscallError("seccomp", errno)
	}
	return int(result), nil
}

// LoadEverywhere is Load for every thread of this process.
func LoadEverywhere(rules []Rule) error {
	stubborn, err := Load(rules, unix.SECCOMP_FILTER_FLAG_TSYNC)
	if stubborn != 0 {
		return errors.New("a thread has a seccomp filter of its own")
	}
	return err
}
