package valkey

import (
	"context"
	"strconv"
	"time"

	"cofferdam/internal/host/state"
)

// viewFor is how long a replica goes by what a heartbeat showed it. Revoke waits as
// long, so every view that lacks a revocation has lapsed by the time that it returns.
const viewFor = 2 * beatEvery

// A view has every revocation that the store had at one moment. It spares each
// call three requests, and is never changed.
type view struct {
	revoked map[string]bool
	until   time.Time
}

// Revoke implements state.Revocations.
func (c *Client) Revoke(ctx context.Context, id string) error {
	count, err := first(c.do(ctx, "revoke", state.Digest(id)))
	if err != nil {
		return err
	}
	lapsed := time.After(viewFor)
	_ = c.copy.Keep([]string{state.Digest(id)}) // a full disk must not stop a revocation
	c.awaitCopies(ctx, count)
	<-lapsed
	return nil
}

// awaitCopies gives the live replicas a moment to copy a revocation, so that it
// outlasts a store that is emptied straight afterwards.
func (c *Client) awaitCopies(ctx context.Context, count string) {
	if n, _ := strconv.Atoi(count); n == 0 {
		return
	}
	for deadline := time.Now().Add(lease); time.Now().Before(deadline); time.Sleep(beatEvery / 5) {
		if slow, err := first(c.do(ctx, "uncopied", count)); err != nil || slow == "" {
			return
		}
	}
}

// Revoked implements state.Revocations.
func (c *Client) Revoked(ctx context.Context, id string) (bool, error) {
	key := state.Digest(id)
	if v := c.view.Load(); v != nil && !v.revoked[key] && v.holds() {
		return false, ctx.Err()
	}
	found, err := first(c.do(ctx, "revoked", key))
	return found != "", err
}

// holds asks both clocks, since the steady one stands still while a host is suspended.
func (v *view) holds() bool {
	now := time.Now()
	return now.Before(v.until) && now.Round(0).Before(v.until)
}

// Forget implements state.Revocations.
func (c *Client) Forget(ctx context.Context, id string) error {
	_, err := c.do(ctx, "forget", state.Digest(id))
	return err
}
