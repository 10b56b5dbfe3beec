package peers

import (
	"bufio"
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"
)

// Path is where a replica's ordinary listener turns a connection into a tunnel, so
// that there is no second port to open. Inside is TLS, with both ends proved.
const Path = "/peer"

const (
	protocol = "cofferdam-peer/1"
	// setUpTime is for connecting and both handshakes.
	setUpTime = 5 * time.Second
	// maxSwitch bounds the answer of whatever has a replica's old address.
	maxSwitch = 4 << 10
)

// tlsConfig takes for a replica whoever has the key that the secret gives. If want
// is not empty, that must also be its ID, since an address can pass to another.
func (m *Mesh) tlsConfig(want string) (*tls.Config, error) {
	secret := m.secret()
	if len(secret) == 0 {
		return nil, errors.New("the signing keys cannot be read")
	}
	key := ed25519.NewKeyFromSeed(derive(secret, "key"))
	template := &x509.Certificate{Subject: pkix.Name{CommonName: m.Self()}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{"h2"}, SessionTicketsDisabled: true,
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}},
		// VerifyConnection stands in for a chain of authorities, on both sides.
		ClientAuth: tls.RequireAnyClientCert, InsecureSkipVerify: true, //nolint:gosec // See above.
		VerifyConnection: func(state tls.ConnectionState) error {
			shown := state.PeerCertificates[0]
			if public, ok := shown.PublicKey.(ed25519.PublicKey); !ok || !public.Equal(key.Public()) {
				return errors.New("the other end does not have this replica's keys")
			}
			if want != "" && shown.Subject.CommonName != want {
				return errors.New("another replica has its address")
			}
			return nil
		},
	}, err
}

func (m *Mesh) dial(ctx context.Context, _, pooled string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, setUpTime)
	defer cancel()
	host, _, _ := net.SplitHostPort(pooled) // post wrote it
	id, _ := hex.DecodeString(host)
	u, err := m.address(ctx, string(id))
	if err != nil {
		return nil, err
	}
	config, err := m.tlsConfig(string(id))
	if err != nil {
		return nil, err
	}
	dial, port := new(net.Dialer).DialContext, "80"
	if u.Scheme == "https" {
		// That certificate is for the public name. The tunnel proves who is there.
		dial, port = (&tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true}}).DialContext, "443" //nolint:gosec // See above.
	}
	conn, err := dial(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)))
	if err != nil {
		return nil, err
	}
	tunnel := tls.Client(conn, config)
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	if err = upgrade(conn); err == nil {
		err = tunnel.HandshakeContext(ctx)
	}
	if !stop() || err != nil {
		conn.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return tunnel, nil
}

func upgrade(conn net.Conn) error {
	if _, err := io.WriteString(conn, "GET "+Path+" HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: "+protocol+"\r\n\r\n"); err != nil {
		return err
	}
	// The other end says no more until we do, so nothing is left in the buffer.
	resp, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxSwitch)), nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusSwitchingProtocols {
		return fmt.Errorf("its --peer-url answers %d, and so is not a replica's own listener", resp.StatusCode)
	}
	return nil
}

// A Terminus is the far end of the other replicas' tunnels.
type Terminus struct {
	mesh    *Mesh
	web     *http.Server
	tunnels tunnels
	serving sync.WaitGroup
}

// Serve gives handler the requests that come through tunnels, until Close.
func (m *Mesh) Serve(handler http.Handler) *Terminus {
	t := &Terminus{mesh: m, tunnels: tunnels{arrived: make(chan net.Conn)}, web: &http.Server{
		Handler: handler, Protocols: onlyHTTP2(), HTTP2: tuning(), ReadHeaderTimeout: setUpTime, ErrorLog: log.New(io.Discard, "", 0),
		BaseContext: func(net.Listener) context.Context {
			return context.WithValue(context.Background(), forwardedKey{}, true)
		},
	}}
	t.tunnels.open, t.tunnels.shut = context.WithCancel(context.Background())
	t.serving.Go(func() { _ = t.web.Serve(t.tunnels) }) // it ends only at Close
	return t
}

// Accept answers a request for Path, and reports whether a replica made it.
func (t *Terminus) Accept(w http.ResponseWriter, r *http.Request) bool {
	config, err := t.mesh.tlsConfig("")
	var conn net.Conn
	if err == nil && r.Header.Get("Upgrade") == protocol {
		conn, _, _ = http.NewResponseController(w).Hijack() // without one it is refused
	}
	if conn == nil {
		http.Error(w, "this is only for the server's own replicas", http.StatusBadRequest)
		return false
	}
	ctx, cancel := context.WithTimeout(t.tunnels.open, setUpTime)
	defer cancel()
	tunnel := tls.Server(conn, config)
	_, err = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+protocol+"\r\n\r\n")
	if err == nil && tunnel.HandshakeContext(ctx) == nil {
		select {
		case t.tunnels.arrived <- tunnel:
			return true
		case <-ctx.Done():
		}
	}
	conn.Close()
	return false
}

// Close ends the tunnels in both directions. Replies get a moment to leave.
func (t *Terminus) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), setUpTime)
	defer cancel()
	if t.web.Shutdown(ctx) != nil {
		t.web.Close()
	}
	t.serving.Wait()
	t.mesh.transport.CloseIdleConnections()
}

// tunnels is a net.Listener.
type tunnels struct {
	arrived chan net.Conn
	open    context.Context
	shut    context.CancelFunc
}

func (l tunnels) Accept() (net.Conn, error) {
	select {
	case conn := <-l.arrived:
		return conn, nil
	case <-l.open.Done():
		return nil, net.ErrClosed
	}
}

func (l tunnels) Close() error   { l.shut(); return nil }
func (l tunnels) Addr() net.Addr { return &net.TCPAddr{} }
