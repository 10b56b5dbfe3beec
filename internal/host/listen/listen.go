// Package listen checks the settings for serving HTTP, and opens the port. It trusts
// the operator, and keeps tokens from crossing a network in the clear.
package listen

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"syscall"

	"cofferdam/auth"
	"cofferdam/internal/host/door"
)

// MCPPath is where the MCP endpoint is.
const MCPPath = "/mcp"

// Settings say where and how to listen. Each field is the flag of the same name.
type Settings struct {
	// Addr is host:port. Without a host it means loopback.
	Addr            string
	TLSCert, TLSKey string
	// BehindProxy says that a proxy in front provides TLS.
	BehindProxy bool
	// PublicURL is how clients reach the server, if not by its own address.
	PublicURL    string
	ServerNames  []string
	AllowOrigins []string
}

// Validate refuses a half-set configuration, and one that would have tokens
// cross a network in the clear.
func (h Settings) Validate() error {
	_, _, err := parse(h)
	return err
}

// parse returns the address to listen on, if there is one, and the names that the
// server goes by.
func parse(h Settings) (address string, site auth.Site, err error) {
	if site, err = auth.NewSite(h.PublicURL, h.AllowOrigins, h.ServerNames...); err != nil {
		return "", site, err
	}
	if (h.TLSCert == "") != (h.TLSKey == "") {
		return "", site, errors.New("--tls-cert and --tls-key go together; give both or neither")
	}
	if h.Addr == "" {
		return "", site, nil
	}
	host, port, err := net.SplitHostPort(h.Addr)
	if err != nil {
		port = h.Addr
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return "", site, fmt.Errorf("--http %q is not an address; write it like 127.0.0.1:8080", h.Addr)
	}
	if host == "" || strings.EqualFold(host, "localhost") {
		host = "127.0.0.1"
	}
	if ip, _ := netip.ParseAddr(host); h.TLSCert == "" && Exposed(h, ip) {
		return "", site, fmt.Errorf("--http %s is not on loopback, so tokens would cross the network in the clear; "+
			"give --tls-cert and --tls-key, or --behind-proxy if a proxy provides TLS", h.Addr)
	}
	return net.JoinHostPort(host, port), site, nil
}

// Exposed reports whether plain HTTP to this address of ours could cross a network.
func Exposed(h Settings, local netip.Addr) bool { return !local.IsLoopback() && !h.BehindProxy }

// A Port is open, and held to the door's caps on connections.
type Port struct {
	Socket net.Listener
	Site   auth.Site
	// URL is the address of the MCP endpoint, for clients.
	URL string
}

// Open is apart from serving, so that a fault shows before anything slow starts.
func Open(h Settings) (*Port, error) {
	address, site, err := parse(h)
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
	socket = door.Cap(socket)
	scheme := "http://"
	if secure != nil {
		socket, scheme = tls.NewListener(socket, secure), "https://"
	}
	public := strings.TrimSuffix(strings.TrimSuffix(h.PublicURL, "/"), MCPPath)
	return &Port{Socket: socket, Site: site, URL: cmp.Or(public, scheme+socket.Addr().String()) + MCPPath}, nil
}

// Addr is the address that the port was opened at.
func (p *Port) Addr() netip.AddrPort { return p.Socket.Addr().(*net.TCPAddr).AddrPort() }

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
