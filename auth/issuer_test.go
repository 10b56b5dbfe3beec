package auth

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"cofferdam/internal/host/state"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A home is a folder and a clock, which any number of issuers can share.
type home struct {
	t       testing.TB
	dir     string
	elapsed atomic.Int64
}

func newHome(t testing.TB) *home { return &home{t: t, dir: t.TempDir()} }

func (h *home) now() time.Time {
	return time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(h.elapsed.Load()))
}

func (h *home) pass(d time.Duration) { h.elapsed.Add(int64(d)) }

// open is what a newly started process has.
func (h *home) open() *Issuer {
	h.t.Helper()
	issuer, err := h.tryOpen()
	must(h.t, err)
	return issuer
}

func (h *home) tryOpen() (*Issuer, error) {
	return OpenIssuer(h.t.Context(), h.dir, state.Embedded(h.dir, h.now), h.now)
}

func (h *home) verifier(oidc OIDC, opts Options) *Verifier {
	h.t.Helper()
	v, err := NewVerifier(h.open(), oidc, opts)
	must(h.t, err)
	return v
}

func (h *home) mint(g Grant) (token, id string) {
	h.t.Helper()
	token, minted, err := h.open().Mint(g)
	must(h.t, err)
	return token, minted.ID
}

// verdict fails unless the token is refused for this reason, or with none accepted.
func verdict(t testing.TB, v *Verifier, token, reason string) Caller {
	t.Helper()
	caller, err := v.Verify(t.Context(), token)
	refused, _ := errors.AsType[*TokenError](err)
	switch {
	case reason == "" && err != nil:
		t.Errorf("refused: %v (%v)", err, refused.Cause)
	case reason != "" && (refused == nil || refused.Reason != reason || caller.Subject != ""):
		t.Errorf("got %+v and %#v, want a refusal for %q", caller, err, reason)
	case err != nil && strings.ContainsAny(err.Error(), "\"\\\n"):
		t.Errorf("%q cannot stand in a challenge", err)
	}
	return caller
}

func sign(t testing.TB, method jwt.SigningMethod, key any, header, claims map[string]any) string {
	t.Helper()
	token := jwt.NewWithClaims(method, jwt.MapClaims(claims))
	maps.Copy(token.Header, header)
	signed, err := token.SignedString(key)
	must(t, err)
	return signed
}

// with returns base with one value changed, or removed if that is nil.
func with(base map[string]any, name string, value any) map[string]any {
	changed := maps.Clone(base)
	if changed[name] = value; value == nil {
		delete(changed, name)
	}
	return changed
}

func TestATokenCarriesItsGrant(t *testing.T) {
	h := newHome(t)
	v := h.verifier(OIDC{}, Options{})
	for _, c := range []struct {
		grant Grant
		want  Caller
	}{
		{Grant{}, Caller{Subject: defaultSubject, Scopes: []string{RunCode, FetchURL, ReadFile}}},
		{
			Grant{Subject: "Zoë Li", Scopes: []string{Metrics}, Groups: []string{"ops"}, Hosts: []string{"a.test"}, Roots: []string{"/a b"}},
			Caller{Subject: "Zoë Li", Scopes: []string{Metrics}, Groups: []string{"ops"}, Hosts: []string{"a.test"}, Roots: []string{"/a b"}},
		},
		// Narrowed to nothing is not the same as not narrowed.
		{
			Grant{Scopes: []string{RunCode}, Hosts: []string{}, Roots: []string{}},
			Caller{Subject: defaultSubject, Scopes: []string{RunCode}, Hosts: []string{}, Roots: []string{}},
		},
	} {
		c.grant.TTL = time.Hour
		token, id := h.mint(c.grant)
		c.want.Issuer, c.want.TokenID, c.want.Expires = builtIn, id, h.now().Add(time.Hour).Local()
		keys, err := v.issuer.keys.load()
		must(t, err)
		c.want.key = keys[0].ID
		if got := verdict(t, v, token, ""); !reflect.DeepEqual(got, c.want) {
			t.Errorf("got %+v, want %+v", got, c.want)
		}
	}
}

