package qemu

import (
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
	defer m.conn.Close()
	defer context.AfterFunc(ctx, func() { _ = state.Close() })()
	if _, err = state.Write(s.state); err == nil {
		err = m.await(ctx, "RESUME")
	}
	if err != nil {
		defer clone.Destroy()
		return nil, fmt.Errorf("restore a VM: %w", clone.Explain(err))
	}
	return clone, nil
}
