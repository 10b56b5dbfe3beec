// Package audit keeps the hash-chained record of every call, and reads it back.
// It trusts the key in the home folder. It trusts neither the text in a record,
// which it escapes, nor the files, which it checks against a signed checkpoint.
//
// It does not protect the log from someone who can read that key.
package audit

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"cofferdam/internal/base/units"
)

// Config is the [audit] section. The zero value is the default.
type Config struct {
	// Keep is how long a record is kept.
	Keep units.Duration `toml:"keep"`
	// RotateAt is the size at which a new file is begun; so is one each UTC day.
	RotateAt units.Size `toml:"rotate_at"`
	// Sync is "background" or "always".
	Sync SyncMode `toml:"sync"`
	// ResultText keeps the text of each result beside its hash.
	ResultText bool `toml:"result_text"`

	// Scrub, if set, takes the values of secrets out of a string. Every string
	// in every line goes through it.
	Scrub func(string) string `toml:"-"`
	Log   *slog.Logger        `toml:"-"`
	Now   func() time.Time    `toml:"-"`
}

const (
	defaultKeep     = units.Duration(90 * 24 * time.Hour)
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
	syncing sync.Mutex
	dirty   chan struct{}
	stop    chan struct{}
	done    chan struct{}
	closing sync.Once

	refusals *throttle
}

// Open opens the log in home, making it and its key on first use.
func Open(home string, config Config) (*Log, error) { return open(home, config, bootID()) }

func open(home string, config Config, boot string) (*Log, error) {
	config.Keep = cmp.Or(config.Keep, defaultKeep)
	config.RotateAt = cmp.Or(config.RotateAt, defaultRotateAt)
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	if config.Now == nil {
		config.Now = time.Now
	}
	l := &Log{
		config:   config,
		chain:    &chain{home: place(home), boot: boot, rotateAt: int64(config.RotateAt), now: config.Now, log: config.Log},
		dirty:    make(chan struct{}, 1),
		stop:     make(chan struct{}),
		done:     make(chan struct{}),
		refusals: newThrottle(),
	}
	if err := l.chain.update(func(*session) error { return nil }); err != nil {
		return nil, l.explain(err)
	}
	go l.maintain()
	return l, nil
}

// Start puts a call on record before its code runs. On an error it must not run.
func (l *Log) Start(call Call) error {
	call.Arguments = storable(call.Arguments)
	return l.write(EventStart, call)
}

// Asked puts on record that a call has stopped to ask a person.
func (l *Log) Asked(q Question) error {
	q.Arguments = storable(q.Arguments)
	return l.write(EventAsked, q)
}

// Finish puts a call's end on record, whether or not it had a Start. On an error
// its result must not leave.
func (l *Log) Finish(r Record) error {
	r.Arguments = storable(r.Arguments)
	if r.Isolation == "" && len(r.Arguments) > maxIdleArguments {
		r.Arguments = l.abridge(r.Arguments)
	}
	sum := sha256.Sum256([]byte(r.Returned.Text))
	r.Returned.SHA256, r.Returned.Bytes = hex.EncodeToString(sum[:]), len(r.Returned.Text)
	if !l.config.ResultText {
		r.Returned.Text = ""
	}
	r.Commands, r.FilesRead, r.FilesWritten = list(r.Commands), list(r.FilesRead), list(r.FilesWritten)
	r.Destinations, r.DNS, r.SecretsUsed, r.Alerts = list(r.Destinations), list(r.DNS), list(r.SecretsUsed), list(r.Alerts)
	return l.write(EventCall, r)
}

// list makes an empty list [] in JSON rather than null.
func list[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

func (l *Log) write(event Event, fields any) error {
	body, err := encodeBody(fields, l.redact)
	if err != nil {
		return l.explain(err)
	}
	var seq int64
	err = l.chain.update(func(s *session) error {
		err := s.append(event, body)
		seq = s.Head.Seq
		return err
	})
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
		l.chain.close()
	})
	return err
}

func (l *Log) explain(err error) error {
	if err == nil || errors.Is(err, errClosed) {
		return err
	}
	return fmt.Errorf("cannot write the audit log: %w; make sure that %s is a writable folder on a disk with free space", err, l.chain.home.folder())
}

func (l *Log) report(err error) {
	if err != nil {
		l.config.Log.Error("audit log failed", "error", err)
	}
}
