package jail

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// arguments returns the options for the outermost bubblewrap, and what it runs.
func (s Spec) arguments(bwrap, filterFD string) (options, command []string, err error) {
	mounts, groups := slices.Clone(s.Mounts), "--clear-groups"
	if s.Device != "" {
		var device unix.Stat_t
		if err := unix.Stat(s.Device, &device); err != nil {
			return nil, nil, &os.PathError{Op: "stat", Path: s.Device, Err: err}
		}
		mounts = append(mounts, "--perms", "0755", "--dir", "/dev", "--dev-bind", s.Device, s.Device)
		groups = "--groups=" + strconv.Itoa(int(device.Gid))
	}
	confine := []string{
		"--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try",
		"--hostname", "box", "--die-with-parent", "--chdir", "/", "--seccomp", filterFD,
	}
	for name, value := range s.Env {
		confine = append(confine, "--setenv", name, value)
	}
	readOnly := []string{"--remount-ro", "/"}
	ownRoot := func(root string) []string {
		return slices.Concat([]string{
			"--unshare-user", "--uid", "1000", "--gid", "1000", "--as-pid-1", "--cap-drop", "ALL",
			"--cap-add", "CAP_SYS_ADMIN", "--cap-add", "CAP_SETPCAP",
			"--cap-add", "CAP_NET_ADMIN", "--cap-add", "CAP_NET_RAW", "--cap-add", "CAP_NET_BIND_SERVICE",
			"--ro-bind", root, "/",
		}, confine, mounts)
	}
	switch {
	case s.Jailer:
		return slices.Concat(jailerCapabilities(), confine, mounts, readOnly), s.Command, nil
	case os.Geteuid() != 0 && s.Root == "":
		return slices.Concat([]string{"--unshare-user"}, confine, mounts, readOnly), s.Command, nil
	case os.Geteuid() != 0:
		return ownRoot(s.Root), s.Command, nil
	}

	// Root's bubblewrap can reach files that nobody could not, so it makes the
	// mounts, and setpriv then gives root up.
	setpriv, err := exec.LookPath("setpriv")
	if err != nil {
		return nil, nil, errors.New("setpriv is not installed; install it with `sudo apt-get install util-linux`")
	}
	mayDrop := []string{"--cap-drop", "ALL", "--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"}
	nobody := strconv.Itoa(Nobody)
	drop := []string{"--reuid=" + nobody, "--regid=" + nobody, groups, "--inh-caps=-all", "--"}
	if s.Root == "" {
		options = slices.Concat(mayDrop, confine, mounts, []string{"--ro-bind", setpriv, "/setpriv"}, readOnly)
		return options, slices.Concat([]string{"/setpriv"}, drop, s.Command), nil
	}
	// A user namespace made by root would map to root, so nobody makes it, in a
	// second bubblewrap, from sources that the first has put within its reach.
	options = slices.Concat(mayDrop, []string{"--dev-bind", "/", "/", "--unshare-pid", "--proc", "/proc", "--die-with-parent", "--tmpfs", "/tmp"})
	// The first covers parts of its /proc, and the kernel lets the second mount
	// one only if a whole one is in sight. The program sees neither of these.
	options = append(options, "--bind", "/proc", "/tmp/proc")
	inner := ownRoot(s.Root)
	for i, option := range inner {
		if option == "--ro-bind" {
			staged := "/tmp/" + strconv.Itoa(i)
			options = append(options, "--ro-bind", inner[i+1], staged)
			inner[i+1] = staged
		}
	}
	return options, slices.Concat([]string{setpriv}, drop, []string{bwrap}, inner, []string{"--"}, s.Command), nil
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
