package vmpool

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"

	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/firecracker"
	"cofferdam/internal/box/process"
	"cofferdam/internal/box/qemu"
)

// The names of the drivers, which are also what results say of their isolation.
const (
	driverAuto        = "auto"
	driverFirecracker = "firecracker"
	driverKVM         = "qemu"
	driverEmulated    = "qemu-emulated"
	driverProcess     = "process"
)

type driverMaker struct {
	name string
	make func(context.Context, driver.Env) (driver.Driver, error)
	// vm drivers are the ones that "auto" may take.
	vm bool
}

// drivers lists them all, the strongest first. TestDrivers holds each to the
// same suite.
func drivers() []driverMaker {
	return []driverMaker{
		{driverFirecracker, firecracker.New, true},
		{driverKVM, qemu.NewKVM, true},
		{driverEmulated, qemu.NewEmulated, true},
		{driverProcess, process.New, false},
	}
}

// candidates returns the drivers that a name allows, which is never a weaker
// one in place of the one named.
func candidates(name string) (allowed []driverMaker, err error) {
	if runtime.GOARCH != "amd64" {
		return nil, fmt.Errorf("the guest image is for x86-64, and this host is %s", runtime.GOARCH)
	}
	names := []string{driverAuto}
	for _, maker := range drivers() {
		if maker.name == name || maker.vm && (name == driverAuto || name == "") {
			allowed = append(allowed, maker)
		}
		names = append(names, maker.name)
	}
	if allowed == nil {
		return nil, fmt.Errorf("there is no driver %q; use one of %s", name, strings.Join(names, ", "))
	}
	return allowed, nil
}

func chooseDriver(ctx context.Context, name string, env driver.Env) (d driver.Driver, isolation string, err error) {
	allowed, err := candidates(name)
	if err != nil {
		return nil, "", err
	}
	var reasons []string
	for _, maker := range allowed {
		if d, err = maker.make(ctx, env); err == nil {
			return d, maker.name, nil
		}
		if len(allowed) == 1 {
			return nil, "", fmt.Errorf("the %s driver cannot run here: %w", name, err)
		}
		env.Log.Info("passed over a driver", "driver", maker.name, "why", err)
		reasons = append(reasons, maker.name+": "+err.Error())
	}
	return nil, "", errors.New("no VM driver can run here. " + strings.Join(reasons, ". "))
}
