package vmpool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"cofferdam/internal/box/cgroup"
	"cofferdam/internal/box/jail"
	"cofferdam/internal/box/snapshot"
	"cofferdam/internal/wire"
)

// A processDriver runs the same agent and image in a jail, with no VM. The
// host's kernel is then all that stands between the code and the host.
type processDriver struct {
	env  driverEnv
	fsck string
}

func newProcessDriver(_ context.Context, env driverEnv) (driver, error) {
	fsck, err := exec.LookPath("fsck.erofs")
	if err != nil {
		return nil, errors.New("fsck.erofs is not installed; install it with `sudo apt-get install erofs-utils`")
	}
	env.log.Warn("the process driver uses no VM: code shares this host's kernel, and one kernel bug lets it out")
	return &processDriver{env: env, fsck: fsck}, jail.Installed()
}

const (
	treeFolder = "root"
	// treeBytes is about what the stock image unpacks to.
	treeBytes = 1 << 30
	// maxProcesses backs up the limit that the agent sets from each job.
	maxProcesses = 4096
)

// prepare unpacks the image, since only root may mount it.
func (d *processDriver) prepare(ctx context.Context, spec boxSpec) (starter, error) {
	tree, err := snapshot.Open(ctx, d.env.cache, snapshot.Recipe{
		Key:     []string{driverProcess, spec.imageDigest},
		Suspect: spec.suspect,
		Waiting: func() { spec.progress("waiting for another process to unpack the image") },
		Build: func(dir string) error {
			spec.progress("unpacking the image, which takes about 20 seconds, once")
			if err := needRoom(dir, treeBytes); err != nil {
				return err
			}
			out, err := exec.CommandContext(ctx, d.fsck, "--extract="+filepath.Join(dir, treeFolder), "--preserve-perms", spec.root).CombinedOutput()
			if err != nil {
				return fmt.Errorf("%w: %s", err, bytes.TrimSpace(out))
			}
			return os.Chmod(filepath.Join(dir, treeFolder), 0o755)
		},
	})
	if err != nil {
		return nil, fmt.Errorf("unpack the image: %w", err)
	}
	return &processStarter{Snapshot: tree, env: d.env, shape: spec.Shape}, nil
}

type processStarter struct {
	*snapshot.Snapshot
	env   driverEnv
	shape Shape
}

func (s *processStarter) start(context.Context) (box, error) {
	stream, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	const agent = "/tmp/cofferdam-guest"
	mounts := []string{"--proc", "/proc", "--tmpfs", "/dev", "--tmpfs", "/tmp", "--ro-bind", s.env.guestBinary, agent}
	// bubblewrap's own --dev would put the agent in a second user namespace,
	// with no say over the mounts and the network.
	for _, device := range []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"} {
		mounts = append(mounts, "--dev-bind", device, device)
	}
	boot := wire.Boot{Stream: wire.StreamStdin, Memory: s.shape.Memory, Disk: s.shape.Disk}
	process, err := jail.Start(jail.Spec{
		Command: []string{agent}, Root: s.Path(treeFolder), Mounts: mounts, Stdin: theirs,
		Env:     map[string]string{wire.BootVariable: boot.Encode()},
		Cgroups: s.env.cgroups,
		// The disk is in memory here.
		Limits:   cgroup.Limits{Memory: guestMemory(s.shape) + s.shape.Disk, Processes: maxProcesses},
		FileSize: max(diskBytes(s.shape.Disk), s.shape.Memory, wire.MaxInputBytes),
	})
	if err != nil {
		return nil, errors.Join(err, stream.Close())
	}
	return &jailedBox{process: process, conn: stream}, nil
}
