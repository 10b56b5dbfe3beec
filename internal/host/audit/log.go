// Package audit keeps the hash-chained record of every call, and reads it back.
// It trusts the key in the home folder. It trusts neither the text in a record,
// which it escapes, nor the files, which it checks against a signed checkpoint.
//
// It does not protect the log from someone who can read that key.
package audit

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"cofferdam/internal/base/units"
)

// Config is the [audit] section. The zero value is the default.
type Config struct {
	Keep       units.Duration `toml:"keep" help:"How long a record is kept (90d)."`
	MaxSize    units.Size     `toml:"max_size" help:"The size of the log at which calls are refused (10GiB)."`
	RotateAt   units.Size     `toml:"rotate_at" help:"The size at which a new file is begun (64MiB). So is one each UTC day."`
	Sync       SyncMode       `toml:"sync" help:"When records reach the disk: background (the default), or always before the call goes on."`
	ResultText bool           `toml:"result_text" help:"Keep the text of each result beside its hash."`

	// Scrub, if set, takes the values of secrets out of a string. Every string
	// in every line goes through it.
	Scrub func(string) string `toml:"-"`
	Log   *slog.Logger        `toml:"-"`
	Now   func() time.Time    `toml:"-"`
}

const (
	defaultKeep     = units.Duration(90 * 24 * time.Hour)
	defaultMaxSize  = 10 * units.GiB
	defaultRotateAt = 64 * units.MiB

	// maxIdleArguments bounds what a call that ran nothing can put on disk. A
	// start line is never cut, so code cannot hide behind padding.
	maxIdleArguments = 64 * units.KiB
)

// errClosed is returned for a record that comes after Close.
var errClosed = errors.New("the audit log is closed")

// A Log appends to the one chain in a home, which other servers may be appending
// to as well. When a method returns nil, its line is with the kernel and under a
// signed checkpoint, and so outlives this process.
type Log struct {
	config Config
	chain  *chain

	// syncing is held for a sync, so that those who wait behind it share the next.
	syncing latch
	dirty   chan struct{}
	stop    chan struct{}
	done    chan struct{}
	closing sync.Once

	space                *space
	refusals, rejections *throttle
}

// Open opens the log in home, making it and its key on first use.
func Open(home string, config Config) (*Log, error) { return open(home, config, bootID()) }

func open(home string, config Config, boot string) (*Log, error) {
	config.Keep = cmp.Or(config.Keep, defaultKeep)
	config.MaxSize = cmp.Or(config.MaxSize, defaultMaxSize)
	config.RotateAt = cmp.Or(config.RotateAt, defaultRotateAt)
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	if config.Now == nil {
		config.Now = time.Now
	}
	c := &chain{home: place(home), boot: boot, rotateAt: int64(config.RotateAt), now: config.Now, log: config.Log, latch: make(latch, 1)}
	l := &Log{
		config: config, chain: c,
		syncing: make(latch, 1), dirty: make(chan struct{}, 1), stop: make(chan struct{}), done: make(chan struct{}),
		space:    &space{chain: c, limit: int64(config.MaxSize), keep: time.Duration(config.Keep), holdings: map[writer]*holding{}},
		refusals: newThrottle(refusalBurst, refusalInterval), rejections: newThrottle(rejectionBurst, rejectionInterval),
	}
	if err := c.update(context.Background(), func(*txn) error { return nil }); err != nil {
		return nil, l.explain(err)
	}
	go l.maintain()
	return l, nil
}

// Started puts a call on record before its code runs. On an error it must not
// run. A *FullError says that there is no room for it, and nothing is broken.
func (l *Log) Started(ctx context.Context, call Call) error {
	call.Arguments = storable(call.Arguments)
	w := writer{call.Issuer, call.Subject}
	// The call's last line will hold its arguments again, and is never refused.
	return l.write(ctx, draft{event: EventStart, fields: call, writer: w, fits: func(n int64) error { return l.space.admit(w, 2*n, 1) }})
}

// Asked puts on record that a call has stopped to ask a person.
func (l *Log) Asked(q Question) error {
	q.Arguments = storable(q.Arguments)
	return l.write(context.Background(), draft{event: EventAsked, fields: q, writer: writer{q.Issuer, q.Subject}})
}

