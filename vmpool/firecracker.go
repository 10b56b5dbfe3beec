package vmpool

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"

	"cofferdam/internal/base/units"
	"cofferdam/internal/box/firecracker"
	"cofferdam/internal/box/jail"
	"cofferdam/internal/box/snapshot"
	"cofferdam/internal/wire"
)

// A firecrackerDriver boots each VM cold, or restores it if snapshots are asked
// for. It has been run only against the stand-in in fixtures/firecracker.
type firecrackerDriver struct {
	env    driverEnv
	binary string
	// jailer is empty where bubblewrap alone confines the VMM.
	jailer string
	// needs is what the VMM must have of the host beyond its VM's files.
	needs vmmNeeds
}

const getFirecracker = "put the `firecracker` and `jailer` programs of a release from " +
	"https://github.com/firecracker-microvm/firecracker/releases on the PATH"

// Firecracker describes its devices through ACPI from 1.8 on. The guest's
// kernel finds them in no other way.
const oldestMajor, oldestMinor = 1, 8

func newFirecracker(ctx context.Context, env driverEnv) (driver, error) {
	if err := checkKVM(); err != nil {
		return nil, err
	}
	d := &firecrackerDriver{env: env, needs: vmmNeeds{device: kvmDevice}}
	var err error
	if d.binary, err = findProgram("firecracker"); err == nil && os.Geteuid() == 0 {
		d.jailer, err = findProgram("jailer")
	}
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, getFirecracker)
	}
	return d, d.probe(ctx)
}

func findProgram(name string) (string, error) {
	program, err := exec.LookPath(name)
	if err != nil {
		return "", fmt.Errorf("%s is not installed", name)
	}
	return filepath.EvalSymlinks(program)
}

// probe starts a VMM with no VM, which shows that its jail works.
func (d *firecrackerDriver) probe(ctx context.Context) error {
	var fs unix.Statfs_t
	if d.jailer != "" && unix.Statfs(d.env.scratch, &fs) == nil && fs.Flags&(unix.ST_NODEV|unix.ST_NOEXEC) != 0 {
		return errors.New("the jailer cannot work on a file system mounted nodev or noexec; move the cache with --cache")
	}
	if err := jail.Installed(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, bootTimeout)
	defer cancel()
	vmm, err := d.launch(vmmPlan{fileSize: vmmMemory})
	if err != nil {
		return err
	}
	defer vmm.end()
	version, err := vmm.Version(ctx)
	if err != nil {
		return vmm.process.Explain(err)
	}
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil || major < oldestMajor || major == oldestMajor && minor < oldestMinor {
		return fmt.Errorf("version %q is older than %d.%d; %s", version, oldestMajor, oldestMinor, getFirecracker)
	}
	return nil
}

// The files of a VM, as its jail and the cache name them.
const (
	kernelFile    = "kernel"
	initramfsFile = "initramfs"
	rootFile      = "root.erofs"
)

func (d *firecrackerDriver) machine(shape Shape) firecracker.Machine {
	boot := wire.Boot{Stream: wire.StreamVsock, Memory: shape.Memory, Disk: shape.Disk, Template: d.env.firecrackerSnapshots}
	return firecracker.Machine{
		MemoryMiB: guestMemory(shape) / units.MiB,
		Kernel:    kernelFile, Initramfs: initramfsFile, Root: rootFile, Scratch: path.Join(firecracker.Folder, diskFile),
		// The rest is what Firecracker's own line has to speed a boot up.
		Arguments: kernelArguments(boot) + " i8042.noaux i8042.nomux i8042.dumbkbd swiotlb=noforce",
	}
}

func (d *firecrackerDriver) prepare(ctx context.Context, spec boxSpec) (starter, error) {
	agent, err := agentDigest(d.env.guestBinary)
	if err != nil {
		return nil, err
	}
	key := []string{driverFirecracker, fmt.Sprint(d.machine(spec.Shape)), spec.imageDigest, agent}
	if d.env.firecrackerSnapshots {
		key = append(key, snapshot.Stamp(d.binary), cpuIdentity(), kernelRelease())
	}
	files, err := snapshot.Open(ctx, d.env.cache, snapshot.Recipe{
		Key: key, Suspect: spec.suspect,
		Build:   func(dir string) error { return d.makeFiles(ctx, spec, dir) },
		Waiting: func() { spec.progress("waiting for another process to prepare the VM") },
	})
	if err != nil {
		return nil, fmt.Errorf("prepare the VM: %w", err)
	}
	disk, err := readDiskTemplate(files.Path(diskFile))
	if err != nil {
		return nil, errors.Join(err, files.Close())
	}
	return &firecrackerStarter{Snapshot: files, driver: d, spec: spec, disk: disk}, nil
}

