package auth

import (
	"cmp"
	"context"
	"crypto/rsa"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/MicahParks/jwkset"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/time/rate"

	"cofferdam/internal/base/cafile"
	"cofferdam/internal/host/egress/hosts"
)

const (
	// keysFresh is how long a key that the provider has withdrawn can still work.
	keysFresh = 5 * time.Minute
	// keysUsable rides out a short outage of the provider. After it, keys that
	// cannot be fetched again mean refusal.
	keysUsable = 15 * time.Minute
	// Anyone can send an unknown key ID, so fetches are rationed: a few at once,
	// for a real rotation, and then one every fetchEvery.
	fetchBurst = 3
	fetchEvery = 10 * time.Second
	// fetchTimeout covers discovery and the key set together.
	fetchTimeout = 10 * time.Second

	minRSABits = 2048
)

// remoteKeys caches a provider's keys. Requests do the fetching, one at a time,
// so it has no goroutine of its own.
type remoteKeys struct {
	source discovery
	now    func() time.Time
	log    *slog.Logger

	ration *rate.Limiter
	turn   chan struct{}
	state  atomic.Pointer[keyState]
}

// A keyState is the last good set, and how the latest attempt went.
type keyState struct {
	keys    []remoteKey
	fetched time.Time
	err     error
}

type remoteKey struct {
	id, algorithm string
	public        any
}

func newRemoteKeys(source discovery, now func() time.Time, log *slog.Logger) *remoteKeys {
	r := &remoteKeys{
		source: source, now: now, log: cmp.Or(log, slog.New(slog.DiscardHandler)),
		ration: rate.NewLimiter(rate.Every(fetchEvery), fetchBurst), turn: make(chan struct{}, 1),
	}
	r.state.Store(&keyState{})
	return r
}

// find returns the keys that may have signed a token with this header.
func (r *remoteKeys) find(ctx context.Context, id, algorithm string) (jwt.VerificationKeySet, error) {
	state := r.state.Load()
	set := state.match(id, algorithm, r.now())
	// A request that already has its key does not wait for another's fetch.
	if len(set.Keys) == 0 || r.stale(state) && len(r.turn) == 0 {
		state = r.refresh(ctx, state)
		set = state.match(id, algorithm, r.now())
	}
	switch {
	case len(set.Keys) > 0:
		return set, nil
	case state.err != nil:
		return set, unavailable("the issuer's keys", state.err)
	}
	return set, unpublishedKey()
}

func unpublishedKey() *TokenError {
	return &TokenError{Reason: "unknown_key", message: "the token was signed by a key that its issuer does not publish; sign in again to get a new one"}
}

// withdrawn reports whether a key is missing from the last set that was fetched.
func (r *remoteKeys) withdrawn(id string) bool {
	s := r.state.Load()
	return !s.fetched.IsZero() && !slices.ContainsFunc(s.keys, func(key remoteKey) bool { return key.id == id })
}

// unsafe reports whether the provider's metadata was found to be unsafe.
func (r *remoteKeys) unsafe(ctx context.Context) bool {
	state := r.state.Load()
	if r.stale(state) {
		state = r.refresh(ctx, state)
	}
	return errors.Is(state.err, errUnsafeMetadata)
}

func (r *remoteKeys) stale(s *keyState) bool { return r.now().Sub(s.fetched) >= keysFresh }

func (s *keyState) match(id, algorithm string, now time.Time) (set jwt.VerificationKeySet) {
	if now.Sub(s.fetched) >= keysUsable {
		return set
	}
	for _, key := range s.keys {
		if (id == "" || key.id == id) && (key.algorithm == "" || key.algorithm == algorithm) {
			set.Keys = append(set.Keys, key.public)
		}
	}
	return set
}

