package server

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/mark3labs/mcp-go/mcp"
	mcpserver "github.com/mark3labs/mcp-go/server"

	"cofferdam/auth"
)

// An endpoint is /mcp: our checks, and behind them mcp-go's streamable HTTP.
type endpoint struct {
	server   *Server
	site     auth.Site
	sessions *mcpSessions
	library  *mcpserver.StreamableHTTPServer
	// roaming stands in for sessions behind replicas, and is otherwise nil.
	roaming *roaming
}

func newEndpoint(s *Server, site auth.Site) *endpoint {
	e := &endpoint{server: s, site: site, sessions: newMCPSessions(maxMCPSessions, maxMCPSessionsEach)}
	e.library = mcpserver.NewStreamableHTTPServer(s.mcp,
		mcpserver.WithSessionIdManagerResolver(e.sessions),
		mcpserver.WithSessionOwner(ownerOf),
		mcpserver.WithSessionIdleTTL(mcpSessionIdleTime),
		// routes has checked Host, by rules that also hold off loopback.
		mcpserver.WithDisableLocalhostProtection(true),
		// It logs clients' mistakes, which their replies already name.
		mcpserver.WithStreamableHTTPLogger(slog.New(slog.DiscardHandler)))
	if s.cfg.Peers != nil {
		e.roaming = newRoaming(s)
	}
	return e
}

func (e *endpoint) close() {
	// It has no listener of its own to fail on.
	_ = e.library.Shutdown(context.Background())
}

func (e *endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	v := e.server.admit(w, r, e.site)
	if v == nil {
		return
	}
	defer v.ticket.close()
	v.notify, v.traceParent = e.server.mcp.SendNotificationToClient, r.Header.Get("Traceparent")
	ctx, cancel := context.WithCancel(withVisit(r.Context(), v))
	defer cancel()
	r = r.WithContext(ctx)

	var m *message
	if r.Method == http.MethodPost {
		if m = e.server.readMessage(w, r, v); m == nil || !e.checkScope(w, r, v, m) {
			return
		}
		v.arguments = m.arguments
	} else if !e.server.weigh(w, r, v) {
		return
	}
	defer connectionOf(r).keep()()
	id := r.Header.Get(mcpserver.HeaderKeySessionID)
	opening := m != nil && m.Method == mcp.MethodInitialize
	// Revision 2026-07-28 has no sessions, and ignores the header.
	inSession := id != "" && !opening && !mcp.IsModernProtocol(r.Header.Get(mcp.HeaderProtocolVersion))
	if e.roaming != nil && e.asReplica(w, r, m, opening, inSession) {
		return
	}
	if inSession {
		session := e.sessions.use(id, v.caller.Identity())
		if session == nil {
			writeError(w, http.StatusNotFound, errNoMCPSession)
			return
		}
		defer session.join(cancel)()
		v.roots = &session.roots
	}

	switch {
	case m == nil && r.Method != http.MethodDelete:
		// We send nothing outside a call, so there is no stream to GET.
		w.Header().Set("Allow", "POST, DELETE")
		writeError(w, http.StatusMethodNotAllowed, rpcError{mcp.INVALID_REQUEST, "send MCP messages with POST"})
	case m != nil && m.Method == mcp.MethodNotificationCancelled && m.ID.IsNil() && !inSession:
		// mcp-go keeps one table of IDs for all callers without a session, so
		// this could end another's call. They cancel by disconnecting.
		w.WriteHeader(http.StatusAccepted)
	case m != nil && m.Method == mcp.MethodNotificationRootsListChanged && inSession:
		v.roots.forget()
		w.WriteHeader(http.StatusAccepted)
	default:
		e.library.ServeHTTP(w, r)
		if opening {
			e.evict(r, v.caller.Identity())
		}
	}
}

// asReplica does what differs behind replicas, and reports whether that dealt with r.
func (e *endpoint) asReplica(w http.ResponseWriter, r *http.Request, m *message, opening, inSession bool) bool {
	if m != nil {
		replica, err := e.server.holder(r.Context(), visitOf(r.Context()), m)
		if e.server.elsewhere(w, r, m, replica, err) {
			return true
		}
	}
	switch {
	case inSession:
		e.roaming.serve(w, r, m, r.Header.Get(mcpserver.HeaderKeySessionID))
	case opening && !m.ID.IsNil() && !mcp.IsModernProtocol(r.Header.Get(mcp.HeaderProtocolVersion)):
		e.roaming.open(w, r, m)
	default:
		return false
	}
	return true
}

// checkScope answers a call that the token does not cover with the 403 that
// makes a client ask for more. It goes by the body: on older revisions nothing
// ties the Mcp-Name header to it.
func (e *endpoint) checkScope(w http.ResponseWriter, r *http.Request, v *visit, m *message) bool {
	if m.Method != mcp.MethodToolsCall && (m.Method != mcp.MethodPromptsGet || m.Params.Name != fetchPrompt) {
		return true
	}
	cfg := e.server.cfg
	scope, known := cfg.Tools.Scope(m.Params.Name)
	if !known || v.caller.Can(scope) {
		return true
	}
	denial := cfg.Tools.Refuse(v.request(m.Params.Name, m.arguments), lacksScope(scope))
	reply := rpcError{mcp.INVALID_REQUEST, "forbidden: " + lacksScope(scope)}.reply(m.ID)
	reply.Error.Data = resultMeta(denial)
	w.Header().Set("WWW-Authenticate", cfg.Verifier.ScopeChallenge(v.caller, scope, metadataURL(e.site, r)))
	writeJSON(w, http.StatusForbidden, reply)
	return false
}

// evict ends the sessions that are over the caps. mcp-go frees what it holds for
// one only on its owner's DELETE, so that is what it is sent.
func (e *endpoint) evict(r *http.Request, newest string) {
	for id, owner := range e.sessions.surplus(newest) {
		ctx := withVisit(context.WithoutCancel(r.Context()), &visit{caller: owner})
		end := &http.Request{Method: http.MethodDelete, URL: r.URL, Header: http.Header{}}
		end.Header.Set(mcpserver.HeaderKeySessionID, id)
		e.library.ServeHTTP(unheard{}, end.WithContext(ctx))
	}
}

// unheard takes the response to a request that no client sent.
type unheard struct{}

func (unheard) Header() http.Header         { return http.Header{} }
func (unheard) Write(p []byte) (int, error) { return len(p), nil }
func (unheard) WriteHeader(int)             {}
