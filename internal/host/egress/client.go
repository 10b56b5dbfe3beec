package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"cofferdam/internal/base/seam"
	"cofferdam/internal/host/egress/hosts"
)

// A client is one connection from a program in the box.
type client struct {
	call   *Call
	scheme string
	// names are what the Host header may say. The first is what was dialled.
	names []hosts.Target
	// misnamed is why the TLS handshake was refused, if it was for its server name.
	misnamed *Denial
	// unparsed is set while bytes have come that are not yet a request.
	unparsed atomic.Bool
}

// serve answers requests until the connection ends. It returns false if the
// client sent something that was not a request.
func (c *client) serve(conn net.Conn) bool {
	listener := &oneConn{conn: conn, closed: make(chan struct{})}
	server := &http.Server{
		Handler:                      c,
		BaseContext:                  func(net.Listener) context.Context { return c.call.ctx },
		ReadHeaderTimeout:            patience,
		MaxHeaderBytes:               maxHeaderBytes,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     log.New(io.Discard, "", 0),
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateActive {
				c.unparsed.Store(true)
			}
			if state == http.StateClosed {
				close(listener.closed)
			}
		},
	}
	_ = server.Serve(listener) // it always ends with the listener's error
	return !c.unparsed.Load()
}

// ServeHTTP passes one request on, and streams the reply back.
func (c *client) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.unparsed.Store(false)
	x, denial := c.rebuild(r)
	if denial != nil {
		c.call.record.request(x, denial)
		c.fail(w, x, denial)
		return
	}
	resp, err := c.call.send(r.Context(), x)
	if err != nil {
		c.fail(w, x, err)
		return
	}
	defer resp.Body.Close()
	// net/http must not guess a type that the server did not state.
	w.Header()["Content-Type"] = nil
	maps.Copy(w.Header(), resp.Header)
	w.WriteHeader(resp.StatusCode)
	out := flusher{w, http.NewResponseController(w)}
	if resp.ContentLength < 0 {
		_, _ = out.Write(nil) // a stream's headers may come long before its body
	}
	if _, err := io.Copy(out, resp.Body); err != nil {
		// Only a broken connection tells the client that the body is not whole.
		panic(http.ErrAbortHandler)
	}
}

// rebuild builds the request anew, for the host that was dialled.
func (c *client) rebuild(r *http.Request) (*request, *Denial) {
	asked, err := hosts.ParseTarget(r.Host, hosts.DefaultPort(c.scheme))
	if r.Host == "" {
		asked, err = c.names[0], nil // HTTP/1.0 needs no Host
	}
	// A Host without a port, as people write by hand, still names the host.
	if !strings.Contains(r.Host[strings.LastIndexByte(r.Host, ']')+1:], ":") {
		asked.Port = c.names[0].Port
	}
	agrees := err == nil && slices.Contains(c.names, asked)
	if !agrees {
		asked = c.names[0]
	}
	t := c.call.granted(asked)
	x := &request{use: forCode, method: r.Method, target: t, header: r.Header.Clone(), length: r.ContentLength, url: &url.URL{
		Scheme: c.scheme, Host: t.Authority(c.scheme),
		Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery, ForceQuery: r.URL.ForceQuery,
	}}
	if r.ContentLength != 0 {
		x.body = r.Body
	}
	// An offer of HTTP/2 can be passed over; other upgrades are the request's point.
	switch upgrade := r.Header.Get("Upgrade"); {
	case r.Method == http.MethodConnect || !strings.HasPrefix(r.URL.Path, "/") || (upgrade != "" && upgrade != "h2c"):
		return x, denyNotHTTP(t, "it was asked for a tunnel or another protocol")
	case !agrees && !seam.Off("host-match"):
		return x, c.denyMismatch("the request's Host", r.Host)
	}
	return x, nil
}

// fail answers in the host's place: 403 for a denial, and otherwise 502.
func (c *client) fail(w http.ResponseWriter, x *request, err error) {
	status := http.StatusForbidden
	if !errors.As(err, new(*Denial)) {
		status = http.StatusBadGateway
		if !errors.Is(err, context.Canceled) {
			c.call.record.note(fmt.Sprintf("%s could not be reached: %v", x.target, err))
		}
	}
	w.Header().Set("Connection", "close")
	http.Error(w, "cofferdam: "+err.Error(), status)
}

// A flusher sends each write on at once.
type flusher struct {
	w          io.Writer
	controller *http.ResponseController
}

func (f flusher) Write(p []byte) (int, error) {
	n, err := f.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, f.controller.Flush()
}

// oneConn is a listener with one connection, which ends when that does.
type oneConn struct {
	conn     net.Conn
	accepted bool
	closed   chan struct{}
}

func (l *oneConn) Accept() (net.Conn, error) {
	if l.accepted {
		<-l.closed
		return nil, net.ErrClosed
	}
	l.accepted = true
	return l.conn, nil
}

func (l *oneConn) Close() error { return nil }

func (l *oneConn) Addr() net.Addr { return l.conn.LocalAddr() }
