package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"cofferdam/internal/box/image"
	"cofferdam/internal/host/config"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/telemetry"
	"cofferdam/vmpool"
)

const guestName = "cofferdam-guest"

func (a *App) startPool() error {
	boxes, err := PoolConfig(a.started, a.options.Log)
	if err != nil {
		return err
	}
	boxes.GuestBinary = cmp.Or(a.options.GuestBinary, boxes.GuestBinary)
	if _, err := os.Stat(boxes.GuestBinary); err != nil {
		return fmt.Errorf("%s is neither beside this program, in %s, nor on PATH; `make install` and the packages provide it",
			guestName, filepath.Dir(boxes.GuestBinary))
	}
	boxes.Progress = func(step string) { a.options.Log.Info("preparing boxes", "step", step) }
	if a.Pool, err = vmpool.New(boxes); err != nil {
		return err
	}
	a.atClose(func() error {
		// The transport has drained already, so whatever still runs is abandoned.
		now, cancel := context.WithCancel(context.Background())
		cancel()
		return a.Pool.Close(now)
	})
	return a.fits(a.started)
}

// PoolConfig is how a server on these settings makes its boxes. It takes the
// cofferdam-guest beside this program, or else the one on PATH.
func PoolConfig(settings *config.Config, log *slog.Logger) (vmpool.Config, error) {
	self, err := os.Executable()
	if err != nil {
		return vmpool.Config{}, fmt.Errorf("cannot find this program, and so %s: %w", guestName, err)
	}
	guest := filepath.Join(filepath.Dir(self), guestName)
	if _, err := os.Stat(guest); err != nil {
		if found, err := exec.LookPath(guestName); err == nil {
			guest = found
		}
	}
	boxes := vmpool.Config{
		Driver: settings.Driver, FirecrackerSnapshots: settings.FirecrackerSnapshots, MaxRunning: settings.MaxRunning,
		Cache: settings.Places.Cache, GuestBinary: guest, Log: log, Default: shapeOf(settings.AllProfiles()[0]),
		Sessions: slices.ContainsFunc(settings.AllProfiles(), func(p policy.Profile) bool { return p.Sessions > 0 }),
	}
	boxes.Registries = Registries(settings)
	if settings.Pool != nil {
		boxes.Size = cmp.Or(*settings.Pool, vmpool.NoWarmBoxes)
	}
	return boxes, nil
}

// Registries are those of the config's top level, for building images.
func Registries(settings *config.Config) image.Registries {
	top := settings.AllProfiles()[0]
	return image.Registries{Network: settings.Network(), Mirror: top.Mirror, Secrets: top.Secrets}
}

func shapeOf(p policy.Profile) vmpool.Shape {
	return vmpool.Shape{Image: p.Image, Memory: int64(p.Memory), Disk: int64(p.Limits.Disk)}
}

// fits checks that this host can make a box for every profile.
func (a *App) fits(settings *config.Config) error {
	var errs []error
	for _, profile := range settings.AllProfiles() {
		if err := a.Pool.Fits(shapeOf(profile)); err != nil {
			errs = append(errs, fmt.Errorf("profile %s: %w", profile.Name, err))
		}
	}
	return errors.Join(errs...)
}

func (a *App) poolState() telemetry.PoolState {
	status := a.Pool.Status()
	return telemetry.PoolState{Ready: status.Ready, Warm: status.Warm, Running: status.Running, Queued: status.Queued, BootFailures: status.BootFailures}
}

// describeImage reads the manifest each time, since an image can be built anew
// under a running server.
func (a *App) describeImage(name string) image.Info {
	store := image.NewStore(a.started.Places.Cache)
	defer store.Close()
	return store.Describe(context.Background(), name)
}

// readyImage describes an image as its boxes will have it.
func (a *App) readyImage(ctx context.Context, name string, progress image.Progress) (image.Info, error) {
	store := image.NewStore(a.started.Places.Cache)
	defer store.Close()
	store.Registries = Registries(a.started)
	_, err := store.Ensure(ctx, name, progress)
	return store.Describe(ctx, name), err
}
