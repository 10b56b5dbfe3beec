package valkey

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"cofferdam/internal/dev/valkeytest"
	"cofferdam/internal/host/state"
)

func bob() state.Identity { return state.Identity{Issuer: "ours", Subject: "bob"} }

func TestAFailoverThatLosesNothingMarksNobodyElse(t *testing.T) {
	t.Parallel()
	old, next := valkeytest.StartPair(t)
	address, ctx := valkeytest.NewAddress(t, old), t.Context()
	a, b := replica(t, address.URL, t.TempDir(), time.Now), replica(t, address.URL, t.TempDir(), time.Now)
	must(t, errors.Join(a.MarkPrivate(ctx, alice()), a.Revoke(ctx, "token")))

	// There and back again.
	for range 2 {
		next.CatchUp(old)
		next.Promote()
		old.Follow(next)
		if standing, err := b.Check(ctx, alice()); !errors.As(err, new(*state.UnavailableError)) {
			t.Errorf("the old primary answered from its copy: %+v, %v", standing, err)
		}
		address.Move(next)
		remembers(t, a, "token")
		remembers(t, b, "token")
		if standing, err := b.Check(ctx, bob()); standing.Private || err != nil {
			t.Errorf("bob has %+v: %v", standing, err)
		}
		old, next = next, old
	}
}

func TestNothingSlipsThroughAFailoverThatLosesWrites(t *testing.T) {
	t.Parallel()
	for name, fate := range map[string]func(old, next *valkeytest.Server){
		"demoted": (*valkeytest.Server).Follow,
		"killed":  func(old, _ *valkeytest.Server) { old.Kill() },
		"unaware": func(_, _ *valkeytest.Server) {},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			old, next := valkeytest.StartPair(t)
			// Each replica learns of the move in its own time.
			late, early, ctx := valkeytest.NewAddress(t, old), valkeytest.NewAddress(t, old), t.Context()
			a, b := replica(t, late.URL, t.TempDir(), time.Now), replica(t, early.URL, t.TempDir(), time.Now)
			next.CatchUp(old)
			next.Promote()
			early.Move(next)
			eventually(t, "one replica has followed", func() bool { _, err := b.Check(ctx, bob()); return errors.Is(err, errRestoring) })

			expires := time.Now().Add(state.NonceLife)
			must(t, errors.Join(a.MarkPrivate(ctx, alice()), a.Spend(ctx, "nonce", expires), a.Revoke(ctx, "token")))
			// The new primary soon has had more writes than it lacks.
			for i := range 10 {
				must(t, b.MarkPrivate(ctx, state.Identity{Subject: strconv.Itoa(i)}))
			}
			fate(old, next)
			late.Move(next)

			remembers(t, b, "token")
			remembers(t, a, "token")
			if b.Spend(ctx, "nonce", expires) == nil {
				t.Error("an answer worked twice")
			}
			must(t, b.Spend(ctx, "new", time.Now().Add(state.NonceLife)))
		})
	}
}
