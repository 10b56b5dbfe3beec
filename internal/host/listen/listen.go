// Package listen holds the settings for serving HTTP, so that the config can
// check them without importing the server. It trusts the operator.
package listen

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"cofferdam/auth"
)

// Settings say where and how to listen. Each field is the flag of the same name.
type Settings struct {
	// Addr is host:port. Without a host it means loopback.
	Addr            string
	TLSCert, TLSKey string
	// BehindProxy says that a proxy in front provides TLS.
	BehindProxy bool
	// PublicURL is how clients reach the server, if not by its own address.
	PublicURL    string
	AllowOrigins []string
}

// Validate refuses a half-set configuration, and one that would have tokens
// cross a network in the clear.
func (h Settings) Validate() error {
	_, _, err := Parse(h)
	return err
}

// Parse returns the address to listen on, if there is one, and the names that the
// server goes by.
func Parse(h Settings) (address string, site auth.Site, err error) {
	if site, err = auth.NewSite(h.PublicURL, h.AllowOrigins); err != nil {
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
