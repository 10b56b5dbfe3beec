//go:build linux && (amd64 || arm64)

package main

import (
	"context"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"

	"cofferdam/internal/assemble/doctor"
	"cofferdam/internal/box/seccomp"
	"cofferdam/internal/host/config"
)

// filterSelf puts the server under a seccomp filter, since a container runtime's own
// lets no box be made. Each box has a stricter one, and does not start without it.
func filterSelf(settings *config.Config, log *slog.Logger) {
	if program := needsPrivileges(settings); program != "" && !doctor.InOwnImage(os.DirFS("/")) {
		log.Info("the server has no seccomp filter of its own, which would keep this program from gaining privileges", "program", program)
	} else if err := seccomp.LoadEverywhere(seccomp.ForServer()); err != nil {
		log.Warn("the server has no seccomp filter of its own", "error", err)
	}
}

// needsPrivileges names a program that the server runs and that may be setuid, or use
// the kernel's keyring: a secret's command, or bubblewrap as some hosts install it.
func needsPrivileges(settings *config.Config) string {
	for _, profile := range settings.AllProfiles() {
		for _, secret := range profile.Secrets {
			if len(secret.Command) > 0 {
				return secret.Command[0]
			}
		}
		for _, database := range profile.Databases {
			if len(database.Command) > 0 {
				return database.Command[0]
			}
		}
	}
	bwrap, _ := exec.LookPath("bwrap") // the pool says so if it is missing
	if info, err := os.Stat(bwrap); err == nil && info.Mode()&fs.ModeSetuid != 0 {
		return bwrap
	}
	return ""
}

// explainContainer logs what doctor would say of the jail, since a log is all that
// most operators see of a pod that never gets ready.
func explainContainer(ctx context.Context, settings *config.Config, log *slog.Logger) {
	if host := os.DirFS("/"); doctor.InOwnImage(host) {
		if err := doctor.CheckJail(ctx, host, settings.Driver); err != nil && ctx.Err() == nil {
			log.Error("no box can be made in this container", "why", err)
		}
	}
}
