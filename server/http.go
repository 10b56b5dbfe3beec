package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"golang.org/x/time/rate"

	"cofferdam/auth"
	"cofferdam/internal/host/door"
	"cofferdam/internal/host/listen"
	"cofferdam/internal/host/peers"
)

// lameDuckTime is how long a balancer gets to notice that a replica is not ready.
const lameDuckTime = 5 * time.Second

// Serve answers HTTP on port until ctx ends. It then closes the port, and lets the
// calls under way drain.
func (s *Server) Serve(ctx context.Context, port *listen.Port) error {
	h := s.newHandler(port.Site)
	defer h.stop()
	web := door.NewServer(h, s.cfg.Log)
	s.cfg.Log.Info("serving MCP over HTTP", "url", port.URL, "address", port.Socket.Addr().String())
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(port.Socket) }()

	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	if s.cfg.Peers != nil && err == nil {
		h.draining.Store(true)
		time.Sleep(s.lameDuck)
	}
	drain, stop := context.WithTimeout(context.WithoutCancel(ctx), s.cfg.Drain)
	defer stop()
	// The answers that a replica's calls wait for may need a new tunnel, and so the port.
	for h.draining.Load() && h.underWay.Load() > 0 && drain.Err() == nil {
		time.Sleep(20 * time.Millisecond)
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
func (s *Server) Handler(settings listen.Settings) (_ http.Handler, stop func(), _ error) {
	site, err := auth.NewSite(settings.PublicURL, settings.AllowOrigins, settings.ServerNames...)
	if err != nil {
		return nil, nil, err
	}
	h := s.newHandler(site)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// listen.Open refuses such an address beforehand. Here it shows only now.
		if local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); ok && r.TLS == nil && listen.Exposed(settings, local.AddrPort().Addr()) {
			writeError(w, http.StatusForbidden, rpcError{mcp.INVALID_REQUEST,
				"forbidden: off loopback, tokens would cross the network in the clear; use TLS, or set behind_proxy if a proxy provides it"})
			return
		}
		h.ServeHTTP(w, r)
	}), h.stop, nil
}

// A handler is a Server on HTTP, until it is stopped.
type handler struct {
	*Server
	site     auth.Site
	routes   http.Handler
	sessions *sessionTable
	// terminus is nil without replicas.
	terminus     *peers.Terminus
	peerWarnings rate.Sometimes

	// A replica that is told to end is draining: not ready, but still serving.
	draining atomic.Bool
	alive    context.Context
	cancel   context.CancelFunc
	mu       sync.Mutex
	requests sync.WaitGroup
	underWay atomic.Int64
}

func (s *Server) newHandler(site auth.Site) *handler {
	h := &handler{Server: s, site: site, sessions: newSessionTable(), peerWarnings: rate.Sometimes{Interval: time.Second}}
	h.alive, h.cancel = context.WithCancel(context.Background())

	mux := http.NewServeMux()
	mux.Handle(listen.MCPPath, h.withToken(h.endpoint))
	mux.Handle(listen.MCPPath+"/{$}", h.withToken(h.endpoint))
	mux.Handle("GET /metrics", h.withToken(h.metrics))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", h.readyz)
	mux.HandleFunc("GET "+auth.MetadataPath, h.metadata)
	mux.HandleFunc("GET "+auth.MetadataPath+listen.MCPPath, h.metadata)
	h.routeQuestions(mux)
	h.routes = door.WithDeadlines(h.withReview(h.onSite(mux)))

	if s.cfg.Peers != nil {
		h.sessions.replica = s.cfg.Peers.Self()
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
	if h.terminus != nil && r.URL.Path == peers.Path && r.ContentLength == 0 {
		if h.terminus.Accept(w, r) {
			door.Exempt(r)
		}
		return
	}
	h.underWay.Add(1)
	defer h.underWay.Add(-1)
	if h.draining.Load() && r.ProtoMajor == 1 {
		w.Header().Set("Connection", "close")
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(h.alive, cancel)()
	h.routes.ServeHTTP(w, r.WithContext(ctx))
}

// onSite checks Origin and Host, which every route needs.
func (h *handler) onSite(routes http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			if cause := recover(); cause != nil {
				writeError(w, http.StatusInternalServerError, h.panicked(cause))
			}
		}()
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		switch {
		case !h.site.AllowsOrigin(r):
			h.forbid(w, r, "origin", r.Header.Get("Origin"), "this Origin may not call the server; --allow-origin would allow it")
		case !h.site.AllowsHost(r):
			h.forbid(w, r, "host", r.Host, "this Host is not a name of the server; --public-url or --server-name would make it one")
		case !answerCORS(w, r):
			routes.ServeHTTP(w, r)
		}
	}
}

func (h *handler) forbid(w http.ResponseWriter, r *http.Request, reason, sent, text string) {
	h.cfg.Refused(Refusal{Reason: reason, Detail: fmt.Sprintf("%.*s", maxName, sent), Remote: r.RemoteAddr})
	h.turnAway(w, r, nil, http.StatusForbidden, rpcError{mcp.INVALID_REQUEST, "forbidden: " + text}.JSONRPCError())
}

