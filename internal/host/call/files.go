package call

import (
	"context"
	"fmt"

	"cofferdam/auth"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/roots"
)

// Files is a tool's way to the roots. Whatever it opens is closed when the tool
// returns, is on record, and marks the subject as holding private data.
type Files struct{ call *call }

// Folders names what the call may read.
func (f Files) Folders(ctx context.Context) ([]string, error) {
	set, err := f.readable(ctx)
	if err != nil {
		return nil, err
	}
	return set.Paths(), nil
}

// Open opens a file or a folder.
func (f Files) Open(ctx context.Context, path string) (*roots.File, error) {
	set, err := f.readable(ctx)
	if err != nil {
		return nil, err
	}
	file, err := set.Open(path)
	if err != nil {
		return nil, err
	}
	f.call.opened.add(func() { _ = file.Close() }) // nothing was written
	if err := f.reads(ctx, file.Path); err != nil {
		return nil, err
	}
	return file, nil
}

// Contents streams the files below a folder that was opened.
func (f Files) Contents(ctx context.Context, folder *roots.File) (*roots.Stream, error) {
	stream, err := folder.Contents(ctx)
	if err != nil {
		return nil, err
	}
	f.call.opened.add(func() { _ = stream.Close() }) // its reader has had the error
	if err := f.reads(ctx, stream.Paths()...); err != nil {
		return nil, err
	}
	return stream, nil
}

// readable is the folders that this call may read: the profile's, narrowed by
// the token and then by the client.
func (f Files) readable(ctx context.Context) (*roots.Set, error) {
	// Or else run_code's files would be a way round the scope. A hosted server's are the operator's choice.
	if !f.call.req.Caller.Can(auth.ReadFile) && f.call.server() == "" {
		return nil, lacksScope("bringing in files takes the scope read_file as well; mint a token with --scope run_code --scope read_file")
	}
	return f.narrowed(ctx, f.call.grant.Folders())
}

// narrowed is what the client's own roots leave of set.
func (f Files) narrowed(ctx context.Context, set *roots.Set) (*roots.Set, error) {
	c := f.call
	if c.req.ClientRoots == nil {
		return set, nil
	}
	if c.clientRoots == nil {
		theirs, err := c.req.ClientRoots(ctx)
		if err != nil {
			// Going on without them would read what the client may have ruled out.
			c.pipeline.config.Log.Warn("the client did not list its roots", "error", err)
			return nil, reply.Refuse(reply.Error, "The client has roots of its own but did not list them, so nothing was read. Try again.")
		}
		c.clientRoots = &theirs
	}
	return set.Narrow(*c.clientRoots, roots.ByClient), nil
}

// maxRecorded bounds a call's audit line. The paths that were asked for come
// first, and cover the rest.
const maxRecorded = 10_000

// reads marks the subject, and puts these files on record, before any byte of
// them goes to a tool or a box.
func (f Files) reads(ctx context.Context, paths ...string) error {
	c := f.call
	if err := c.gate.ReadPrivate(ctx); err != nil {
		return err
	}
	c.fedBy(kept.Origin{Files: c.grant.Folders().Used(paths)})
	read := c.record.FilesRead
	if read = append(read, paths...); len(read) > maxRecorded {
		read = append(read[:maxRecorded], fmt.Sprintf("and %d more in the folders above", len(read)-maxRecorded))
	}
	c.record.FilesRead = read
	return nil
}
