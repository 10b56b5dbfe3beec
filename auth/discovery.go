package auth

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"

	"cofferdam/internal/base/cafile"
	"cofferdam/internal/host/egress/hosts"
)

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
