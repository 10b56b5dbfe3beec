package vmpool

import (
	"context"
	"errors"
	"fmt"
	"os"

	"cofferdam/internal/box/snapshot"
)

// A qemuStarter restores clones of one snapshot.
type qemuStarter struct {
	*snapshot.Snapshot
	driver *qemuDriver
	spec   boxSpec
	state  []byte
	disk   diskTemplate
}

func (s *qemuStarter) start(ctx context.Context) (box, error) {
	if err := s.Check(); err != nil {
		return nil, err
	}
	memory, err := os.Open(s.Path(memoryFile))
	if err != nil {
		return nil, err
	}
	defer memory.Close()
	// The disk has no name, so that nothing is left of it however QEMU ends.
	disk, err := os.CreateTemp(s.driver.env.scratch, diskFile)
	if err != nil {
		return nil, err
	}
	defer disk.Close()
	if err := errors.Join(os.Remove(disk.Name()), s.disk.copyTo(disk)); err != nil {
		return nil, err
	}
	state, theirState, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer state.Close()

	// A clone needs no kernel, only the ROM that came with the template's.
	jailSpec := s.driver.jailSpec(append(s.driver.machine(s.spec.Shape, false),
		"-option-rom", "pvh.bin", "-serial", "null", "-incoming", "defer"))
	clone, m, err := s.driver.launch(s.spec, jailSpec, object{"uri": "fd:6"}, memory, disk, theirState)
	_ = theirState.Close()
	if err != nil {
		return nil, err
	}
	defer m.conn.Close()
	defer context.AfterFunc(ctx, func() { _ = state.Close() })()
	// The state goes only once QEMU is up, when its jail is sure to die with the server.
	err = m.await(ctx, "RESUME", func() error {
		_, err := state.Write(s.state)
		return err
	})
	if err != nil {
		defer clone.destroy()
		return nil, fmt.Errorf("restore a VM: %w", clone.process.Explain(err))
	}
	return clone, nil
}
