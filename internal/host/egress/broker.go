package egress

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"cofferdam/internal/host/egress/hosts"
	"cofferdam/internal/wire"
)

const (
	// tlsHandshake is the first byte of every TLS connection.
	tlsHandshake = 0x16
	// patience is how long a client may take to speak. One that waits for the
	// server to speak first is not an HTTP client.
	patience = 15 * time.Second
)

// Serve is the broker: it serves one connection from the guest, for
// wire.Call.Network, and returns when that or the call ends. The guest's
// bytes never reach a web host as they are. Requests are parsed, judged and made anew.
func (c *Call) Serve(conn net.Conn) {
	defer c.watch(conn)()
	guest := newPeekConn(conn)
	req, err := wire.ReadNetRequest(guest.reader)
	if err != nil {
		return
	}
	if req.Kind == wire.NetLookup {
		_ = c.lookup(req).Send(conn) // a guest that has gone needs no answer
		return
	}
	if req.Kind == wire.NetConnect && req.Type == "tcp" && c.isDatabasePort(hosts.Target{Host: req.Host, Port: req.Port}) {
		if (wire.NetReply{Allowed: true}).Send(conn) == nil {
			c.serveDatabase(guest)
		}
		return
	}
	t, denial := c.judgeConnection(req)
	if denial != nil {
		c.record.refuse(t, denial)
	}
	allowed := denial == nil && req.Kind == wire.NetConnect
	if (wire.NetReply{Allowed: allowed}).Send(conn) == nil && allowed {
		c.serveClient(guest, t)
	}
}

// watch ties a connection and the call together until stop is called. The
// guest's end must not wait for a host that is slow to answer.
func (c *Call) watch(conn net.Conn) (stop func()) {
	stopped := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		select {
		case <-wire.CallEnded(conn):
			c.cancel()
		case <-c.ctx.Done():
			_ = conn.Close()
		case <-stopped:
		}
	})
	return func() {
		close(stopped)
		watching.Wait()
	}
}

func (c *Call) judgeConnection(req wire.NetRequest) (hosts.Target, *Denial) {
	host, err := hosts.Canonical(req.Host)
	if err != nil {
		t := hosts.Target{Host: req.Host, Port: req.Port}
		return t, deny(t, ruleURL, "it is not a host name", "")
	}
	t := hosts.Target{Host: host, Port: req.Port}
	if req.Type != "tcp" && t.Class() != hosts.Forbidden {
		return t, denyNotHTTP(t, "it was sent UDP")
	}
	_, denial := c.reach(forCode, c.granted(t), "")
	return t, denial
}

func denyNotHTTP(t hosts.Target, what string) *Denial {
	return deny(t, ruleNotHTTP, what+", and only HTTP and HTTPS leave the box", "no flag allows that")
}

// aliases returns the spellings that a client may have used for the target,
// itself first. In the guest, localhost and its addresses look the same.
func aliases(t hosts.Target) []hosts.Target {
	local := hosts.Target{Host: hosts.Localhost, Port: t.Port}
	all := []hosts.Target{t}
	for _, addr := range local.Fixed() {
		switch literal := (hosts.Target{Host: addr.String(), Port: t.Port}); t {
		case local:
			all = append(all, literal)
		case literal:
			all = append(all, local)
		}
	}
	return all
}

// granted returns the first alias of the target that the rules allow, or else
// the target.
func (c *Call) granted(t hosts.Target) hosts.Target {
	for _, alias := range aliases(t) {
		if _, denial := c.rules.reach(forCode, alias); denial == nil {
			return alias
		}
	}
	return t
}

// serveClient speaks HTTP, in TLS or not, with a client that dialled the target.
func (c *Call) serveClient(guest *peekConn, t hosts.Target) {
	guestClient := &client{call: c, scheme: "http", names: aliases(t)}
	first, err := guest.peek()
	if err == nil && first[0] == tlsHandshake {
		secure := tls.Server(guest, &tls.Config{GetConfigForClient: guestClient.configureTLS, MinVersion: tls.VersionTLS12})
		defer secure.Close()
		if err := secure.HandshakeContext(c.ctx); err != nil {
			// The error may be only the context's, since a client that is refused soon ends its call.
			denial := guestClient.misnamed
			if denial == nil {
				denial = deny(t, ruleNotHTTP, "its TLS handshake with the broker failed", "the client must trust the box's CA file, and pin no certificate")
			}
			c.record.refuse(t, denial)
			return
		}
		guestClient.scheme, guest = "https", newPeekConn(secure)
		first, err = guest.peek()
	}
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		c.record.refuse(t, denyNotHTTP(t, "the client sent no request"))
	case err != nil:
	case !startsRequest(first) || !guestClient.serve(guest):
		c.record.refuse(t, denyNotHTTP(t, "it was sent something other than HTTP"))
	}
}

// startsRequest tells most other protocols from HTTP without waiting for a line.
func startsRequest(first []byte) bool {
	rest := bytes.TrimLeft(first, "ABCDEFGHIJKLMNOPQRSTUVWXYZ")
	return len(rest) == 0 || (len(rest) < len(first) && rest[0] == ' ')
}

// configureTLS requires the SNI to name the host that was dialled.
func (c *client) configureTLS(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	t := c.names[0]
	if hello.ServerName != "" || t.Fixed() == nil {
		name, _ := hosts.Canonical(hello.ServerName)
		if t.Host = name; !slices.Contains(c.names, t) {
			c.misnamed = c.denyMismatch("its TLS server name", hello.ServerName)
			return nil, c.misnamed
		}
	}
	c.names = []hosts.Target{t}
	ca, err := c.call.egress.authority()
	if err != nil {
		return nil, err
	}
	certificate, err := ca.issue(t.Host, c.call.egress.config.Now())
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		Certificates:           []tls.Certificate{certificate},
		NextProtos:             []string{"http/1.1"},
		MinVersion:             tls.VersionTLS12,
		CurvePreferences:       []tls.CurveID{tls.X25519, tls.CurveP256},
		SessionTicketsDisabled: true,
	}, nil
}

func (c *client) denyMismatch(what, name string) *Denial {
	return deny(c.names[0], ruleFronting, fmt.Sprintf("%s is %.260q, not the host that was dialled", what, name), "no flag allows that")
}