// refresh fetches the keys, unless the ration is used up or another request has
// done so since seen.
func (r *remoteKeys) refresh(ctx context.Context, seen *keyState) *keyState {
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return seen
	}
	if latest := r.state.Load(); latest != seen || !r.ration.AllowN(r.now(), 1) {
		return latest
	}
	// Others wait on this fetch, so its caller cannot abort it by hanging up.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), fetchTimeout)
	defer cancel()
	keys, err := r.fetch(ctx)
	next := &keyState{keys: keys, fetched: r.now()}
	if err != nil {
		r.log.Error("cannot fetch the keys of the OIDC issuer", "issuer", r.source.issuer, "error", err)
		next = &keyState{keys: seen.keys, fetched: seen.fetched, err: err}
	}
	r.state.Store(next)
	return next
}

func (r *remoteKeys) fetch(ctx context.Context) ([]remoteKey, error) {
	address, err := r.source.keysURL(ctx)
	if err != nil {
		return nil, err
	}
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := r.source.get(ctx, address, &set); err != nil {
		return nil, err
	}
	if set.Keys == nil {
		return nil, fmt.Errorf("%s is not a key set", address)
	}
	var keys []remoteKey
	for _, raw := range set.Keys {
		if key, ok := parseKey(raw); ok {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

// parseKey passes over keys that are symmetric, weak, for encryption or of an
// unknown type, as RFC 7517 asks: one of those must not spoil the set.
func parseKey(raw json.RawMessage) (remoteKey, bool) {
	var m jwkset.JWKMarshal
	if json.Unmarshal(raw, &m) != nil || m.KTY == jwkset.KtyOct || m.USE != "" && m.USE != jwkset.UseSig {
		return remoteKey{}, false
	}
	// Only the numbers are taken, so that no certificate is parsed or fetched.
	bare := jwkset.JWKMarshal{KTY: m.KTY, CRV: m.CRV, X: m.X, Y: m.Y, N: m.N, E: m.E}
	key, err := jwkset.NewJWKFromMarshal(bare, jwkset.JWKMarshalOptions{}, jwkset.JWKValidateOptions{})
	if err != nil {
		return remoteKey{}, false
	}
	if public, ok := key.Key().(*rsa.PublicKey); ok && public.N.BitLen() < minRSABits {
		return remoteKey{}, false
	}
	return remoteKey{id: m.KID, algorithm: string(m.ALG), public: key.Key()}, true
}

// maxDocument bounds a provider's metadata or key set; real ones are a few KB.
const maxDocument = 1 << 20

// errUnsafeMetadata marks metadata that no client should be sent to read.
var errUnsafeMetadata = errors.New("the issuer's metadata is unsafe")

// discovery reads what a provider publishes. All of it is untrusted: the only
// URL that is ever used is jwks_uri, in one GET, and none is shown to a client.
type discovery struct {
	issuer string
	client *http.Client
}

func providerClient(caFile string, opts Options) (*http.Client, error) {
	secure := &tls.Config{MinVersion: tls.VersionTLS12}
	if caFile != "" {
		roots, err := cafile.Load(caFile)
		if err != nil {
			return nil, fmt.Errorf("oidc.ca_file: %w", err)
		}
		secure.RootCAs = roots()
	}
	transport := &http.Transport{DialContext: opts.Dial, TLSClientConfig: secure, DisableKeepAlives: true}
	if opts.Dial == nil {
		transport.Proxy = http.ProxyFromEnvironment
		transport.DialContext = (&net.Dialer{Control: refuseMetadataService}).DialContext
	}
	return &http.Client{
		Transport:     transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, nil
}

// refuseMetadataService sees each address after the lookup and before the
// first packet. Private addresses pass, since providers live on intranets.
func refuseMetadataService(_, address string, _ syscall.RawConn) error {
	to, err := netip.ParseAddrPort(address)
	if err == nil && hosts.IsMetadata(to.Addr()) {
		err = fmt.Errorf("%s is a link-local or metadata address", to.Addr())
	}
	return err
}

// checkProviderURL accepts a plain https URL, and with local also http on
// loopback. It refuses whatever a shell would give a meaning to (CVE-2025-6514),
// but for the ? of a query with one parameter. The error completes a sentence
// and does not quote the URL.
func checkProviderURL(raw string, local bool) error {
	u, err := url.Parse(raw)
	odd := strings.ContainsFunc(raw, func(r rune) bool {
		return r <= ' ' || r > '~' || strings.ContainsRune("\"#$&'()*;<>\\^`{|}!", r)
	})
	if err != nil || odd || u.Hostname() == "" || u.User != nil {
		return errors.New("is not a plain URL such as https://login.example.com/path")
	}
	if addr, err := netip.ParseAddr(u.Hostname()); err == nil && hosts.IsMetadata(addr) {
		return errors.New("leads to a link-local or metadata address")
	}
	if loopbackHost(u.Hostname()) && !local {
		return errors.New("leads to this machine, and the issuer is elsewhere")
	}
	if u.Scheme != "https" && (u.Scheme != "http" || !loopbackHost(u.Hostname())) {
		return errors.New("must start with https:// (http:// is for loopback only)")
	}
	return nil
}

// keysURL finds the provider's metadata where OpenID Connect or RFC 8414 puts
// it, checks it, and returns its jwks_uri.
func (d discovery) keysURL(ctx context.Context) (string, error) {
	issuer, err := url.Parse(strings.TrimSuffix(d.issuer, "/"))
	if err != nil {
		return "", err
	}
	origin, path := issuer.Scheme+"://"+issuer.Host, issuer.EscapedPath()
	var failures error
	for _, place := range slices.Compact([]string{
		origin + path + "/.well-known/openid-configuration",
		origin + "/.well-known/openid-configuration" + path,
		origin + "/.well-known/oauth-authorization-server" + path,
	}) {
		var metadata map[string]any
		if err := d.get(ctx, place, &metadata); err != nil {
			failures = errors.Join(failures, err)
			continue
		}
		return d.check(metadata, loopbackHost(issuer.Hostname()))
	}
	return "", failures
}

// openedURLs names the metadata's URLs that we or a client would open. The rest
// are none of our business, and need not be URLs at all: Auth0 lists a template.
func openedURLs() []string {
	return []string{
		"jwks_uri", "authorization_endpoint", "token_endpoint", "registration_endpoint", "revocation_endpoint",
		"device_authorization_endpoint", "pushed_authorization_request_endpoint", "userinfo_endpoint", "end_session_endpoint",
	}
}

func (d discovery) check(metadata map[string]any, local bool) (string, error) {
	if metadata["issuer"] != d.issuer {
		return "", fmt.Errorf("%w: its issuer is not exactly %s; compare oidc.issuer with it, a final slash included", errUnsafeMetadata, d.issuer)
	}
	for _, name := range openedURLs() {
		address, isText := metadata[name].(string)
		if !isText && metadata[name] != nil {
			return "", fmt.Errorf("%w: its %q is not a string", errUnsafeMetadata, name)
		} else if address == "" {
			continue
		}
		if err := checkProviderURL(address, local); err != nil {
			return "", fmt.Errorf("%w: its %q %w", errUnsafeMetadata, name, err)
		}
	}
	keys, _ := metadata["jwks_uri"].(string)
	if keys == "" {
		return "", errors.New("the issuer's metadata has no jwks_uri, so its tokens cannot be checked")
	}
	return keys, nil
}

func (d discovery) get(ctx context.Context, address string, into any) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, http.NoBody)
	if err != nil {
		return err
	}
	req.Header.Set("Accept", "application/json")
	resp, err := d.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered with status %d", address, resp.StatusCode)
	}
	if json.NewDecoder(io.LimitReader(resp.Body, maxDocument)).Decode(into) != nil {
		return fmt.Errorf("%s is not a JSON object of at most %d bytes", address, maxDocument)
	}
	return nil
}
