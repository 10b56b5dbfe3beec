package auth

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func wantStanding(t *testing.T, v *Verifier, c Caller, reason string) {
	t.Helper()
	var got string
	if err := v.Recheck(t.Context(), c); err != nil {
		refused, _ := errors.AsType[*TokenError](err)
		got = refused.Reason
	}
	if got != reason {
		t.Errorf("got %q, want %q", got, reason)
	}
}

func TestACallerStandsUntilItsTokenOrKeyIsWithdrawn(t *testing.T) {
	h := newHome(t)
	v := h.verifier(OIDC{}, Options{})
	signIn := func() Caller {
		token, _ := h.mint(Grant{TTL: time.Minute})
		return verdict(t, v, token, "")
	}
	revoked, rotated := signIn(), signIn()
	must(t, h.open().Revoke(revoked.TokenID))
	wantStanding(t, v, revoked, "revoked")

	must(t, h.open().Rotate(time.Hour))
	h.pass(time.Hour - time.Second) // long past its expiry
	wantStanding(t, v, rotated, "")
	h.pass(time.Second)
	wantStanding(t, v, rotated, "unknown_key")

	fresh := signIn()
	wantStanding(t, v, fresh, "")
	must(t, v.Check(t.Context()))
	must(t, os.WriteFile(filepath.Join(h.dir, "issuer", "keys.json"), []byte("{"), 0o600))
	wantStanding(t, v, fresh, "unavailable")
	wantStanding(t, v, revoked, "revoked")
	if v.Check(t.Context()) == nil {
		t.Error("damaged keys passed the check")
	}
}

func TestAProvidersCallerIsRecheckedWithoutARequest(t *testing.T) {
	s := newStandIn(t)
	v := s.trusting(OIDC{})
	caller := verdict(t, v, s.token("x", nil), "")
	next := newECKey(t)
	s.publish(jwk(t, next, "two"))
	s.pass(keysUsable)
	wantStanding(t, v, caller, "")
	if s.fetches() != 1 {
		t.Errorf("%d fetches, want 1", s.fetches())
	}
	verdict(t, v, s.signedBy(next, "two"), "")
	wantStanding(t, v, caller, "unknown_key")
}

func TestWritingMustBeAskedForByName(t *testing.T) {
	h := newHome(t)
	v := h.verifier(OIDC{}, Options{})
	for _, scopes := range [][]string{nil, {WriteFile}} {
		token, _ := h.mint(Grant{TTL: time.Hour, Scopes: scopes})
		if got := verdict(t, v, token, ""); got.Can(WriteFile) != (scopes != nil) {
			t.Errorf("asking for %v gave %v", scopes, got.Scopes)
		}
	}
}