// answerCORS lets a page whose Origin has passed read the response. It reports
// whether r was a preflight, which carries no token and is now answered.
func answerCORS(w http.ResponseWriter, r *http.Request) bool {
	origin := r.Header.Get("Origin")
	if origin == "" {
		return false
	}
	h := w.Header()
	h.Set("Vary", "Origin")
	h.Set("Access-Control-Allow-Origin", origin)
	h.Set("Access-Control-Expose-Headers", "Mcp-Session-Id, Retry-After, WWW-Authenticate")
	if r.Method != http.MethodOptions {
		return false
	}
	h.Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
	h.Set("Access-Control-Allow-Headers", "Authorization, Content-Type, Last-Event-ID, Mcp-Method, Mcp-Name, Mcp-Protocol-Version, Mcp-Session-Id")
	h.Set("Access-Control-Max-Age", "600")
	w.WriteHeader(http.StatusNoContent)
	return true
}

// withToken serves a route to authenticated callers. The route must have the visit's tab
// raised before it does any work, as weigh does.
func (h *handler) withToken(route func(http.ResponseWriter, *http.Request, *visit)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v, err := h.authenticate(r.Context(), fixed(auth.Bearer(r)), r.RemoteAddr)
		switch e, ok := errors.AsType[*auth.TokenError](err); {
		case ok && e.Reason == "unavailable" && h.cfg.Peers != nil:
			// The shared state comes back by itself. A 401 would have every client sign in again.
			setRetryAfter(w)
			h.turnAway(w, r, nil, http.StatusServiceUnavailable, rpcError{mcp.INTERNAL_ERROR, err.Error()}.JSONRPCError())
		case err != nil:
			w.Header().Set("WWW-Authenticate", h.cfg.Verifier.Challenge(err, h.metadataURL(r)))
			h.turnAway(w, r, nil, http.StatusUnauthorized, unauthorized(err).JSONRPCError())
		default:
			v.serverURL = peers.ClientURL(r, h.site.Base(r))
			v.tab = h.door.OpenHTTP(v.caller.Identity(), r)
			defer v.tab.Close()
			route(w, r, v)
		}
	}
}

// weigh admits a request whose body will not be read, or answers it and reports false.
func (h *handler) weigh(w http.ResponseWriter, r *http.Request, v *visit) bool {
	over := v.tab.Raise(0, r.Method == http.MethodDelete)
	if over != nil {
		h.overloaded(w, r, v, over, mcp.RequestId{})
	}
	return over == nil
}

func (h *handler) overloaded(w http.ResponseWriter, r *http.Request, v *visit, over *door.Overload, id mcp.RequestId) {
	h.cfg.Refused(v.refusal("busy", over.Cause))
	setRetryAfter(w)
	h.turnAway(w, r, v.tab, over.Status, busy(over.Cause, id))
}

func setRetryAfter(w http.ResponseWriter) {
	w.Header().Set("Retry-After", fmt.Sprint(door.RetryTime.Seconds()))
}

func (h *handler) turnAway(w http.ResponseWriter, r *http.Request, tab *door.Tab, status int, reply mcp.JSONRPCError) {
	text, _ := json.Marshal(reply)
	w.Header().Set("Content-Type", "application/json")
	h.door.TurnAway(w, r, tab, status, append(text, '\n'))
}

func (h *handler) metadata(w http.ResponseWriter, r *http.Request) {
	writeJSON(w, http.StatusOK, h.cfg.Verifier.Metadata(r.Context(), h.site.Base(r)+listen.MCPPath))
}

func (h *handler) metadataURL(r *http.Request) string {
	return h.site.Base(r) + auth.MetadataPath + listen.MCPPath
}

func (h *handler) readyz(w http.ResponseWriter, _ *http.Request) {
	if h.draining.Load() {
		http.Error(w, "not ready: shutting down", http.StatusServiceUnavailable)
		return
	}
	if h.cfg.Ready != nil {
		if err := h.cfg.Ready(); err != nil {
			http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
	}
	fmt.Fprintln(w, "ready")
}

func (h *handler) metrics(w http.ResponseWriter, r *http.Request, v *visit) {
	switch {
	case !h.weigh(w, r, v):
	case !v.caller.Can(auth.Metrics):
		text := lacksScope(auth.Metrics)
		h.cfg.Refused(v.refusal("scope", text))
		w.Header().Set("WWW-Authenticate", h.cfg.Verifier.ScopeChallenge(v.caller, auth.Metrics, h.metadataURL(r)))
		writeError(w, http.StatusForbidden, rpcError{mcp.INVALID_REQUEST, "forbidden: " + text})
	case h.cfg.Metrics == nil:
		http.NotFound(w, r)
	default:
		h.cfg.Metrics.ServeHTTP(w, r)
	}
}

func writeError(w http.ResponseWriter, status int, e rpcError) {
	writeJSON(w, status, e.JSONRPCError())
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	// An error here means that the client has gone.
	_ = json.NewEncoder(w).Encode(body)
}
