package call

import (
	"context"
	"errors"
	"io"

	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/outdir"
)

// logs are all that one call's code has printed.
type logs struct{ stdout, stderr outdir.Log }

// LogLink is the link by which one of a call's streams can be read, if its result was cut.
func LogLink(callID, stream string) string {
	return linkScheme + "://" + logHost + "/" + callID + "/" + stream
}

func (l *logs) named(stream string) *outdir.Log {
	return map[string]*outdir.Log{"stdout": &l.stdout, "stderr": &l.stderr}[stream]
}

func (l *logs) size() int64 {
	stdout, _ := l.stdout.Read()
	stderr, _ := l.stderr.Read()
	return stdout.Size() + stderr.Size()
}

func (l *logs) Close() error { return errors.Join(l.stdout.Close(), l.stderr.Close()) }

// openLogs has the program's output go to the call's logs as well.
func (c *call) openLogs(p *Program) {
	c.logs = new(logs)
	if c.job != nil {
		c.logs = &c.job.logs
	}
	p.Stdout, p.Stderr = io.MultiWriter(p.Stdout, &c.logs.stdout), io.MultiWriter(p.Stderr, &c.logs.stderr)
}

// closeLogs keeps them if the result has had to leave something out. That is known only
// once it is made, which is after the last check. A job keeps its own.
func (c *call) closeLogs(ctx context.Context, cut bool) {
	switch {
	case c.logs == nil || c.job != nil:
	case cut:
		c.leave(leftover{Record: kept.Record{Key: c.ownKey(kept.Log), Size: c.logs.size(), Value: c.logs}})
		c.commit(ctx)
	default:
		_ = c.logs.Close() // nobody has been told of them
	}
}

// openLog returns a stream of a call whose result was cut, or of a background call.
func (o Outputs) openLog(ctx context.Context, at target) (outdir.File, *io.SectionReader, error) {
	c := o.call
	record, err := c.have(ctx, kept.Log, at.callID)
	found, _ := record.Value.(*logs)
	var j *job
	if errors.Is(err, kept.ErrMissing) {
		if j, err = c.haveJob(ctx, at.callID); err == nil {
			found = &j.logs
		}
	}
	if errors.Is(err, kept.ErrMissing) || err == nil && found.named(at.path) == nil {
		err = errNoLog
	}
	if err != nil {
		return outdir.File{}, nil, err
	}
	content, whole := found.named(at.path).Read()
	if !whole {
		c.remark("This log lacks the end of what was printed: the server had no more room for it.")
	}
	if j != nil {
		err = c.stillHave(ctx, j)
	}
	return outdir.File{Path: at.path, Name: at.path, Size: content.Size(), Text: true}, content, err
}
