package auth

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"

	"cofferdam/internal/base/units"
)

// The name in httptest's certificate. Every connection goes to the stand-in,
// whatever address was asked for.
const testIssuer, testAudience = "https://example.com/realm", "https://mcp.example.com/mcp"

// A standIn is a provider whose documents a test can change.
type standIn struct {
	*home
	server *httptest.Server
	key    *ecdsa.PrivateKey

	mu        sync.Mutex
	documents map[string]any
	requests  []string
}

const discoveryPath = "/realm/.well-known/openid-configuration"

func goodMetadata() map[string]any {
	return map[string]any{
		"issuer": testIssuer, "jwks_uri": "https://example.com/keys?p=1", "authorization_endpoint": "https://example.com/authorize",
	}
}

func newStandIn(t *testing.T) *standIn {
	s := &standIn{home: newHome(t), key: newECKey(t), documents: map[string]any{discoveryPath: goodMetadata()}}
	s.publish(jwk(t, s.key, "one"))
	s.server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.requests = append(s.requests, r.Host+r.URL.Path)
		switch document := s.documents[r.URL.Path].(type) {
		case nil:
			http.NotFound(w, r)
		case string:
			http.Redirect(w, r, document, http.StatusFound)
		default:
			json.NewEncoder(w).Encode(document)
		}
	}))
	t.Cleanup(s.server.Close)
	return s
}

func newECKey(t *testing.T) *ecdsa.PrivateKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	return key
}

func jwk(t *testing.T, key crypto.Signer, id string) jwkset.JWKMarshal {
	public, err := jwkset.NewJWKFromKey(key.Public(), jwkset.JWKOptions{Metadata: jwkset.JWKMetadataOptions{KID: id}})
	must(t, err)
	return public.Marshal()
}

func (s *standIn) serve(path string, document any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.documents[path] = document
}

func (s *standIn) publish(keys ...any) { s.serve("/keys", map[string]any{"keys": keys}) }

func (s *standIn) fetches() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Count(strings.Join(s.requests, " "), "/keys")
}

func (s *standIn) dial(ctx context.Context, network, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, s.server.Listener.Addr().String())
}

func (s *standIn) trusting(o OIDC) *Verifier {
	o.Issuer, o.Audience, o.CAFile = testIssuer, testAudience, filepath.Join(s.dir, "ca.pem")
	must(s.t, os.WriteFile(o.CAFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.server.Certificate().Raw}), 0o600))
	return s.verifier(o, Options{Dial: s.dial})
}

func (s *standIn) claims() map[string]any {
	return map[string]any{"iss": testIssuer, "aud": []string{"other", testAudience}, "sub": "alice", "jti": "1", "exp": s.now().Unix() + 86400}
}

func (s *standIn) signedBy(key *ecdsa.PrivateKey, id string) string {
	return sign(s.t, jwt.SigningMethodES256, key, map[string]any{"kid": id}, s.claims())
}

func (s *standIn) token(name string, value any) string {
	return sign(s.t, jwt.SigningMethodES256, s.key, map[string]any{"kid": "one"}, with(s.claims(), name, value))
}