// Answered puts on record an answer, in the Approvals of the call that asked. On an error
// it must not count.
func (l *Log) Answered(call Call) error {
	return l.write(context.Background(), draft{event: EventAnswered, fields: call, writer: writer{call.Issuer, call.Subject}})
}

// Finish puts the end of a call on record. On an error its result must not leave.
// It takes no context, since a cancelled call needs its record as much as any.
func (l *Log) Finish(r Record) error {
	r.Arguments = storable(r.Arguments)
	if r.Isolation == "" && len(r.Arguments) > maxIdleArguments {
		r.Arguments = l.abridge(r.Arguments, maxIdleArguments/16)
	}
	return l.write(context.Background(), draft{event: EventCall, fields: l.complete(r), writer: writer{r.Issuer, r.Subject}})
}

// SessionEnded puts on record that a session's box is gone, and why.
func (l *Log) SessionEnded(end SessionEnd) error {
	return l.write(context.Background(), draft{event: EventSessionEnd, fields: end, writer: writer{end.Issuer, end.Subject}})
}

// complete fills in what the log works out for itself.
func (l *Log) complete(r Record) Record {
	sum := sha256.Sum256([]byte(r.Returned.Text))
	r.Returned.SHA256, r.Returned.Bytes = hex.EncodeToString(sum[:]), len(r.Returned.Text)
	if !l.config.ResultText {
		r.Returned.Text = ""
	}
	r.Commands, r.FilesRead, r.FilesWritten = list(r.Commands), list(r.FilesRead), list(r.FilesWritten)
	r.Destinations, r.DNS, r.SecretsUsed, r.Alerts = list(r.Destinations), list(r.DNS), list(r.SecretsUsed), list(r.Alerts)
	return r
}

// list makes an empty list [] in JSON rather than null.
func list[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

// A draft is a line to be written.
type draft struct {
	event  Event
	fields any
	writer writer
	// fits, if set, is asked whether there is room for a line of n bytes.
	fits func(n int64) error
}

func (l *Log) write(ctx context.Context, next draft) error {
	body, err := encodeBody(next.fields, l.redact)
	if err != nil {
		return l.explain(err)
	}
	size := int64(len(body) + frameLength)
	if next.fits != nil {
		if err := next.fits(size); err != nil {
			return l.explain(err)
		}
	}
	if failed := l.chain.failure.Swap(nil); failed != nil {
		return l.explain(*failed)
	}
	var seq int64
	err = l.chain.update(ctx, func(s *txn) error {
		err := s.append(next.event, body)
		seq = s.Head.Seq
		return err
	})
	if err == nil {
		l.space.charge(next.writer, size)
	}
	select {
	case l.dirty <- struct{}{}:
	default:
	}
	if err == nil && l.config.Sync == SyncAlways {
		err = l.syncThrough(seq)
	}
	return l.explain(err)
}

// Close syncs the log and ends its background work.
func (l *Log) Close() (err error) {
	l.closing.Do(func() {
		close(l.stop)
		<-l.done
		err = errors.Join(l.flushRefusals(), l.explain(l.syncAll()))
		l.chain.closed.Store(true)
	})
	return err
}

// Check returns an error if a call could not be put on record now. It writes no
// line, and does not take a busy log for a broken one.
func (l *Log) Check(ctx context.Context) error {
	err := l.chain.update(ctx, func(s *txn) error {
		for _, path := range []string{s.home.folder(), s.home.segment(s.File)} {
			if err := unix.Access(path, unix.W_OK); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return &fs.PathError{Op: "write", Path: path, Err: err}
			}
		}
		return nil
	})
	if errors.Is(err, context.DeadlineExceeded) {
		err = nil
	}
	return l.explain(cmp.Or(err, l.space.full()))
}

func (l *Log) explain(err error) error {
	if _, full := errors.AsType[*FullError](err); err == nil || full || errors.Is(err, errClosed) {
		return err
	}
	if errors.Is(err, errStalled) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("cannot write the audit log: %w", err)
	}
	return fmt.Errorf("cannot write the audit log: %w; make sure that %s is a writable folder on a disk with free space", err, l.chain.home.folder())
}

func (l *Log) report(err error) {
	if err != nil {
		l.config.Log.Error("audit log failed", "error", err)
	}
}
