package hosts

import (
	"net/netip"
	"slices"

	"code.dny.dev/ssrf"
)

// A Class says what it takes to reach an address.
type Class int

const (
	// Forbidden addresses are never reached: link-local, cloud metadata,
	// multicast, unspecified, and IPv4 carried in IPv6.
	Forbidden Class = iota
	// Private addresses need a grant of their own: loopback, private, CGNAT and
	// the other special-purpose ranges.
	Private
	// Public addresses are the rest.
	Public
)

var metadata = []netip.Prefix{
	netip.MustParsePrefix("169.254.0.0/16"),         // link-local, and most clouds' metadata
	netip.MustParsePrefix("100.100.100.200/32"),     // Alibaba's metadata
	netip.MustParsePrefix("168.63.129.16/32"),       // Azure's WireServer
	netip.MustParsePrefix("192.0.0.192/32"),         // Oracle's older metadata
	netip.MustParsePrefix("fe80::/10"),              // link-local
	netip.MustParsePrefix("fd00:ec2::/32"),          // Amazon's metadata
	netip.MustParsePrefix("fd20:ce::254/128"),       // Google's metadata
	netip.MustParsePrefix("fd00:c1::a9fe:a9fe/128"), // Oracle's metadata
	netip.MustParsePrefix("fd00:a9fe:a9fe::1/128"),  // Akamai's metadata
	netip.MustParsePrefix("fd00:42::42/128"),        // Scaleway's metadata
}

// forbidden is the rest of that class.
var forbidden = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"),          // unspecified, which Linux takes for loopback
	netip.MustParsePrefix("224.0.0.0/4"),        // multicast
	netip.MustParsePrefix("255.255.255.255/32"), // broadcast

	netip.MustParsePrefix("ff00::/8"), // multicast

	netip.MustParsePrefix("::/96"),           // unspecified and IPv4-compatible
	netip.MustParsePrefix("::ffff:0:0/96"),   // IPv4-mapped
	netip.MustParsePrefix("::ffff:0:0:0/96"), // IPv4-translated
	netip.MustParsePrefix("64:ff9b::/96"),    // NAT64
	netip.MustParsePrefix("64:ff9b:1::/48"),  // NAT64 for local use
	netip.MustParsePrefix("2002::/16"),       // 6to4
	netip.MustParsePrefix("2001::/32"),       // Teredo
}

// registry knows IANA's special-purpose ranges.
var registry = ssrf.New()

// ClassOf classifies an address. It cannot know of a public address that the
// local network routes somewhere private.
func ClassOf(addr netip.Addr) Class {
	if addr == netip.IPv6Loopback() {
		return Private
	}
	if !addr.IsValid() || addr.Zone() != "" || within(metadata, addr) || within(forbidden, addr) {
		return Forbidden
	}
	if registry.SafeAddr(addr) != nil {
		return Private
	}
	return Public
}

// IsMetadata reports whether addr is link-local, or a cloud's metadata service.
func IsMetadata(addr netip.Addr) bool { return within(metadata, addr.Unmap().WithZone("")) }

func within(ranges []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(addr) })
}
