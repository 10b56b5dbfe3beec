package jail

import (
	"os"
	"slices"
	"strings"
)

// options are bubblewrap's, for a server that is root or is not.
func (s Spec) options(filterFD string, asRoot bool) []string {
	options := []string{
		"--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try",
		"--hostname", "box", "--die-with-parent", "--chdir", "/", "--seccomp", filterFD, "--cap-drop", "ALL",
	}
	for name, value := range s.Env {
		options = append(options, "--setenv", name, value)
	}
	mounts := slices.Clone(s.Mounts)
	if s.Device != "" {
		mounts = append(mounts, "--perms", "0755", "--dir", "/dev", "--dev-bind", s.Device, s.Device)
	}
	ownUser := []string{"--unshare-user", "--uid", "1000", "--gid", "1000"}
	switch {
	case s.Root != "":
		// An overlay needs DAC_OVERRIDE for its work folder, whose mode is 0.
		return slices.Concat(options, ownUser, []string{"--as-pid-1", "--ro-bind", s.Root, "/"}, mounts,
			capabilities("SYS_ADMIN", "DAC_OVERRIDE", "SETPCAP", "NET_ADMIN", "NET_RAW", "NET_BIND_SERVICE"))
	case s.Jailer:
		// It changes its root, makes device nodes, hands files over, sets rlimits
		// and becomes another user.
		options = append(options, capabilities("SYS_ADMIN", "SYS_CHROOT", "MKNOD", "CHOWN", "FOWNER", "DAC_OVERRIDE", "SYS_RESOURCE", "SETUID", "SETGID")...)
	case s.Nests || !asRoot:
		options = append(options, ownUser...)
	}
	return slices.Concat(options, mounts, []string{"--remount-ro", "/"})
}

func capabilities(names ...string) (options []string) {
	for _, name := range names {
		options = append(options, "--cap-add", "CAP_"+name)
	}
	return options
}

// HostProgram returns the Mounts for one of the host's programs: the file
// itself, the folders of shared libraries, and those of its data that exist.
func HostProgram(path string, data ...string) []string {
	var mounts []string
	made := map[string]bool{}
	for _, name := range slices.Concat([]string{"/usr/lib", "/usr/lib64", "/lib", "/lib64", "/etc/ld.so.cache", path}, data) {
		info, err := os.Lstat(name)
		if err != nil || made[name] {
			continue
		}
		made[name] = true
		// The folders that bubblewrap makes by itself are closed to other users.
		for i := 1; i < len(name); i++ {
			if name[i] == '/' && !made[name[:i]] {
				made[name[:i]] = true
				mounts = append(mounts, "--perms", "0755", "--dir", name[:i])
			}
		}
		if target, _ := os.Readlink(name); info.Mode()&os.ModeSymlink != 0 && strings.HasPrefix(name, "/lib") {
			mounts = append(mounts, "--symlink", target, name)
		} else {
			mounts = append(mounts, "--ro-bind", name, name)
		}
	}
	return mounts
}
