// Package driver says what a pool needs of a way to make boxes, and holds what
// those ways share. A driver trusts the files in the cache once their digests
// match, and nothing that a box says or does.
package driver

import (
	"context"
	"io"
	"log/slog"

	"cofferdam/internal/box/cgroup"
	"cofferdam/internal/box/image"
	"cofferdam/internal/box/rehearse"
)

// An Env is what every driver is given.
type Env struct {
	Cache       string
	GuestBinary string
	// Scratch is this server's own folder, for the files of single boxes.
	Scratch string
	Cgroups *cgroup.Tree
	Log     *slog.Logger

	FirecrackerSnapshots bool
	// Sessions says that boxes will be frozen.
	Sessions bool
}

// A Driver makes boxes. It is safe for concurrent use. Its constructor is
// quick, and fails, with the cure, if the driver cannot work on this host.
type Driver interface {
	// Prepare does the slow work that all boxes of a spec share, such as making
	// their snapshot, unless a sound copy is cached. The pool calls it again
	// after starts have failed, with spec.Suspect set.
	Prepare(ctx context.Context, spec Spec) (Starter, error)
}

// A Starter starts boxes of one spec.
type Starter interface {
	// Start returns a running box, whose agent may still be booting. ctx bounds
	// the start, not the box's life. After an error nothing is left behind.
	Start(ctx context.Context) (Box, error)
	// WarmUp says what those boxes should do while they wait for a call.
	WarmUp() rehearse.Plan
	// Close lets go of the cached files, so that they may be pruned.
	io.Closer
}

// An Outfitter is a Starter whose boxes are lean, and cheaper than those that have
// the data stack imported.
type Outfitter interface {
	Starter
	StartWithData(ctx context.Context) (Box, error)
}

// A Spec is what boxes to make.
type Spec struct {
	Image image.Image
	// Memory and Disk are what the code may use, in bytes.
	Memory, Disk int64
	// Suspect asks that cached files be checked in full, or made anew.
	Suspect bool
	// Progress is told, in a few words, what slow step is under way.
	Progress func(step string)
}

// A Box is one jailed VM or process. Its methods are safe for concurrent use.
type Box interface {
	// Stream leads to the agent.
	Stream() io.ReadWriteCloser
	// Usage is what the host has seen the box use since it started.
	Usage() cgroup.Usage
	// Hurry(false) lets a box that nobody waits for yield the CPU, as far as
	// Hurry(true) can undo that. A box starts out hurried.
	Hurry(on bool)
	// Freeze stops the box from outside until Thaw, so that it uses no CPU. After
	// an error from either, the box must be destroyed. They do not overlap.
	Freeze(ctx context.Context) error
	Thaw() error
	// Exited is closed once the box's processes are gone, for any reason.
	Exited() <-chan struct{}
	// Runnable is false as soon as someone has killed or stopped the box. It may
	// be asked once the agent has answered, and costs no round trip.
	Runnable() bool
	// Explain attaches what the box's processes have said, as package logonly does.
	Explain(error) error
	// Destroy kills the box, waits for it and removes all that it had. It may be
	// called more than once.
	Destroy()
}

// An Attacher is a Box that can be given an environment, once.
type Attacher interface {
	// Attach lets the agent mount an EROFS file, which the box cannot change and
	// the server does not read. The result is for wire.Environment.Tree.
	Attach(ctx context.Context, file string) (tree string, err error)
}

// A Tracer is a Box that sees from outside which programs its code starts. Its
// word then takes the place of the agent's.
type Tracer interface {
	// Commands returns those started since it was last called.
	Commands() []string
}

// A Dozer is a Box that would use CPU time while it waits.
type Dozer interface {
	// Doze stops that until the next write to the stream. It does not block.
	Doze()
}
