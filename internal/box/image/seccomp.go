package image

import (
	"golang.org/x/sys/unix"

	"cofferdam/internal/box/seccomp"
)

// pretendRootFilter is a seccomp program under which the calls that change
// owners and users succeed without doing anything. Packages make them, a
// namespace with one user cannot grant them, and the image gives every file to
// root anyway. It does the same to syncs, which a tree about to be packed and
// removed does not need. It confines nothing.
func pretendRootFilter() ([]byte, error) {
	return seccomp.Encode(seccomp.Answer(seccomp.ReturnZero,
		unix.SYS_CHOWN, unix.SYS_FCHOWN, unix.SYS_LCHOWN, unix.SYS_FCHOWNAT,
		unix.SYS_SETUID, unix.SYS_SETREUID, unix.SYS_SETRESUID,
		unix.SYS_SETGID, unix.SYS_SETREGID, unix.SYS_SETRESGID, unix.SYS_SETGROUPS,
		unix.SYS_FSYNC, unix.SYS_FDATASYNC, unix.SYS_SYNC, unix.SYS_SYNCFS, unix.SYS_SYNC_FILE_RANGE,
	))
}
