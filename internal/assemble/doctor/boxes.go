package doctor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"cofferdam/internal/base/tail"
	"cofferdam/internal/box/cgroup"
	"cofferdam/internal/box/image"
	"cofferdam/internal/host/config"
	"cofferdam/internal/wire"
	"cofferdam/vmpool"
)

func checkCgroups(r *Diagnosis) {
	version, err := cgroup.Probe()
	if err != nil {
		err = fmt.Errorf("boxes are capped by rlimits, which are looser: %w", err)
	}
	r.judge("cgroups", err, Warn, "each box is capped by a cgroup ("+version+")")
}

// checkDrivers warns of each driver that was passed over, and fails if none works.
func checkDrivers(ctx context.Context, r *Diagnosis, driver, cache string) {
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
func checkImages(ctx context.Context, r *Diagnosis, settings *config.Config) (built bool) {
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

// checkBox has the last word on the driver: "auto" passes over one whose box
// does not answer.
func checkBox(ctx context.Context, r *Diagnosis, settings vmpool.Config) {
	// Only the log has what a failing VMM said.
	log := &tail.Buffer{Size: 4 << 10}
	settings.Log = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn}))
	isolation, err := tryBox(ctx, settings)
	logged := strings.TrimSpace(log.String())
	switch {
	case err != nil:
		r.add("trial", Fail, "%s", strings.TrimSpace(err.Error()+"\n"+logged))
	case isolation != r.Isolation:
		r.add("trial", Warn, "no box of %s answered, so %s will be used in its place:\n%s", r.Isolation, isolation, logged)
		r.Isolation = isolation
	default:
		r.add("trial", OK, "a box started and answered")
	}
}

// tryBox runs a line of bash in a real box.
func tryBox(ctx context.Context, settings vmpool.Config) (isolation string, err error) {
	pool, err := vmpool.New(settings)
	if err != nil {
		return "", err
	}
	var said strings.Builder
	report, err := pool.Run(ctx, vmpool.Request{Timeout: time.Minute, Call: wire.Call{
		Job:    wire.Job{Run: &wire.Run{Language: wire.Bash, Code: "echo $((6 * 7))"}},
		Stdout: &said, Stderr: &said, MaxOutput: 1 << 10,
	}})
	if err == nil && said.String() != "42\n" {
		err = fmt.Errorf("a box gave the wrong answer (%q %q); run `cofferdam image build --force`", said.String(), report.Result.Failure)
	}
	return report.Isolation, errors.Join(err, pool.Close(ctx))
}