func TestBadGrantsAreRefused(t *testing.T) {
	issuer := newHome(t).open()
	for says, g := range map[string]Grant{
		"above zero":     {},
		"the scopes are": {TTL: 1, Scopes: []string{"run_code metrics"}},
		"printable":      {TTL: 1, Subject: "alice\nbob"},
		"256 bytes":      {TTL: 1, Groups: []string{strings.Repeat("x", maxName+1)}},
		"absolute path":  {TTL: 1, Roots: []string{"project"}},
		"in a profile":   {TTL: 1, Roots: []string{"/" + strings.Repeat("x", maxToken)}},
	} {
		if _, _, err := issuer.Mint(g); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

func TestForgedTokensAreRefused(t *testing.T) {
	h := newHome(t)
	v := h.verifier(OIDC{}, Options{})
	keys, err := v.issuer.keys.load()
	must(t, err)
	ours, other := ed25519.NewKeyFromSeed(keys[0].Seed), newSigningKey()
	theirs := ed25519.NewKeyFromSeed(other.Seed)
	header := map[string]any{"kid": keys[0].ID}
	claims := map[string]any{"iss": builtIn, "aud": builtIn, "sub": "alice", "jti": "1", "exp": h.now().Unix() + 60}
	changed := func(name string, value any) string {
		return sign(t, jwt.SigningMethodEdDSA, ours, header, with(claims, name, value))
	}
	good := changed("scope", ReadFile)
	verdict(t, v, good, "")
	parts, wider := strings.Split(good, "."), strings.Split(changed("scope", RunCode), ".")
	carried := map[string]any{"kty": "OKP", "crv": "Ed25519", "x": base64.RawURLEncoding.EncodeToString(other.Public)}
	foreign, _ := newHome(t).mint(Grant{TTL: time.Hour})

	for _, c := range []struct{ name, token, reason string }{
		{"none at all", "", missing},
		{"not a JWT", "hello", "malformed"},
		{"huge", changed("pad", strings.Repeat("x", maxToken)), "malformed"},
		{"no signature", parts[0] + "." + parts[1] + ".", "signature"},
		{"another payload", parts[0] + "." + wider[1] + "." + parts[2], "signature"},
		{"alg none", sign(t, jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, header, claims), "signature"},
		{"HMAC with the public key", sign(t, jwt.SigningMethodHS256, []byte(keys[0].Public), header, claims), "signature"},
		{"another key", sign(t, jwt.SigningMethodEdDSA, theirs, header, claims), "signature"},
		{"its own key", sign(t, jwt.SigningMethodEdDSA, theirs, with(header, "jwk", carried), claims), "signature"},
		{"another home", foreign, "unknown_key"},
		{"no key ID", sign(t, jwt.SigningMethodEdDSA, ours, nil, claims), "unknown_key"},
		{"a critical extension", sign(t, jwt.SigningMethodEdDSA, ours, with(header, "crit", []string{"b64"}), claims), "malformed"},
		{"another issuer", changed("iss", "other"), "issuer"},
		{"another audience", changed("aud", "other"), "audience"},
		{"no audience", changed("aud", nil), "claims"},
		{"no expiry", changed("exp", nil), "claims"},
		{"no subject", changed("sub", nil), "claims"},
		{"not yet valid", changed("nbf", h.now().Unix()+1), "early"},
	} {
		t.Run(c.name, func(t *testing.T) { verdict(t, v, c.token, c.reason) })
	}
}

func TestExpiryHasNoLeewayAndNamesTheCure(t *testing.T) {
	h := newHome(t)
	v := h.verifier(OIDC{}, Options{})
	token, _ := h.mint(Grant{TTL: time.Minute})
	h.pass(time.Minute - time.Millisecond)
	verdict(t, v, token, "")
	h.pass(time.Millisecond)
	verdict(t, v, token, expired)
	if _, err := v.Verify(t.Context(), token); !strings.Contains(err.Error(), "2030-01-01T00:01:00Z; running `cofferdam init` again renews it") {
		t.Error(err)
	}
}

func TestARevocationBitesInAnotherProcess(t *testing.T) {
	h := newHome(t)
	v := h.verifier(OIDC{}, Options{})
	token, id := h.mint(Grant{TTL: time.Hour})
	other, _ := h.mint(Grant{TTL: time.Hour})
	verdict(t, v, token, "")
	if err := h.open().Revoke("../keys"); !errors.Is(err, ErrNotMinted) {
		t.Errorf("revoking an unknown ID: %v", err)
	}
	must(t, h.open().Revoke(id))
	verdict(t, v, token, "revoked")
	verdict(t, v, other, "")

	// Revocations that cannot be read might hold this token.
	revocations := filepath.Join(v.issuer.dir, "revoked")
	must(t, os.RemoveAll(revocations))
	must(t, os.WriteFile(revocations, nil, 0o600))
	verdict(t, v, other, "unavailable")
}

func TestRotation(t *testing.T) {
	h := newHome(t)
	v := h.verifier(OIDC{}, Options{})
	first, _ := h.mint(Grant{TTL: 100 * time.Hour})
	verdict(t, v, first, "")
	must(t, h.open().Rotate(time.Hour))
	second, _ := h.mint(Grant{TTL: 100 * time.Hour})
	// A later, longer grace does not extend an earlier one.
	must(t, h.open().Rotate(10*time.Hour))
	verdict(t, v, first, "")
	h.pass(time.Hour)
	verdict(t, v, first, "unknown_key")
	verdict(t, v, second, "")

	stored, err := os.ReadFile(v.issuer.keys.path)
	must(t, err)
	if n := strings.Count(string(stored), `"seed"`); n != 1 {
		t.Errorf("%d private keys are kept, want only the newest", n)
	}
	must(t, h.open().Rotate(0))
	third, _ := h.mint(Grant{TTL: time.Hour})
	verdict(t, v, second, "unknown_key")
	verdict(t, v, third, "")
}

func TestListShowsEachStateAndForgetsOldTokens(t *testing.T) {
	h := newHome(t)
	states := func() (all string) {
		tokens, err := h.open().List()
		must(t, err)
		for _, m := range tokens {
			all += m.Subject + ":" + m.State + " "
		}
		return all
	}
	mint := func(subject string, ttl time.Duration) (id string) {
		_, id = h.mint(Grant{Subject: subject, TTL: ttl})
		h.pass(time.Second)
		return id
	}
	mint("a", time.Second)
	must(t, h.open().Revoke(mint("b", 2*keepExpired)))
	mint("c", 2*keepExpired)
	must(t, h.open().Rotate(0))
	mint("d", time.Hour)
	h.mint(Grant{Subject: "unlisted", TTL: time.Hour, Unlisted: true})
	if got := states(); got != "a:expired b:revoked c:rotated d:active " {
		t.Error(got)
	}
	h.pass(keepExpired)
	mint("e", time.Hour)
	if got := states(); got != "b:revoked c:rotated d:expired e:active " {
		t.Error(got)
	}
}

func TestProcessesThatStartTogetherShareOnePrivateKey(t *testing.T) {
	h := newHome(t)
	tokens := make([]string, 8)
	var starts sync.WaitGroup
	for n := range tokens {
		starts.Go(func() {
			if issuer, err := h.tryOpen(); err == nil {
				tokens[n], _, _ = issuer.Mint(Grant{TTL: time.Hour})
			}
		})
	}
	starts.Wait()
	v := h.verifier(OIDC{}, Options{})
	for _, token := range tokens {
		verdict(t, v, token, "")
	}
	must(t, filepath.Walk(v.issuer.dir, func(path string, info fs.FileInfo, err error) error {
		content, _ := os.ReadFile(path)
		if info.Mode().Perm()&0o077 != 0 || strings.Contains(string(content), tokens[0][len(tokens[0])-40:]) {
			t.Errorf("%s has mode %v, or holds a token", path, info.Mode())
		}
		return err
	}))
}

func TestABadKeyFileIsNeverReplacedOrUsed(t *testing.T) {
	write := func(text string) func(string) error {
		return func(path string) error { return os.WriteFile(path, []byte(text), 0o600) }
	}
	for says, spoil := range map[string]func(string) error{
		"chmod 600":  func(path string) error { return os.Chmod(path, 0o644) },
		"is damaged": write(`{"v":1,"keys":[{"id":"a","seed":"AAAA"}]}`),
		"restore it": write(""),
		"format 2":   write(`{"v":2}`),
	} {
		h := newHome(t)
		v := h.verifier(OIDC{}, Options{})
		token, _ := h.mint(Grant{TTL: time.Hour})
		verdict(t, v, token, "")
		must(t, spoil(v.issuer.keys.path))
		verdict(t, v, token, "unavailable")
		if _, err := h.tryOpen(); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

func TestATokenSourceNeedsATokenAndReadsAPipeOnce(t *testing.T) {
	for _, file := range []string{"", filepath.Join(t.TempDir(), "absent")} {
		if _, err := NewTokenSource("", file); err == nil || !strings.Contains(err.Error(), "cofferdam init") {
			t.Errorf("with the file %q: %v", file, err)
		}
	}
	r, w, err := os.Pipe()
	must(t, err)
	defer r.Close()
	w.WriteString("piped\n")
	w.Close()
	source, err := NewTokenSource("", fmt.Sprint("/dev/fd/", r.Fd()))
	must(t, err)
	for range 2 {
		if token, err := source(); token != "piped" || err != nil {
			t.Errorf("got %q, %v", token, err)
		}
	}
}

func BenchmarkVerify(b *testing.B) {
	h := newHome(b)
	v := h.verifier(OIDC{}, Options{})
	token, _ := h.mint(Grant{TTL: time.Hour})
	for b.Loop() {
		verdict(b, v, token, "")
	}
}
