package gvisor

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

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
// folder of the host's, runsc starts no file server, and the box can name no host file.
func (s *starter) bundleConfig(o outfit) []byte {
	boot := wire.Boot{Stream: wire.StreamGVisor, Memory: s.spec.Memory, Disk: s.spec.Disk, Template: true, Lean: o == lean, DiskInMemory: !s.ours}
	// These are the agent's, and hold only within gVisor.
	capabilities := []string{
		"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_KILL", "CAP_SETUID", "CAP_SETGID", "CAP_NET_BIND_SERVICE",
		"CAP_NET_ADMIN", "CAP_NET_RAW", "CAP_SYS_ADMIN", "CAP_SYS_PTRACE", "CAP_SYS_NICE", "CAP_SYS_RESOURCE",
	}
	annotations := object{"dev.gvisor.spec.rootfs.type": "erofs", "dev.gvisor.spec.rootfs.source": rootImage}
	options := []string{"nosuid", "mode=0755", fmt.Sprint("size=", s.spec.Disk+wire.InputRoom(s.spec.Disk))}
	disk := object{"destination": wire.GVisorDisk, "type": "tmpfs", "options": options}
	if s.ours {
		// This is how runsc is asked for a tmpfs that is kept in a file. The source is never read.
		const source, hint = "/tmp", "dev.gvisor.spec.mount.disk."
		disk["type"], disk["source"] = "bind", source
		maps.Copy(annotations, object{hint + "source": source, hint + "type": "tmpfs", hint + "share": "container", hint + "options": strings.Join(options, ",")})
	}
	config, _ := json.Marshal(object{ // plain values cannot fail
		"ociVersion":  "1.0.0",
		"hostname":    boxName,
		"root":        object{"path": "/tmp", "readonly": true},
		"annotations": annotations,
		"mounts":      []object{disk},
		"process": object{
			"args":         []string{"cofferdam-guest"},
			"cwd":          "/",
			"env":          []string{wire.BootVariable + "=" + boot.Encode(), "GOMAXPROCS=1", "GODEBUG=asyncpreemptoff=1"},
			"capabilities": object{"bounding": capabilities, "permitted": capabilities, "effective": capabilities},
		},
	})
	return config
}

func (s *starter) makeCheckpoints(ctx context.Context, dir string) error {
	s.spec.Progress("starting gVisor to take its checkpoint, which takes a few seconds, once")
	if err := errors.Join(driver.NeedRoom(dir, driver.SystemMemory), writePublic(filepath.Join(dir, traceFile), []byte(traceConfig))); err != nil {
		return err
	}
	other := make(chan error)
	go func() { other <- s.makeCheckpoint(ctx, dir, withData) }()
	err := s.makeCheckpoint(ctx, dir, lean)
	return cmp.Or(err, <-other)
}

// makeCheckpoint starts a template, rehearses it and saves it in dir.
func (s *starter) makeCheckpoint(ctx context.Context, dir string, o outfit) error {
	ctx, cancel := context.WithTimeout(ctx, driver.TemplateTimeout)
	defer cancel()
	// The jail's user may not be ours.
	out, config := filepath.Join(dir, string(o)+"out"), filepath.Join(dir, string(o)+configFile)
	if err := errors.Join(os.Mkdir(out, 0o700), os.Chmod(out, 0o777), writePublic(config, s.bundleConfig(o))); err != nil {
		return err
	}
	disk, err := newDisk(s.env.Scratch)
	defer os.Remove(disk)
	if err != nil {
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

	spec := s.jailSpec(config, disk)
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
	except := []rehearse.Kind{rehearse.JavaScript}
	if o == lean {
		except = append(except, rehearse.DataFrames, rehearse.Plots)
	}
	if err = rehearse.Template(ctx, host, except...); err == nil {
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
		err = errors.Join(err, os.Rename(filepath.Join(out, name), filepath.Join(dir, string(o)+name)))
	}
	return errors.Join(err, os.RemoveAll(out))
}

func writePublic(path string, content []byte) error {
	return errors.Join(os.WriteFile(path, content, 0o600), os.Chmod(path, 0o644))
}
