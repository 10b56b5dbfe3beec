package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
	mcpserver "github.com/mark3labs/mcp-go/server"

	"cofferdam/internal/host/door"
	"cofferdam/internal/host/peers"
)

// maxInitialize is ample for what a client says of itself.
const maxInitialize = 32 << 10

const eventStream = "text/event-stream"

var errReplicaLost = rpcError{mcp.INTERNAL_ERROR, "the replica that had this request stopped before it answered; it may have run in part, so it was not repeated"}

// endpoint is /mcp: streamable HTTP for every revision, with replicas or without. It
// stands in for mcp-go's, whose sessions have no cap and cannot leave their process.
func (h *handler) endpoint(w http.ResponseWriter, r *http.Request, v *visit) {
	if r.Method != http.MethodPost {
		h.endSession(w, r, v)
		return
	}
	m := h.readMessage(w, r, v)
	if m == nil || !h.checkScope(w, r, v, m) {
		return
	}
	modern, refusal := checkHeaders(r.Header, m)
	opening := !modern && m.Method == mcp.MethodInitialize
	switch id := r.Header.Get(mcpserver.HeaderKeySessionID); {
	case refusal != nil:
		writeJSON(w, http.StatusBadRequest, refusal)
		return
	case modern, opening:
		// Revision 2026-07-28 has no sessions, and ignores the header.
		v.session = newMCPSession()
	case id == "":
		writeJSON(w, http.StatusBadRequest, rpcError{mcp.INVALID_REQUEST, "Mcp-Session-Id is missing; send initialize to get one"}.reply(m.ID))
		return
	default:
		var leave func()
		if v.session, leave = h.sessions.join(id, v.caller.Identity()); v.session == nil {
			writeError(w, http.StatusNotFound, errNoMCPSession)
			return
		}
		defer leave()
	}

	if h.cfg.Peers != nil {
		replica, done, err := h.route(r, v, m)
		defer done()
		if err != nil || replica != "" && replica != h.cfg.Peers.Self() {
			h.forward(w, r, v, m, replica, err)
			return
		}
	}
	switch {
	case v.session.hear(m):
		w.WriteHeader(http.StatusAccepted)
	case m.isResponse():
		writeError(w, http.StatusBadRequest, rpcError{mcp.INVALID_REQUEST, "no request waits for this answer"})
	default:
		out := &httpReply{w: w}
		v.send, v.traceParent = out.send, r.Header.Get("Traceparent")
		reply := h.run(r, v, m)
		if _, ok := reply.(mcp.JSONRPCResponse); ok && opening {
			w.Header().Set(mcpserver.HeaderKeySessionID, h.sessions.add(v.session, v.caller.Identity()))
		}
		out.finish(statusOf(reply, modern), reply)
	}
}

// run answers m here, where its client can cancel it through any replica.
func (h *handler) run(r *http.Request, v *visit, m *message) mcp.JSONRPCMessage {
	if !m.isRequest() {
		return h.answer(r.Context(), v, m)
	}
	ctx, finish := v.session.begin(r.Context(), m.ID)
	if finish == nil {
		return errIDInUse.JSONRPCError()
	}
	defer finish()
	if v.session.roams() {
		h.cfg.Peers.List(ctx, v.session.key(m.ID))
	}
	return h.answer(ctx, v, m)
}

// endSession serves every method but POST. We send nothing outside a call, so there is
// no stream to GET.
func (h *handler) endSession(w http.ResponseWriter, r *http.Request, v *visit) {
	if !h.weigh(w, r, v) {
		return
	}
	allow, text := "POST", "send MCP messages with POST; the server keeps no MCP session of yours to end"
	if id := r.Header.Get(mcpserver.HeaderKeySessionID); id != "" && !mcp.IsModernProtocol(r.Header.Get(mcp.HeaderProtocolVersion)) {
		session, leave := h.sessions.join(id, v.caller.Identity())
		if session == nil {
			writeError(w, http.StatusNotFound, errNoMCPSession)
			return
		}
		defer leave()
		if !session.roams() {
			if r.Method == http.MethodDelete {
				h.sessions.remove(id)
				return
			}
			allow, text = "POST, DELETE", "send MCP messages with POST"
		}
	}
	w.Header().Set("Allow", allow)
	writeError(w, http.StatusMethodNotAllowed, rpcError{mcp.INVALID_REQUEST, text})
}