// kernelRelease is the host's. Firecracker's snapshots depend on it.
func kernelRelease() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // It fails only on a bad pointer.
	return unix.ByteSliceToString(name.Release[:])
}

// makeFiles writes what all VMs of a spec start from.
func (d *firecrackerDriver) makeFiles(ctx context.Context, spec boxSpec, dir string) error {
	initramfs, emptyDisk := filepath.Join(dir, initramfsFile), filepath.Join(dir, diskFile)
	err := errors.Join(
		writeInitramfs(initramfs, d.env.guestBinary, spec.modules), os.Chmod(initramfs, 0o644),
		formatDisk(ctx, emptyDisk, spec.Disk))
	if err != nil || !d.env.firecrackerSnapshots {
		return err
	}

	spec.progress("booting a VM to take its snapshot, once")
	ctx, cancel := context.WithTimeout(ctx, templateTimeout)
	defer cancel()
	disk, err := readDiskTemplate(emptyDisk)
	if err = errors.Join(err, needRoom(dir, units.Size(guestMemory(spec.Shape)))); err != nil {
		return err
	}
	plan := bootPlan(spec, initramfs, disk)
	plan.fileSize = max(plan.fileSize, guestMemory(spec.Shape))
	template, stream, err := d.run(ctx, plan, func(vmm *firecrackerVMM) error { return vmm.Boot(ctx, d.machine(spec.Shape)) })
	if err != nil {
		return err
	}
	defer template.end()
	host := wire.NewHost(stream)
	err = host.Hello(ctx)
	host.Close()
	if err == nil {
		err = template.Save(ctx, path.Join(firecracker.Folder, stateFile), path.Join(firecracker.Folder, memoryFile))
	}
	if err != nil {
		return template.process.Explain(err)
	}
	return template.handOver(dir, stateFile, memoryFile, diskFile)
}

func bootPlan(spec boxSpec, initramfs string, disk diskTemplate) vmmPlan {
	return vmmPlan{
		readOnly: map[string]string{kernelFile: spec.kernel, initramfsFile: initramfs, rootFile: spec.root},
		disk:     disk, limits: vmmLimits(spec.Shape), fileSize: disk.size,
	}
}

// run launches a VMM, has begin set its guest going, and dials the agent.
func (d *firecrackerDriver) run(ctx context.Context, plan vmmPlan, begin func(*firecrackerVMM) error) (*firecrackerVMM, net.Conn, error) {
	vmm, err := d.launch(plan)
	if err != nil {
		return nil, nil, err
	}
	var stream net.Conn
	if err = begin(vmm); err == nil {
		stream, err = vmm.Connect(ctx, wire.VsockPort)
	}
	if err == nil && !vmm.process.FiltersItself() {
		err = errors.Join(errors.New("this Firecracker runs without its seccomp filter, as debug and glibc builds do; "+getFirecracker), stream.Close())
	}
	if err != nil {
		defer vmm.end()
		return nil, nil, fmt.Errorf("start a VM: %w", vmm.process.Explain(err))
	}
	return vmm, stream, nil
}

type firecrackerStarter struct {
	*snapshot.Snapshot
	driver *firecrackerDriver
	spec   boxSpec
	disk   diskTemplate
}

func (s *firecrackerStarter) start(ctx context.Context) (box, error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	plan := bootPlan(s.spec, s.Path(initramfsFile), s.disk)
	begin := func(vmm *firecrackerVMM) error { return vmm.Boot(ctx, s.driver.machine(s.spec.Shape)) }
	if s.driver.env.firecrackerSnapshots {
		plan.readOnly = map[string]string{rootFile: s.spec.root, stateFile: s.Path(stateFile), memoryFile: s.Path(memoryFile)}
		begin = func(vmm *firecrackerVMM) error { return vmm.Restore(ctx, stateFile, memoryFile) }
	}
	vmm, stream, err := s.driver.run(ctx, plan, begin)
	if err != nil {
		return nil, err
	}
	vmm.Close()
	return &firecrackerBox{jailedBox{process: vmm.process, conn: stream}, vmm}, nil
}

// A firecrackerBox has a folder on the host, besides its jail and its socket.
type firecrackerBox struct {
	jailedBox
	vmm *firecrackerVMM
}

func (b *firecrackerBox) destroy() {
	b.jailedBox.destroy()
	b.vmm.end()
}
