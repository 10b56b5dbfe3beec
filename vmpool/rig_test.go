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
	"cofferdam/internal/box/image"
)

// buildProgram builds a static program as `make build` does the guest's, so
// that an unchanged agent finds its snapshot.
func buildProgram(t *testing.T, pkg, to string) string {
	t.Helper()
	build := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-buildvcs=false", "-ldflags", "-s -w", "-o", to, "cofferdam/"+pkg)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build %s: %v\n%s", pkg, err, out)
	}
	return to
}

func guestBinary(t *testing.T) string {
	t.Helper()
	if dir := os.Getenv("COFFERDAM_TEST_BIN"); dir != "" {
		return filepath.Join(dir, "cofferdam-guest")
	}
	return buildProgram(t, "cmd/cofferdam-guest", filepath.Join(t.TempDir(), "cofferdam-guest"))
}

// ownFolder is in the user's cache, which holds the image, rather than in /tmp,
// which may be mounted so that no jailer can work there.
func ownFolder(t *testing.T) (cache, folder string) {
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

func realEnv(t *testing.T, guest string) driverEnv {
	t.Helper()
	env := driverEnv{guestBinary: guest, log: slog.New(slog.NewTextHandler(t.Output(), nil))}
	env.cache, env.scratch = ownFolder(t)
	env.cgroups = cgroup.Open(env.log)
	t.Cleanup(env.cgroups.Close)
	return env
}

// A rig is one real driver, prepared, and a pool that starts a box for each call.
type rig struct {
	*Pool
	env     driverEnv
	starter starter
}

// openWorkshop is a workshop whose parts belong to the test.
type openWorkshop struct{ *workshop }

func (openWorkshop) close() {}

func newRig(t *testing.T, env driverEnv, d driver) *rig {
	t.Helper()
	config := Config{Cache: env.cache, Default: usualShape, Size: NoWarmBoxes, Log: env.log}
	w := openWorkshop{&workshop{config: config, driver: d, isolation: t.Name(), images: image.NewStore(env.cache)}}
	t.Cleanup(func() { _ = w.images.Close() })
	s, _, err := w.prepare(t.Context(), usualShape, false, func(step string) { t.Log(step) })
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{Pool: newPool(config, w, thisHost()), env: env, starter: s}
	t.Cleanup(func() {
		if err := cmp.Or(r.Close(context.Background()), s.Close()); err != nil {
			t.Error(err)
		}
	})
	return r
}

// standIn returns the Firecracker driver on the stand-in, which is built once
// into programs. A server that is not root has no jailer, so nor has the test.
func standIn(t *testing.T, env driverEnv, programs string, withJailer bool) *firecrackerDriver {
	t.Helper()
	d := &firecrackerDriver{env: env, binary: filepath.Join(programs, "firecracker"), needs: vmmNeeds{readOnly: map[string]string{}}}
	if _, err := os.Stat(d.binary); err != nil {
		buildProgram(t, "fixtures/firecracker", d.binary)
		for _, name := range []string{"jailer", "firecracker-debug"} {
			if err := os.Link(d.binary, filepath.Join(programs, name)); err != nil {
				t.Fatal(err)
			}
		}
	}
	// Its snapshots are of no use to anyone else.
	_, d.env.cache = ownFolder(t)
	d.needs.readOnly["usr"] = "/usr"
	if withJailer && os.Geteuid() == 0 {
		d.jailer = filepath.Join(programs, "jailer")
		d.needs.readOnly["lib"], d.needs.readOnly["lib64"] = "/lib", "/lib64"
	}
	if found, _ := filepath.Glob("../../shared/firecracker/*.yaml"); len(found) > 0 {
		d.needs.readOnly["api.yaml"], _ = filepath.Abs(found[0])
	} else {
		t.Log("Firecracker's API description is not beside the checkout, so only the order of requests is checked")
	}
	return d
}