// readMessage returns the message in r once the door has admitted it. Otherwise it
// answers r and returns nil.
func (h *handler) readMessage(w http.ResponseWriter, r *http.Request, v *visit) *message {
	body, over, err := v.tab.ReadBody(r)
	m, fault := &message{}, (*rpcError)(nil)
	switch {
	case over != nil:
	case errors.Is(err, door.ErrTooLarge):
		m.ID, fault = outerID(body, nil), &errTooLarge
	case err != nil:
		fault = &rpcError{mcp.PARSE_ERROR, "the body ended early, or came too slowly"}
	default:
		m, fault = parseMessage(body)
		if fault == nil && m.Method == mcp.MethodInitialize && len(body) > maxInitialize {
			fault = &rpcError{mcp.INVALID_REQUEST, "initialize is over 32 KiB; link to icons instead of embedding them"}
		}
	}
	if over == nil {
		over = v.tab.Raise(m.weight, fault == nil && m.isUrgent())
	}
	switch {
	case over != nil:
		h.overloaded(w, r, v, over, m.ID)
	case fault == &errTooLarge:
		h.turnAway(w, r, v.tab, http.StatusRequestEntityTooLarge, fault.reply(m.ID))
	case fault != nil:
		writeJSON(w, http.StatusBadRequest, fault.reply(m.ID))
	default:
		return m
	}
	return nil
}

// checkScope answers a call that the token does not cover with the 403 that
// makes a client ask for more. It goes by the body: on older revisions nothing
// ties the Mcp-Name header to it.
func (h *handler) checkScope(w http.ResponseWriter, r *http.Request, v *visit, m *message) bool {
	if m.Method != mcp.MethodToolsCall && (m.Method != mcp.MethodPromptsGet || m.Params.Name != fetchPrompt) {
		return true
	}
	scope, known := h.cfg.Tools.Scope(m.Params.Name)
	if !known || v.caller.Can(scope) {
		return true
	}
	denial := h.cfg.Tools.Refuse(v.request(m.Params.Name, m.arguments), lacksScope(scope))
	reply := rpcError{mcp.INVALID_REQUEST, "forbidden: " + lacksScope(scope)}.reply(m.ID)
	reply.Error.Data = resultMeta(denial)
	w.Header().Set("WWW-Authenticate", h.cfg.Verifier.ScopeChallenge(v.caller, scope, h.metadataURL(r)))
	writeJSON(w, http.StatusForbidden, reply)
	return false
}

// checkHeaders reports whether m is of revision 2026-07-28 or later, which has the
// headers repeat the body for proxies to act on, and so has us refuse any difference.
func checkHeaders(header http.Header, m *message) (modern bool, refusal mcp.JSONRPCMessage) {
	var meta *mcp.Meta
	_ = json.Unmarshal(m.Params.Meta, &meta) // if it is absent or malformed, it names no revision
	outside, inside := header.Get(mcp.HeaderProtocolVersion), meta.ProtocolVersion()
	// Only the newer clients name a revision in the body, whichever they name.
	modern = mcp.IsModernProtocol(outside) || mcp.IsModernProtocol(inside) || inside != "" && !mcp.IsValidProtocolVersion(inside)
	refuse := func(code int, text string) (bool, mcp.JSONRPCMessage) {
		return modern, rpcError{code, text}.reply(m.ID)
	}
	switch kind, _, _ := mime.ParseMediaType(header.Get("Content-Type")); {
	case kind != "application/json":
		return refuse(mcp.INVALID_REQUEST, "Content-Type must be application/json")
	case !modern && outside != "" && !mcp.IsValidProtocolVersion(outside) && m.Method != mcp.MethodInitialize:
		return refuse(mcp.INVALID_REQUEST, "unsupported protocol version")
	case !modern, !m.isRequest():
		return modern, nil
	case inside == "":
		return refuse(mcp.INVALID_PARAMS, "_meta lacks "+mcp.MetaKeyProtocolVersion)
	case outside != inside:
		return refuse(mcp.HEADER_MISMATCH, "the header "+mcp.HeaderProtocolVersion+" must repeat the revision in _meta")
	case !mcp.IsValidProtocolVersion(inside):
		reply := mcp.UnsupportedProtocolVersionError{Version: inside, Supported: mcp.ValidProtocolVersions}.JSONRPCError()
		reply.ID = m.ID
		return modern, reply
	case header.Get(mcp.HeaderLastEventID) != "":
		return refuse(mcp.HEADER_MISMATCH, "streams cannot be resumed; send the request again without Last-Event-ID")
	}
	name := m.Params.Name
	if m.Method == mcp.MethodResourcesRead {
		name = m.Params.URI
	}
	if err := mcp.ValidateStandardHeadersFunc(header.Get, inside, m.Method, func() (string, bool) { return name, true }); err != nil {
		return refuse(mcp.HEADER_MISMATCH, err.Error())
	}
	return modern, nil
}

