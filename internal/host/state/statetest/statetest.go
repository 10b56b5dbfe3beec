// Package statetest is the contract of package state, as tests that every
// implementation runs.
package statetest

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"cofferdam/internal/host/state"
)

// An Opener returns two handles on one new, empty store, as two replicas would
// have. Whatever lapses must do so by now, not by a clock of the store's own.
type Opener func(t *testing.T, now func() time.Time) (a, b state.Store)

// Run holds the stores that open makes to the contract.
func Run(t *testing.T, open Opener) {
	for name, test := range map[string]func(*rig){
		"a revocation is seen at once":         revocations,
		"a mark lapses with its approvals":     markLapses,
		"an unlisted host lapses":              unlistedLapses,
		"racing approvals are kept to the cap": approvalsRace,
		"reset forgets one subject or all":     reset,
		"a nonce is spent once":                nonces,
		"a docket is swapped by one":           dockets,
		"a rate holds in any minute":           rates,
		"sessions are seen and dismissed":      sessionsAreSeenAndDismissed,
		"ended sessions are bounded":           endedSessionsAreBounded,
		"an ended context changes nothing":     endedContext,
	} {
		t.Run(name, func(t *testing.T) {
			r := &rig{T: t, start: time.Now()}
			r.a, r.b = open(t, r.now)
			test(r)
		})
	}
}

type rig struct {
	*testing.T
	a, b    state.Store
	start   time.Time
	elapsed atomic.Int64
}

func (r *rig) now() time.Time       { return r.start.Add(time.Duration(r.elapsed.Load())) }
func (r *rig) pass(d time.Duration) { r.elapsed.Add(int64(d)) }

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) wantRevoked(id string, want bool) {
	r.Helper()
	if got, err := r.b.Revocations.Revoked(r.Context(), id); err != nil || got != want {
		r.Fatalf("Revoked(%q) = %v, %v; want %v", id, got, err, want)
	}
}

func (r *rig) wantStanding(who state.Identity, want state.Standing) {
	r.Helper()
	got, err := r.b.Marks.Check(r.Context(), who)
	if err != nil || got.Private != want.Private || !slices.Equal(got.Despite, want.Despite) || !slices.Equal(got.Unlisted, want.Unlisted) {
		r.Fatalf("Check(%v) = %+v, %v; want %+v", who, got, err, want)
	}
}

func (r *rig) wantWait(key string, perMinute int, want time.Duration) {
	r.Helper()
	if got, err := r.b.Rates.Take(r.Context(), key, perMinute); err != nil || got != want {
		r.Fatalf("Take(%q, %d) = %v, %v; want %v", key, perMinute, got, err, want)
	}
}

// race makes n attempts at once, on both handles, and counts those that won.
func (r *rig) race(n int, attempt func(s state.Store, i int) bool) int {
	var won atomic.Int64
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			if attempt([]state.Store{r.a, r.b}[i%2], i) {
				won.Add(1)
			}
		})
	}
	wg.Wait()
	return int(won.Load())
}

func alice() state.Identity { return state.Identity{Issuer: "cofferdam", Subject: "alice"} }

func revocations(r *rig) {
	for _, id := range []string{"plain", "../a/b", "*", "é\x00\n"} {
		r.wantRevoked(id, false)
		r.must(r.a.Revocations.Revoke(r.Context(), id))
		r.must(r.a.Revocations.Revoke(r.Context(), id))
		r.pass(1000 * 24 * time.Hour)
		r.wantRevoked(id, true)
	}
	r.must(r.a.Revocations.Forget(r.Context(), "*"))
	r.must(r.a.Revocations.Forget(r.Context(), "never revoked"))
	r.wantRevoked("*", false)
	r.wantRevoked("plain", true)
}

