package gvisor

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/jail"
	"cofferdam/internal/box/rehearse"
	"cofferdam/internal/wire"
)

const (
	configFile = "config.json"
	traceFile  = "trace.json"
	rootImage  = "/root.erofs"
)

// checkpointFiles are what runsc writes when it does not compress.
func checkpointFiles() []string { return []string{"checkpoint.img", "pages_meta.img", "pages.img"} }

//go:embed template.sh
var templateScript string

type object = map[string]any

// bundleConfig is the OCI runtime config. With the image as its root and no
// other mount, runsc starts no file server, and the box can name no host file.
func bundleConfig(spec driver.Spec) []byte {
	boot := wire.Boot{Stream: wire.StreamGVisor, Memory: spec.Memory, Disk: spec.Disk, Template: true}
	// These are the agent's, and hold only within gVisor.
	capabilities := []string{
		"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_KILL", "CAP_SETUID", "CAP_SETGID", "CAP_NET_BIND_SERVICE",
		"CAP_NET_ADMIN", "CAP_NET_RAW", "CAP_SYS_ADMIN", "CAP_SYS_PTRACE", "CAP_SYS_NICE", "CAP_SYS_RESOURCE",
	}
	config, _ := json.Marshal(object{ // plain values cannot fail
		"ociVersion":  "1.0.0",
		"hostname":    boxName,
		"root":        object{"path": "/tmp", "readonly": true},
		"annotations": object{"dev.gvisor.spec.rootfs.type": "erofs", "dev.gvisor.spec.rootfs.source": rootImage},
		"process": object{
			"args":         []string{"cofferdam-guest"},
			"cwd":          "/",
			"env":          []string{wire.BootVariable + "=" + boot.Encode(), "GOMAXPROCS=1", "GODEBUG=asyncpreemptoff=1"},
			"capabilities": object{"bounding": capabilities, "permitted": capabilities, "effective": capabilities},
		},
	})
	return config
}

// makeCheckpoint starts a template, rehearses it and saves it in dir.
func (s *starter) makeCheckpoint(ctx context.Context, dir string) error {
	s.spec.Progress("starting gVisor to take its checkpoint, which takes a few seconds, once")
	ctx, cancel := context.WithTimeout(ctx, driver.TemplateTimeout)
	defer cancel()
	// The jail's user may not be ours.
	out := filepath.Join(dir, "out")
	if err := errors.Join(
		driver.NeedRoom(dir, driver.SystemMemory), os.Mkdir(out, 0o700), os.Chmod(out, 0o777),
		writePublic(filepath.Join(dir, configFile), bundleConfig(s.spec)), writePublic(filepath.Join(dir, traceFile), []byte(traceConfig)),
	); err != nil {
		return err
	}
	shell, err := filepath.EvalSymlinks("/bin/sh")
	if err != nil {
		return err
	}
	cue, ready, err := os.Pipe()
	if err != nil {
		return err
	}
	defer cue.Close()
	defer ready.Close()

	spec := s.jailSpec(dir)
	spec.Command = append([]string{shell, "-c", templateScript, "template"}, runscCommand()...)
	spec.Mounts = slices.Concat(spec.Mounts, jail.HostProgram(shell), []string{"--bind", out, "/out", "--ro-bind", s.env.GuestBinary, "/agent"})
	spec.Files = []*os.File{cue}
	template, err := launch(spec)
	if err != nil {
		return err
	}
	host := wire.NewHost(template.Conn)
	defer host.Close()
	defer template.Destroy()

	// Nothing could make the OpenSSL in a saved Node reseed: gVisor's clock cannot be set.
	if err = rehearse.Template(ctx, host, rehearse.JavaScript); err == nil {
		_, err = ready.WriteString("\n")
	}
	if err != nil {
		return template.Explain(err)
	}
	select {
	case <-template.Exited():
	case <-ctx.Done():
		return template.Explain(ctx.Err())
	}
	if _, err := os.Stat(filepath.Join(out, "whole")); err != nil {
		return template.Explain(errors.New("runsc did not save the template"))
	}
	for _, name := range checkpointFiles() {
		err = errors.Join(err, os.Rename(filepath.Join(out, name), filepath.Join(dir, name)))
	}
	return errors.Join(err, os.RemoveAll(out))
}

func writePublic(path string, content []byte) error {
	return errors.Join(os.WriteFile(path, content, 0o600), os.Chmod(path, 0o644))
}
