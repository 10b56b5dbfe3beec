package server

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"cofferdam/auth"
	"cofferdam/internal/host/listen"
	"cofferdam/internal/host/peers"
)

// How long a client may take over each part of a request. None of them limits
// how long a call may run.
const (
	headerTime = 10 * time.Second
	bodyTime   = time.Minute
	writeTime  = time.Minute
	idleTime   = 2 * time.Minute

	// maxHeaders has room for the largest token that auth accepts.
	maxHeaders = 64 << 10
	// maxBuffered is how much HTTP/2 may take in on a connection ahead of the budget.
	maxBuffered = 128 << 10
)

// lameDuckTime is how long a balancer gets to notice that a replica is not ready.
const lameDuckTime = 5 * time.Second

// Serve answers HTTP on l until ctx ends. It then closes l, and lets the calls
// under way drain.
func (s *Server) Serve(ctx context.Context, l *Listener) error {
	h := s.newHandler(l.site)
	defer h.stop()
	web := &http.Server{
		Handler: h, ConnContext: withConnection, ConnState: noteIdle,
		ReadHeaderTimeout: headerTime, IdleTimeout: idleTime, MaxHeaderBytes: maxHeaders,
		HTTP2: &http.HTTP2Config{MaxReadFrameSize: 16 << 10, MaxReceiveBufferPerConnection: maxBuffered, MaxReceiveBufferPerStream: maxBuffered},
		// It would answer "OPTIONS *" itself, and wait for the body with no deadline.
		DisableGeneralOptionsHandler: true,
		// Strangers cause these at will, as with a failed TLS handshake.
		ErrorLog: slog.NewLogLogger(s.cfg.Log.Handler(), slog.LevelDebug),
	}
	s.cfg.Log.Info("serving MCP over HTTP", "url", l.url, "address", l.socket.Addr().String())
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(l.socket) }()

	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	if s.cfg.Peers != nil && err == nil {
		s.draining.Store(true)
		time.Sleep(s.lameDuck)
	}
	drain, stop := context.WithTimeout(context.WithoutCancel(ctx), s.cfg.Drain)
	defer stop()
	// The answers that a replica's calls wait for may need a new tunnel, and so the port.
	for s.draining.Load() && h.underWay.Load() > 0 && drain.Err() == nil {
		pause(drain, 20*time.Millisecond)
	}
	if web.Shutdown(drain) != nil {
		h.cancel()
		web.Close()
	}
	return err
}

// Handler is every route with every check, for another program to mount at "/".
// Of the settings, Addr and the TLS files are that program's business, and so are
// the number of connections and the time that headers may take. stop cancels the
// requests under way and waits for them; later ones are refused.
func (s *Server) Handler(settings HTTP) (_ http.Handler, stop func(), _ error) {
	site, err := auth.NewSite(settings.PublicURL, settings.AllowOrigins)
	if err != nil {
		return nil, nil, err
	}
	h := s.newHandler(site)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Listen refuses such an address beforehand. Here it shows only now.
		if local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); ok && r.TLS == nil && listen.Exposed(settings, local.AddrPort().Addr()) {
			writeError(w, http.StatusForbidden, rpcError{mcp.INVALID_REQUEST,
				"forbidden: off loopback, tokens would cross the network in the clear; use TLS, or set behind_proxy if a proxy provides it"})
			return
		}
		h.ServeHTTP(w, r)
	}), h.stop, nil
}

// A handler gives the requests to the routes their deadlines, and an end.
type handler struct {
	server *Server
	// terminus is nil without replicas.
	terminus *peers.Terminus
	routes   http.Handler
	endpoint *endpoint
	alive    context.Context
	cancel   context.CancelFunc

	mu       sync.Mutex
	requests sync.WaitGroup
	underWay atomic.Int64
}

func (s *Server) newHandler(site auth.Site) *handler {
	h := &handler{server: s, endpoint: newEndpoint(s, site)}
	h.routes = s.routes(site, h.endpoint)
	h.alive, h.cancel = context.WithCancel(context.Background())
	if s.cfg.Peers != nil {
		h.terminus = s.cfg.Peers.Serve(h)
	}
	return h
}

func (h *handler) enter() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.alive.Err() != nil {
		return false
	}
	h.requests.Add(1)
	return true
}

func (h *handler) stop() {
	h.mu.Lock()
	h.cancel()
	h.mu.Unlock()
	h.requests.Wait()
	h.endpoint.close()
	if h.terminus != nil {
		h.terminus.Close()
	}
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !h.enter() {
		writeError(w, http.StatusServiceUnavailable, errShuttingDown)
		return
	}
	defer h.requests.Done()
	defer connectionOf(r).enter()()
	if h.terminus != nil && r.URL.Path == peers.Path && r.ContentLength == 0 {
		if h.terminus.Accept(w, r) {
			connectionOf(r).keep() // until it closes
		}
		return
	}
	h.underWay.Add(1)
	defer h.underWay.Add(-1)
	if h.server.draining.Load() && r.ProtoMajor == 1 {
		w.Header().Set("Connection", "close")
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(h.alive, cancel)()

	if r.ContentLength != 0 {
		// net/http lifts this once the body has been read.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTime))
	}
	impatient := impatientWriter{w}
	impatient.until(time.Time{})
	h.routes.ServeHTTP(impatient, r.WithContext(ctx))
	if r.ProtoMajor > 1 {
		// A stream that its client holds back must count until it ends.
		impatient.Flush()
	}
	impatient.until(time.Now().Add(writeTime))
}
