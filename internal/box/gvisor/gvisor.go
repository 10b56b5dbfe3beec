// Package gvisor makes boxes whose kernel is gVisor, which runs in user space
// and needs no KVM. Each is restored from one checkpoint.
//
// It trusts the runsc program as the other drivers trust their VMM: that runs in
// a jail with no capabilities, no network and no file of the host but the image
// and the checkpoint, read-only. It does not trust what a box's runsc says.
package gvisor

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"cofferdam/internal/box/arch"
	"cofferdam/internal/box/cgroup"
	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/jail"
	"cofferdam/internal/box/rehearse"
	"cofferdam/internal/box/snapshot"
)

type gvisorDriver struct {
	env driver.Env
	// newer is the host's own runsc, if that is to be used.
	newer string
}

// New makes the gvisor driver.
func New(ctx context.Context, env driver.Env) (driver.Driver, error) {
	// Some arm64 kernels have larger ones.
	if size := os.Getpagesize(); size != 4096 {
		return nil, fmt.Errorf("gVisor needs pages of 4 KiB, and this host's have %d KiB; use a VM driver, or a kernel with 4 KiB pages", size/1024)
	}
	newer, _ := Find(ctx)
	return gvisorDriver{env: env, newer: newer}, jail.Installed()
}

func (d gvisorDriver) Prepare(ctx context.Context, spec driver.Spec) (_ driver.Starter, err error) {
	// Such an image is also packed in a way that gVisor cannot map.
	if spec.Image.Runsc == "" {
		return nil, errors.New("this image is older than the gvisor driver; run `cofferdam image build --force`, or import one that this release exported")
	}
	s := &starter{env: d.env, spec: spec, runsc: spec.Image.Runsc}
	if d.newer != "" {
		s.runsc = d.newer
	}
	digest, err := driver.AgentDigest(d.env.GuestBinary)
	if err != nil {
		return nil, err
	}
	s.checkpoint, err = snapshot.Open(ctx, d.env.Cache, snapshot.Recipe{
		Key: append(runscCommand(), spec.Image.Digest, digest, snapshot.Stamp(s.runsc), string(bundleConfig(spec)), traceConfig,
			arch.CPUIdentity(), fmt.Sprint(runtime.NumCPU())),
		Build:   func(dir string) error { return s.makeCheckpoint(ctx, dir) },
		Suspect: spec.Suspect,
		Waiting: func() { spec.Progress("waiting for another process to make the gVisor checkpoint") },
	})
	if err != nil {
		return nil, fmt.Errorf("make the gVisor checkpoint: %w", err)
	}
	return s, nil
}

type starter struct {
	env        driver.Env
	spec       driver.Spec
	runsc      string
	checkpoint *snapshot.Snapshot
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

func (s *starter) Start(context.Context) (driver.Box, error) {
	if err := s.checkpoint.Check(); err != nil {
		return nil, err
	}
	hatch, err := driver.NewHatch(s.env.Scratch)
	if err != nil {
		return nil, err
	}
	trace, err := listenForTrace(s.env.Scratch)
	if err != nil {
		hatch.Remove()
		return nil, err
	}
	spec := s.jailSpec(s.checkpoint.Path(""))
	spec.Command = append(runscCommand(), "--pod-init-config=/"+traceFile, "restore", "--bundle=/", "--image-path=/", boxName)
	spec.Mounts = append(spec.Mounts, "--ro-bind", trace.path, traceSocket, "--ro-bind", string(hatch), driver.HatchDir)
	for _, name := range append(checkpointFiles(), traceFile) {
		spec.Mounts = append(spec.Mounts, "--ro-bind", s.checkpoint.Path(name), "/"+name)
	}
	jailed, err := launch(spec)
	if err != nil {
		trace.close()
		hatch.Remove()
		return nil, err
	}
	return &box{Jailed: jailed, trace: trace, hatch: hatch}, nil
}

// runscCommand never names the KVM platform. Without directfs, the kernel's own
// filter lets it open no file at all.
func runscCommand() []string {
	return []string{"/runsc", "--platform=systrap", "--network=none", "--net-raw", "--directfs=false", "--overlay2=none", "--ignore-cgroups", "--root=/run"}
}

const (
	boxName = "box"
	// maxHostTasks backs up the agent's limit on processes, each of which takes
	// a few threads on the host.
	maxHostTasks = 8192
	// memoryChunk is the step by which gVisor grows the file that holds all of a box's memory.
	memoryChunk = 1 << 30
)

// jailSpec is what a template and a clone share. dir holds the bundle's config.
func (s *starter) jailSpec(dir string) jail.Spec {
	// The disk is in memory here.
	memory := driver.GuestMemory(s.spec) + s.spec.Disk + driver.VMMMemory
	spec := jail.Spec{
		Mounts: slices.Concat(
			[]string{"--ro-bind", s.runsc, "/runsc", "--ro-bind", s.spec.Image.Root, rootImage},
			[]string{"--ro-bind", filepath.Join(dir, configFile), "/" + configFile},
			[]string{"--proc", "/proc", "--perms", "0755", "--dir", "/dev", "--dev-bind", "/dev/null", "/dev/null"},
			[]string{"--perms", "0755", "--dir", "/tmp", "--perms", "1777", "--size", "1048576", "--tmpfs", "/run"}),
		Nests:    true,
		Cgroups:  s.env.Cgroups,
		Limits:   cgroup.Limits{Memory: memory, Processes: maxHostTasks},
		FileSize: math.MaxInt64,
	}
	if s.env.Cgroups == nil {
		// No rlimit on memory counts that file.
		spec.FileSize = (memory + memoryChunk - 1) / memoryChunk * memoryChunk
	}
	return spec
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
