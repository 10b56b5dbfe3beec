package roots

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// File system numbers that x/sys lacks, from the kernel's sources.
const (
	configfsMagic = 0x62656570
	fusectlMagic  = 0x65735543
	mqueueMagic   = 0x19800202
)

// onSystemFS reports whether an open file is a window on the kernel or on a
// process, wherever its file system is mounted.
func onSystemFS(fd int, st *status) (bool, error) {
	var fs unix.Statfs_t
	if err := unix.Fstatfs(fd, &fs); err != nil {
		return false, err
	}
	switch fs.Type {
	case unix.PROC_SUPER_MAGIC, unix.SYSFS_MAGIC, unix.DEVPTS_SUPER_MAGIC,
		unix.CGROUP_SUPER_MAGIC, unix.CGROUP2_SUPER_MAGIC, unix.DEBUGFS_MAGIC, unix.TRACEFS_MAGIC,
		unix.SECURITYFS_MAGIC, unix.SELINUX_MAGIC, unix.SMACK_MAGIC, unix.AAFS_MAGIC,
		unix.BPF_FS_MAGIC, unix.EFIVARFS_MAGIC, unix.PSTOREFS_MAGIC, unix.BINFMTFS_MAGIC,
		unix.NSFS_MAGIC, unix.BINDERFS_SUPER_MAGIC, configfsMagic, fusectlMagic, mqueueMagic:
		return true, nil
	case unix.TMPFS_MAGIC, unix.RAMFS_MAGIC:
		return isDeviceFS(st)
	}
	return false, nil
}

// isDeviceFS tells devtmpfs, and the tmpfs that a container has at /dev, from an
// ordinary tmpfs, whose number they share.
func isDeviceFS(st *status) (bool, error) {
	table, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return false, err
	}
	device := fmt.Sprintf("%d:%d", st.Dev_major, st.Dev_minor)
	for line := range strings.Lines(string(table)) {
		mount, kind, _ := strings.Cut(line, " - ")
		fields := strings.Fields(mount) // ID, parent, device, root, mount point, …
		if len(fields) > 4 && fields[2] == device && (fields[4] == "/dev" || strings.HasPrefix(kind, "devtmpfs ")) {
			return true, nil
		}
	}
	return false, nil
}
