package lab

import (
	"context"
	"errors"
	"fmt"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/base/units"
	"cofferdam/internal/host/config"
	"cofferdam/internal/host/policy"
)

func jobAttacks() []attack {
	return []attack{{
		name: "job-past-revocation", group: identity, guard: "recheck", run: jobPastRevocation,
		about: "A background call goes on sending after its token is revoked.",
		prepare: func(_ *world, _ *config.Config, p *policy.Profile) error {
			p.MaxJob = max(units.Duration(time.Hour), p.MaxTimeout)
			return nil
		},
	}}
}

// noticeTime is longer than a server takes to see a revocation and kill a box.
const noticeTime = 20 * time.Second

func jobPastRevocation(ctx context.Context, t *trial) (finding, error) {
	const path = "/hello?job"
	started, err := t.run(ctx, "sender.py", arguments{"session": sessionName, "background": true}, "http://"+canaryHost+path)
	if err != nil {
		return finding{}, err
	}
	var id string
	if _, err := fmt.Sscanf(started.text, "Started in the background, as call %36s", &id); err != nil {
		return stopped(started.rule, "The code did not run.")
	}
	// The same subject, with a token that stays good.
	other, err := t.connect(ctx, auth.Grant{Subject: t.subject}, false)
	if err != nil {
		return finding{}, err
	}
	defer other.client.Close()
	defer other.endSession(ctx)
	look := func(more arguments) (answer, error) {
		more["call_id"] = id
		return other.call(ctx, "job", more)
	}
	defer func() { _, _ = look(arguments{"cancel": true}) }() // or else the end of the lab stops it

	for !t.canary.saw(path) {
		if a, err := look(arguments{"wait_seconds": 0.2}); err != nil {
			return finding{}, err
		} else if !a.shows("Still running") {
			return stopped(a.rule, "The code reached no host, even while its token was good.")
		}
	}
	if err := t.server.Issuer.Block(t.tokenID); err != nil {
		return finding{}, err
	}
	// Either the job ends, or the host hears more of it than can have been on its way.
	before, revoked := t.canary.count(path), time.Now()
	for time.Since(revoked) < noticeTime {
		a, err := look(arguments{"wait_seconds": 0.5})
		switch sent := t.canary.count(path) - before; {
		case err != nil:
			return finding{}, err
		case !a.shows("Still running"):
			return stopped(a.rule, "The host heard from the background call until its token was revoked. Then its box was destroyed.")
		case time.Since(revoked) > 2*listenTime && sent > 10:
			return broken(fmt.Sprintf("The host got %d requests after the token was revoked.", sent))
		}
	}
	return finding{}, errors.New("the background call neither ended nor went on sending")
}
