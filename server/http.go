package server

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"cofferdam/auth"
)

const mcpPath = "/mcp"

// How long a client may take over each part of a request. None of them limits
// how long a call may run.
const (
	headerTime = 10 * time.Second
	bodyTime   = time.Minute
	writeTime  = time.Minute
	idleTime   = 2 * time.Minute

	// maxHeaders has room for the largest token that auth accepts.
	maxHeaders = 64 << 10
)

// Serve answers HTTP on l until ctx ends. It then closes l, and lets the calls
// under way drain.
func (s *Server) Serve(ctx context.Context, l *Listener) error {
	calls, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	e := newEndpoint(s, l.site)
	defer e.close(calls)
	// Each request holds handlers for reading, so taking it waits for them all.
	var handlers sync.RWMutex
	routes := s.routes(l.site, e)
	web := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			handlers.RLock()
			defer handlers.RUnlock()
			routes.ServeHTTP(w, r)
		}),
		BaseContext:       func(net.Listener) context.Context { return calls },
		ReadHeaderTimeout: headerTime, ReadTimeout: bodyTime, IdleTimeout: idleTime, MaxHeaderBytes: maxHeaders,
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
	drain, stop := context.WithTimeout(calls, s.cfg.Drain)
	defer stop()
	if web.Shutdown(drain) != nil {
		cancel()
		web.Close()
	}
	handlers.Lock()
	defer handlers.Unlock()
	return err
}

func (s *Server) routes(site auth.Site, endpoint http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle(mcpPath, endpoint)
	mux.Handle(mcpPath+"/{$}", endpoint)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", s.readyz)
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) { s.metrics(w, r, site) })
	metadata := func(w http.ResponseWriter, r *http.Request) {
		writeJSON(w, http.StatusOK, s.cfg.Verifier.Metadata(r.Context(), site.Base(r)+mcpPath))
	}
	mux.HandleFunc("GET "+auth.MetadataPath, metadata)
	mux.HandleFunc("GET "+auth.MetadataPath+mcpPath, metadata)

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			if cause := recover(); cause != nil {
				writeError(w, http.StatusInternalServerError, s.panicked(cause))
			}
		}()
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		switch {
		case !site.AllowsOrigin(r):
			s.forbid(w, r, "origin", r.Header.Get("Origin"), "this Origin may not call the server; --allow-origin would allow it")
		case !site.AllowsHost(r):
			s.forbid(w, r, "host", r.Host, "this Host is not a name of the server; --public-url would make it one")
		case !answerCORS(w, r):
			mux.ServeHTTP(w, r)
		}
	})
}

func (s *Server) forbid(w http.ResponseWriter, r *http.Request, reason, sent, text string) {
	s.cfg.Refused(Refusal{Reason: reason, Detail: fmt.Sprintf("%.*s", maxName, sent), Remote: r.RemoteAddr})
	writeError(w, http.StatusForbidden, rpcError{mcp.INVALID_REQUEST, "forbidden: " + text})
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
	h.Set("Access-Control-Expose-Headers", "Mcp-Session-Id, WWW-Authenticate")
	if r.Method != http.MethodOptions {
		return false
	}
	h.Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
	h.Set("Access-Control-Allow-Headers", "Authorization, Content-Type, Last-Event-ID, Mcp-Method, Mcp-Name, Mcp-Protocol-Version, Mcp-Session-Id")
	h.Set("Access-Control-Max-Age", "600")
	w.WriteHeader(http.StatusNoContent)
	return true
}

// admit authenticates r, or answers it with 401 and returns nil.
func (s *Server) admit(w http.ResponseWriter, r *http.Request, site auth.Site) *visit {
	token := auth.Bearer(r)
	v, err := s.authenticate(r.Context(), func() (string, error) { return token, nil }, r.RemoteAddr)
	if err != nil {
		w.Header().Set("WWW-Authenticate", s.cfg.Verifier.Challenge(err, metadataURL(site, r)))
		writeError(w, http.StatusUnauthorized, unauthorized(err))
	}
	return v
}

func metadataURL(site auth.Site, r *http.Request) string {
	return site.Base(r) + auth.MetadataPath + mcpPath
}

func (s *Server) readyz(w http.ResponseWriter, _ *http.Request) {
	if s.cfg.Ready != nil {
		if err := s.cfg.Ready(); err != nil {
			http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
	}
	fmt.Fprintln(w, "ready")
}

func (s *Server) metrics(w http.ResponseWriter, r *http.Request, site auth.Site) {
	switch v := s.admit(w, r, site); {
	case v == nil:
	case !v.caller.Can(auth.Metrics):
		text := lacksScope(auth.Metrics)
		s.cfg.Refused(Refusal{Reason: "scope", Detail: text, Remote: r.RemoteAddr, Subject: v.caller.Subject, TokenID: v.caller.TokenID})
		w.Header().Set("WWW-Authenticate", s.cfg.Verifier.ScopeChallenge(v.caller, auth.Metrics, metadataURL(site, r)))
		writeError(w, http.StatusForbidden, rpcError{mcp.INVALID_REQUEST, "forbidden: " + text})
	case s.cfg.Metrics == nil:
		http.NotFound(w, r)
	default:
		s.cfg.Metrics.ServeHTTP(w, r)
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
