//go:build bench

package bench

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"cofferdam/internal/base/units"
	"cofferdam/internal/dev/harness"
	"cofferdam/internal/host/config"
	"cofferdam/internal/wire"
	"cofferdam/vmpool"
)

// packPackages makes 400 MB of packages, in 20,000 files, as an environment in dir.
func packPackages(t *testing.T, dir string) string {
	tree, packed := t.TempDir(), filepath.Join(dir, "environment")
	content := make([]byte, 20_000)
	for i := range 20_000 {
		folder := filepath.Join(tree, "packages", fmt.Sprint(i/20))
		rand.Read(content)
		if err := errors.Join(os.MkdirAll(folder, 0o755), os.WriteFile(filepath.Join(folder, fmt.Sprint(i%20)), content, 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	must(exec.Command("mkfs.erofs", "-x-1", "-Eforce-inode-extended,noinline_data", "--force-uid=1000", "--force-gid=1000", packed, tree).Output())
	if err := os.Chmod(packed, 0o444); err != nil {
		t.Fatal(err)
	}
	return packed
}

// environment compares a session's first call with and without one. It goes to the
// pool itself, so that no installer is timed.
func (b *bench) environment(t *testing.T) {
	cache := must(config.Locate("", os.Getenv("COFFERDAM_CACHE"))).Cache
	dir := must(os.MkdirTemp(cache, "bench"))
	defer os.RemoveAll(dir)
	packed := packPackages(t, dir)
	pool := must(vmpool.New(vmpool.Config{
		Driver: b.driver, Cache: cache, GuestBinary: harness.Binary(t) + "-guest", Size: vmpool.NoWarmBoxes,
		Default: vmpool.Shape{Memory: 512 * units.MiB, Disk: 256 * units.MiB}, Log: slog.New(slog.DiscardHandler),
	}))
	defer pool.Close(context.Background())
	self := subject{Server: &harness.Server{PID: os.Getpid()}}

	measure := func(environment, want string, times, sizes *series) {
		var out strings.Builder
		req := vmpool.Request{Timeout: time.Minute, Call: wire.Call{Stdout: &out, MaxOutput: units.KiB, Job: wire.Job{
			Run: &wire.Run{Language: wire.Bash, Code: "[ -s node_modules/999/19 ] && echo there || echo missing"},
		}}}
		lease := must(pool.Hold(t.Context(), req))
		req.Environment, req.Mounts = environment, []wire.Mount{{From: "packages", To: "node_modules"}}
		times.time(func() { must(lease.Do(t.Context(), req)) })
		if *sizes = append(*sizes, ownMemory(self.boxes()[0])); out.String() != want {
			t.Fatalf("got %q", &out)
		}
		lease.Release()
		harness.Eventually(t, "the box has gone", func() bool { return len(self.boxes()) == 0 })
	}
	var timeWith, timeWithout, sizeWith, sizeWithout series
	for range *rounds {
		measure("", "missing\n", &timeWithout, &sizeWithout)
		measure(packed, "there\n", &timeWith, &sizeWith)
	}
	b.amount("time added by mounting 400 MB of dependencies", max(0, timeWith.median()-timeWithout.median()), "ms", limits{b.driver: 300})
	b.amount("memory added by it", max(0, sizeWith.median()-sizeWithout.median()), "MB", limits{b.driver: 20})
}
