package statetest

import (
	"errors"
	"fmt"
	"time"

	"cofferdam/internal/host/state"
)

func (r *rig) claim(id, subject string) (state.Session, state.SessionClaim) {
	r.Helper()
	r.pass(time.Millisecond)
	s := state.Session{ID: id, Issuer: "ours", Subject: subject, Name: "work", Started: r.now(), LastCall: r.now()}
	claim, err := r.a.Sessions.Claim(r.Context(), s, 2)
	r.must(err)
	return s, claim
}

// wantSessions takes each as "ID calls ended".
func (r *rig) wantSessions(subject string, want ...string) {
	r.Helper()
	list, err := r.b.Sessions.List(r.Context(), subject)
	r.must(err)
	var got []string
	for _, s := range list {
		got = append(got, fmt.Sprint(s.ID, " ", s.Calls, " ", s.Ended))
	}
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		r.Fatalf("List(%q) = %q; want %q", subject, got, want)
	}
}

func sessionsAreSeenAndDismissed(r *rig) {
	alice, hers := r.claim("a", "alice")
	bob, his := r.claim("b", "bob")
	alice.Calls = 2
	r.must(hers.Update(r.Context(), alice))
	r.wantSessions("", "a 2 ", "b 0 ")
	r.wantSessions("bob", "b 0 ")
	_, err := r.a.Sessions.Claim(r.Context(), state.Session{ID: "c", Issuer: "ours", Subject: "alice"}, 1)
	if full, ok := errors.AsType[*state.CapError](err); !ok || fmt.Sprint(full.Held) != "[work]" {
		r.Fatalf("past the cap, Claim gave %v", err)
	}
	if _, err := r.a.Sessions.Claim(r.Context(), state.Session{ID: "d", Subject: "cy"}, 0); !errors.As(err, new(*state.CapError)) {
		r.Fatalf("with a cap of none, Claim gave %v", err)
	}

	r.must(r.b.Sessions.Dismiss(r.Context(), alice))
	for claim, want := range map[state.SessionClaim]bool{hers: true, his: false} {
		if got, err := claim.Dismissed(r.Context()); err != nil || got != want {
			r.Fatalf("Dismissed() = %v, %v; want %v", got, err, want)
		}
	}
	alice.Ended = "dismissed"
	r.must(hers.Release(r.Context(), alice))
	r.must(his.Release(r.Context(), bob))
	r.wantSessions("", "a 2 dismissed", "b 0 "+state.HolderDied)
	r.pass(state.EndedFor + time.Second)
	r.wantSessions("")
}

func endedSessionsAreBounded(r *rig) {
	live, claim := r.claim("live", "alice")
	want := []string{"live 0 "}
	for i := range state.MaxEnded + 3 {
		s, claim := r.claim(fmt.Sprint(i), "alice")
		s.Ended = "done"
		r.must(claim.Release(r.Context(), s))
		if i >= 3 {
			want = append(want, fmt.Sprint(i, " 0 done"))
		}
	}
	r.wantSessions("alice", want...)
	r.must(claim.Release(r.Context(), live))
}
