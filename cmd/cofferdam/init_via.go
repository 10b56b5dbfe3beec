//go:build linux && (amd64 || arm64)

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"cofferdam/internal/assemble/doctor"
	"cofferdam/internal/host/config"
)

// via reads --via, and in Cofferdam's own image finds the engine without it. A VM is
// never guessed, since the client may be in it too, as an editor's remote half is.
func (c *initCommand) via(host fs.FS) (kind, name string, _ error) {
	kind, name, _ = strings.Cut(c.Via, "=")
	switch {
	case c.Via != "":
		if !slices.Contains([]string{"docker", "podman", "lima", "wsl"}, kind) || strings.HasPrefix(name, "-") {
			return "", "", fmt.Errorf("--via: %q is unknown; use docker, podman, lima or wsl, with =NAME for another image, instance or distribution", c.Via)
		}
	case !doctor.InOwnImage(host):
	case exists(host, "run/.containerenv"):
		kind = "podman"
	case exists(host, ".dockerenv"):
		kind = "docker"
	default:
		return "", "", errors.New("cannot tell which engine runs this container; add --via docker or --via podman")
	}
	if c.Seccomp+c.AppArmor != "" && kind != "docker" && kind != "podman" {
		return "", "", errors.New("--seccomp and --apparmor are only for a container; leave them out")
	}
	return kind, name, nil
}

// folderFlags are the flags of serve for the folders that init was given, which must be here.
func (c *initCommand) folderFlags(settings *config.Config, kind string) (flags []string, _ error) {
	missing, readOnly := "name one that exists", "make it writable, or leave out --write"
	switch kind {
	case "lima":
		missing, readOnly = "add it to the instance's mounts with `limactl edit`", "give its mount `writable: true` with `limactl edit`"
	case "wsl":
		missing += "; from Windows, start this with `wsl --exec`, or a shell drops the backslashes"
	}
	add := func(flag string, dirs []string) error {
		for _, dir := range dirs {
			if info, err := os.Stat(dir); err != nil || !info.IsDir() {
				return fmt.Errorf("there is no folder %s here; %s", dir, missing)
			}
			if flag == "--write" && unix.Access(dir, unix.W_OK) != nil {
				return fmt.Errorf("the folder %s cannot be changed from here; %s", dir, readOnly)
			}
			flags = append(flags, flag+"="+dir)
		}
		return nil
	}
	var err error
	if len(c.Write) > 0 {
		err = add("--write", settings.Write)
	}
	if len(c.Dirs) > 0 {
		err = errors.Join(err, add("--root", settings.Roots))
	}
	return flags, err
}
