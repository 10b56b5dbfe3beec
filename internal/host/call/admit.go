package call

import (
	"context"
	"fmt"
	"time"

	"cofferdam/internal/base/seam"
	"cofferdam/internal/host/kept"
	"cofferdam/vmpool"
)

const (
	// longestQuotaWait is that of the pool's queues.
	longestQuotaWait = 2 * time.Minute
	// earlyPlaceFor is how long a call may stand in a queue with a place in the quota.
	// Then it gives that up, since the call ahead of it may be waiting for one.
	earlyPlaceFor = 5 * time.Millisecond
	// quietFor is how long a step runs before the client hears of it, so that a
	// quick call sends nothing. It is longer than the pauses between the pool's
	// reports of a wait.
	quietFor = 1200 * time.Millisecond
)

// An admission is a call's places: in its subject's quotas, and in its session's line.
type admission struct {
	// turn is nil unless the call names a session, and session is then its key.
	turn    *sessionTurn
	session kept.Key
	// keepPlace is nil unless the call was given a place in the replicas' quota as it
	// arrived. It reports whether the call still has that.
	keepPlace func() bool
	// held gives them all up, once the result is on record.
	held undoList
}

// count counts the call towards its subject's rate. Most calls need not queue, so
// the same request asks for a place in the replicas' quota.
func (c *call) count(ctx context.Context) (err error) {
	store, who, limits := c.pipeline.config.State, c.req.Caller.Identity(), c.grant.Limits
	var wait time.Duration
	var release func()
	if store.Replicas == nil {
		wait, err = store.Rates.Take(ctx, who, limits.CallsPerMinute)
	} else if wait, release, err = store.Replicas.Enter(ctx, who, limits.CallsPerMinute, limits.Concurrent); release != nil {
		c.admission.held.add(release)
		c.admission.keepPlace = time.AfterFunc(earlyPlaceFor, release).Stop
	}
	if err == nil && wait > 0 {
		return &vmpool.BusyError{Reason: fmt.Sprintf("this subject has made its %d calls a minute", limits.CallsPerMinute), RetryAfter: wait}
	}
	return err
}

// queue waits for the call's turn in its session, and then for room in the
// subject's quota. The other way round, later calls could fill the quota and keep
// the first one out.
func (c *call) queue(ctx context.Context, t Tool) (err error) {
	a := &c.admission
	key, owner := t.subject(c.req.Caller, c.args), c.grant.Identity()
	if seam.Off("fresh-box") {
		key = kept.KeyOf(c.req.Caller, kept.Session, "reused")
	}
	if seam.Off("owner") {
		owner.Subject = "anyone"
	}
	if key.Kind == kept.Session {
		if a.turn, err = c.pipeline.sessions.Join(owner, key.ID); err != nil {
			return &vmpool.BusyError{Reason: err.Error(), RetryAfter: time.Second}
		}
		a.session = key
		a.held.add(a.turn.Leave)
	}
	if c.req.Placed != nil {
		c.req.Placed()
	}
	if t.OnlyWaits {
		return nil
	}
	_, done := c.announce("waiting for this subject's earlier calls")
	defer done()
	began := time.Now()
	defer func() { c.spent("lease", time.Since(began)) }()
	if a.turn != nil {
		if err := c.awaitTurn(ctx); err != nil {
			return err
		}
	}
	release, err := c.pipeline.config.Boxes.Admit(ctx, c.req.Caller.Identity(), vmpool.Quota{Concurrent: c.grant.Limits.Concurrent})
	if err != nil {
		return err
	}
	a.held.add(release)
	return c.occupy(ctx)
}

// occupy holds the subject to its quota of calls at once on all replicas together.
// Each replica's own queue keeps all but a few calls from asking at a time.
func (c *call) occupy(ctx context.Context) error {
	a, replicas := &c.admission, c.pipeline.config.State.Replicas
	if replicas == nil || a.keepPlace != nil && a.keepPlace() {
		return nil
	}
	for pause := 2 * time.Millisecond; time.Since(c.began) < longestQuotaWait; pause = min(2*pause, 100*time.Millisecond) {
		_, release, err := replicas.Enter(ctx, c.req.Caller.Identity(), 0, c.grant.Limits.Concurrent)
		if release != nil {
			a.held.add(release)
		}
		if release != nil || err != nil {
			return err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	return &vmpool.BusyError{Reason: "this subject's calls on other replicas have filled its quota", RetryAfter: 5 * time.Second}
}

// announce names a step to the client once it has gone on for a while; the
// transport repeats that. Waiting reports why the step has yet to begin.
func (c *call) announce(step string) (waiting func(why string), done func()) {
	send := c.req.Progress
	if send == nil {
		return nil, func() {}
	}
	timer := time.AfterFunc(quietFor, func() { send(step) })
	waiting = func(why string) {
		timer.Reset(quietFor)
		send(why)
	}
	return waiting, func() { timer.Stop() }
}
