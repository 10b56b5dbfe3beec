package agent

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"cofferdam/internal/wire"
)

// bootVM leads from the initramfs to the image, with the scratch disk mounted.
func (b *box) bootVM(boot wire.Boot) error {
	if err := errors.Join(os.MkdirAll("/dev", 0o755), os.Mkdir("/image", 0o755)); err != nil {
		return err
	}
	if err := (mount{"devtmpfs", "/dev", "devtmpfs", unix.MS_NOSUID, ""}).do(); err != nil {
		return err
	}
	if err := loadModules(boot.Stream == wire.StreamVsock); err != nil {
		return err
	}
	root, scratch, spare, err := findDisks()
	if err != nil {
		return err
	}
	b.environment.disk = spare
	if err := each([]mount{
		{root, "/image", "erofs", unix.MS_RDONLY | harmless, ""},
		{"/dev", "/image/dev", "", unix.MS_MOVE, ""},
	}, mount.do); err != nil {
		return err
	}
	if err := errors.Join(os.Chdir("/image"), (mount{".", "/", "", unix.MS_MOVE, ""}).do(), unix.Chroot(".")); err != nil {
		return err
	}
	if err := each([]mount{
		{"proc", "/proc", "proc", harmless, ""},
		{"sysfs", "/sys", "sysfs", harmless, ""},
		{"cgroup2", cgroupRoot, "cgroup2", harmless, ""},
		runMount(),
		{scratch, scratchDir, "ext4", harmless | unix.MS_NOATIME, "noinit_itable,nobarrier"},
	}, mount.do); err != nil {
		return err
	}
	// ext4 would keep back some of the room that the code was promised.
	if err := writeSetting("/sys/fs/ext4/"+filepath.Base(scratch)+"/reserved_clusters", "0"); err != nil {
		return err
	}
	// The throttle's timer would fire in every clone.
	for _, disk := range []string{root, scratch} {
		_ = writeSetting("/sys/block/"+filepath.Base(disk)+"/queue/wbt_lat_usec", "0")
	}
	if boot.Template {
		if err := setClock(templateTime()); err != nil {
			return err
		}
	}
	return errors.Join(unix.Sethostname([]byte("box")), tuneKernel(), favourAgent())
}

// loadModules loads those that the host packed beside init, in the order of their names.
func loadModules(vsock bool) error {
	modules, _ := filepath.Glob("/*.ko")
	return each(modules, func(path string) error {
		if isVsock, _ := filepath.Match("/*vsock*", path); isVsock && !vsock {
			return nil
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		// ENODEV is a driver for an instruction that this CPU lacks.
		if err := unix.FinitModule(int(file.Fd()), "", 0); err != nil && !errors.Is(err, unix.ENODEV) {
			return fmt.Errorf("load %s: %w", path, err)
		}
		return nil
	})
}

// findDisks tells the disks apart by their content, since VMMs differ in how they
// number them. The spare one is blank until the host attaches an environment.
func findDisks() (root, scratch, spare string, err error) {
	const erofsAt, erofsMagic, ext4At, ext4Magic = 1024, "\xe2\xe1\xf5\xe0", 1080, "\x53\xef"
	for _, name := range []string{"/dev/vda", "/dev/vdb", "/dev/vdc"} {
		if root != "" && scratch != "" {
			return root, scratch, cmp.Or(spare, name), nil
		}
		if err := awaitFile(name); err != nil {
			return "", "", "", err
		}
		disk, err := os.Open(name)
		if err != nil {
			return "", "", "", err
		}
		var head [2048]byte
		_, err = io.ReadFull(disk, head[:])
		switch err = errors.Join(err, disk.Close()); {
		case err != nil:
			return "", "", "", err
		case bytes.HasPrefix(head[erofsAt:], []byte(erofsMagic)):
			root = name
		case bytes.HasPrefix(head[ext4At:], []byte(ext4Magic)):
			scratch = name
		default:
			spare = name
		}
	}
	return root, scratch, spare, nil
}

// awaitFile waits for a device that the kernel finds in its own time.
func awaitFile(pattern string) error {
	const patience, pause = 30 * time.Second, 2 * time.Millisecond
	for start := time.Now(); time.Since(start) < patience; time.Sleep(pause) {
		if found, _ := filepath.Glob(pattern); len(found) > 0 {
			return nil
		}
	}
	return fmt.Errorf("%s did not appear", pattern)
}

func tuneKernel() error {
	return each([][2]string{
		{"user/max_user_namespaces", "0"},
		{"kernel/dmesg_restrict", "1"},
		{"kernel/kptr_restrict", "2"},
		// The console is slow, and in a clone nobody reads it.
		{"kernel/printk", "1"},
		// These would each wake a waiting VM and dirty its memory.
		{"vm/stat_interval", "3600"},
		{"vm/dirty_writeback_centisecs", "0"},
		{"vm/compaction_proactiveness", "0"},
	}, func(s [2]string) error { return writeSetting("/proc/sys/"+s[0], s[1]) })
}

// agentNice lets the agent outrun a full set of busy processes.
const agentNice = -20

func favourAgent() error {
	threads, err := agentThreads()
	if err != nil {
		return err
	}
	return each(threads, func(tid int) error { return unix.Setpriority(unix.PRIO_PROCESS, tid, agentNice) })
}

// agentThreads lists them in the order they were started.
func agentThreads() ([]int, error) {
	entries, err := os.ReadDir("/proc/self/task")
	threads := make([]int, len(entries))
	for i, entry := range entries {
		threads[i], _ = strconv.Atoi(entry.Name())
	}
	slices.Sort(threads)
	return threads, err
}

// prepareJail stands in for bootVM when bubblewrap has made the root.
func prepareJail(boot wire.Boot) error {
	const bytesPerInode = 8192 // as on a VM's disk
	return each([]mount{
		runMount(),
		{"tmpfs", scratchDir, "tmpfs", harmless, fmt.Sprintf("mode=0755,size=%d,nr_inodes=%d", boot.Disk, boot.Disk/bytesPerInode)},
	}, mount.do)
}

// relaunchFromMemory starts the agent again from a copy of its own, unless this
// is that copy. gVisor cannot save a process that maps a file of the host's.
func relaunchFromMemory() error {
	const done = "relaunched"
	if os.Args[len(os.Args)-1] == done {
		return nil
	}
	program, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer program.Close()
	copied, err := os.OpenFile("/dev/agent", os.O_WRONLY|os.O_CREATE, 0o500)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, program)
	if err = errors.Join(err, copied.Close()); err != nil {
		return err
	}
	return os.NewSyscallError("execve", unix.Exec(copied.Name(), append(os.Args, done), os.Environ()))
}
