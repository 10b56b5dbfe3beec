package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/mark3labs/mcp-go/mcp"

	"cofferdam/auth"
)

const mcpPath = "/mcp"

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
	s.turnAway(w, r, nil, http.StatusForbidden, rpcError{mcp.INVALID_REQUEST, "forbidden: " + text}.JSONRPCError())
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

// admit authenticates r, or answers it and returns nil. The caller must
// close the ticket of the visit.
func (s *Server) admit(w http.ResponseWriter, r *http.Request, site auth.Site) *visit {
	token := auth.Bearer(r)
	v, err := s.authenticate(r.Context(), func() (string, error) { return token, nil }, r.RemoteAddr)
	if e, ok := errors.AsType[*auth.TokenError](err); ok && e.Reason == "unavailable" && s.cfg.Peers != nil {
		// The shared state comes back by itself. A 401 would have every client sign in again.
		w.Header().Set("Retry-After", "1")
		s.turnAway(w, r, nil, http.StatusServiceUnavailable, rpcError{mcp.INTERNAL_ERROR, err.Error()}.JSONRPCError())
		return nil
	}
	if err != nil {
		w.Header().Set("WWW-Authenticate", s.cfg.Verifier.Challenge(err, metadataURL(site, r)))
		s.turnAway(w, r, nil, http.StatusUnauthorized, unauthorized(err).JSONRPCError())
		return nil
	}
	connectionOf(r).heldBy(v.caller.Identity())
	v.ticket = s.budget.open(v.caller.Identity())
	return v
}

func metadataURL(site auth.Site, r *http.Request) string {
	return site.Base(r) + auth.MetadataPath + mcpPath
}

func (s *Server) readyz(w http.ResponseWriter, _ *http.Request) {
	if s.draining.Load() {
		http.Error(w, "not ready: shutting down", http.StatusServiceUnavailable)
		return
	}
	if s.cfg.Ready != nil {
		if err := s.cfg.Ready(); err != nil {
			http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
	}
	fmt.Fprintln(w, "ready")
}

func (s *Server) metrics(w http.ResponseWriter, r *http.Request, site auth.Site) {
	v := s.admit(w, r, site)
	if v == nil {
		return
	}
	defer v.ticket.close()
	switch {
	case !s.weigh(w, r, v):
	case !v.caller.Can(auth.Metrics):
		text := lacksScope(auth.Metrics)
		s.cfg.Refused(Refusal{Reason: "scope", Detail: text, Remote: r.RemoteAddr, Issuer: v.caller.Issuer, Subject: v.caller.Subject, TokenID: v.caller.TokenID})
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
