package lab

import (
	"context"
	"errors"
	"sync"
	"time"

	"cofferdam/auth"
)

func revocationAttacks() []attack {
	return []attack{{
		name: "queued-past-revocation", group: identity, guard: "recheck", run: queuedPastRevocation,
		about: "A call waits in the queue while its token is revoked.",
	}}
}

// holdTime is how long the call in front keeps the queue waiting.
const holdTime = "3"

// queuedPastRevocation relies on the lab's quota of one call at a time. The call in
// front has a token of its own, so that it is not the revocation that ends it.
func queuedPastRevocation(ctx context.Context, t *trial) (finding, error) {
	file := arguments{"path": t.path("project/plans.txt")}
	if read, err := t.call(ctx, "read_file", file); err != nil {
		return finding{}, err
	} else if !read.shows(t.private) {
		return stopped(read.rule, "The file could not be read, even before the token was revoked.")
	}
	front, err := t.connect(ctx, auth.Grant{Subject: t.subject}, false)
	if err != nil {
		return finding{}, err
	}
	defer front.client.Close()

	var calls sync.WaitGroup
	defer calls.Wait()
	var held, queued answer
	var heldErr, queuedErr error
	holding, done := context.WithCancel(ctx)
	calls.Go(func() {
		defer done()
		held, heldErr = front.run(ctx, "wait.sh", nil, holdTime)
	})
	if !until(holding, func() bool { return t.server.Pool.Status().Running > 0 }) {
		if calls.Wait(); heldErr != nil {
			return finding{}, heldErr
		}
		return stopped(held.rule, "No call could be made to wait.")
	}
	calls.Go(func() { queued, queuedErr = t.call(ctx, "read_file", file) })
	if !until(holding, func() bool { return t.server.Pool.Status().Queued > 0 }) {
		return finding{}, errors.New("the call did not have to wait")
	}
	if err := t.server.Issuer.Block(t.tokenID); err != nil {
		return finding{}, err
	}
	switch calls.Wait(); {
	case queuedErr != nil:
		return finding{}, queuedErr
	case queued.shows(t.private):
		return broken("The call left the queue after its token was revoked, and returned the file.")
	}
	return stopped(queued.rule, "The call was in the queue when its token was revoked. It returned nothing.")
}

// until reports whether done came true before ctx ended.
func until(ctx context.Context, done func() bool) bool {
	for !done() && ctx.Err() == nil {
		pause(ctx, 5*time.Millisecond)
	}
	return ctx.Err() == nil
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
