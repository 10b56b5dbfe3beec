package valkey

import (
	"context"

	"cofferdam/internal/host/state"
)

// Docket implements state.Dockets.
func (c *Client) Docket(ctx context.Context, who state.Identity) (string, error) {
	return first(c.do(ctx, "docket", who.Key()))
}

// AllDockets implements state.Dockets.
func (c *Client) AllDockets(ctx context.Context) ([]string, error) { return c.do(ctx, "dockets") }

// SwapDocket implements state.Dockets.
func (c *Client) SwapDocket(ctx context.Context, who state.Identity, was, now string) (bool, error) {
	swapped, err := first(c.do(ctx, "swapDocket", who.Key(), was, now, state.DocketLife))
	return swapped != "", err
}