func TestAProvidersTokensAreChecked(t *testing.T) {
	s := newStandIn(t)
	v := s.trusting(OIDC{})
	if s.fetches() != 0 {
		t.Error("the keys were fetched at start-up")
	}
	outside := verdict(t, v, s.token("x", nil), "")
	own, _ := s.mint(Grant{Subject: "alice", TTL: time.Hour})
	if inside := verdict(t, v, own, ""); outside.Subject != "alice" || outside.Identity() == inside.Identity() {
		t.Errorf("the identities are %q and %q", outside.Identity(), inside.Identity())
	}
	for _, c := range []struct{ name, token, reason string }{
		{"no key ID", sign(t, jwt.SigningMethodES256, s.key, nil, s.claims()), ""},
		{"another key", s.signedBy(newECKey(t), "one"), "signature"},
		{"alg none", sign(t, jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, nil, s.claims()), "signature"},
		{"HMAC", sign(t, jwt.SigningMethodHS256, []byte("k"), map[string]any{"kid": "one"}, s.claims()), "signature"},
		{"another issuer", s.token("iss", testIssuer+"/"), "issuer"},
		{"the built-in issuer's name", s.token("iss", builtIn), "signature"},
		{"an ID token", s.token("aud", "some-client"), "audience"},
		{"expired", s.token("exp", s.now().Unix()), expired},
		{"no expiry", s.token("exp", nil), "claims"},
		{"a subject that drives terminals", s.token("sub", "a\x1b[2J"), "claims"},
		{"bound to a key", s.token("cnf", map[string]any{"jkt": "x"}), "claims"},
	} {
		t.Run(c.name, func(t *testing.T) { verdict(t, v, c.token, c.reason) })
	}
	if s.fetches() != 1 {
		t.Errorf("%d fetches, want 1", s.fetches())
	}

	verdict(t, s.trusting(OIDC{Algorithms: []string{"RS256"}}), s.token("x", nil), "signature")
	verdict(t, s.trusting(OIDC{Leeway: units.Duration(time.Minute)}), s.token("nbf", s.now().Unix()+30), "")
	verdict(t, s.verifier(OIDC{Issuer: testIssuer, Audience: testAudience}, Options{Dial: s.dial}), s.token("x", nil), "unavailable")
	must(t, s.open().Block("1"))
	verdict(t, v, s.token("x", nil), "revoked")
}

func TestClaimsMapToScopes(t *testing.T) {
	s := newStandIn(t)
	named := OIDC{Scopes: map[string][]string{"mcp.read": {ReadFile}, "mcp.all": {ReadFile, RunCode}}}
	byGroup := func(claim string) OIDC {
		return OIDC{GroupsClaim: claim, Groups: map[string][]string{"data team": {RunCode}}}
	}
	for _, c := range []struct {
		oidc        OIDC
		claim       string
		value, want any
	}{
		{OIDC{}, "scope", "openid run_code read_file", "[read_file run_code]"},
		{OIDC{}, "scp", []string{"fetch_url", "metrics"}, "[fetch_url metrics]"},
		{OIDC{}, "scp", "fetch_url", "[fetch_url]"},
		{OIDC{}, "scope", "write_file read_file", "[read_file]"},
		{OIDC{Scopes: map[string][]string{"write_file": {WriteFile}}}, "scope", "write_file", "[write_file]"},
		{OIDC{Advertise: []string{"files"}}, "scope", "files", "[]"},
		{OIDC{}, "groups", []string{"run_code"}, "[]"},
		{OIDC{}, "scope", 5, "[]"},
		{named, "scope", "mcp.read mcp.all", "[read_file run_code]"},
		{named, "scope", "run_code", "[]"},
		{byGroup(""), "groups", []any{1, "data team"}, "[run_code]"},
		{byGroup(""), "groups", "data team", "[run_code]"},
		{byGroup(""), "scope", "run_code", "[]"},
		{byGroup("realm_access.roles"), "realm_access", map[string]any{"roles": []string{"data team"}}, "[run_code]"},
		{byGroup("https://example.com/roles"), "https://example.com/roles", []string{"data team"}, "[run_code]"},
	} {
		if got := verdict(t, s.trusting(c.oidc), s.token(c.claim, c.value), "").Scopes; fmt.Sprint(got) != c.want {
			t.Errorf("%s=%v gives %v, want %v", c.claim, c.value, got, c.want)
		}
	}
	if got := verdict(t, s.trusting(OIDC{SubjectClaim: "email"}), s.token("email", "a@example.com"), "").Subject; got != "a@example.com" {
		t.Errorf("the subject is %q", got)
	}

	// Clients are told the provider's names, and the least that will do.
	v := s.trusting(named)
	m := v.Metadata(t.Context(), testAudience)
	challenge := v.ScopeChallenge(Caller{Issuer: testIssuer}, ReadFile, "u")
	if fmt.Sprint(m.AuthorizationServers, m.Scopes) != "["+testIssuer+"] [mcp.all mcp.read]" || !strings.Contains(challenge, `scope="mcp.read"`) {
		t.Errorf("%+v; %s", m, challenge)
	}
}

