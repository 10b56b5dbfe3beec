package tools

import (
	"context"

	"cofferdam/auth"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/roots"
)

// readable is the folders that this call may read: the profile's, narrowed by
// the token and then by the client.
func (c *call) readable(ctx context.Context) (*roots.Set, error) {
	// Or else run_code's files would be a way round the scope.
	if !c.req.Caller.Can(auth.ReadFile) {
		return nil, lacksScope("bringing in files takes the scope read_file as well; mint a token with --scope run_code --scope read_file")
	}
	return c.narrowed(ctx, c.grant.Folders())
}

// narrowed is what the client's own roots leave of set.
func (c *call) narrowed(ctx context.Context, set *roots.Set) (*roots.Set, error) {
	if c.req.ClientRoots == nil {
		return set, nil
	}
	if c.clientRoots == nil {
		theirs, err := c.req.ClientRoots(ctx)
		if err != nil {
			// Going on without them would read what the client may have ruled out.
			c.pipeline.config.Log.Warn("the client did not list its roots", "error", err)
			return nil, refuse(Error, "The client has roots of its own but did not list them, so nothing was read. Try again.")
		}
		c.clientRoots = &theirs
	}
	return set.Narrow(*c.clientRoots, roots.ByClient), nil
}

// reads marks the subject, and puts these files on record, before any byte of
// them goes to a tool or a box.
func (c *call) reads(ctx context.Context, paths ...string) error {
	if err := c.gate.ReadPrivate(ctx); err != nil {
		return err
	}
	c.record.FilesRead = append(c.record.FilesRead, paths...)
	c.tenure.update(func(held *policy.Holdings) { held.Paths = append(held.Paths, paths...) })
	return nil
}
