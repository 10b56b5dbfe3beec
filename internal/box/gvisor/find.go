package gvisor

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"time"

	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/snapshot"
)

// Program is the name of our own runsc, beside cofferdam-guest.
const Program = "cofferdam-runsc"

const dayLayout = "20060102"

// pinned is the day of our own gVisor, from its module's version.
func pinned() string {
	return regexp.MustCompile(`gvisor.dev/gvisor v[\d.]+-(\d{8})`).FindStringSubmatch(moduleSource)[1]
}

// Find says which gVisor the driver tries first, and the day of its release. The
// path is that of a runsc on PATH which is newer than our own, and otherwise empty.
func Find(ctx context.Context) (path string, released time.Time) {
	ours, _ := time.Parse(dayLayout, pinned())
	path, err := exec.LookPath("runsc")
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return "", ours
	}
	// Such as "runsc version release-20250512.0", or Debian's "0.0~20240729.0".
	said, _ := exec.CommandContext(ctx, path, "--version").Output()
	released, err = time.Parse(dayLayout, string(regexp.MustCompile(`20\d{6}`).Find(said)))
	if err != nil || !released.After(ours) {
		return "", ours
	}
	return path, released
}

// Shipped returns our own runsc. A package has it; otherwise it is built, once, into
// a cache where snapshots do not push it out.
func Shipped(ctx context.Context, env driver.Env, progress func(step string)) (string, error) {
	beside := filepath.Join(filepath.Dir(env.GuestBinary), Program)
	if _, err := os.Stat(beside); err == nil {
		return beside, nil
	}
	built, err := snapshot.Open(ctx, filepath.Join(env.Cache, "gvisor"), snapshot.Recipe{
		Key:     append(thawEdits(), mainSource, moduleSource, sumsSource),
		Waiting: func() { progress("waiting for another process to build gVisor") },
		Build: func(dir string) error {
			progress("building gVisor, which takes a few minutes, once")
			return Build(ctx, filepath.Join(dir, Program), runtime.GOARCH)
		},
	})
	if err != nil {
		return "", err
	}
	return built.Path(Program), built.Close()
}
