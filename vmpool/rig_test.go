package vmpool

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"cofferdam/internal/box/cgroup"
	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/firecracker"
	"cofferdam/internal/box/image"
	"cofferdam/internal/box/logonly"
)

// buildProgram builds a static program as `make build` does the guest's, so
// that an unchanged agent finds its snapshot.
func buildProgram(t testing.TB, pkg, to string) string {
	t.Helper()
	build := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-buildvcs=false", "-ldflags", "-s -w", "-o", to, "cofferdam/"+pkg)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build %s: %v\n%s", pkg, err, out)
	}
	return to
}

func guestBinary(t testing.TB) string {
	t.Helper()
	if dir := os.Getenv("COFFERDAM_TEST_BIN"); dir != "" {
		return filepath.Join(dir, "cofferdam-guest")
	}
	return buildProgram(t, "cmd/cofferdam-guest", filepath.Join(t.TempDir(), "cofferdam-guest"))
}

// ownFolder is in the user's cache, which holds the image, rather than in /tmp,
// which may be mounted so that no jailer can work there.
func ownFolder(t testing.TB) (cache, folder string) {
	t.Helper()
	userCache, _ := os.UserCacheDir()
	cache = cmp.Or(os.Getenv("COFFERDAM_CACHE"), filepath.Join(userCache, "cofferdam"))
	claim, err := claimScratch(cache)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = os.RemoveAll(claim.Name())
		_ = claim.Close()
	})
	return cache, claim.Name()
}

func realEnv(t testing.TB, guest string) driver.Env {
	t.Helper()
	env := driver.Env{GuestBinary: guest, Log: slog.New(slog.NewTextHandler(t.Output(), nil))}
	env.Cache, env.Scratch = ownFolder(t)
	env.Cgroups = cgroup.Open(env.Log)
	t.Cleanup(env.Cgroups.Close)
	return env
}

// A rig is one real driver, prepared, and a pool that starts a box for each call.
type rig struct {
	*Pool
	env     driver.Env
	starter driver.Starter
}

// openWorkshop is a workshop whose parts belong to the test.
type openWorkshop struct{ *workshop }

func (openWorkshop) close() {}

func newRig(t testing.TB, env driver.Env, d driver.Driver) *rig {
	t.Helper()
	config := Config{Cache: env.Cache, Default: usualShape, Size: NoWarmBoxes, Log: env.Log}
	w := openWorkshop{newWorkshop(config)}
	w.chosen, w.images = chosen{d, t.Name()}, image.NewStore(env.Cache)
	t.Cleanup(func() { _ = w.images.Close() })
	s, _, err := w.prepare(t.Context(), usualShape, false, func(step string) { t.Log(step) })
	if err != nil {
		t.Fatal(logonly.Reveal(err))
	}
	r := &rig{Pool: newPool(config, w, thisHost()), env: env, starter: s}
	t.Cleanup(func() {
		if err := cmp.Or(r.Close(context.Background()), s.Close()); err != nil {
			t.Error(err)
		}
	})
	return r
}

// standIn returns Firecracker's stand-in, which is built once into folder. A
// server that is not root has no jailer, so nor has the test.
func standIn(t *testing.T, folder string, withJailer bool) firecracker.Programs {
	t.Helper()
	p := firecracker.Programs{VMM: filepath.Join(folder, "firecracker"), ReadOnly: map[string]string{"usr": "/usr"}}
	if _, err := os.Stat(p.VMM); err != nil {
		buildProgram(t, "fixtures/firecracker", p.VMM)
		for _, name := range []string{"jailer", "firecracker-debug"} {
			if err := os.Link(p.VMM, filepath.Join(folder, name)); err != nil {
				t.Fatal(err)
			}
		}
	}
	if withJailer && os.Geteuid() == 0 {
		p.Jailer = filepath.Join(folder, "jailer")
		p.ReadOnly["lib"], p.ReadOnly["lib64"] = "/lib", "/lib64"
	}
	// A skipped test is counted and named, where a log line would go unseen.
	if found, _ := filepath.Glob("../../shared/firecracker/*.yaml"); len(found) > 0 {
		p.ReadOnly["api.yaml"], _ = filepath.Abs(found[0])
	} else {
		t.Run("the stand-in validates requests", func(t *testing.T) {
			t.Skip("Firecracker's API description is not beside the checkout, so only the order of requests is checked")
		})
	}
	return p
}
