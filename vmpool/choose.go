package vmpool

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"

	"cofferdam/internal/box/cgroup"
)

// The names of the drivers, which are also what results say of their isolation.
const (
	driverAuto        = "auto"
	driverFirecracker = "firecracker"
	driverKVM         = "qemu"
	driverEmulated    = "qemu-emulated"
	driverProcess     = "process"
)

// A driverEnv is what every driver is given.
type driverEnv struct {
	cache       string
	guestBinary string
	// scratch is this server's own folder, for the files of single boxes.
	scratch string
	cgroups *cgroup.Tree
	log     *slog.Logger

	firecrackerSnapshots bool
}

type driverMaker struct {
	name string
	make func(context.Context, driverEnv) (driver, error)
}

// vmDrivers are the ones that "auto" may take, the strongest first. Each maker
// fails, with the cure, if its driver cannot work on this host.
func vmDrivers() []driverMaker {
	return []driverMaker{
		{driverFirecracker, newFirecracker},
		{driverKVM, newKVM},
		{driverEmulated, newEmulated},
	}
}

// chooseDriver returns the named driver or fails: it never takes a weaker one
// in its place.
func chooseDriver(ctx context.Context, name string, env driverEnv) (d driver, isolation string, err error) {
	if runtime.GOARCH != "amd64" {
		return nil, "", fmt.Errorf("the guest image is for x86-64, and this host is %s", runtime.GOARCH)
	}
	if name == driverAuto || name == "" {
		return strongestDriver(ctx, env)
	}
	for _, maker := range append(vmDrivers(), driverMaker{driverProcess, newProcessDriver}) {
		if maker.name == name {
			if d, err = maker.make(ctx, env); err != nil {
				return nil, "", fmt.Errorf("the %s driver cannot run here: %w", name, err)
			}
			return d, name, nil
		}
	}
	return nil, "", fmt.Errorf("there is no driver %q; use auto, firecracker, qemu, qemu-emulated or process", name)
}

func strongestDriver(ctx context.Context, env driverEnv) (driver, string, error) {
	var reasons []string
	for _, maker := range vmDrivers() {
		d, err := maker.make(ctx, env)
		if err == nil {
			env.log.Info("chose the strongest driver that works", "driver", maker.name)
			return d, maker.name, nil
		}
		env.log.Info("passed over a driver", "driver", maker.name, "why", err)
		reasons = append(reasons, maker.name+": "+err.Error())
	}
	return nil, "", errors.New("no VM driver can run here. " + strings.Join(reasons, ". "))
}
