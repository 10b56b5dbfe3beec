package firecracker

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
	"cofferdam/internal/box/arch"
	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/jail"
	"cofferdam/internal/box/logonly"
	"cofferdam/internal/box/rehearse"
	"cofferdam/internal/box/snapshot"
	"cofferdam/internal/wire"
)

// A firecrackerDriver boots each VM cold, or restores it if snapshots are asked
// for. It has been run only against the stand-in in fixtures/firecracker.
type firecrackerDriver struct {
	env driver.Env
	Programs
	// cannotFreeze is set for a version that a thaw may kill.
	cannotFreeze error
}

// Programs say what to run as the VMM, and what it needs of the host beyond its
// VM's files. Firecracker needs KVM and no files. Its stand-in needs an
// emulator, and must not have KVM.
type Programs struct {
	// Jailer is empty where bubblewrap alone confines the VMM.
	VMM, Jailer string
	Device      string
	// ReadOnly maps names in the jail to paths on the host.
	ReadOnly map[string]string
}

const getFirecracker = "put the `firecracker` and `jailer` programs of a release from " +
	"https://github.com/firecracker-microvm/firecracker/releases on the PATH"

// errNoAnswer stands for any error of the API, whose text is the VMM's own.
var errNoAnswer = errors.New("the VMM refused a request, or did not answer")

// The oldest minor versions of Firecracker 1 that will do.
const (
	// The guest's kernel finds its devices only through ACPI, which came with this.
	oldest = 8
	// Before this, its seccomp filter kills it for restart_syscall, with which the
	// kernel resumes a wait after a thaw.
	oldestForSessions = 11
)

// New returns the driver on the Firecracker that is on the PATH.
func New(ctx context.Context, env driver.Env) (driver.Driver, error) {
	if err := driver.CheckKVM(); err != nil {
		return nil, err
	}
	programs := Programs{Device: driver.KVMDevice}
	var err error
	if programs.VMM, err = findProgram("firecracker"); err == nil && os.Geteuid() == 0 {
		programs.Jailer, err = findProgram("jailer")
	}
	if err != nil {
		return nil, fmt.Errorf("%w; %s", err, getFirecracker)
	}
	return programs.New(ctx, env)
}

// New returns the driver on these programs.
func (p Programs) New(ctx context.Context, env driver.Env) (driver.Driver, error) {
	d := &firecrackerDriver{env: env, Programs: p}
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
	if d.Jailer != "" && unix.Statfs(d.env.Scratch, &fs) == nil && fs.Flags&(unix.ST_NODEV|unix.ST_NOEXEC) != 0 {
		return errors.New("the jailer cannot work on a file system mounted nodev or noexec; move the cache with --cache")
	}
	if err := jail.Installed(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, driver.BootTimeout)
	defer cancel()
	vmm, err := d.launch(vmmPlan{fileSize: driver.VMMMemory})
	if err != nil {
		return err
	}
	defer vmm.end()
	version, err := vmm.Version(ctx)
	if err != nil {
		return vmm.process.Explain(logonly.Attach(errNoAnswer, err.Error()))
	}
	d.cannotFreeze = atLeast(version, oldestForSessions, "sessions need")
	if d.env.Sessions && d.cannotFreeze != nil {
		return d.cannotFreeze
	}
	return atLeast(version, oldest, "boxes need")
}

func atLeast(version string, least int, need string) error {
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil || major < 1 || major == 1 && minor < least {
		return logonly.Attach(fmt.Errorf("this Firecracker is older than 1.%d, which %s; %s", least, need, getFirecracker), version)
	}
	return nil
}

// The files of a VM, as its jail and the cache name them.
const (
	kernelFile    = "kernel"
	initramfsFile = "initramfs"
	rootFile      = "root.erofs"
	memoryFile    = "memory"
	stateFile     = "state"
	diskFile      = "disk"
	blankFile     = "blank"
)

func (d *firecrackerDriver) machine(spec driver.Spec) Machine {
	boot := wire.Boot{Stream: wire.StreamVsock, Memory: spec.Memory, Disk: spec.Disk, Template: d.env.FirecrackerSnapshots}
	return Machine{
		MemoryMiB: driver.GuestMemory(spec) / units.MiB,
		Kernel:    kernelFile, Initramfs: initramfsFile, Root: rootFile, Scratch: path.Join(Folder, diskFile), Blank: path.Join(Folder, blankFile),
		// The rest is what Firecracker's own line has to speed a boot up.
		Arguments: arch.Guest().OnFirecracker + " " + driver.KernelArguments(boot),
	}
}

