package valkey

import (
	"context"
	"crypto/rand"
	"strconv"
	"time"

	"cofferdam/internal/host/state"
)

// vacateAfter lets a call's answer leave before its place is given up.
const vacateAfter = 2 * time.Millisecond

// Take implements state.Rates.
func (c *Client) Take(ctx context.Context, key string, perMinute int) (time.Duration, error) {
	if perMinute <= 0 {
		return 0, ctx.Err()
	}
	wait, err := first(c.do(ctx, "take", state.Digest(key), perMinute, rand.Text()))
	if wait == "" {
		return 0, err
	}
	return parseWait(wait)
}

func parseWait(text string) (time.Duration, error) {
	ms, err := strconv.Atoi(text)
	return time.Duration(max(ms, 1)) * time.Millisecond, err
}

// Enter implements state.Replicas. The place is a lease, which is renewed until release.
func (c *Client) Enter(ctx context.Context, key string, perMinute, most int) (wait time.Duration, release func(), err error) {
	key, unique := state.Digest(key), rand.Text()
	switch verdict, err := first(c.do(ctx, "enter", key, most, unique, lease, perMinute)); {
	case err != nil || verdict == "full":
		return 0, nil, err
	case verdict != "":
		wait, err = parseWait(verdict)
		return wait, nil, err
	}
	held, stop := context.WithCancel(c.life)
	c.tasks.Go(func() {
		for held.Err() == nil {
			select {
			case <-time.After(lease / 4):
				// A call that cannot reach the store is ended before its lease is.
				_, _ = c.do(c.life, "occupy", key, most, unique, lease)
			case <-held.Done():
			}
		}
		time.Sleep(vacateAfter)
		_, _ = c.do(context.Background(), "vacate", key, unique) // or else the lease runs out
	})
	return 0, stop, nil
}