func TestTheProvidersKeysRotate(t *testing.T) {
	s := newStandIn(t)
	v := s.trusting(OIDC{})
	next := newECKey(t)
	verdict(t, v, s.signedBy(s.key, "one"), "")
	s.publish(jwk(t, s.key, "one"), jwk(t, next, "two"))
	verdict(t, v, s.signedBy(next, "two"), "")

	s.publish(jwk(t, next, "two"))
	verdict(t, v, s.signedBy(s.key, "one"), "")
	s.pass(keysFresh)
	verdict(t, v, s.signedBy(s.key, "one"), "unknown_key")
	verdict(t, v, s.signedBy(next, "two"), "")
}

func TestUnknownKeyIDsCannotFloodTheProvider(t *testing.T) {
	s := newStandIn(t)
	v := s.trusting(OIDC{})
	next := newECKey(t)
	var flood sync.WaitGroup
	for n := range 200 {
		token := s.signedBy(next, fmt.Sprint("unknown", n))
		flood.Go(func() { verdict(t, v, token, "unknown_key") })
	}
	flood.Wait()
	verdict(t, v, s.signedBy(s.key, "one"), "")
	if s.fetches() > fetchBurst {
		t.Errorf("%d fetches, want at most %d", s.fetches(), fetchBurst)
	}
	s.publish(jwk(t, next, "two"))
	s.pass(fetchEvery)
	verdict(t, v, s.signedBy(next, "two"), "")
}

func TestKeysThatCannotBeFetchedMeanRefusal(t *testing.T) {
	s := newStandIn(t)
	v := s.trusting(OIDC{})
	token := s.token("x", nil)
	s.serve("/elsewhere", map[string]any{"keys": []any{jwk(t, s.key, "one")}})
	for _, broken := range []any{nil, "/elsewhere", []int{1}, map[string]any{"keys": []string{strings.Repeat("x", maxDocument)}}} {
		s.serve("/keys", broken)
		verdict(t, s.trusting(OIDC{}), token, "unavailable")
	}
	s.publish(jwk(t, s.key, "one"))
	verdict(t, v, token, "")

	s.serve("/keys", nil)
	s.pass(keysUsable - time.Second)
	verdict(t, v, token, "")
	s.pass(time.Second)
	verdict(t, v, token, "unavailable")
	own, _ := s.mint(Grant{TTL: time.Hour})
	verdict(t, v, own, "")
	s.publish(jwk(t, s.key, "one"))
	verdict(t, v, token, "")
}

func TestOnlySoundSigningKeysAreUsed(t *testing.T) {
	s := newStandIn(t)
	encrypting, pinned := jwk(t, s.key, "encrypting"), jwk(t, s.key, "pinned")
	encrypting.USE, pinned.ALG = jwkset.UseEnc, jwkset.AlgES384
	weak, err := rsa.GenerateKey(rand.Reader, 1024)
	must(t, err)
	strong, err := rsa.GenerateKey(rand.Reader, minRSABits)
	must(t, err)
	s.publish("junk", map[string]any{"kty": "future"}, encrypting, pinned, jwk(t, weak, "weak"), jwk(t, strong, "strong"))
	v := s.trusting(OIDC{})
	verdict(t, v, sign(t, jwt.SigningMethodRS256, strong, map[string]any{"kid": "strong"}, s.claims()), "")
	verdict(t, v, sign(t, jwt.SigningMethodRS256, weak, map[string]any{"kid": "weak"}, s.claims()), "unknown_key")
	verdict(t, v, s.signedBy(s.key, "encrypting"), "unknown_key")
	verdict(t, v, s.signedBy(s.key, "pinned"), "unknown_key")
}

func TestDiscoveryAlsoLooksWhereOAuthPutsIt(t *testing.T) {
	s := newStandIn(t)
	s.serve(discoveryPath, nil)
	s.serve("/.well-known/oauth-authorization-server/realm", goodMetadata())
	verdict(t, s.trusting(OIDC{}), s.token("x", nil), "")
}

