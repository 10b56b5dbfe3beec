package call

import (
	"errors"
	"io"

	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/outdir"
	"cofferdam/internal/host/reply"
)

// Left says what became of the files that code left in out/.
type Left struct {
	// Files can be read for kept.Output.Life, and Links lead to the first of them.
	Files []outdir.File
	Links []reply.Link
	// Lost counts those that cannot be read, and Reason says why the first cannot.
	Lost   int
	Reason string
	// Saved is what the operator's output folder has of them.
	Saved outdir.Delivery
}

// An outbox takes the files under out/ of one run of code.
type outbox struct {
	call   *call
	bundle *outdir.Bundle
	// batch is nil unless the operator keeps them too.
	batch *outdir.Batch
}

func (c *call) openOutbox() *outbox {
	o := &outbox{call: c, bundle: outdir.NewBundle(kept.Output.PerOwner.Bytes)}
	if c.grant.Output != nil {
		o.batch = c.grant.Output.Begin(c.record.CallID, c.pipeline.config.Now())
	}
	return o
}

func (o *outbox) save(name string) (io.WriteCloser, error) {
	bundled := o.bundle.Save(name)
	if o.batch == nil {
		return bundled, nil
	}
	saved, err := o.batch.Save(name)
	if saved == nil {
		return bundled, err
	}
	return both{io.MultiWriter(bundled, saved), bundled, saved}, nil
}

type both struct {
	io.Writer
	first, second io.Closer
}

func (b both) Close() error { return errors.Join(b.first.Close(), b.second.Close()) }

// finish follows the job.
func (o *outbox) finish() Left {
	c := o.call
	var left Left
	left.Lost, left.Reason = o.bundle.Finish()
	left.Files = o.bundle.Files()
	left.Links = linksTo(nil, c.record.CallID, left.Files)
	if o.batch != nil {
		left.Saved = o.batch.Finish()
	}
	if len(left.Files)+len(left.Saved.Saved) == 0 {
		_ = o.bundle.Close() // it has nothing
		return left
	}
	written := len(c.record.FilesWritten)
	c.record.Outputs, c.record.OutputFolder = max(len(left.Files), len(left.Saved.Saved)), left.Saved.Folder
	for _, file := range left.Saved.Saved {
		c.record.FilesWritten = append(c.record.FilesWritten, left.Saved.Folder+"/"+file.Path)
	}
	c.leave(leftover{
		Record: kept.Record{Key: c.ownKey(kept.Output), Size: o.bundle.Size(), Value: o.bundle},
		settled: func(err error) {
			if !errors.As(err, new(*abandonedError)) {
				return
			}
			if c.record.Outputs, c.record.OutputFolder = 0, ""; o.batch != nil {
				o.batch.Discard()
				c.record.FilesWritten = c.record.FilesWritten[:written]
			}
		},
	})
	return left
}
