// Package process is the driver that runs the agent and the image in a jail, with
// no VM. The host's kernel is then all that stands between the code and the host.
package process

import (
	"context"
	"errors"

	"cofferdam/internal/box/cgroup"
	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/jail"
	"cofferdam/internal/box/rehearse"
	"cofferdam/internal/box/snapshot"
	"cofferdam/internal/wire"
)

type processDriver struct{ env driver.Env }

// New returns the driver.
func New(_ context.Context, env driver.Env) (driver.Driver, error) {
	env.Log.Warn("the process driver uses no VM: code shares this host's kernel, and one kernel bug lets it out")
	return processDriver{env}, errors.Join(driver.CanUnpack(), jail.Installed())
}

// maxProcesses backs up the limit that the agent sets from each job.
const maxProcesses = 4096

func (d processDriver) Prepare(ctx context.Context, spec driver.Spec) (driver.Starter, error) {
	trees, err := makeTrees(d.env.Cache)
	if err != nil {
		return nil, err
	}
	tree, err := driver.Unpack(ctx, d.env, spec)
	if err != nil {
		return nil, err
	}
	return &processStarter{Snapshot: tree, env: d.env, spec: spec, trees: trees}, nil
}

type processStarter struct {
	*snapshot.Snapshot
	env  driver.Env
	spec driver.Spec
	// trees is the folder of unpacked environments.
	trees string
}

// WarmUp is nothing: there is no code to translate and no snapshot to fault in.
func (s *processStarter) WarmUp() rehearse.Plan { return rehearse.Plan{} }

func (s *processStarter) Start(context.Context) (driver.Box, error) {
	stream, theirs, err := driver.SocketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	const agent = "/tmp/cofferdam-guest"
	mounts := []string{"--proc", "/proc", "--tmpfs", "/dev", "--tmpfs", "/tmp", "--ro-bind", s.env.GuestBinary, agent, "--ro-bind", s.trees, wire.TreesDir}
	// bubblewrap's own --dev would put the agent in a second user namespace,
	// with no say over the mounts and the network.
	for _, device := range []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"} {
		mounts = append(mounts, "--dev-bind", device, device)
	}
	boot := wire.Boot{Stream: wire.StreamStdin, Memory: s.spec.Memory, Disk: s.spec.Disk}
	process, err := jail.Start(jail.Spec{
		Command: []string{agent}, Root: s.Path(driver.TreeFolder), Mounts: mounts, Stdin: theirs, Supervises: true,
		Env:     map[string]string{wire.BootVariable: boot.Encode()},
		Cgroups: s.env.Cgroups,
		// The disk is in memory here.
		Limits:   cgroup.Limits{Memory: driver.GuestMemory(s.spec) + driver.DiskBytes(s.spec.Disk), Processes: maxProcesses},
		FileSize: max(driver.DiskBytes(s.spec.Disk), s.spec.Memory),
	})
	if err != nil {
		return nil, errors.Join(err, stream.Close())
	}
	return &box{Jailed: driver.Jailed{Process: process, Conn: stream}, env: s.env}, nil
}
