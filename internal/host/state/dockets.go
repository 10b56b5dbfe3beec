package state

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"cofferdam/internal/base/atomicfile"
	"cofferdam/internal/base/dirlock"
)

// DocketLife is how long a docket is kept after its last change, at least.
const DocketLife = 2 * time.Hour

// Dockets hold each identity's open questions and their answers, as one small text
// that package questions writes. What a question shows is not in it.
type Dockets interface {
	// Docket returns who's, which for a stranger is empty.
	Docket(ctx context.Context, who Identity) (string, error)
	// AllDockets returns all that are not empty.
	AllDockets(ctx context.Context) ([]string, error)
	// SwapDocket replaces who's if it is still was, and reports whether it did. A store
	// that has lost writes must not bring back a docket from before the loss.
	SwapDocket(ctx context.Context, who Identity, was, now string) (bool, error)
}

// docketFiles keeps a file for each identity, which every process on the home shares.
type docketFiles struct{ dir string }

func (d docketFiles) Docket(ctx context.Context, who Identity) (string, error) {
	return d.read(ctx, who.Key())
}

func (d docketFiles) read(ctx context.Context, name string) (string, error) {
	data, err := os.ReadFile(filepath.Join(d.dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return string(data), errors.Join(err, ctx.Err())
}

func (d docketFiles) AllDockets(ctx context.Context) (all []string, _ error) {
	entries, err := os.ReadDir(d.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") { // a writer's draft
			continue
		}
		if text, err := d.read(ctx, entry.Name()); err != nil {
			return nil, err
		} else if text != "" {
			all = append(all, text)
		}
	}
	return all, ctx.Err()
}

func (d docketFiles) SwapDocket(ctx context.Context, who Identity, was, now string) (bool, error) {
	unlock, err := dirlock.Exclusive(ctx, d.dir)
	if err != nil {
		return false, err
	}
	defer unlock()
	if text, err := d.Docket(ctx, who); err != nil || text != was {
		return false, err
	}
	// Synced, or else a crash could bring back a yes that has been used.
	err = atomicfile.Write(filepath.Join(d.dir, who.Key()), []byte(now), 0o600)
	return err == nil, err
}
