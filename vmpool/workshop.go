package vmpool

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"cofferdam/internal/base/dirlock"
	"cofferdam/internal/base/units"
	"cofferdam/internal/box/cgroup"
	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/image"
	"cofferdam/internal/box/logonly"
	"cofferdam/internal/box/rehearse"
	"cofferdam/internal/wire"
)

// A supplier is all that a pool knows of the host. It is safe for concurrent use.
type supplier interface {
	// prepare finds or builds a shape's image, and has the driver prepare it.
	prepare(ctx context.Context, shape Shape, suspect bool, progress func(step string)) (s driver.Starter, isolation string, err error)
	connect(driver.Box) agent
	// checkSpace returns an error if the disk that boxes use is full.
	checkSpace() error
	// freeSpace is how many bytes of that disk they may take.
	freeSpace() int64
	// close follows the end of all boxes and starters. It may be called again.
	close()
}

// An agent is the program in a box, as wire.Host shows it.
type agent interface {
	Wake(context.Context) error
	rehearse(context.Context, rehearse.Kind) error
	Do(context.Context, wire.Call) (wire.Result, error)
	Dead() <-chan struct{}
	Close()
}

type wireAgent struct{ *wire.Host }

func (a wireAgent) rehearse(ctx context.Context, kind rehearse.Kind) error {
	return rehearse.Run(ctx, a.Host, kind)
}

// Prepare builds the default shape's image and snapshot, unless they are
// current, and returns the name of the driver that they are for.
func Prepare(ctx context.Context, config Config) (isolation string, err error) {
	if err := config.check(); err != nil {
		return "", err
	}
	progress := config.Progress
	if progress == nil {
		progress = func(string) {}
	}
	w := newWorkshop(config)
	defer w.close()
	s, isolation, err := w.prepare(ctx, config.Default, false, progress)
	if err != nil {
		return "", logonly.Reveal(errors.Join(w.checkSpace(), err))
	}
	return isolation, s.Close()
}

// A workshop is the real supplier. It opens each of its parts when it first can,
// so a server recovers once its operator has mended the host.
type workshop struct {
	config Config

	// busy is a lock that can be given up on. It guards the rest.
	busy    chan struct{}
	scratch *os.File
	env     driver.Env
	images  *image.Store
	chosen
}

func newWorkshop(config Config) *workshop {
	return &workshop{config: config, busy: make(chan struct{}, 1)}
}

// open returns the drivers that the config allows.
func (w *workshop) open() ([]driverMaker, error) {
	if w.scratch == nil {
		cache, err := filepath.Abs(w.config.Cache)
		if err == nil {
			w.scratch, err = claimScratch(cache)
		}
		if err != nil {
			return nil, fmt.Errorf("%w; give --cache a folder that this user can write", err)
		}
		w.images = image.NewStore(cache)
		w.images.Registries = w.config.Registries
		w.env = driver.Env{
			Cache: cache, GuestBinary: w.config.GuestBinary, Log: w.config.Log, Scratch: w.scratch.Name(),
			Cgroups: cgroup.Open(w.config.Log), FirecrackerSnapshots: w.config.FirecrackerSnapshots, Sessions: w.config.Sessions,
		}
	}
	return candidates(w.config.Driver)
}

// openNamed chooses the driver that the config names.
func (w *workshop) openNamed(ctx context.Context) error {
	allowed, err := w.open()
	if err == nil {
		w.isolation = allowed[0].name
		w.driver, err = allowed[0].open(ctx, w.env)
	}
	return err
}

func (w *workshop) prepare(ctx context.Context, shape Shape, suspect bool, progress func(string)) (driver.Starter, string, error) {
	findSpec := sync.OnceValues(func() (driver.Spec, error) {
		find := w.images.Ensure
		if suspect {
			find = w.images.Verify
		}
		img, err := find(ctx, shape.Image, progress)
		return driver.Spec{Image: img, Memory: shape.Memory, Disk: shape.Disk, Suspect: suspect, Progress: progress}, err
	})
	s, err := w.choose(ctx, findSpec)
	if err != nil {
		return nil, "", err
	}
	if s == nil {
		spec, err := findSpec()
		if err == nil {
			s, err = prepareWith(ctx, w.driver, spec)
		}
		if err != nil {
			return nil, "", err
		}
	}
	return s, w.isolation, nil
}

// choose settles the driver, if that is still to do. Choosing among several
// takes a starter, which it then returns.
func (w *workshop) choose(ctx context.Context, findSpec func() (driver.Spec, error)) (s driver.Starter, err error) {
	select {
	case w.busy <- struct{}{}:
		defer func() { <-w.busy }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if w.driver != nil {
		return nil, nil
	}
	if !isAuto(w.config.Driver) {
		return nil, w.openNamed(ctx)
	}
	allowed, err := w.open()
	if err == nil {
		w.chosen, s, err = strongest(ctx, allowed, w.env, findSpec)
	}
	return s, err
}

func (w *workshop) connect(b driver.Box) agent { return connect(b) }

func connect(b driver.Box) agent { return wireAgent{wire.NewHost(b.Stream())} }

// A disk with less than lowSpace free counts as full: a writer that ran out of
// room has usually cleaned up a little since.
const lowSpace = 32 * units.MiB

func (w *workshop) freeSpace() int64 { return freeSpace(w.config.Cache) }

func (w *workshop) checkSpace() error {
	if w.freeSpace() > 0 {
		return nil
	}
	return fmt.Errorf("the server's disk is full (%w): free some space under %s, for one with `cofferdam image prune`, or move it with --cache",
		unix.ENOSPC, w.config.Cache)
}

func (w *workshop) close() {
	if w.scratch == nil {
		return
	}
	w.env.Cgroups.Close()
	if err := errors.Join(w.images.Close(), os.RemoveAll(w.scratch.Name()), w.scratch.Close()); err != nil {
		w.config.Log.Warn("the next start will have to finish cleaning up", "error", err)
	}
	w.scratch, w.driver = nil, nil
}

// claimScratch makes this server's folder for the files of its boxes, and
// removes those of servers that have died.
func claimScratch(cache string) (*os.File, error) {
	parent := filepath.Join(cache, "run")
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(parent)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		dir := filepath.Join(parent, entry.Name())
		// What cannot be removed now is tried again at the next start.
		dirlock.IfAbandoned(dir, func() { _ = os.RemoveAll(dir) })
	}
	return dirlock.Claim(filepath.Join(parent, strings.ToLower(rand.Text()[:10])))
}
