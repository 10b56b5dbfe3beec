package call

import (
	"context"
	"errors"

	"cofferdam/internal/base/seam"
	"cofferdam/internal/host/kept"
)

// A leftover is something that a call means to leave behind.
type leftover struct {
	// The call's own origin is added to the Record's.
	kept.Record
	// renews says that the thing was there before the call, and so stays after a refusal.
	renews bool
	// settled, if set, is told nil once it is kept, or else why it is not. If the
	// result then cannot leave, it is told that too.
	settled func(error)
}

type leftovers struct{ waiting, committed []leftover }

// leave has something kept, if the call passes its last check.
func (c *call) leave(l leftover) {
	if l.Expires.IsZero() {
		l.Expires = c.pipeline.config.Now().Add(l.Kind.Life)
	}
	if l.settled == nil {
		l.settled = func(error) {}
	}
	c.leftovers.waiting = append(c.leftovers.waiting, l)
}

// ownKey is the key of what this call leaves of one kind.
func (c *call) ownKey(kind *kept.Kind) kept.Key {
	return kept.KeyOf(c.req.Caller, kind, c.record.CallID)
}

// have returns one of the subject's things, if this token may have it. Whatever fed
// that has then fed the call. The error may be kept.ErrMissing or a *kept.LackingError.
func (c *call) have(ctx context.Context, kind *kept.Kind, id string) (kept.Record, error) {
	r, err := c.pipeline.kept.Have(c.grant, kind, id)
	if err == nil && r.Origin.Private && !seam.Off("private-for-life") {
		err = c.gate.ReadPrivate(ctx)
	}
	if err != nil {
		return kept.Record{}, err
	}
	from := r.Origin
	from.Box, from.Open = nil, nil // they are not in what has come out of it
	c.tenure.update(func(t *terms) { t.origin = from.With(t.origin) })
	return r, nil
}

// fedBy must be told of all that reaches the call from files and the network.
func (c *call) fedBy(more kept.Origin) {
	c.tenure.update(func(t *terms) { t.origin = t.origin.With(more) })
}

// origin is all that has fed the call so far.
func (c *call) origin() kept.Origin {
	return c.tenure.current().origin.With(kept.Origin{Private: c.gate.HasRead()})
}

// commit keeps what the call leaves. It follows the last check.
func (c *call) commit(ctx context.Context) {
	left, unplaced := &c.leftovers, false
	for _, l := range left.waiting {
		l.Origin = l.Origin.With(c.origin())
		err := c.pipeline.kept.Commit(context.WithoutCancel(ctx), l.Record)
		if errors.As(err, new(*kept.UnplacedError)) {
			unplaced, err = true, nil
		}
		if l.settled(err); err == nil {
			left.committed = append(left.committed, l)
		} else {
			c.pipeline.config.Log.Error("what a call left could not be kept", "call_id", c.record.CallID, "kind", l.Kind.Name, "error", err)
		}
	}
	if left.waiting = nil; unplaced {
		c.remark("Other replicas could not be told of this call, so its files and changes may not be found.")
	}
}

// abandon sees to it that a call with no result leaves nothing behind.
func (c *call) abandon(why error) {
	left := c.leftovers
	c.leftovers = leftovers{}
	if c.logs != nil {
		_ = c.logs.Close() // nothing of them is returned
	}
	for _, l := range left.waiting {
		l.Discard()
		l.settled(&abandonedError{why})
	}
	for _, l := range left.committed {
		if !l.renews {
			c.pipeline.kept.Drop(l.Key)
		}
		l.settled(&abandonedError{why})
	}
}

// An abandonedError says that something is not kept because its call has no result.
type abandonedError struct{ why error }

func (e *abandonedError) Error() string { return "its call has no result: " + e.why.Error() }
func (e *abandonedError) Unwrap() error { return e.why }