func (d *firecrackerDriver) Prepare(ctx context.Context, spec driver.Spec) (driver.Starter, error) {
	agent, err := driver.AgentDigest(d.env.GuestBinary)
	if err != nil {
		return nil, err
	}
	key := []string{"firecracker", fmt.Sprint(d.machine(spec), driver.DiskBytes(spec.Disk)), spec.Image.Digest, agent}
	if d.env.FirecrackerSnapshots {
		key = append(key, snapshot.Stamp(d.VMM), arch.CPUIdentity(), kernelRelease())
	}
	files, err := snapshot.Open(ctx, d.env.Cache, snapshot.Recipe{
		Key: key, Suspect: spec.Suspect,
		Build:   func(dir string) error { return d.makeFiles(ctx, spec, dir) },
		Waiting: func() { spec.Progress("waiting for another process to prepare the VM") },
	})
	if err != nil {
		return nil, fmt.Errorf("prepare the VM: %w", err)
	}
	disk, err := driver.ReadDiskTemplate(files.Path(diskFile))
	if err != nil {
		return nil, errors.Join(err, files.Close())
	}
	return &firecrackerStarter{Snapshot: files, maker: d, spec: spec, disk: disk}, nil
}

// kernelRelease is the host's. Firecracker's snapshots depend on it.
func kernelRelease() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // It fails only on a bad pointer.
	return unix.ByteSliceToString(name.Release[:])
}

// makeFiles writes what all VMs of a spec start from.
func (d *firecrackerDriver) makeFiles(ctx context.Context, spec driver.Spec, dir string) error {
	initramfs, emptyDisk := filepath.Join(dir, initramfsFile), filepath.Join(dir, diskFile)
	err := errors.Join(
		driver.WriteInitramfs(initramfs, d.env.GuestBinary, spec.Image.Modules), os.Chmod(initramfs, 0o644),
		driver.FormatDisk(ctx, emptyDisk, spec.Disk))
	if err != nil || !d.env.FirecrackerSnapshots {
		return err
	}

	spec.Progress("booting a VM to take its snapshot, once")
	ctx, cancel := context.WithTimeout(ctx, driver.TemplateTimeout)
	defer cancel()
	disk, err := driver.ReadDiskTemplate(emptyDisk)
	if err = errors.Join(err, driver.NeedRoom(dir, units.Size(driver.GuestMemory(spec)))); err != nil {
		return err
	}
	plan := bootPlan(spec, initramfs, disk)
	plan.fileSize = max(plan.fileSize, driver.GuestMemory(spec))
	template, stream, err := d.run(ctx, plan, func(vmm *firecrackerVMM) error { return vmm.Boot(ctx, d.machine(spec)) })
	if err != nil {
		return err
	}
	defer template.end()
	host := wire.NewHost(stream)
	err = host.Hello(ctx)
	host.Close()
	if err == nil {
		err = template.Save(ctx, path.Join(Folder, stateFile), path.Join(Folder, memoryFile))
	}
	if err != nil {
		return template.process.Explain(logonly.Attach(errNoAnswer, err.Error()))
	}
	return template.handOver(dir, stateFile, memoryFile, diskFile)
}

func bootPlan(spec driver.Spec, initramfs string, disk driver.DiskTemplate) vmmPlan {
	return vmmPlan{
		readOnly: map[string]string{kernelFile: spec.Image.Kernel, initramfsFile: initramfs, rootFile: spec.Image.Root},
		disk:     disk, limits: driver.VMMLimits(spec), fileSize: disk.Size,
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
	if err != nil {
		err = logonly.Attach(errNoAnswer, err.Error())
	} else if !vmm.process.FiltersItself() {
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
	maker *firecrackerDriver
	spec  driver.Spec
	disk  driver.DiskTemplate
}

func (s *firecrackerStarter) WarmUp() rehearse.Plan { return rehearse.ForVMs() }

func (s *firecrackerStarter) Start(ctx context.Context) (driver.Box, error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	plan := bootPlan(s.spec, s.Path(initramfsFile), s.disk)
	begin := func(vmm *firecrackerVMM) error { return vmm.Boot(ctx, s.maker.machine(s.spec)) }
	if s.maker.env.FirecrackerSnapshots {
		plan.readOnly = map[string]string{rootFile: s.spec.Image.Root, stateFile: s.Path(stateFile), memoryFile: s.Path(memoryFile)}
		begin = func(vmm *firecrackerVMM) error { return vmm.Restore(ctx, stateFile, memoryFile) }
	}
	vmm, stream, err := s.maker.run(ctx, plan, begin)
	if err != nil {
		return nil, err
	}
	vmm.Close()
	return &firecrackerBox{driver.Jailed{Process: vmm.process, Conn: stream}, vmm, s.maker.cannotFreeze}, nil
}

// A firecrackerBox has a folder on the host, besides its jail and its socket.
type firecrackerBox struct {
	driver.Jailed
	vmm          *firecrackerVMM
	cannotFreeze error
}

// Freeze can meet an old Firecracker if a reload has granted sessions.
func (b *firecrackerBox) Freeze(ctx context.Context) error {
	if b.cannotFreeze != nil {
		return b.cannotFreeze
	}
	return b.Jailed.Freeze(ctx)
}

// Attach implements driver.Attacher.
func (b *firecrackerBox) Attach(ctx context.Context, file string) (string, error) {
	if err := b.vmm.hatch.Put(file); err != nil {
		return "", err
	}
	defer b.vmm.Close()
	if err := b.vmm.Attach(ctx, driver.HatchFile); err != nil {
		return "", logonly.Attach(errNoAnswer, err.Error())
	}
	return "", nil
}

func (b *firecrackerBox) Destroy() {
	b.Jailed.Destroy()
	b.vmm.end()
}
