// Package netd leads ordinary programs in the box to the broker on the host. It
// answers lookups with made-up addresses, listens on those and on the granted
// ones, and carries each connection over the stream.
//
// It is a convenience and guards nothing: the box has no network device, and the
// broker judges whatever arrives. It trusts the host.
package netd

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"cofferdam/internal/wire"
)

// caFile is mounted over bundle, where every client looks for its CAs.
const (
	caFile = "/run/cofferdam/ca.pem"
	bundle = "/etc/ssl/certs/ca-certificates.crt"
)

// nobody is a certificate whose key was never kept. It stands in until a grant,
// because Python's requests cannot be imported with an empty bundle.
//
//go:embed nobody.pem
var nobody []byte

// Env returns the variables that every program in the box starts with.
func Env() []string {
	return []string{
		"SSL_CERT_FILE=" + bundle,
		"REQUESTS_CA_BUNDLE=" + bundle,
		"CURL_CA_BUNDLE=" + bundle,
		"GIT_SSL_CAINFO=" + bundle,
		// Otherwise git parses every public CA, which nothing in the box can meet.
		"GIT_SSL_CAPATH=/run/cofferdam",
		// Only IPv4 addresses are handed out.
		"RES_OPTIONS=no-aaaa",

		"PIP_BREAK_SYSTEM_PACKAGES=1",
		"PIP_CERT=" + bundle,
		"PIP_DISABLE_PIP_VERSION_CHECK=1",
		"PIP_NO_INPUT=1",
		// Retrying a denial would only delay its report.
		"PIP_RETRIES=1",
		"npm_config_fetch_retries=0",
	}
}

// A Service runs until the box ends.
type Service struct {
	dial func() (net.Conn, error)
	// gVisor has no local routes and no socket filters.
	gVisor   bool
	refusals *refusals
	buffers  sync.Pool

	mu        sync.Mutex
	trusted   string
	public    bool
	listeners map[netip.AddrPort]net.Listener
	addresses map[string]netip.Addr
	names     map[netip.Addr]string
}

// Start brings up the resolver. The loopback device must be up, and dial must
// open a connection to the call's Network handler.
func Start(dial func() (net.Conn, error), gVisor bool) (*Service, error) {
	s := &Service{
		dial:      dial,
		gVisor:    gVisor,
		listeners: map[netip.AddrPort]net.Listener{},
		addresses: map[string]netip.Addr{},
		names:     map[netip.Addr]string{},
	}
	if err := s.trust(nobody); err != nil {
		return nil, err
	}
	if !gVisor {
		if err := routeAllToLoopback(); err != nil {
			return nil, fmt.Errorf("routing to loopback: %w", err)
		}
	}
	resolver, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 53})
	if err != nil {
		return nil, fmt.Errorf("starting the resolver: %w", err)
	}
	if s.refusals, err = watchRefusals(s.reportRefusal, !gVisor); err != nil {
		return nil, errors.Join(fmt.Errorf("watching for refused traffic: %w", err), resolver.Close())
	}
	go s.serveDNS(resolver)
	return s, nil
}

func (s *Service) trust(pem []byte) error {
	return os.WriteFile(caFile, pem, 0o644)
}

// Grant prepares for a job, in place of the one before. With nil it may reach nothing.
func (s *Service) Grant(network *wire.Network) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, listener := range s.listeners {
		_ = listener.Close()
	}
	clear(s.listeners)
	if s.public = false; network == nil {
		return nil
	}
	// A session's background process may be reading the file.
	if network.CA != s.trusted {
		if err := s.trust([]byte(network.CA)); err != nil {
			return err
		}
		s.trusted = network.CA
	}
	s.public = network.Public

	var endpoints []netip.AddrPort
	if s.public {
		for _, everywhere := range []netip.Addr{netip.IPv4Unspecified(), netip.IPv6Unspecified()} {
			endpoints = append(endpoints, netip.AddrPortFrom(everywhere, 80), netip.AddrPortFrom(everywhere, 443))
		}
	}
	for _, endpoint := range append(endpoints, network.Endpoints...) {
		// A kernel may lack IPv6, and then no client can use it either. A server
		// that a session started earlier keeps its port.
		if err := s.listen(endpoint); err != nil && endpoint.Addr().Is4() && !errors.Is(err, unix.EADDRINUSE) {
			return err
		}
	}
	return nil
}

// Reset leaves nothing of a grant, not even its certificate.
func (s *Service) Reset() error { return s.Grant(&wire.Network{CA: string(nobody)}) }

// Flush tells the host of the refused traffic that it has not yet heard of. Call
// it when the code has ended, before the result is sent.
func (s *Service) Flush() { s.refusals.flush() }

// Overlook keeps a port of the box's own loopback out of the refused traffic.
func (s *Service) Overlook(port uint16) {
	s.refusals.mu.Lock()
	defer s.refusals.mu.Unlock()
	s.refusals.accepted[port] = true
}

// listen leads an endpoint to the broker. The caller holds the lock.
func (s *Service) listen(endpoint netip.AddrPort) error {
	addr, port := endpoint.Addr(), endpoint.Port()
	covered := s.public && (port == 80 || port == 443) && !addr.IsUnspecified()
	if covered || s.listeners[endpoint] != nil {
		return nil
	}
	network, config := "tcp4", net.ListenConfig{KeepAlive: -1}
	if addr.Is6() {
		network = "tcp6"
		if !s.gVisor {
			config.Control = bindFreely
		} else if !addr.IsUnspecified() {
			_ = addAddress(netip.PrefixFrom(addr, addr.BitLen())) // it may be there already
		}
	}
	config.SetMultipathTCP(false)
	listener, err := config.Listen(context.Background(), network, endpoint.String())
	if err != nil {
		return fmt.Errorf("listening for the broker: %w", err)
	}
	s.listeners[endpoint] = listener
	go s.accept(listener.(*net.TCPListener))
	return nil
}

// bindFreely is needed because IPv6, unlike IPv4, does not take a local route
// as leave to bind its addresses.
func bindFreely(_, _ string, conn syscall.RawConn) error {
	var err error
	controlErr := conn.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_IP, unix.IP_FREEBIND, 1) })
	return errors.Join(controlErr, err)
}

// hostAt returns the name that an address was made up for, or else the address.
func (s *Service) hostAt(addr netip.Addr) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if name, ok := s.names[addr]; ok {
		return name
	}
	return addr.String()
}
