package tools

import (
	"context"
	"fmt"

	"cofferdam/internal/host/roots"
	"cofferdam/internal/wire"
)

// fileAccess is a tool's way to the roots. Whatever it opens is closed when the
// call ends, is on record, and marks the subject as holding private data.
type fileAccess interface {
	// folders names what the call may read.
	folders(ctx context.Context) ([]string, error)
	// open opens a file or a folder.
	open(ctx context.Context, path string) (*roots.File, error)
	// contents streams the files below a folder that was opened.
	contents(ctx context.Context, folder *roots.File) (*roots.Stream, error)
}

type callFiles struct{ *call }

func (c callFiles) folders(ctx context.Context) ([]string, error) {
	set, err := c.readable(ctx)
	if err != nil {
		return nil, err
	}
	return set.Paths(), nil
}

func (c callFiles) open(ctx context.Context, path string) (*roots.File, error) {
	set, err := c.readable(ctx)
	if err != nil {
		return nil, err
	}
	file, err := set.Open(path)
	if err != nil {
		return nil, err
	}
	c.atEnd(func() { _ = file.Close() }) // nothing was written
	if err := c.reads(ctx, file.Path); err != nil {
		return nil, err
	}
	return file, nil
}

func (c callFiles) contents(ctx context.Context, folder *roots.File) (*roots.Stream, error) {
	stream, err := folder.Contents(ctx)
	if err != nil {
		return nil, err
	}
	c.atEnd(func() { _ = stream.Close() }) // its reader has had the error
	if err := c.readsMany(ctx, stream.Paths()); err != nil {
		return nil, err
	}
	return stream, nil
}

// maxRecorded bounds a call's audit line. The paths that were asked for come
// first, and cover the rest.
const maxRecorded = 10_000

// readsMany is reads for what a folder holds.
func (c callFiles) readsMany(ctx context.Context, paths []string) error {
	err := c.reads(ctx, paths...)
	if read := c.record.FilesRead; len(read) > maxRecorded {
		c.record.FilesRead = append(c.record.FilesRead[:maxRecorded], fmt.Sprintf("and %d more in the folders above", len(read)-maxRecorded))
	}
	return err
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
