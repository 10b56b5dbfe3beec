// Package qemu is the driver that restores each box as a QEMU microVM, on KVM or
// emulated. It trusts QEMU until a guest has run in it.
package qemu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"cofferdam/internal/box/arch"
	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/jail"
	"cofferdam/internal/box/logonly"
	"cofferdam/internal/box/seccomp"
)

// A qemuDriver runs QEMU's smallest machine, on KVM or emulated. This file has
// its command line and its jail.
type qemuDriver struct {
	env    driver.Env
	binary string
	kvm    bool
	cpu    string
}

// NewEmulated returns the driver that needs no KVM.
func NewEmulated(_ context.Context, env driver.Env) (driver.Driver, error) {
	return findQEMU(env, false)
}

// NewKVM returns the driver that runs on KVM.
func NewKVM(ctx context.Context, env driver.Env) (driver.Driver, error) {
	if err := driver.CheckKVM(); err != nil {
		return nil, err
	}
	q, err := findQEMU(env, true)
	if err != nil {
		return nil, err
	}
	q.cpu = arch.Guest().KVMCPU
	err = q.probe(ctx)
	// An arm64 host with no performance counters to give, as most VMs are, has no
	// switch for them either.
	if err != nil && strings.Contains(fmt.Sprint(logonly.Reveal(err)), ".pmu' not found") {
		q.cpu = strings.TrimSuffix(q.cpu, ",pmu=off")
		err = q.probe(ctx)
	}
	return q, err
}

func findQEMU(env driver.Env, kvm bool) (*qemuDriver, error) {
	binary, err := exec.LookPath(arch.Guest().QEMU)
	if err == nil {
		binary, err = filepath.EvalSymlinks(binary)
	}
	if err != nil {
		return nil, fmt.Errorf("QEMU is not installed; install it with `sudo apt-get install %s`", arch.Guest().QEMUPackage)
	}
	return &qemuDriver{env: env, binary: binary, kvm: kvm}, jail.Installed()
}

// probe starts a machine with nothing in it, which shows that the jail and the
// accelerator work.
func (q *qemuDriver) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, driver.BootTimeout, errors.New("QEMU did not start an empty machine on KVM in time"))
	defer cancel()
	conn, theirs, err := driver.SocketPair()
	if err != nil {
		return err
	}
	defer conn.Close()
	spec := q.jailSpec(slices.Concat(q.processor(), []string{"-M", arch.Guest().Machine, "-S"}))
	spec.Files = []*os.File{theirs}
	process, err := jail.Start(spec)
	_ = theirs.Close()
	if err != nil {
		return err
	}
	defer process.Kill()
	m := newMonitor(conn)
	if err = errors.Join(m.greet(), m.send("quit", nil, nil)); err == nil {
		err = m.await(ctx, "SHUTDOWN")
	}
	if err != nil {
		return process.Explain(err)
	}
	return nil
}

func (q *qemuDriver) processor() []string {
	if q.kvm {
		return []string{"-accel", "kvm", "-cpu", q.cpu}
	}
	return []string{"-accel", "tcg,tb-size=192", "-cpu", arch.Guest().EmulatedCPU}
}

// machine is the hardware, which a template and its clones must have alike. It
// has no network device and no shared folder. Descriptor 4 is the stream, and 5
// the scratch disk. Without drop-cache=off, every restore would evict the image
// from the host's page cache, in case another host had written it.
func (q *qemuDriver) machine(spec driver.Spec, template bool) []string {
	share := "off"
	if template {
		share = "on"
	}
	return append(q.processor(),
		"-M", arch.Guest().Machine+",memory-backend=ram", "-m", fmt.Sprintf("%dB", driver.GuestMemory(spec)),
		"-object", fmt.Sprintf("memory-backend-file,id=ram,mem-path=/memory,size=%d,share=%s", driver.GuestMemory(spec), share),
		"-global", "virtio-mmio.force-legacy=off",
		"-chardev", "socket,id=stream,fd=4",
		"-device", "virtio-serial-device,max_ports=2", "-device", "virtserialport,chardev=stream,nr=1",
		"-blockdev", "driver=file,node-name=root,filename=/root.erofs,read-only=on,locking=off,drop-cache=off",
		"-device", "virtio-blk-device,drive=root",
		"-add-fd", "fd=5,set=1",
		"-blockdev", "driver=file,node-name=scratch,filename=/dev/fdset/1,cache.no-flush=on,locking=off,drop-cache=off",
		"-device", "virtio-blk-device,drive=scratch,werror=report,rerror=report",
		// A clone that is given an environment reads this disk from that file instead.
		"-blockdev", "driver=null-co,node-name=blank,size=1099511627776,read-zeroes=on,read-only=on",
		"-blockdev", "driver=raw,node-name=environment,file=blank,read-only=on",
		"-device", "virtio-blk-device,drive=environment",
	)
}

// jailSpec runs QEMU with its monitor on descriptor 3.
func (q *qemuDriver) jailSpec(arguments []string) jail.Spec {
	prefix := filepath.Dir(filepath.Dir(q.binary))
	spec := jail.Spec{
		Command: slices.Concat([]string{
			q.binary, "-nodefaults", "-no-user-config", "-display", "none", "-no-reboot",
			"-sandbox", "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny",
			"-chardev", "socket,id=monitor,fd=3", "-mon", "chardev=monitor,mode=control",
		}, arguments),
		Mounts:  jail.HostProgram(q.binary, prefix+"/lib", prefix+"/share/qemu", prefix+"/share/seabios"),
		Filter:  seccomp.ForQEMU(),
		Cgroups: q.env.Cgroups,
	}
	if q.kvm {
		spec.Device = driver.KVMDevice
	}
	return spec
}
