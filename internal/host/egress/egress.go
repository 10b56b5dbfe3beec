// Package egress is the only way from a tool call to the network. fetch_url and
// the broker that serves code in the box share its rules and its one dialer:
// every request goes through Call.send, and every database through Call.wayTo.
//
// It trusts the operator's settings, and neither callers, guests, name servers
// nor the hosts that it reaches. It does not stop an allowed host from passing
// on what it is sent.
package egress

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"cofferdam/internal/base/cafile"
	"cofferdam/internal/host/egress/secrets"
)

// defaultUserAgent is what fetch_url sends, and the name that it looks for in robots.txt.
const defaultUserAgent = "Cofferdam/1.0 (Autonomous; Model Context Protocol)"

// A Resolver looks names up. *net.Resolver is one.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// A Dialer opens connections. It is given only checked addresses, or the
// upstream proxy's. *net.Dialer is one.
type Dialer interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// Config is what all callers share. Its zero value works.
type Config struct {
	// CAFile holds certificates to trust beside the system's.
	CAFile string
	// ProxyURL overrides the proxy variables in Environ, NO_PROXY included.
	ProxyURL string
	// NoProxy lists names and ranges to reach directly, as NO_PROXY does.
	NoProxy []string
	// ProxyResolves leaves names to the proxy, so their addresses go unchecked.
	ProxyResolves bool
	UserAgent     string
	IgnoreRobots  bool

	// Environ is the server's environment, for secrets and proxy variables.
	Environ  []string
	Resolver Resolver
	Dialer   Dialer
	Now      func() time.Time
	Log      *slog.Logger
}

// Egress lasts as long as the server. It runs no goroutine and keeps no connection.
type Egress struct {
	config  Config
	proxies proxies
	vault   *secrets.Vault
	robots  robotsCache
	// Both take milliseconds, so they wait for the first call that needs them.
	roots     func() *x509.CertPool
	authority func() (*authority, error)
}

// New checks the config.
func New(config Config) (*Egress, error) {
	config.UserAgent = cmp.Or(config.UserAgent, defaultUserAgent)
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	if config.Resolver == nil {
		config.Resolver = net.DefaultResolver
	}
	if config.Dialer == nil {
		config.Dialer = &net.Dialer{}
	}
	if config.Now == nil {
		config.Now = time.Now
	}
	if !httpguts.ValidHeaderFieldValue(config.UserAgent) {
		return nil, fmt.Errorf("--user-agent %q cannot go in a header; make it one line", config.UserAgent)
	}
	e := &Egress{
		config:    config,
		vault:     secrets.NewVault(config.Environ, config.Now),
		authority: sync.OnceValues(func() (*authority, error) { return newAuthority(config.Now()) }),
	}
	var err error
	if e.proxies, err = newProxies(config); err != nil {
		return nil, err
	}
	if e.roots, err = cafile.Load(config.CAFile); err != nil {
		return nil, fmt.Errorf("--ca-file: %w", err)
	}
	return e, nil
}

// Scrub writes over every secret's value in text, keeping its length. Scrub
// before cutting, since half a value is not found. With no secrets it is free.
func (e *Egress) Scrub(text string) string { return e.vault.Scrubber().String(text) }