func TestUnsafeMetadataIsNeitherFollowedNorPassedOn(t *testing.T) {
	s := newStandIn(t)
	for _, c := range [][2]string{
		{"issuer", "https://evil.test"},
		{"authorization_endpoint", "a:$(touch canary)"},
		{"authorization_endpoint", "https://example.com/$(id)"},
		{"authorization_endpoint", "https://example.com/`id`"},
		{"authorization_endpoint", "javascript:canary"},
		{"token_endpoint", "file:///c:/windows/system32/calc.exe"},
		{"registration_endpoint", "https://example.com/;id"},
		{"registration_endpoint", "https://example.com/?a&calc"},
		{"end_session_endpoint", "https://example.com/{a,b}"},
		{"jwks_uri", "http://example.com/keys"},
		{"jwks_uri", "https://user@example.com/keys"},
		{"jwks_uri", "http://127.0.0.1/keys"},
		{"jwks_uri", "https://169.254.169.254/keys"},
		{"jwks_uri", "https://[::ffff:169.254.169.254]/keys"},
	} {
		s.serve(discoveryPath, with(goodMetadata(), c[0], c[1]))
		v := s.trusting(OIDC{})
		m := v.Metadata(t.Context(), testAudience)
		verdict(t, v, s.token("x", nil), "unavailable")
		_, err := v.Verify(t.Context(), s.token("x", nil))
		if shown := fmt.Sprint(m, v.Challenge(err, "u"), v.provider.keys.state.Load().err); m.AuthorizationServers != nil || strings.Contains(shown, c[1]) {
			t.Errorf("%s=%s is passed on: %s", c[0], c[1], shown)
		}
	}
	if asked := slices.Compact(slices.Clone(s.requests)); len(asked) != 1 {
		t.Errorf("more than the metadata was requested: %v", asked)
	}
	s.serve(discoveryPath, goodMetadata())
	verdict(t, s.trusting(OIDC{}), s.token("x", nil), "")
}

func TestAProvidersNameCannotLeadToTheMetadataService(t *testing.T) {
	for address, refused := range map[string]bool{
		"169.254.169.254:443": true, "[fe80::1%eth0]:443": true, "[fd00:ec2::254]:443": true, "10.0.0.5:443": false, "192.0.2.1:443": false,
		"[fd00:c1::a9fe:a9fe]:80": true, "[fd00:a9fe:a9fe::1]:80": true, "[fd00:42::42]:80": true, "[::ffff:100.100.100.200]:80": true,
		"[fd00:1::1]:443": false,
	} {
		if err := refuseMetadataService("tcp", address, nil); (err != nil) != refused {
			t.Errorf("%s: %v", address, err)
		}
	}
}

func TestAHalfSetOrUnsafeSectionIsRefused(t *testing.T) {
	must(t, OIDC{}.Validate())
	must(t, OIDC{Issuer: "http://127.0.0.1:9000", Audience: "a"}.Validate())
	for says, o := range map[string]OIDC{
		"oidc.issuer is missing":   {Audience: "a"},
		"oidc.audience is missing": {Issuer: testIssuer},
		"https://":                 {Issuer: "http://example.com", Audience: "a"},
		"plain URL":                {Issuer: "https://example.com/$(id)", Audience: "a"},
		"has a query":              {Issuer: "https://example.com/?a", Audience: "a"},
		`"HS256"`:                  {Issuer: testIssuer, Audience: "a", Algorithms: []string{"RS256", "HS256"}},
		"at most 5m":               {Issuer: testIssuer, Audience: "a", Leeway: units.Duration(time.Hour)},
		"not an OAuth scope":       {Issuer: testIssuer, Audience: "a", Scopes: map[string][]string{`a"b`: nil}},
		"oidc.advertise":           {Issuer: testIssuer, Audience: "a", Advertise: []string{"two scopes"}},
		"oidc.groups.ops":          {Issuer: testIssuer, Audience: "a", Groups: map[string][]string{"ops": {"admin"}}},
	} {
		if err := o.Validate(); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}
