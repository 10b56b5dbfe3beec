// Package gvisor makes boxes whose kernel is gVisor, which runs in user space
// and needs no KVM. Each is restored from a checkpoint.
//
// It trusts the runsc program as the other drivers trust their VMM: that runs in
// a jail with no capabilities, no network and no file of the host but its own disk,
// and the image and the checkpoint, read-only. It does not trust what a box's runsc says.
package gvisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"

	"cofferdam/internal/box/arch"
	"cofferdam/internal/box/cgroup"
	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/jail"
	"cofferdam/internal/box/logonly"
	"cofferdam/internal/box/rehearse"
	"cofferdam/internal/box/seccomp"
	"cofferdam/internal/box/snapshot"
	"cofferdam/internal/wire"
)

type gvisorDriver struct {
	env driver.Env
	// newer is the host's own runsc, unless there is none or it has been passed over.
	newer atomic.Pointer[string]
}

// New makes the gvisor driver.
func New(ctx context.Context, env driver.Env) (driver.Driver, error) {
	// Some arm64 kernels have larger ones.
	if size := os.Getpagesize(); size != 4096 {
		return nil, fmt.Errorf("gVisor needs pages of 4 KiB, and this host's have %d KiB; use a VM driver, or a kernel with 4 KiB pages", size/1024)
	}
	d := &gvisorDriver{env: env}
	if newer, _ := Find(ctx); newer != "" {
		d.newer.Store(&newer)
	}
	return d, jail.Installed()
}

