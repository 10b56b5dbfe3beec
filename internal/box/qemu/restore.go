package qemu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"cofferdam/internal/box/arch"
	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/rehearse"
	"cofferdam/internal/box/snapshot"
)

// A qemuStarter restores clones of one snapshot.
type qemuStarter struct {
	*snapshot.Snapshot
	qemu  *qemuDriver
	spec  driver.Spec
	state []byte
	disk  driver.DiskTemplate
}

func (s *qemuStarter) WarmUp() rehearse.Plan { return rehearse.ForVMs() }

func (s *qemuStarter) Start(ctx context.Context) (driver.Box, error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	memory, err := os.Open(s.Path(memoryFile))
	if err != nil {
		return nil, err
	}
	defer memory.Close()
	// The disk has no name, so that nothing is left of it however QEMU ends.
	disk, err := os.CreateTemp(s.qemu.env.Scratch, diskFile)
	if err != nil {
		return nil, err
	}
	defer disk.Close()
	if err := errors.Join(os.Remove(disk.Name()), s.disk.CopyTo(disk)); err != nil {
		return nil, err
	}
	state, theirState, err := driver.SocketPair()
	if err != nil {
		return nil, err
	}
	defer state.Close()

	// A clone needs no kernel.
	jailSpec := s.qemu.jailSpec(slices.Concat(s.qemu.machine(s.spec, false), arch.Guest().Clone, []string{"-serial", "null", "-incoming", "defer"}))
	clone, m, err := s.qemu.launch(s.spec, jailSpec, object{"uri": "fd:6"}, memory, disk, theirState)
	_ = theirState.Close()
	if err != nil {
		return nil, err
	}
	b := &box{Jailed: clone, monitor: m}
	defer context.AfterFunc(ctx, func() { _ = state.Close() })()
	if _, err = state.Write(s.state); err == nil {
		err = m.await(ctx, "RESUME")
	}
	// A start that was given up on has spoilt the monitor.
	if err = cmp.Or(err, ctx.Err()); err != nil {
		defer b.Destroy()
		return nil, fmt.Errorf("restore a VM: %w", clone.Explain(err))
	}
	return b, nil
}

// A box keeps its monitor, to be given an environment.
type box struct {
	*driver.Jailed
	monitor monitor
}

// Attach implements driver.Attacher. A QEMU that has been taken over cannot change
// the file through a read-only descriptor: see seccomp.ForQEMU.
func (b *box) Attach(ctx context.Context, file string) (string, error) {
	packed, err := os.Open(file)
	if err != nil {
		return "", err
	}
	defer packed.Close()
	m := b.monitor
	if err := errors.Join(
		m.send("add-fd", object{"fdset-id": 3}, packed),
		m.send("blockdev-add", object{"driver": "file", "node-name": "packed", "filename": "/dev/fdset/3", "read-only": true, "locking": "off", "drop-cache": false}, nil),
		m.send("blockdev-reopen", object{"options": []object{{"driver": "raw", "node-name": "environment", "file": "packed", "read-only": true}}}, nil),
	); err != nil {
		return "", err
	}
	return "", m.await(ctx, "blockdev-reopen")
}

func (b *box) Destroy() {
	b.Jailed.Destroy()
	_ = b.monitor.conn.Close()
}
