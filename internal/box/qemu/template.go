package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"cofferdam/internal/box/arch"
	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/jail"
	"cofferdam/internal/box/logonly"
	"cofferdam/internal/box/rehearse"
	"cofferdam/internal/box/snapshot"
	"cofferdam/internal/wire"
)

// The files of a QEMU snapshot.
const (
	memoryFile = "memory"
	stateFile  = "state"
	diskFile   = "disk"
)

func (q *qemuDriver) Prepare(ctx context.Context, spec driver.Spec) (driver.Starter, error) {
	agent, err := driver.AgentDigest(q.env.GuestBinary)
	if err != nil {
		return nil, err
	}
	snap, err := snapshot.Open(ctx, q.env.Cache, snapshot.Recipe{
		Key: slices.Concat(q.machine(spec, true),
			[]string{spec.Image.Digest, agent, snapshot.Stamp(q.binary), arch.CPUIdentity(), q.kernelArguments(spec), fmt.Sprint(driver.DiskBytes(spec.Disk))}),
		Build:   func(dir string) error { return q.makeSnapshot(ctx, spec, dir) },
		Suspect: spec.Suspect,
		Waiting: func() { spec.Progress("waiting for another process to make the VM snapshot") },
	})
	if err != nil {
		return nil, fmt.Errorf("make the VM snapshot: %w", err)
	}
	s := &qemuStarter{qemu: q, spec: spec, Snapshot: snap}
	if s.state, err = os.ReadFile(snap.Path(stateFile)); err == nil {
		s.disk, err = driver.ReadDiskTemplate(snap.Path(diskFile))
	}
	if err != nil {
		return nil, errors.Join(err, snap.Close())
	}
	return s, nil
}

func (q *qemuDriver) kernelArguments(spec driver.Spec) string {
	arguments := arch.Guest().OnQEMU + " " + driver.KernelArguments(wire.Boot{Stream: wire.StreamSerial, Memory: spec.Memory, Disk: spec.Disk, Template: true})
	if q.kvm {
		return arguments
	}
	// These turn off what is slow to emulate and would shield only the guest's
	// kernel, which is not trusted and serves one call.
	return arguments + " " + arch.Guest().Emulated + " mitigations=off init_on_alloc=0 randomize_kstack_offset=off hardened_usercopy=off"
}

// makeSnapshot boots a template on a shared memory file and saves the rest of
// its state beside it.
func (q *qemuDriver) makeSnapshot(ctx context.Context, spec driver.Spec, dir string) error {
	spec.Progress("booting a VM to take its snapshot, which takes about half a minute, once")
	ctx, cancel := context.WithTimeout(ctx, driver.TemplateTimeout)
	defer cancel()
	initramfs := filepath.Join(dir, "initramfs")
	defer os.Remove(initramfs)
	if err := errors.Join(
		driver.WriteInitramfs(initramfs, q.env.GuestBinary, spec.Image.Modules), os.Chmod(initramfs, 0o644),
		driver.FormatDisk(ctx, filepath.Join(dir, diskFile), spec.Disk),
		driver.NeedRoom(dir, driver.SystemMemory),
	); err != nil {
		return err
	}
	memory, err := os.Create(filepath.Join(dir, memoryFile))
	if err != nil {
		return err
	}
	defer memory.Close()
	disk, err := os.OpenFile(filepath.Join(dir, diskFile), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer disk.Close()
	if err := memory.Truncate(driver.GuestMemory(spec)); err != nil {
		return err
	}

	arguments := q.kernelArguments(spec)
	if !q.kvm {
		arguments += " " + arch.EmulatedClock()
	}
	jailSpec := q.jailSpec(append(q.machine(spec, true),
		"-kernel", "/kernel", "-initrd", "/initramfs", "-append", arguments,
		"-chardev", "file,id=console,path=/dev/fdset/2,append=on", "-add-fd", "fd=6,set=2", "-serial", "chardev:console"))
	jailSpec.Mounts = append(jailSpec.Mounts, "--ro-bind", spec.Image.Kernel, "/kernel", "--ro-bind", initramfs, "/initramfs")
	console, err := os.OpenFile(filepath.Join(dir, "console.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer console.Close()
	template, m, err := q.launch(spec, jailSpec, nil, memory, disk, console)
	if err != nil {
		return err
	}
	defer m.conn.Close()
	host := wire.NewHost(template.Conn)
	defer host.Close()
	defer template.Destroy()

	if err = rehearse.Template(ctx, host); err == nil {
		err = saveState(ctx, m, filepath.Join(dir, stateFile))
	}
	if err != nil {
		said, _ := os.ReadFile(console.Name())
		return logonly.Attach(template.Explain(err), string(said[:min(len(said), 2048)]))
	}
	return nil
}

func saveState(ctx context.Context, m monitor, path string) error {
	ours, theirs, err := driver.SocketPair()
	if err != nil {
		return err
	}
	defer ours.Close()
	defer context.AfterFunc(ctx, func() { _ = ours.Close() })()
	err = errors.Join(m.send("getfd", object{"fdname": "state"}, theirs), theirs.Close(), m.send("migrate", object{"uri": "fd:state"}, nil))
	if err != nil {
		return err
	}
	saved := make(chan error, 1)
	go func() {
		state, err := io.ReadAll(ours)
		saved <- errors.Join(err, os.WriteFile(path, state, 0o600))
	}()
	if err = m.await(ctx, "completed"); err != nil {
		_ = ours.Close()
	}
	return errors.Join(err, <-saved)
}

// launch starts QEMU with its first commands already waiting. The files after
// memory become descriptors 5 and up.
func (q *qemuDriver) launch(spec driver.Spec, jailSpec jail.Spec, incoming object, memory *os.File, files ...*os.File) (*driver.Jailed, monitor, error) {
	control, theirControl, err := driver.SocketPair()
	if err != nil {
		return nil, monitor{}, err
	}
	defer theirControl.Close()
	stream, theirStream, err := driver.SocketPair()
	if err != nil {
		return nil, monitor{}, errors.Join(err, control.Close())
	}
	defer theirStream.Close()

	m := newMonitor(control)
	if err = m.greet(); err == nil && incoming != nil {
		err = m.send("migrate-incoming", incoming, nil)
	}
	jailSpec.Mounts = append(jailSpec.Mounts, "--ro-bind", spec.Image.Root, "/root.erofs")
	jailSpec.Stdin, jailSpec.Files = memory, slices.Concat([]*os.File{theirControl, theirStream}, files)
	jailSpec.Limits, jailSpec.FileSize = driver.VMMLimits(spec), driver.DiskBytes(spec.Disk)
	b := &driver.Jailed{Conn: stream}
	if err == nil {
		b.Process, err = jail.Start(jailSpec)
	}
	if err != nil {
		return nil, monitor{}, errors.Join(err, control.Close(), stream.Close())
	}
	return b, m, nil
}