func (d *gvisorDriver) Prepare(ctx context.Context, spec driver.Spec) (driver.Starter, error) {
	if spec.Image.InlineTails {
		return nil, errors.New("this image is older than the gvisor driver; run `cofferdam image build --force`, or import one that this release exported")
	}
	if newer := d.newer.Load(); newer != nil {
		s := &starter{env: d.env, spec: spec, runsc: *newer}
		err := s.open(ctx)
		if err == nil {
			if err = s.try(ctx); err == nil {
				d.env.Log.Info("using a newer gVisor, under which a box's disk is memory", "runsc", *newer)
				return s, nil
			}
			_ = s.Close()
		}
		if ctx.Err() != nil {
			return nil, err
		}
		d.env.Log.Warn("passed over a newer gVisor whose box did not answer; using our own", "runsc", *newer, "why", logonly.Reveal(err))
		d.newer.Store(nil)
	}
	runsc, err := Shipped(ctx, d.env, spec.Progress)
	if err != nil {
		return nil, err
	}
	s := &starter{env: d.env, spec: spec, runsc: runsc, ours: true}
	if err := s.open(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

type starter struct {
	env   driver.Env
	spec  driver.Spec
	runsc string
	// ours says that runsc is our own, which can keep a box's disk in a file, and has thawEdits.
	ours       bool
	checkpoint *snapshot.Snapshot
}

// An outfit names one of the two checkpoints, and begins the names of its files.
type outfit string

const (
	lean     outfit = ""
	withData outfit = "data-"
)

func (s *starter) open(ctx context.Context) error {
	digest, err := driver.AgentDigest(s.env.GuestBinary)
	if err != nil {
		return err
	}
	s.checkpoint, err = snapshot.Open(ctx, s.env.Cache, snapshot.Recipe{
		Key: append(runscCommand(), s.spec.Image.Digest, digest, snapshot.Stamp(s.runsc), string(s.bundleConfig(lean)), traceConfig,
			arch.CPUIdentity(), fmt.Sprint(runtime.NumCPU())),
		Build:   func(dir string) error { return s.makeCheckpoints(ctx, dir) },
		Suspect: s.spec.Suspect,
		Waiting: func() { s.spec.Progress("waiting for another process to make the gVisor checkpoint") },
	})
	if err != nil {
		return fmt.Errorf("make the gVisor checkpoint: %w", err)
	}
	return nil
}

// try restores a box, and waits for its agent to answer.
func (s *starter) try(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, driver.BootTimeout)
	defer cancel()
	b, err := s.Start(ctx)
	if err != nil {
		return err
	}
	host := wire.NewHost(b.Stream())
	defer host.Close()
	defer b.Destroy()
	if err = host.Wake(ctx); err == nil && !b.Runnable() {
		err = wire.ErrGone
	}
	if err != nil {
		return b.Explain(err)
	}
	return nil
}

func (s *starter) Close() error { return s.checkpoint.Close() }

// WarmUp has a clone map the pages of the usual paths. Node is not in the
// checkpoint, so its rehearsal is what starts it, and only on demand.
func (s *starter) WarmUp() rehearse.Plan {
	return rehearse.Plan{
		Usual: []rehearse.Kind{rehearse.Python, rehearse.File},
		Fits:  func([]rehearse.Kind, rehearse.Kind) bool { return true },
	}
}

func (s *starter) Start(context.Context) (driver.Box, error) { return s.restore(lean) }

// StartWithData implements driver.Outfitter. A restore copies every page, and the
// data stack is more than half of them.
func (s *starter) StartWithData(context.Context) (driver.Box, error) { return s.restore(withData) }

func (s *starter) restore(o outfit) (_ driver.Box, err error) {
	if err := s.checkpoint.Check(); err != nil {
		return nil, err
	}
	b := &box{}
	defer func() {
		if err != nil {
			b.removeFiles()
		}
	}()
	if b.hatch, err = driver.NewHatch(s.env.Scratch); err != nil {
		return nil, err
	}
	if b.disk, err = newDisk(s.env.Scratch); err != nil {
		return nil, err
	}
	if b.trace, err = listenForTrace(s.env.Scratch); err != nil {
		return nil, err
	}
	spec := s.jailSpec(s.checkpoint.Path(string(o)+configFile), b.disk)
	spec.Command = append(runscCommand(), "--pod-init-config=/"+traceFile, "restore", "--bundle=/", "--image-path=/", boxName)
	spec.Mounts = append(spec.Mounts, "--ro-bind", b.trace.path, traceSocket, "--ro-bind", string(b.hatch), driver.HatchDir,
		"--ro-bind", s.checkpoint.Path(traceFile), "/"+traceFile)
	for _, name := range checkpointFiles() {
		spec.Mounts = append(spec.Mounts, "--ro-bind", s.checkpoint.Path(string(o)+name), "/"+name)
	}
	if b.Jailed, err = launch(spec); err != nil {
		return nil, err
	}
	return b, nil
}

// newDisk makes the empty file in which gVisor keeps all that a box writes.
func newDisk(scratch string) (string, error) {
	disk, err := os.CreateTemp(scratch, "disk")
	if err != nil {
		return "", err
	}
	// The jail's user may not be ours. The folder keeps others out.
	return disk.Name(), errors.Join(disk.Chmod(0o666), disk.Close())
}

// runscCommand never names the KVM platform. Without directfs, the kernel's own
// filter lets it open no file at all.
func runscCommand() []string {
	return []string{"/runsc", "--platform=systrap", "--network=none", "--net-raw", "--directfs=false", "--overlay2=none", "--ignore-cgroups", "--root=/run"}
}

const (
	boxName      = "box"
	helperFolder = "gvisor-bin"
	// maxHostTasks backs up the agent's limit on processes, each of which takes
	// a few threads on the host.
	maxHostTasks = 8192
	// memoryChunk is the step by which gVisor grows the file that holds all of a box's memory.
	memoryChunk = 1 << 30
	// processesSpan is how much of that file 2,048 processes take, nearly all of it as
	// holes. A gVisor that cannot grow the file dies.
	processesSpan = 2048 * 16 << 20
)

// jailSpec is what a template and a clone share.
func (s *starter) jailSpec(config, disk string) jail.Spec {
	memory, room := driver.GuestMemory(s.spec)+driver.VMMMemory, s.spec.Disk+wire.InputRoom(s.spec.Disk)
	// Current releases start programs from a folder beside runsc.
	own := []string{"--ro-bind-try", filepath.Join(filepath.Dir(s.runsc), helperFolder), "/" + helperFolder}
	filter := seccomp.ForGVisor()
	if s.ours {
		own, filter = []string{"--bind", disk, "/disk"}, nil
	} else {
		memory += room
	}
	// One limit holds both the disk's file and the memory's, which no other rlimit
	// counts. With a cgroup that one may be sparser, so that the cgroup is met first.
	largest := max(memory, room)
	if s.env.Cgroups != nil {
		largest = max(4*memory+processesSpan, room)
	}
	return jail.Spec{
		Mounts: slices.Concat(own,
			[]string{"--ro-bind", s.runsc, "/runsc", "--ro-bind", s.spec.Image.Root, rootImage, "--ro-bind", config, "/" + configFile},
			[]string{"--proc", "/proc", "--perms", "0755", "--dir", "/dev", "--dev-bind", "/dev/null", "/dev/null"},
			[]string{"--perms", "0755", "--dir", "/tmp", "--perms", "1777", "--size", "1048576", "--tmpfs", "/run"}),
		Filter:   filter,
		Nests:    true,
		Cgroups:  s.env.Cgroups,
		Limits:   cgroup.Limits{Memory: memory, Processes: maxHostTasks},
		FileSize: (largest + memoryChunk - 1) / memoryChunk * memoryChunk,
	}
}

func launch(spec jail.Spec) (*driver.Jailed, error) {
	stream, theirs, err := driver.SocketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	spec.Stdin = theirs
	process, err := jail.Start(spec)
	if err != nil {
		return nil, errors.Join(err, stream.Close())
	}
	return &driver.Jailed{Process: process, Conn: stream}, nil
}