func markLapses(r *rig) {
	r.must(r.a.Marks.Approve(r.Context(), alice(), state.Approval{Host: "early.test", Despite: true}))
	r.wantStanding(alice(), state.Standing{})
	r.must(r.a.Marks.MarkPrivate(r.Context(), alice()))
	r.wantStanding(alice(), state.Standing{Private: true})
	for _, other := range []state.Identity{{Issuer: "other", Subject: "alice"}, {Issuer: "cofferdama", Subject: "lice"}} {
		r.wantStanding(other, state.Standing{})
	}
	for _, host := range []string{"b.test", "a.test", "b.test"} {
		r.must(r.a.Marks.Approve(r.Context(), alice(), state.Approval{Host: host, Despite: true}))
	}
	r.pass(state.PrivateFor / 2)
	r.must(r.a.Marks.MarkPrivate(r.Context(), alice()))
	r.pass(state.PrivateFor)
	r.wantStanding(alice(), state.Standing{Private: true, Despite: []string{"a.test", "b.test"}})
	r.pass(2 * time.Second)
	r.wantStanding(alice(), state.Standing{})
	r.must(r.a.Marks.MarkPrivate(r.Context(), alice()))
	r.wantStanding(alice(), state.Standing{Private: true})
}

func unlistedLapses(r *rig) {
	r.must(r.a.Marks.Approve(r.Context(), alice(), state.Approval{Host: "a.test", Unlisted: true}))
	r.pass(state.UnlistedFor)
	r.wantStanding(alice(), state.Standing{Unlisted: []string{"a.test"}})
	r.pass(time.Second)
	r.wantStanding(alice(), state.Standing{})
}

func approvalsRace(r *rig) {
	const room = 10
	approve := func(s state.Store, i int) error {
		return s.Marks.Approve(r.Context(), alice(), state.Approval{Host: fmt.Sprint(i), Unlisted: true})
	}
	for i := range state.MaxHosts - room {
		r.must(approve(r.a, -1-i))
	}
	won := r.race(2*room, func(s state.Store, i int) bool {
		err := errors.Join(s.Marks.MarkPrivate(r.Context(), alice()), approve(s, i))
		if err != nil && !errors.Is(err, state.ErrTooManyHosts) {
			r.Error(err)
		}
		return err == nil
	})
	got, err := r.b.Marks.Check(r.Context(), alice())
	if err != nil || won != room || !got.Private || len(got.Unlisted) != state.MaxHosts {
		r.Fatalf("%d approvals won, %d are kept, private is %v, error %v", won, len(got.Unlisted), got.Private, err)
	}
	r.must(approve(r.a, -1)) // renewing one needs no room
}

func reset(r *rig) {
	elsewhere, bob := state.Identity{Issuer: "other", Subject: "alice"}, state.Identity{Issuer: "other", Subject: "alice2"}
	for _, who := range []state.Identity{alice(), elsewhere, bob} {
		r.must(r.a.Marks.MarkPrivate(r.Context(), who))
	}
	want := func(subject string, want ...state.Forgotten) {
		r.Helper()
		if got, err := r.a.Marks.Reset(r.Context(), subject); err != nil || !reflect.DeepEqual(got, want) {
			r.Fatalf("Reset(%q) = %v, %v; want %v", subject, got, err, want)
		}
	}
	want("*")
	want("alice", state.Forgotten{Subject: "alice"}, state.Forgotten{Subject: "alice"})
	r.wantStanding(elsewhere, state.Standing{})
	r.wantStanding(bob, state.Standing{Private: true})
	want("", state.Forgotten{Subject: "alice2"})
	r.wantStanding(bob, state.Standing{})
}

