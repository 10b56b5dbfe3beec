//go:build linux && (amd64 || arm64)

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strings"

	"cofferdam/internal/assemble/clients"
	"cofferdam/internal/base/winpath"
)

// An entry turns a command for this host into the client's. Folders are all that are granted.
type entry func(server clients.Launch, folders []string) (clients.Launch, error)

func direct(server clients.Launch, _ []string) (clients.Launch, error) { return server, nil }

func limaEntry(instance string) (entry, error) {
	if instance == "" {
		host, _ := os.Hostname() // an empty one is refused below
		var found bool
		if instance, found = strings.CutPrefix(host, "lima-"); !found {
			return nil, errors.New("this does not look like a Lima VM; run `limactl shell INSTANCE cofferdam init --via lima=INSTANCE`")
		}
	}
	return func(server clients.Launch, _ []string) (clients.Launch, error) {
		return clients.Lima(instance, server), nil
	}, nil
}

func wslEntry(ctx context.Context, distribution string) (entry, error) {
	if distribution = cmp.Or(distribution, os.Getenv("WSL_DISTRO_NAME")); distribution == "" {
		return nil, errors.New("this does not look like WSL; run `wsl --distribution NAME --exec cofferdam init --via wsl=NAME`")
	}
	me, err := user.Current()
	if err != nil {
		return nil, fmt.Errorf("cannot tell which user the server is to run as: %w; set $USER", err)
	}
	return func(server clients.Launch, folders []string) (clients.Launch, error) {
		mounts, err := wslMounts(ctx, distribution, folders)
		return clients.WSL(distribution, me.Username, mounts, server), err
	}, nil
}

// wslMounts finds the distribution's own files, C:, and the drives that folders are on.
func wslMounts(ctx context.Context, distribution string, folders []string) (winpath.Mounts, error) {
	mounts := winpath.Mounts{{Folder: winpath.WSL(distribution), Dir: "/"}}
	add := func(volume string) error {
		if slices.ContainsFunc(mounts, func(m winpath.Mount) bool { return m.Folder.Volume == volume }) {
			return nil
		}
		dir, err := wslpath(ctx, "-u", volume+`\`)
		if err == nil {
			mounts = append(mounts, winpath.Mount{Folder: winpath.Path{Volume: volume}, Dir: strings.TrimSuffix(dir, "/")})
		}
		return err
	}
	_ = add("C:") // it need not be mounted, unless a folder is on it
	for _, folder := range folders {
		if _, err := os.Stat(folder); err != nil {
			continue // the server leaves it out, with a warning
		}
		named, err := wslpath(ctx, "-w", folder)
		if windows, ok := winpath.Parse(named); ok && !windows.InWSL() {
			err = add(windows.Volume)
		}
		if err != nil {
			return nil, err
		}
	}
	return mounts, nil
}

// inWSL replaces each Windows path among folders with this host's.
func inWSL(ctx context.Context, folders []string) (err error) {
	for i, folder := range folders {
		if windows, ok := winpath.Parse(folder); ok {
			if folders[i], err = wslpath(ctx, "-u", windows.String()); err != nil {
				return err
			}
		}
	}
	return nil
}

// wslpath asks WSL's own program, since a distribution may mount the drives anywhere.
func wslpath(ctx context.Context, direction, path string) (string, error) {
	out, err := exec.CommandContext(ctx, "wslpath", direction, path).Output()
	if err != nil {
		return "", fmt.Errorf("wslpath cannot place %s: %w; run this inside WSL, and name a folder on a drive that it has mounted", path, err)
	}
	return strings.TrimSuffix(string(out), "\n"), nil
}
