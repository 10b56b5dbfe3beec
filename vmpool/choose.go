package vmpool

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/firecracker"
	"cofferdam/internal/box/gvisor"
	"cofferdam/internal/box/logonly"
	"cofferdam/internal/box/process"
	"cofferdam/internal/box/qemu"
)

// The names of the drivers, which are also what results say of their isolation.
const (
	driverAuto        = "auto"
	driverFirecracker = "firecracker"
	driverKVM         = "qemu"
	driverEmulated    = "qemu-emulated"
	driverGVisor      = "gvisor"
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
		{driverGVisor, gvisor.New, false},
		{driverProcess, process.New, false},
	}
}

// candidates returns the drivers that a name allows, which is never a weaker
// one in place of the one named.
func candidates(name string) (allowed []driverMaker, err error) {
	names := []string{driverAuto}
	for _, maker := range drivers() {
		if maker.name == name || maker.vm && isAuto(name) {
			allowed = append(allowed, maker)
		}
		names = append(names, maker.name)
	}
	if allowed == nil {
		return nil, fmt.Errorf("there is no driver %q; use one of %s", name, strings.Join(names, ", "))
	}
	return allowed, nil
}

func isAuto(name string) bool { return name == driverAuto || name == "" }

// open makes the driver, which may start a VMM with no guest to try it.
func (m driverMaker) open(ctx context.Context, env driver.Env) (driver.Driver, error) {
	ctx, cancel := context.WithTimeout(ctx, driver.BootTimeout)
	defer cancel()
	d, err := m.make(ctx, env)
	if err != nil {
		return nil, fmt.Errorf("the %s driver cannot run here: %w", m.name, err)
	}
	return d, nil
}

// strongest returns the first driver of which a box answers, and its starter.
// The last is taken untried: nothing is left to prefer, and the pool's own first
// box is then the trial.
func strongest(ctx context.Context, allowed []driverMaker, env driver.Env, findSpec func() (driver.Spec, error)) (chosen, driver.Starter, error) {
	var reasons []error
	for i, maker := range allowed {
		d, err := maker.open(ctx, env)
		if err != nil {
			env.Log.Info("passed over a driver", "why", logonly.Reveal(err))
			reasons = append(reasons, err)
			continue
		}
		spec, err := findSpec()
		if err != nil {
			return chosen{}, nil, err
		}
		s, err := prepareWith(ctx, d, spec)
		if err == nil && i < len(allowed)-1 {
			if err = tryBox(ctx, s); err != nil {
				_ = s.Close()
			}
		}
		if err == nil {
			env.Log.Info("chose the strongest driver that works", "driver", maker.name)
			return chosen{d, maker.name}, s, nil
		}
		if ctx.Err() != nil {
			return chosen{}, nil, err
		}
		env.Log.Warn("passed over a driver whose box did not answer", "driver", maker.name, "why", logonly.Reveal(err))
		reasons = append(reasons, fmt.Errorf("no box of the %s driver answered: %w", maker.name, err))
	}
	return chosen{}, nil, errors.Join(reasons...)
}

// A chosen driver is the pool's for life.
type chosen struct {
	driver    driver.Driver
	isolation string
}

func prepareWith(ctx context.Context, d driver.Driver, spec driver.Spec) (driver.Starter, error) {
	ctx, cancel := context.WithTimeout(ctx, driver.TemplateTimeout)
	defer cancel()
	return d.Prepare(ctx, spec)
}

func tryBox(ctx context.Context, s driver.Starter) error {
	b, err := boot(ctx, s, connect)
	if err == nil {
		b.discard(false)
	}
	return err
}

// A Probed says whether a driver can run on this host, or why not and the cure.
type Probed struct {
	Driver string
	Err    error
}

// Probe tries the drivers that a pool would, in its order, and stops at the
// first that works. It returns at least one. It boots no guest, so "auto" may
// yet pass that one over.
func Probe(ctx context.Context, name, cache string) []Probed {
	scratch, err := claimScratch(cache)
	if err != nil {
		return []Probed{{name, err}}
	}
	defer scratch.Close()
	defer os.RemoveAll(scratch.Name())
	env := driver.Env{Cache: cache, Scratch: scratch.Name(), Log: slog.New(slog.DiscardHandler)}

	allowed, err := candidates(name)
	if err != nil {
		return []Probed{{name, err}}
	}
	var tried []Probed
	for _, maker := range allowed {
		_, err := maker.open(ctx, env)
		if tried = append(tried, Probed{maker.name, logonly.Reveal(err)}); err == nil {
			break
		}
	}
	return tried
}
