package tools

import (
	"context"

	"cofferdam/auth"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/wire"
)

// roots are the folders that this call may read: the profile's, narrowed by the
// token and then by the client. Tools read through open and collect.
func (c *call) roots(ctx context.Context) (*roots.Set, error) {
	// Or else run_code's files would be a way round the scope.
	if !c.req.Caller.Can(auth.ReadFile) {
		return nil, lacksScope("bringing in files takes the scope read_file as well; mint a token with --scope run_code --scope read_file")
	}
	if c.req.ClientRoots == nil {
		return c.grant.Folders(), nil
	}
	if c.folders != nil {
		return c.folders, nil
	}
	theirs, err := c.req.ClientRoots(ctx)
	if err != nil {
		// Going on without them would read what the client may have ruled out.
		c.Log.Warn("the client did not list its roots", "error", err)
		return nil, refuse(Error, "The client has roots of its own but did not list them, so nothing was read. Try again.")
	}
	c.folders = c.grant.Folders().Narrow(theirs, "the client")
	return c.folders, nil
}

// open opens a file or a folder until the call ends. From then on the caller
// counts as having read private data.
func (c *call) open(ctx context.Context, path string) (*roots.File, error) {
	set, err := c.roots(ctx)
	if err != nil {
		return nil, err
	}
	file, err := set.Open(path)
	if err != nil {
		return nil, err
	}
	c.atEnd(func() { _ = file.Close() }) // nothing was written
	return file, c.readPrivate(file.Path)
}

// collect gathers files for a box until the call ends. They must go through
// readPrivate before they go in.
func (c *call) collect(ctx context.Context, paths []string) (*roots.Inputs, error) {
	if len(paths) == 0 {
		return &roots.Inputs{}, nil
	}
	set, err := c.roots(ctx)
	if err != nil {
		return nil, err
	}
	inputs, err := set.Collect(ctx, paths)
	if err != nil {
		return nil, err
	}
	c.atEnd(inputs.Close)
	return inputs, nil
}

// readPrivate puts on record that the call reads these files, before it does.
func (c *call) readPrivate(paths ...string) error {
	if err := c.gate.ReadPrivate(); err != nil {
		return err
	}
	c.record.FilesRead = append(c.record.FilesRead, paths...)
	return nil
}

// pathReply explains an error from package roots.
func pathReply(e *roots.Error) reply {
	r := reply{outcome: Failed, rule: e.Rule}
	switch e.Kind {
	case roots.Denied:
		r.outcome = Denied
	case roots.Invalid:
		r.outcome = Invalid
	case roots.TooLarge:
		r.outcome, r.limit = Limit, wire.LimitDisk
	case roots.Missing, roots.Unreadable:
	}
	opening := line{"Cannot read %s: %s", []any{e.Path, sentence(e.Reason)}}
	separator := ": "
	for _, candidate := range e.Candidates[:min(len(e.Candidates), maxNotes)] {
		opening.format += separator + "%s"
		opening.values = append(opening.values, candidate)
		separator = ", "
	}
	r.say(opening.format+".", opening.values...)
	return r
}
