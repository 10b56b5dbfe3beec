package tools

import (
	"context"
	"strings"
	"time"

	"cofferdam/auth"
	"cofferdam/vmpool"
)

const (
	// placeFirstFor keeps a new session's name at the replica that its first call
	// reached, for as long as that call can be queued.
	placeFirstFor = 5 * time.Minute
	// leftoversFor is at least as long as a call's change set and output files are kept.
	leftoversFor = time.Hour
	// longestQuotaWait is that of the pool's queues.
	longestQuotaWait = 2 * time.Minute
	// earlyPlaceFor is how long a call may stand in a queue with a place in the quota.
	// Then it gives that up, since the call ahead of it may be waiting for one.
	earlyPlaceFor = 5 * time.Millisecond
)

func sessionKey(who auth.Caller, name string) string { return "session " + name + " " + who.Identity() }
func callKey(who auth.Caller, id string) string {
	return "call " + string(encode(id)) + " " + who.Identity()
}

// Holder names the replica that has the session or the change set that a call needs,
// or nothing if this one will do.
func (p *Pipeline) Holder(ctx context.Context, req Request) (replica string, err error) {
	replicas := p.config.Ledger.Replicas
	t, ok := find(p.tools, req.Tool)
	if replicas == nil || !ok || !req.Caller.Can(t.scope) {
		return "", nil
	}
	args, _ := t.parse(p, p.config.Policy().For(req.Caller), req.Arguments) // Call says what is wrong
	if name := args.text(sessionParam.name); name != "" {
		if replica, err = replicas.Locate(ctx, sessionKey(req.Caller, name)); replica == "" && err == nil {
			replica, err = replicas.Place(ctx, sessionKey(req.Caller, name), placeFirstFor)
		}
	} else if id := args.text("call_id"); id != "" {
		replica, err = replicas.Locate(ctx, callKey(req.Caller, id))
	}
	return p.elsewhere(replica), err
}

// OutputHolder is Holder for the file that a Link leads to.
func (p *Pipeline) OutputHolder(ctx context.Context, caller auth.Caller, uri string) (replica string, err error) {
	if p.config.Ledger.Replicas == nil {
		return "", nil
	}
	id, _, _ := strings.Cut(strings.TrimPrefix(uri, linkScheme+"://"+linkHost+"/"), "/")
	replica, err = p.config.Ledger.Replicas.Locate(ctx, callKey(caller, id))
	return p.elsewhere(replica), err
}

func (p *Pipeline) elsewhere(replica string) string {
	if replica == p.config.Ledger.Replicas.Self() {
		return ""
	}
	return replica
}

// place lets other replicas find something that this one has.
func (c *call) place(ctx context.Context, key string, ttl time.Duration) error {
	replicas := c.pipeline.config.Ledger.Replicas
	if replicas == nil {
		return nil
	}
	holder, err := replicas.Place(ctx, key, ttl)
	if err == nil && holder != replicas.Self() {
		return refuse(Error, "Another replica has this session, and this call cannot be passed on to it. Call over HTTP, or name another session.")
	}
	return err
}

// count counts the call towards its subject's rate. Most calls need not queue, so
// the same request asks for a place in the replicas' quota.
func (c *call) count(ctx context.Context, perMinute int) (wait time.Duration, err error) {
	ledger, who := c.pipeline.config.Ledger, c.req.Caller.Identity()
	if ledger.Replicas == nil {
		return ledger.Rates.Take(ctx, who, perMinute)
	}
	wait, release, err := ledger.Replicas.Enter(ctx, who, perMinute, c.grant.Limits.Concurrent)
	if release != nil {
		c.atEnd(release)
		c.keepPlace = time.AfterFunc(earlyPlaceFor, release).Stop
	}
	return wait, err
}

// occupy holds the subject to its quota of calls at once on all replicas together.
// Each replica's own queue keeps all but a few calls from asking at a time.
func (c *call) occupy(ctx context.Context) error {
	replicas := c.pipeline.config.Ledger.Replicas
	if replicas == nil || c.keepPlace != nil && c.keepPlace() {
		return nil
	}
	for pause := 2 * time.Millisecond; time.Since(c.began) < longestQuotaWait; pause = min(2*pause, 100*time.Millisecond) {
		_, release, err := replicas.Enter(ctx, c.req.Caller.Identity(), 0, c.grant.Limits.Concurrent)
		if release != nil {
			c.atEnd(release)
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
