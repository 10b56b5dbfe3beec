package seccomp

import (
	"slices"

	"golang.org/x/sys/unix"

	"cofferdam/internal/box/arch"
)

// ForServer refuses what kernel exploits tend to need, but for what it takes to make
// a box: namespaces, mounts and tracing. Boxes and image builds inherit it.
func ForServer() []Rule {
	return append(Refuse(append(arch.HardwareCalls(),
		unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_VMSPLICE,
		unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY, unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_FANOTIFY_INIT,
		unix.SYS_INIT_MODULE, unix.SYS_FINIT_MODULE, unix.SYS_DELETE_MODULE, unix.SYS_KEXEC_LOAD, unix.SYS_KEXEC_FILE_LOAD,
		unix.SYS_REBOOT, unix.SYS_SWAPON, unix.SYS_SWAPOFF, unix.SYS_SYSLOG, unix.SYS_ACCT, unix.SYS_QUOTACTL,
	)...),
		Rule{Call: unix.SYS_IO_URING_SETUP, Action: Absent},
		// vsock pays no heed to network namespaces.
		Rule{Call: unix.SYS_SOCKET, Action: Deny, Equals: unix.AF_VSOCK},
		Rule{Call: unix.SYS_SOCKET, Action: Deny, Equals: unix.AF_ALG},
		Rule{Call: unix.SYS_IOCTL, Action: Deny, Argument: 1, Equals: unix.TIOCSTI},
	)
}

// Hardening also refuses what it takes to make a box, which no box needs.
func Hardening() []Rule {
	return slices.Concat(ForServer(), Refuse(
		unix.SYS_UNSHARE, unix.SYS_SETNS, unix.SYS_PIVOT_ROOT, unix.SYS_CHROOT,
		unix.SYS_FSOPEN, unix.SYS_FSCONFIG, unix.SYS_FSMOUNT, unix.SYS_FSPICK, unix.SYS_OPEN_TREE, unix.SYS_MOVE_MOUNT,
		unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PIDFD_GETFD, unix.SYS_KCMP,
	), []Rule{
		{Call: unix.SYS_CLONE, Action: Deny, AnyOf: unix.CLONE_NEWUSER},
		// clone3 keeps its flags in memory, where a filter cannot see them.
		{Call: unix.SYS_CLONE3, Action: Absent},
	})
}

// WatchPrograms tells the agent of each program that code starts.
func WatchPrograms() []Rule {
	return append(Answer(Notify, unix.SYS_EXECVE, unix.SYS_EXECVEAT),
		// A later filter with a listener of its own would take those over.
		Rule{Call: unix.SYS_SECCOMP, Argument: 1, AnyOf: unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, Action: Deny})
}

// ForGVisor has a stock gVisor do without seccomp's notifications, as on an old kernel.
// A freeze would cancel those in which its helpers wait, and it would take them for dead.
func ForGVisor() []Rule {
	const invalid = unix.SECCOMP_RET_ERRNO | Action(unix.EINVAL)
	return []Rule{{Call: unix.SYS_SECCOMP, Argument: 1, AnyOf: unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, Action: invalid}}
}

// ForQEMU keeps a QEMU that has been taken over from changing the snapshot,
// which every later VM starts from.
//
// Before 8.2, QEMU opens its memory file for writing even to map it privately.
// That is its only open with no flag but O_RDWR, so the filter answers it with
// descriptor 0, where the file already is: read-only, for a clone. The jail has
// no path to the file and no /proc to reopen it through.
func ForQEMU() []Rule {
	return append(
		Refuse(append(arch.OldTimeCalls(), unix.SYS_UTIMENSAT, unix.SYS_FCHMOD, unix.SYS_FCHMODAT2, unix.SYS_FCHOWN, unix.SYS_FCHOWNAT,
			unix.SYS_FSETXATTR, unix.SYS_LINKAT, unix.SYS_MOUNT)...),
		Rule{Call: unix.SYS_OPENAT, Argument: 2, Equals: unix.O_RDWR, Action: ReturnZero})
}

// PretendRoot has the calls that change owners and users succeed without doing
// anything, while an image is built. Packages make them, a namespace with one
// user cannot grant them, and the image gives every file to root anyway. It does
// the same to syncs, which a tree about to be packed and removed does not need.
// It confines nothing.
func PretendRoot() []Rule {
	return Answer(ReturnZero, append(arch.OldChownCalls(), unix.SYS_FCHOWN, unix.SYS_FCHOWNAT,
		unix.SYS_SETUID, unix.SYS_SETREUID, unix.SYS_SETRESUID,
		unix.SYS_SETGID, unix.SYS_SETREGID, unix.SYS_SETRESGID, unix.SYS_SETGROUPS,
		unix.SYS_FSYNC, unix.SYS_FDATASYNC, unix.SYS_SYNC, unix.SYS_SYNCFS, unix.SYS_SYNC_FILE_RANGE,
	)...)
}
