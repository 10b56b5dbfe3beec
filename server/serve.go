package server

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"cofferdam/auth"
	"cofferdam/internal/host/listen"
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
	drain, stop := context.WithTimeout(context.WithoutCancel(ctx), s.cfg.Drain)
	defer stop()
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
	routes   http.Handler
	endpoint *endpoint
	alive    context.Context
	cancel   context.CancelFunc

	mu       sync.Mutex
	requests sync.WaitGroup
}

func (s *Server) newHandler(site auth.Site) *handler {
	h := &handler{endpoint: newEndpoint(s, site)}
	h.routes = s.routes(site, h.endpoint)
	h.alive, h.cancel = context.WithCancel(context.Background())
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
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !h.enter() {
		writeError(w, http.StatusServiceUnavailable, errShuttingDown)
		return
	}
	defer h.requests.Done()
	defer connectionOf(r).enter()()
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
