// Package hosts gives every destination one spelling, matches it against the
// operator's patterns, and says what kind of address it is. It trusts no input:
// a spelling that two programs could read differently is an error.
package hosts

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

// The ports of the web, which a pattern without a port grants.
const (
	HTTP  = 80
	HTTPS = 443
)

// Localhost is never looked up: it means the loopback addresses.
const Localhost = "localhost"

// The limits of RFC 1035.
const (
	maxName  = 253
	maxLabel = 63
)

// ErrOddSpelling marks a host that some programs would read as an address, such
// as 0x7f.1 or 2130706433.
var ErrOddSpelling = errors.New("is an odd spelling of an address")

// A Target is a host and a port. Host is a lower-case ASCII name without a
// final dot, or an address in its usual form.
type Target struct {
	Host string
	Port uint16
}

// ParseTarget reads "host" or "host:port", with an IPv6 address in brackets.
func ParseTarget(text string, defaultPort uint16) (Target, error) {
	host, port, err := splitPort(text)
	if err != nil {
		return Target{}, err
	}
	if port == 0 {
		port = defaultPort
	}
	host, err = Canonical(host)
	return Target{host, port}, err
}

// TargetOf returns where an http or https URL leads.
func TargetOf(u *url.URL) (Target, error) {
	return ParseTarget(u.Host, DefaultPort(u.Scheme))
}

// DefaultPort is the port that a URL with this scheme need not name.
func DefaultPort(scheme string) uint16 {
	if scheme == "https" {
		return HTTPS
	}
	return HTTP
}

// splitPort returns port 0 if there is none.
func splitPort(text string) (host string, port uint16, err error) {
	var digits string
	if inner, bracketed := strings.CutPrefix(text, "["); bracketed {
		var rest string
		var closed bool
		host, rest, closed = strings.Cut(inner, "]")
		digits = strings.TrimPrefix(rest, ":")
		if !closed || !strings.Contains(host, ":") || (rest != "" && rest == digits) {
			return "", 0, fmt.Errorf("%.80q is not an IPv6 address in brackets, like [::1]:8080", text)
		}
	} else {
		host, digits, _ = strings.Cut(text, ":")
	}
	if digits == "" {
		return host, 0, nil
	}
	n, err := strconv.ParseUint(digits, 10, 16)
	if err != nil || n == 0 {
		return "", 0, fmt.Errorf("%.80q has no valid port; write host:8080, or [::1]:8080 for IPv6", text)
	}
	return host, uint16(n), nil
}

// Canonical returns the one spelling of a name or an address.
func Canonical(host string) (string, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		if addr.Zone() != "" {
			return "", fmt.Errorf("%.80q %w", host, ErrOddSpelling)
		}
		return addr.String(), nil
	}
	name := host
	var err error
	if strings.ContainsFunc(host, func(r rune) bool { return r > '~' }) {
		name, err = idna.Lookup.ToASCII(host)
	}
	name = strings.TrimSuffix(strings.ToLower(name), ".")
	if err != nil || !validName(name) {
		return "", fmt.Errorf("%.80q is not a host name", host)
	}
	if numeric(name[strings.LastIndexByte(name, '.')+1:]) {
		return "", fmt.Errorf("%.80q %w", host, ErrOddSpelling)
	}
	return name, nil
}

func validName(name string) bool {
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > maxLabel || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return false
		}
	}
	return len(name) <= maxName
}

// numeric is the URL standard's test for a host that ends in a number.
func numeric(label string) bool {
	if digits, hex := strings.CutPrefix(label, "0x"); hex {
		return strings.Trim(digits, "0123456789abcdef") == ""
	}
	return strings.Trim(label, "0123456789") == ""
}

// Fixed returns the addresses of a literal or of localhost, and nil for a name
// that has to be looked up.
func (t Target) Fixed() []netip.Addr {
	if t.Host == Localhost {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}
	}
	if addr, err := netip.ParseAddr(t.Host); err == nil {
		return []netip.Addr{addr}
	}
	return nil
}

// Loopback says whether the target is this machine by definition.
func (t Target) Loopback() bool {
	fixed := t.Fixed()
	return fixed != nil && fixed[0].IsLoopback()
}

// Class is that of a literal or of localhost. A name counts as Public, which
// its addresses must then bear out.
func (t Target) Class() Class {
	if fixed := t.Fixed(); fixed != nil {
		return ClassOf(fixed[0])
	}
	return Public
}

// OnWebPort says whether the port is 80 or 443.
func (t Target) OnWebPort() bool { return t.Port == HTTP || t.Port == HTTPS }

// String returns host:port.
func (t Target) String() string { return net.JoinHostPort(t.Host, strconv.Itoa(int(t.Port))) }

// Authority returns the target as a URL with this scheme spells it.
func (t Target) Authority(scheme string) string {
	return strings.TrimSuffix(t.String(), ":"+strconv.Itoa(int(DefaultPort(scheme))))
}

// Pattern returns the shortest pattern that grants the target.
func (t Target) Pattern() string {
	if t.OnWebPort() && t.Fixed() == nil {
		return t.Host
	}
	return t.String()
}
