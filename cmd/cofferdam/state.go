//go:build linux && (amd64 || arm64)

package main

import (
	"context"

	"cofferdam/internal/assemble/app"
	"cofferdam/internal/host/config"
)

// A stateOpener opens the state that its command's flags, or else the config, name.
type stateOpener struct {
	Shared config.Shared `embed:""`
}

func (o stateOpener) open(ctx context.Context, places config.Places) (*app.State, error) {
	shared, err := o.Shared.Over(places)
	if err != nil {
		return nil, err
	}
	return app.OpenState(ctx, places, shared)
}
