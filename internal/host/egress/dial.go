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
func (s *Session) dial(w way) (net.Conn, error) {
	var first error
	addresses := w.route.addresses()
	for i, address := range addresses {
		ctx, cancel := s.ctx, func() {}
		if i < len(addresses)-1 {
			ctx, cancel = context.WithTimeout(s.ctx, fallbackDelay)
		}
		var conn net.Conn
		var err error
		if w.proxy != nil {
			conn, err = s.egress.tunnel(ctx, w.proxy, address)
		} else {
			conn, err = s.egress.config.Dialer.DialContext(ctx, "tcp", address)
		}
		cancel()
		if err == nil {
			s.noteDialled(w.route.target, address)
			return conn, nil
		}
		if first == nil {
			first = err
		}
	}
	return nil, first
}

// noteDialled keeps the address that last answered for a target, for the record.
func (s *Session) noteDialled(t hosts.Target, address string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dialled == nil {
		s.dialled = map[hosts.Target]string{}
	}
	s.dialled[t] = address
}

func (s *Session) lastDialled(t hosts.Target) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.dialled[t]
}

// newTransport returns a transport whose connections all end with the session.
func (s *Session) newTransport(dial func(way) (net.Conn, error)) *http.Transport {
	connect := func(ctx context.Context, _, _ string) (net.Conn, error) {
		w, ok := ctx.Value(wayKey{}).(way)
		if !ok {
			return nil, errors.New("the request has no checked address")
		}
		conn, err := dial(w)
		if err != nil {
			return nil, err
		}
		return &sessionConn{conn, context.AfterFunc(s.ctx, func() { _ = conn.Close() })}, nil
	}
	return &http.Transport{
		DialContext: connect,
		DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := connect(ctx, network, address)
			if err != nil {
				return nil, err
			}
			host, _, _ := net.SplitHostPort(address)
			return s.egress.startTLS(s.ctx, conn, host, "h2", "http/1.1")
		},
		ForceAttemptHTTP2:      true,
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxHeaderBytes,
		MaxConnsPerHost:        maxConnsPerHost,
		MaxIdleConns:           16,
		MaxIdleConnsPerHost:    8,
	}
}

type sessionConn struct {
	net.Conn
	release func() bool
}

func (c *sessionConn) Close() error {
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
func (s *Session) roundTrip(req *http.Request, w way) (*http.Response, error) {
	s.mu.Lock()
	if s.transport == nil {
		s.transport = s.newTransport(s.dial)
		s.forwarder = s.newTransport(func(w way) (net.Conn, error) { return s.egress.dialProxy(s.ctx, w.proxy) })
	}
	transport, forwarder := s.transport, s.forwarder
	s.mu.Unlock()

	req = req.WithContext(context.WithValue(req.Context(), wayKey{}, w))
	resp, err := transport.RoundTrip(req)
	if req.URL.Scheme == "http" && errors.Is(err, errTunnelRefused) {
		// Many proxies tunnel only to port 443, and forward plain requests instead.
		address := w.route.addresses()[0]
		s.noteDialled(w.route.target, address)
		return forwarder.RoundTrip(forProxy(req, w.proxy, address))
	}
	return resp, err
}