func nonces(r *rig) {
	expires := r.now().Add(10 * time.Minute)
	if won := r.race(32, func(s state.Store, _ int) bool { return s.Nonces.Spend(r.Context(), "n", expires) == nil }); won != 1 {
		r.Fatalf("one nonce was spent %d times", won)
	}
	r.pass(10 * time.Minute)
	r.must(r.a.Nonces.Spend(r.Context(), "other", expires))
	if err := r.b.Nonces.Spend(r.Context(), "n", expires); !errors.Is(err, state.ErrSpent) {
		r.Fatalf("at its last instant, a spent nonce gave %v", err)
	}
	r.pass(time.Second)
	for _, nonce := range []string{"n", "unspent"} {
		if err := r.b.Nonces.Spend(r.Context(), nonce, expires); !errors.Is(err, state.ErrExpired) {
			r.Fatalf("past its expiry, %q gave %v", nonce, err)
		}
	}
}

func rates(r *rig) {
	r.wantWait("k", 5, 0)
	r.pass(20 * time.Second)
	won := r.race(32, func(s state.Store, _ int) bool {
		wait, err := s.Rates.Take(r.Context(), "k", 5)
		return err == nil && wait == 0
	})
	if won != 4 {
		r.Fatalf("%d calls took the last 4 places", won)
	}
	r.wantWait("k", 5, 40*time.Second)
	r.wantWait("k", 2, time.Minute) // a lowered limit counts what came before
	r.wantWait("k", 0, 0)
	r.wantWait("other", 5, 0)
	r.pass(40 * time.Second)
	r.wantWait("k", 5, 0) // refused calls were not counted
	r.wantWait("k", 5, 20*time.Second)
}

func endedContext(r *rig) {
	r.must(r.a.Revocations.Revoke(r.Context(), "old"))
	ctx, cancel := context.WithCancel(r.Context())
	cancel()
	second := func(_ any, err error) error { return err }
	for name, err := range map[string]error{
		"Revoke":      r.a.Revocations.Revoke(ctx, "new"),
		"Revoked":     second(r.a.Revocations.Revoked(ctx, "old")),
		"Forget":      r.a.Revocations.Forget(ctx, "old"),
		"MarkPrivate": r.a.Marks.MarkPrivate(ctx, alice()),
		"Approve":     r.a.Marks.Approve(ctx, alice(), state.Approval{Host: "a.test", Unlisted: true}),
		"Check":       second(r.a.Marks.Check(ctx, alice())),
		"Reset":       second(r.a.Marks.Reset(ctx, "")),
		"Spend":       r.a.Nonces.Spend(ctx, "n", r.now().Add(time.Minute)),
		"Take":        second(r.a.Rates.Take(ctx, "k", 1)),
	} {
		if !errors.Is(err, context.Canceled) {
			r.Errorf("%s gave %v", name, err)
		}
	}
	r.wantRevoked("old", true)
	r.wantRevoked("new", false)
	r.wantStanding(alice(), state.Standing{})
	r.must(r.b.Nonces.Spend(r.Context(), "n", r.now().Add(time.Minute)))
	r.wantWait("k", 1, 0)
}

func dockets(r *rig) {
	ann, namesake := state.Identity{Issuer: "ours", Subject: "ann"}, state.Identity{Issuer: "theirs", Subject: "ann"}
	was := ""
	for _, now := range []string{"one", `two "é"`, ""} {
		var won atomic.Int64
		var racing sync.WaitGroup
		for _, store := range []state.Store{r.a, r.b, r.a, r.b} {
			racing.Go(func() {
				if swapped, err := store.Dockets.SwapDocket(r.Context(), ann, was, now); swapped && err == nil {
					won.Add(1)
				}
			})
		}
		racing.Wait()
		hers, err := r.b.Dockets.Docket(r.Context(), ann)
		others, otherErr := r.b.Dockets.Docket(r.Context(), namesake)
		all, allErr := r.a.Dockets.AllDockets(r.Context())
		r.must(errors.Join(err, otherErr, allErr))
		if won.Load() != 1 || hers != now || others != "" || len(all) != min(len(now), 1) || now != "" && all[0] != now {
			r.Fatalf("%d swapped in %q; there is %q, and in all %q", won.Load(), now, hers, all)
		}
		was = now
	}
}
