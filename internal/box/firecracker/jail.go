package firecracker

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"

	"cofferdam/internal/box/cgroup"
	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/jail"
)

// On arm64 Firecracker describes the host's CPU to its guest from these folders. The
// jailer copies them into its jail, and fails without midr_el1 in the second.
const (
	cpuCaches    = "/sys/devices/system/cpu/cpu0/cache"
	cpuRegisters = "/sys/devices/system/cpu/cpu0/regs"
)

// A vmmPlan is what one VMM gets.
type vmmPlan struct {
	// readOnly maps names in the jail to paths on the host.
	readOnly map[string]string
	disk     driver.DiskTemplate
	limits   cgroup.Limits
	fileSize int64
}

// A firecrackerVMM is one jailed Firecracker.
type firecrackerVMM struct {
	*Client
	process *jail.Process
	// base holds all that the VMM has on the host, and folder is what it may write.
	base   string
	folder *os.File
	hatch  driver.Hatch
}

// launch starts Firecracker with its default seccomp filter, and with none of
// the server's streams. After an error nothing is left behind.
func (d *firecrackerDriver) launch(plan vmmPlan) (_ *firecrackerVMM, err error) {
	id := uuid.NewString()
	vmm := &firecrackerVMM{base: filepath.Join(d.env.Scratch, id)}
	defer func() {
		if err != nil {
			vmm.end()
		}
	}()
	// This is where the jailer looks for the root of its jail.
	root := path.Join(filepath.Base(d.VMM), id, "root")
	folder := filepath.Join(vmm.base, root, Folder)
	if vmm.folder, err = makeVMMFolder(folder, plan.disk); err != nil {
		return nil, err
	}

	if vmm.hatch, err = driver.NewHatch(d.env.Scratch); err != nil {
		return nil, err
	}

	spec := jail.Spec{Cgroups: d.env.Cgroups, Limits: plan.limits, FileSize: plan.fileSize}
	arguments := []string{"--api-sock", APISocket}
	if d.Jailer == "" {
		root = "/"
		spec.Command, spec.Device = append([]string{d.VMM}, arguments...), d.Device
		spec.Mounts = append(jail.HostProgram(d.VMM, cpuCaches, cpuRegisters), "--bind", folder, "/"+Folder)
	} else {
		root = path.Join(jailerBase, root)
		spec.Jailer = true
		spec.Command, spec.Mounts = d.jailerCommand(id, vmm.base, arguments)
	}
	for _, files := range []map[string]string{d.ReadOnly, plan.readOnly, {driver.HatchDir: string(vmm.hatch)}} {
		for name, source := range files {
			spec.Mounts = append(spec.Mounts, "--ro-bind", source, path.Join(root, name))
		}
	}
	if vmm.process, err = jail.Start(spec); err != nil {
		return nil, err
	}
	vmm.Client = NewClient(vmm.folder, vmm.process.Exited())
	return vmm, nil
}

func makeVMMFolder(folder string, template driver.DiskTemplate) (*os.File, error) {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return nil, err
	}
	disk, err := os.OpenFile(filepath.Join(folder, diskFile), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	// The guest may go by this size after an environment has taken its place.
	const blankBytes = 64 << 30
	blank := filepath.Join(folder, blankFile)
	err = errors.Join(template.CopyTo(disk), os.WriteFile(blank, nil, 0o600), os.Truncate(blank, blankBytes), os.Chmod(blank, 0o444))
	if os.Geteuid() == 0 {
		err = errors.Join(err, disk.Chown(jail.Nobody, jail.Nobody), os.Chown(folder, jail.Nobody, jail.Nobody))
	}
	if err = errors.Join(err, disk.Close()); err != nil {
		return nil, err
	}
	return os.Open(folder)
}

// jailerBase is where the jailer sees a VMM's base folder.
const jailerBase = "/jail"

// jailerCommand runs the jailer inside bubblewrap, for two things that it lacks:
// read-only mounts of the shared files, and an end when the server ends. With
// --daemonize or --new-pid-ns it would exit at once, and lose the VMM.
func (d *firecrackerDriver) jailerCommand(id, base string, arguments []string) (command, mounts []string) {
	mounts = append(jail.HostProgram(d.Jailer, d.VMM, cpuCaches, cpuRegisters), "--proc", "/proc", "--dev-bind", base, jailerBase)
	nobody := strconv.Itoa(jail.Nobody)
	command = []string{d.Jailer, "--id", id, "--exec-file", d.VMM, "--uid", nobody, "--gid", nobody, "--chroot-base-dir", jailerBase}
	// The VMM is in its cgroup already. Told of v2, the jailer insists on seeing
	// it mounted, and moves the VMM to the parent named, if there is one.
	for _, dir := range []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"} {
		if fs := new(unix.Statfs_t); unix.Statfs(dir, fs) == nil && fs.Type == unix.CGROUP2_SUPER_MAGIC {
			mounts = append(mounts, "--ro-bind", dir, "/cgroup")
			command = append(command, "--cgroup-version", "2", "--parent-cgroup", id)
			break
		}
	}
	return slices.Concat(command, []string{"--"}, arguments), mounts
}

// handOver stops a template, which has run nothing but the agent, and moves
// files that it wrote to dir, where its clones can read them and no more.
func (v *firecrackerVMM) handOver(dir string, names ...string) (err error) {
	v.process.Kill()
	for _, name := range names {
		file := filepath.Join(dir, name)
		err = errors.Join(err, os.Rename(filepath.Join(v.folder.Name(), name), file),
			os.Chown(file, os.Geteuid(), os.Getegid()), os.Chmod(file, 0o644))
	}
	return err
}

// end kills the VMM and removes its files. It may be called more than once.
func (v *firecrackerVMM) end() {
	if v.process != nil {
		v.process.Kill()
		v.Close()
	}
	_ = v.folder.Close()
	v.hatch.Remove()
	_ = os.RemoveAll(v.base) // What stays goes with the server's scratch folder.
}
