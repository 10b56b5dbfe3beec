package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"cofferdam/internal/host/egress/hosts"
)

const (
	// fallbackDelay is how long one address gets before the next is tried.
	fallbackDelay = 3 * time.Second
	// maxHeaderBytes caps the headers of a request and of a reply.
	maxHeaderBytes = 128 << 10
	// maxConnsPerHost also bounds the dials that abandoned requests leave behind.
	maxConnsPerHost = 128
)

// A way is how a request is to be carried. It travels to dial in the context,
// so that the host name which net/http passes along is never used.
type way struct {
	route *route
	proxy *url.URL
}

type wayKey struct{}

// dial is the one dialer.
func (c *Call) dial(w way) (net.Conn, error) {
	var first error
	addresses := w.route.addresses()
	for i, address := range addresses {
		ctx, cancel := c.ctx, func() {}
		if i < len(addresses)-1 {
			ctx, cancel = context.WithTimeout(c.ctx, fallbackDelay)
		}
		var conn net.Conn
		var err error
		if w.proxy != nil {
			conn, err = c.egress.tunnel(ctx, w.proxy, address)
		} else {
			conn, err = c.egress.config.Dialer.DialContext(ctx, "tcp", address)
		}
		cancel()
		if err == nil {
			c.noteDialled(w.route.target, address)
			return conn, nil
		}
		if first == nil {
			first = err
		}
	}
	return nil, first
}

// noteDialled keeps the address that last answered for a target, for the record.
func (c *Call) noteDialled(t hosts.Target, address string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dialled == nil {
		c.dialled = map[hosts.Target]string{}
	}
	c.dialled[t] = address
}

func (c *Call) lastDialled(t hosts.Target) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.dialled[t]
}

// newTransport returns a transport whose connections all end with the call.
func (c *Call) newTransport(dial func(way) (net.Conn, error)) *http.Transport {
	connect := func(ctx context.Context, _, _ string) (net.Conn, error) {
		w, ok := ctx.Value(wayKey{}).(way)
		if !ok {
			return nil, errors.New("the request has no checked address")
		}
		conn, err := dial(w)
		if err != nil {
			return nil, err
		}
		return &callConn{conn, context.AfterFunc(c.ctx, func() { _ = conn.Close() })}, nil
	}
	return &http.Transport{
		DialContext: connect,
		DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := connect(ctx, network, address)
			if err != nil {
				return nil, err
			}
			host, _, _ := net.SplitHostPort(address)
			return c.egress.startTLS(c.ctx, conn, host, "h2", "http/1.1")
		},
		ForceAttemptHTTP2:      true,
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxHeaderBytes,
		MaxConnsPerHost:        maxConnsPerHost,
		MaxIdleConns:           16,
		MaxIdleConnsPerHost:    8,
	}
}

type callConn struct {
	net.Conn
	release func() bool
}

func (c *callConn) Close() error {
	c.release()
	return c.Conn.Close()
}

// startTLS verifies that conn leads to host. It closes conn if not.
func (e *Egress) startTLS(ctx context.Context, conn net.Conn, host string, protocols ...string) (net.Conn, error) {
	secure := tls.Client(conn, &tls.Config{ServerName: host, RootCAs: e.roots(), NextProtos: protocols, MinVersion: tls.VersionTLS12})
	err := secure.HandshakeContext(ctx)
	if err == nil {
		return secure, nil
	}
	_ = conn.Close()
	if errors.As(err, new(x509.UnknownAuthorityError)) {
		return nil, fmt.Errorf("%w; if a private CA signed it, start the server with --ca-file", err)
	}
	if errors.As(err, new(tls.RecordHeaderError)) {
		return nil, fmt.Errorf("%w; the port may speak plain http", err)
	}
	return nil, err
}

// roundTrip carries one request along a way.
func (c *Call) roundTrip(req *http.Request, w way) (*http.Response, error) {
	c.mu.Lock()
	if c.transport == nil {
		c.transport = c.newTransport(c.dial)
		c.forwarder = c.newTransport(func(w way) (net.Conn, error) { return c.egress.dialProxy(c.ctx, w.proxy) })
	}
	transport, forwarder := c.transport, c.forwarder
	c.mu.Unlock()

	req = req.WithContext(context.WithValue(req.Context(), wayKey{}, w))
	resp, err := transport.RoundTrip(req)
	if req.URL.Scheme == "http" && errors.Is(err, errTunnelRefused) {
		// Many proxies tunnel only to port 443, and forward plain requests instead.
		address := w.route.addresses()[0]
		c.noteDialled(w.route.target, address)
		return forwarder.RoundTrip(forProxy(req, w.proxy, address))
	}
	return resp, err
}
