package jail

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Nobody is the user and group that a server running as root drops to.
const Nobody = 65534

// becomeNobody has a root server's child give root up before it runs bubblewrap.
// Afterwards would be too late: Ubuntu's profile for bubblewrap denies its
// children every capability, even that to change user.
//
// The child is user 0 of a user namespace that maps to Nobody. Root makes that
// namespace, so it works on hosts that let no ordinary user make one.
func becomeNobody(child *syscall.SysProcAttr, device string) error {
	child.Cloneflags |= unix.CLONE_NEWUSER
	child.Credential, child.GidMappingsEnableSetgroups = &syscall.Credential{}, true
	child.UidMappings = []syscall.SysProcIDMap{{HostID: Nobody, Size: 1}}
	child.GidMappings = []syscall.SysProcIDMap{{HostID: Nobody, Size: 1}}
	if device == "" {
		return nil
	}
	var node unix.Stat_t
	if err := unix.Stat(device, &node); err != nil {
		return &os.PathError{Op: "stat", Path: device, Err: err}
	}
	if node.Gid != Nobody {
		child.GidMappings = append(child.GidMappings, syscall.SysProcIDMap{ContainerID: 1, HostID: int(node.Gid), Size: 1})
		child.Credential.Groups = []uint32{1}
	}
	return nil
}

// stage is covered by the files that Nobody could not otherwise reach.
const stage = "/tmp"

// bringWithinReach lets Nobody mount files that lie in root's own folders, by
// mounting them on the stage first, and points each path at its new place. The
// calling thread gets mounts of its own for that, and must never be unlocked.
func bringWithinReach(paths []*string) error {
	paths = slices.DeleteFunc(paths, func(path *string) bool { return withinReach(*path) })
	if len(paths) == 0 {
		return nil
	}
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return os.NewSyscallError("make a new namespace for mounts", err)
	}
	if err := unix.Mount("", "/", "", unix.MS_SLAVE|unix.MS_REC, ""); err != nil {
		return os.NewSyscallError("keep mounts from the host", err)
	}
	// All are opened first, since the stage may cover some.
	sources := make([]*os.File, len(paths))
	for i, path := range paths {
		source, err := os.OpenFile(*path, unix.O_PATH, 0)
		if err != nil {
			return err
		}
		defer source.Close()
		sources[i] = source
	}
	if err := unix.Mount("tmpfs", stage, "tmpfs", 0, "mode=0755"); err != nil {
		return os.NewSyscallError("mount "+stage, err)
	}
	for i, source := range sources {
		*paths[i] = filepath.Join(stage, strconv.Itoa(i))
		if err := bind(source, *paths[i]); err != nil {
			return fmt.Errorf("mount %s: %w", source.Name(), err)
		}
	}
	return nil
}

func bind(source *os.File, target string) error {
	info, err := source.Stat()
	if err == nil && info.IsDir() {
		err = os.Mkdir(target, 0o700)
	} else if err == nil {
		err = unix.Mknod(target, unix.S_IFREG, 0)
	}
	return errors.Join(err, unix.Mount(fmt.Sprint("/proc/self/fd/", source.Fd()), target, "", unix.MS_BIND|unix.MS_REC, ""))
}

// withinReach says that anyone may pass through the folders above a file, even
// once the stage is set.
func withinReach(path string) bool {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return true // bubblewrap will say what is wrong
	}
	for _, name := range []string{path, resolved} {
		for dir := filepath.Dir(name); len(dir) > 1; dir = filepath.Dir(dir) {
			if info, err := os.Stat(dir); err != nil || info.Mode()&0o001 == 0 || dir == stage {
				return false
			}
		}
	}
	return true
}

// sources points at each of the host's paths among bubblewrap's options.
func sources(options []string) (paths []*string) {
	for i, option := range options[:len(options)-1] {
		if strings.HasPrefix(option, "--") && strings.HasSuffix(strings.TrimSuffix(option, "-try"), "-bind") {
			paths = append(paths, &options[i+1])
		}
	}
	return paths
}
