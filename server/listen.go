package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"syscall"

	"cofferdam/auth"
	"cofferdam/internal/host/listen"
)

// HTTP says where and how to listen. Its fields Addr, TLSCert, TLSKey,
// BehindProxy, PublicURL and AllowOrigins are the flags of the same names.
type HTTP = listen.Settings

// A Listener is an open port, ready for Server.Serve.
type Listener struct {
	socket net.Listener
	site   auth.Site
	url    string
}

// Listen opens the port, so that a fault shows before anything slow starts.
func Listen(h HTTP) (*Listener, error) {
	address, site, err := listen.Parse(h)
	if err != nil {
		return nil, err
	}
	if address == "" {
		return nil, errors.New("no address to listen on; give one like --http 127.0.0.1:8080")
	}
	var secure *tls.Config
	if h.TLSCert != "" {
		if secure, err = tlsConfig(h.TLSCert, h.TLSKey); err != nil {
			return nil, err
		}
	}
	socket, err := new(net.ListenConfig).Listen(context.Background(), "tcp", address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is in use; stop what listens there, or give --http another port", address)
	}
	if err != nil {
		return nil, fmt.Errorf("--http %s: %w", h.Addr, err)
	}
	socket = newConnections(socket)
	scheme := "http://"
	if secure != nil {
		socket, scheme = tls.NewListener(socket, secure), "https://"
	}
	base := strings.TrimSuffix(strings.TrimSuffix(h.PublicURL, "/"), mcpPath)
	return &Listener{socket: socket, site: site, url: cmp.Or(base, scheme+socket.Addr().String()) + mcpPath}, nil
}

// URL is the address of the MCP endpoint, for clients.
func (l *Listener) URL() string { return l.url }

func tlsConfig(certFile, keyFile string) (*tls.Config, error) {
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key must name a certificate and its key, in PEM form: %w", err)
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		NextProtos: []string{"h2", "http/1.1"},
		// Reading the files for each handshake picks up a renewal. Halfway
		// through one they do not match, and the pair from start-up serves.
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			if renewed, err := tls.LoadX509KeyPair(certFile, keyFile); err == nil {
				return &renewed, nil
			}
			return &pair, nil
		},
	}, nil
}

// Addr is the address that the port was opened at.
func (l *Listener) Addr() netip.AddrPort { return l.socket.Addr().(*net.TCPAddr).AddrPort() }
