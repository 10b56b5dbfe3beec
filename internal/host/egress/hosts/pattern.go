package hosts

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// A Pattern is what --allow-host takes. The zero Pattern matches nothing.
type Pattern struct {
	text string
	// host is a name, an address, "*", or ".example.com" for *.example.com.
	host string
	// port is zero for 80 and 443.
	port   uint16
	within netip.Prefix
}

// ParsePattern reads example.com, *.example.com, host:port, name=range or *.
func ParsePattern(text string) (Pattern, error) {
	p, err := parsePattern(strings.TrimSpace(text))
	if err != nil {
		return Pattern{}, fmt.Errorf("host pattern %q: %w; write it like example.com, *.example.com, localhost:8080 or wiki.corp=10.0.0.0/8", text, err)
	}
	return p, nil
}

func parsePattern(text string) (Pattern, error) {
	p := Pattern{text: text, host: text}
	if text == "*" {
		return p, nil
	}
	text, within, ranged := strings.Cut(text, "=")
	if strings.Contains(text, "/") {
		return p, errors.New("it takes no scheme, path or bare range")
	}
	text, wild := strings.CutPrefix(text, "*.")
	t, err := ParseTarget(text, 0)
	if err != nil {
		return p, err
	}
	if (wild || ranged) && t.Fixed() != nil {
		return p, errors.New("only a name takes a wildcard or a range")
	}
	p.host, p.port = t.Host, t.Port
	if wild {
		p.host = "." + t.Host
	}
	if ranged {
		p.within, err = ParseRange(within)
	}
	return p, err
}

// ParseRange reads a range such as 10.0.0.0/8, or one address.
func ParseRange(text string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return prefix, fmt.Errorf("%q is not an address range", text)
	}
	return prefix.Masked(), nil
}

// String returns the pattern as it was typed.
func (p Pattern) String() string { return p.text }

// Open says whether the pattern is *.
func (p Pattern) Open() bool { return p.host == "*" }

// Wild says whether the pattern matches more than one name.
func (p Pattern) Wild() bool { return p.Open() || strings.HasPrefix(p.host, ".") }

// Ports returns the ports that the pattern grants.
func (p Pattern) Ports() []uint16 {
	if p.port == 0 {
		return []uint16{HTTP, HTTPS}
	}
	return []uint16{p.port}
}

// Within returns the private range that the name may resolve into, if it has one.
func (p Pattern) Within() (netip.Prefix, bool) { return p.within, p.within.IsValid() }

// Fixed returns the addresses of a pattern that is a literal or localhost.
func (p Pattern) Fixed() []netip.Addr { return Target{Host: p.host}.Fixed() }

// Matches says whether the pattern grants the target.
func (p Pattern) Matches(t Target) bool {
	if class := t.Class(); class == Forbidden || (class == Private && p.port == 0) {
		return false
	}
	if (p.port == 0 && !t.OnWebPort()) || (p.port != 0 && p.port != t.Port) {
		return false
	}
	if strings.HasPrefix(p.host, ".") {
		return strings.HasSuffix(t.Host, p.host)
	}
	return p.Open() || p.host == t.Host
}

// Overlaps says whether some target is granted by both. Neither may be *.
func (p Pattern) Overlaps(q Pattern) bool {
	holds := func(wide, narrow Pattern) bool { return wide.Wild() && strings.HasSuffix(narrow.host, wide.host) }
	return (p.host == q.host || holds(p, q) || holds(q, p)) &&
		slices.ContainsFunc(p.Ports(), func(port uint16) bool { return slices.Contains(q.Ports(), port) })
}

// Specificity orders the patterns that match one target: a name beats a
// wildcard, and a longer wildcard beats a shorter one.
func (p Pattern) Specificity() int {
	if p.Wild() {
		return len(p.host)
	}
	return maxName + 1
}

// Void explains why a well-formed pattern grants nothing, or returns "".
func (p Pattern) Void() string {
	switch class := (Target{Host: p.host}).Class(); {
	case class == Forbidden:
		return "no pattern grants a link-local, metadata or other special address"
	case class == Private && p.port == 0:
		return "a private address is granted only with its port, as in " + Target{p.host, 8080}.String()
	}
	return ""
}
