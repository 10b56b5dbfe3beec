package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"cofferdam/internal/box/cgroup"
	"cofferdam/internal/box/image"
	"cofferdam/internal/host/config"
	"cofferdam/internal/wire"
	"cofferdam/vmpool"
)

func checkCgroups(r *Report) {
	version, err := cgroup.Probe()
	if err != nil {
		err = fmt.Errorf("boxes are capped by rlimits, which are looser: %w", err)
	}
	r.judge("cgroups", err, Warn, "each box is capped by a cgroup ("+version+")")
}

// checkDrivers warns of each driver that was passed over, and fails if none works.
func checkDrivers(ctx context.Context, r *Report, driver, cache string) {
	tried := vmpool.Probe(ctx, driver, cache)
	passedOver, last := tried[:len(tried)-1], tried[len(tried)-1]
	for _, probe := range passedOver {
		r.add(probe.Driver, Warn, "%v", probe.Err)
	}
	r.judge(last.Driver, last.Err, Fail, "this driver will be used")
	if last.Err == nil {
		r.Isolation = last.Driver
	}
}

// checkImages reports whether the image that calls get by default is ready.
func checkImages(ctx context.Context, r *Report, settings *config.Config) (built bool) {
	store := image.NewStore(settings.Places.Cache)
	seen := map[string]bool{}
	for i, profile := range settings.AllProfiles() {
		info := store.Describe(ctx, profile.Image)
		if seen[info.Name] {
			continue
		}
		seen[info.Name] = true
		switch {
		case info.Problem == nil:
			built = built || i == 0
			r.add("image", OK, "%s, built on %s", info.Name, info.Built.Format(time.DateOnly))
		case !info.Buildable:
			r.add("image", Fail, "%v", info.Problem)
		default:
			if err := store.CanBuild(); err != nil {
				r.add("image", Fail, "%v, and cannot be built: %v", info.Problem, err)
			} else {
				r.add("image", Warn, "%v; a first call will wait minutes for it, so run `cofferdam image build` now", info.Problem)
			}
		}
	}
	return built
}

// tryBox runs a line of bash in a real box.
func tryBox(ctx context.Context, settings vmpool.Config) error {
	if _, err := vmpool.Prepare(ctx, settings); err != nil {
		return err
	}
	pool, err := vmpool.New(settings)
	if err != nil {
		return err
	}
	var said strings.Builder
	report, err := pool.Run(ctx, vmpool.Request{Timeout: time.Minute, Call: wire.Call{
		Job:    wire.Job{Run: &wire.Run{Language: wire.Bash, Code: "echo $((6 * 7))"}},
		Stdout: &said, Stderr: &said, MaxOutput: 1 << 10,
	}})
	if err == nil && said.String() != "42\n" {
		err = fmt.Errorf("a box gave the wrong answer (%q %q); run `cofferdam image build --force`", said.String(), report.Result.Failure)
	}
	return errors.Join(err, pool.Close(ctx))
}