// statusOf follows revision 2026-07-28, which gives some errors a status. Before it, only
// an error that no request can be matched to has one.
func statusOf(reply mcp.JSONRPCMessage, modern bool) int {
	switch failure, failed := reply.(mcp.JSONRPCError); {
	case reply == nil:
		return http.StatusAccepted
	case !failed, !modern && !failure.ID.IsNil(), failure.Error.Code == mcp.INTERNAL_ERROR:
		return http.StatusOK
	case failure.Error.Code == mcp.METHOD_NOT_FOUND:
		return http.StatusNotFound
	}
	return http.StatusBadRequest
}

// route names the replica that must serve m, unless any can. Done must follow once m
// has been served.
func (h *handler) route(r *http.Request, v *visit, m *message) (replica string, done func(), err error) {
	switch ctx, about := r.Context(), m.Params.RequestID; {
	case m.isResponse() && v.session.roams():
		replica = askedBy(m)
	case m.isCancellation() && v.session.roams():
		replica, err = h.cfg.Peers.Seek(ctx, v.session.key(about), func() bool { return v.session.has(about) })
	case m.Method == mcp.MethodToolsCall:
		return h.cfg.Tools.Route(ctx, v.request(m.Params.Name, m.arguments))
	case m.Method == mcp.MethodResourcesRead:
		replica, err = h.cfg.Tools.LocateOutput(ctx, v.caller, m.Params.URI)
	}
	return replica, func() {}, err
}

// forward deals with a message that is another replica's to serve, or whose replica
// could not be found.
func (h *handler) forward(w http.ResponseWriter, r *http.Request, v *visit, m *message, replica string, err error) {
	found, status := err == nil, 0
	if found {
		status, err = h.cfg.Peers.Forward(w, peers.WithClientURL(r, v.serverURL), replica, m.whole)
	}
	if status == http.StatusOK {
		// The other replica keeps the subject's pace for what it was sent.
		v.tab.Forgive()
	}
	if err != nil && r.Context().Err() == nil {
		h.peerWarnings.Do(func() { h.cfg.Log.Warn("cannot forward a request", "replica", replica, "error", err) })
	}
	retry := func(cause string) {
		setRetryAfter(w)
		writeJSON(w, http.StatusServiceUnavailable, busy(cause, m.ID))
	}
	switch {
	case err == nil:
	case !found:
		retry("the server cannot reach the state that its replicas share")
	case errors.Is(err, peers.ErrMoved):
		retry("what this request is about has just moved to another replica")
	case errors.Is(err, peers.ErrNotSent):
		retry("the replica that has what this request is about cannot be reached")
	case status == 0:
		writeJSON(w, http.StatusBadGateway, errReplicaLost.reply(m.ID))
	case w.Header().Get("Content-Type") == eventStream:
		// A client would take a stream that just ends for one to resume, and go on waiting.
		_, _ = io.WriteString(w, "\n\n")
		writeEvent(w, errReplicaLost.reply(m.ID))
	}
}

// An httpReply is plain JSON, unless something is sent ahead of the reply. Then it is
// a stream of events.
type httpReply struct {
	w http.ResponseWriter

	mu                  sync.Mutex
	streaming, finished bool
}

func (o *httpReply) send(message any) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.finished {
		return
	}
	if !o.streaming {
		o.streaming = true
		o.w.Header().Set("Content-Type", eventStream)
		// nginx would hold progress and questions back until the call had ended.
		o.w.Header().Set("X-Accel-Buffering", "no")
	}
	writeEvent(o.w, message)
}

func (o *httpReply) finish(status int, reply mcp.JSONRPCMessage) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch o.finished = true; {
	case reply == nil:
		o.w.WriteHeader(status)
	case o.streaming:
		writeEvent(o.w, reply)
	default:
		writeJSON(o.w, status, reply)
	}
}

// writeEvent reports no error, since a client that has gone ends its request's context.
func writeEvent(w http.ResponseWriter, message any) {
	text, _ := json.Marshal(message)
	_, _ = fmt.Fprintf(w, "event: message\ndata: %s\n\n", text)
	_ = http.NewResponseController(w).Flush()
}
