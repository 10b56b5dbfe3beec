package vmpool

import (
	"context"
	"errors"
	"fmt"

	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/logonly"
	"cofferdam/internal/wire"
)

// ErrOtherEnvironment refuses a job whose environment is not the one that its Lease
// has. The Lease lives on.
var ErrOtherEnvironment = errors.New("this session has other dependencies mounted; use a new session")

// attach gives the box the request's environment, unless it has it, and tells the
// job. Only a box that has left its shelf for good gets one.
func (l *lease) attach(ctx context.Context, req *Request) error {
	if req.Environment == "" {
		return nil
	}
	if l.environment == "" {
		attacher, can := l.box.Box.(driver.Attacher)
		if !can {
			return fmt.Errorf("the %s driver cannot mount an environment", l.isolation)
		}
		// A caller that gives up must not leave a session's box half way.
		if l.used {
			ctx = context.WithoutCancel(ctx)
		}
		ctx, cancel := context.WithTimeout(ctx, driver.TemplateTimeout)
		defer cancel()
		defer context.AfterFunc(l.life, cancel)()
		tree, err := attacher.Attach(ctx, req.Environment)
		if err != nil {
			l.shelf.pool.log.Warn("a box could not be given its environment", "error", logonly.Reveal(err))
			return fmt.Errorf("attach the environment: %w", err)
		}
		l.environment, l.tree = req.Environment, tree
	}
	if l.environment != req.Environment {
		return ErrOtherEnvironment
	}
	if req.Call.Job.Run != nil {
		run := *req.Call.Job.Run
		run.Environment, req.Call.Job.Run = &wire.Environment{Mounts: req.Mounts, Tree: l.tree}, &run
	}
	return nil
}
