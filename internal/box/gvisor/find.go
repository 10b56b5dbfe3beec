package gvisor

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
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

var (
	//go:embed runsc/main.go
	mainSource string
	//go:embed runsc/runsc.mod
	moduleSource string
	//go:embed runsc/runsc.sum
	sumsSource string
)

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

// Build compiles our own runsc. Go checks what it downloads against the pinned sums.
func Build(ctx context.Context, to, architecture string) error {
	compiler, err := findGo()
	if err != nil {
		return err
	}
	if to, err = filepath.Abs(to); err != nil {
		return err
	}
	module, err := os.MkdirTemp("", Program)
	if err != nil {
		return err
	}
	defer os.RemoveAll(module)
	for name, source := range map[string]string{"main.go": mainSource, "go.mod": moduleSource, "go.sum": sumsSource} {
		if err := os.WriteFile(filepath.Join(module, name), []byte(source), 0o600); err != nil {
			return err
		}
	}
	build := exec.CommandContext(ctx, compiler, "build", "-mod=readonly", "-trimpath", "-buildvcs=false", "-o", to,
		"-ldflags", "-s -w -X gvisor.dev/gvisor/runsc/version.version=release-"+pinned()+".0", "main.go")
	build.Dir, build.Env = module, append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+architecture, "GOWORK=off")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w: %s", Program, err, bytes.TrimSpace(out))
	}
	// The jail's user may not be ours.
	return os.Chmod(to, 0o755)
}

func findGo() (string, error) {
	for _, name := range []string{"go", "/usr/local/go/bin/go"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New(Program + " is not beside cofferdam-guest, and there is no Go to build it with; install a package, or run `make runsc` before `make install`")
}

// Shipped returns our own runsc. A package has it; otherwise it is built, once, into
// a cache where snapshots do not push it out.
func Shipped(ctx context.Context, env driver.Env, progress func(step string)) (string, error) {
	beside := filepath.Join(filepath.Dir(env.GuestBinary), Program)
	if _, err := os.Stat(beside); err == nil {
		return beside, nil
	}
	built, err := snapshot.Open(ctx, filepath.Join(env.Cache, "gvisor"), snapshot.Recipe{
		Key:     []string{mainSource, moduleSource, sumsSource},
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
