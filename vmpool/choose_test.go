package vmpool

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/image"
	"cofferdam/internal/box/process"
)

// A muteDriver passes every check but for its boxes, as a debug Firecracker does.
type muteDriver struct{ *fakeSupplier }

func (d muteDriver) Prepare(context.Context, driver.Spec) (driver.Starter, error) {
	d.openStarters++
	return fakeStarter{fakeSupplier: d.fakeSupplier}, nil
}

func TestAutoCommitsOnlyToADriverWhoseBoxAnswers(t *testing.T) {
	env := realEnv(t, guestBinary(t))
	var log strings.Builder
	env.Log = slog.New(slog.NewTextHandler(&log, nil))
	store := image.NewStore(env.Cache)
	defer store.Close()
	findSpec := func() (driver.Spec, error) {
		img, err := store.Ensure(t.Context(), "", func(string) {})
		return driver.Spec{Image: img, Memory: usualShape.Memory, Disk: usualShape.Disk, Progress: func(string) {}}, err
	}
	f := &fakeSupplier{startErr: errBroken}
	mute := driverMaker{name: "mute", make: func(context.Context, driver.Env) (driver.Driver, error) { return muteDriver{f}, nil }}
	absent := driverMaker{name: "absent", make: func(context.Context, driver.Env) (driver.Driver, error) { return nil, errBroken }}
	sound := driverMaker{name: "sound", make: process.New}

	got, s, err := strongest(t.Context(), []driverMaker{absent, mute, sound, mute}, env, findSpec)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if got.isolation != "sound" || f.starts != 1 || f.openStarters != 0 || !strings.Contains(log.String(), `WARN msg="passed over a driver whose box did not answer" driver=mute`) {
		t.Errorf("chose %s after %d starts, and logged:\n%s", got.isolation, f.starts, &log)
	}
	if got, _, err := strongest(t.Context(), []driverMaker{mute, absent}, env, findSpec); got.driver != nil || !errors.Is(err, errBroken) {
		t.Errorf("with none that works: %+v, %v", got, err)
	}
}

func TestNewRefusesANamedDriverThatCannotRun(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for name, want := range map[string]string{driverEmulated: "QEMU is not installed", "typo": "there is no driver", driverAuto: "<nil>"} {
		p, err := New(Config{Driver: name, Cache: t.TempDir(), GuestBinary: "guest", Default: usualShape, Log: slog.New(slog.DiscardHandler)})
		if err == nil {
			err = p.Close(t.Context())
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", name, err, want)
		}
	}
}
