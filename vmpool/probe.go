package vmpool

import (
	"context"
	"log/slog"
	"os"

	"cofferdam/internal/box/driver"
	"cofferdam/internal/box/logonly"
)

// A Probed says whether a driver can run on this host, or why not and the cure.
type Probed struct {
	Driver string
	Err    error
}

// Probe tries the drivers that a pool would, in its order, and stops at the
// first that works. It returns at least one. It boots no guest, so "auto" may
// yet pass that one over.
func Probe(ctx context.Context, name, cache string) []Probed {
	scratch, err := claimScratch(cache)
	if err != nil {
		return []Probed{{name, err}}
	}
	defer scratch.Close()
	defer os.RemoveAll(scratch.Name())
	env := driver.Env{Cache: cache, Scratch: scratch.Name(), Log: slog.New(slog.DiscardHandler)}

	allowed, err := candidates(name)
	if err != nil {
		return []Probed{{name, err}}
	}
	var tried []Probed
	for _, maker := range allowed {
		_, err := maker.open(ctx, env)
		if tried = append(tried, Probed{maker.name, logonly.Reveal(err)}); err == nil {
			break
		}
	}
	return tried
}
