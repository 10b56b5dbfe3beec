package server

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	mcpserver "github.com/mark3labs/mcp-go/server"

	"cofferdam/internal/host/peers"
)

const (
	// A request that lasts past listAfter is listed in the shared state, for its
	// cancellation to find. Quick ones so cost the store nothing.
	listAfter, listTime = 200 * time.Millisecond, time.Minute
	// A cancellation looks this many times, listAfter apart.
	looks = 4

	eventStream = "text/event-stream"
)

// roaming serves MCP sessions behind replicas. All that one has to remember is in
// its ID, so any replica can serve it and none takes it along when it stops. Only
// answers and cancellations must find the replica that has their request.
type roaming struct {
	server *Server

	mu sync.Mutex
	// streams are by key of their id, and cancels by key of their request's.
	streams map[string]*clientStream
	cancels map[string]context.CancelFunc
}

func newRoaming(s *Server) *roaming {
	return &roaming{server: s, streams: map[string]*clientStream{}, cancels: map[string]context.CancelFunc{}}
}

// A greeting is what a client said of itself in initialize. It needs no signature,
// since it grants nothing and the client could have said anything.
type greeting struct {
	// Nonce keeps a subject's clients apart. Owner is a digest of it and the subject.
	Nonce, Owner, Revision string
	Forms, Roots           bool
}

func digest(parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", parts))
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}

// key names something within one MCP session.
func (g greeting) key(name string) string { return "mcp/" + digest(g.Owner, name) }

func (g greeting) id() string {
	text, _ := json.Marshal(g)
	return base64.RawURLEncoding.EncodeToString(text)
}

func greetingIn(id, subject string) (g greeting, ok bool) {
	text, err := base64.RawURLEncoding.DecodeString(id)
	ok = err == nil && json.Unmarshal(text, &g) == nil && g.Owner == digest(g.Nonce, subject)
	return g, ok && slices.Contains(mcp.ValidProtocolVersions, g.Revision)
}

// stream promises no notice of changed roots, which could go to any replica.
func (g greeting) stream(w *events) *clientStream {
	stream := newClientStream(w)
	stream.revision = g.Revision
	if g.Forms {
		stream.can.Elicitation = &mcp.ElicitationCapability{}
	}
	if g.Roots {
		_ = json.Unmarshal([]byte(`{"roots":{}}`), &stream.can) // mcp-go gives that type no name
	}
	return stream
}

func (g *roaming) open(w http.ResponseWriter, r *http.Request, m *message) {
	stream := newClientStream(&events{w: w})
	reply := g.server.mcp.HandleMessage(g.server.mcp.WithContext(r.Context(), stream), m.envelope)
	if _, ok := reply.(mcp.JSONRPCResponse); ok {
		nonce := rand.Text()
		w.Header().Set(mcpserver.HeaderKeySessionID, greeting{
			Nonce: nonce, Owner: digest(nonce, ownerOf(r)), Revision: stream.revision, Forms: canShowForm(stream.can), Roots: stream.can.Roots != nil,
		}.id())
	}
	writeJSON(w, http.StatusOK, reply)
}

// serve takes a request that names an MCP session. m is nil unless it is a POST.
func (g *roaming) serve(w http.ResponseWriter, r *http.Request, m *message, id string) {
	session, ok := greetingIn(id, ownerOf(r))
	switch revision := r.Header.Get(mcp.HeaderProtocolVersion); {
	case !ok:
		writeError(w, http.StatusNotFound, errNoMCPSession)
	case m == nil:
		w.Header().Set("Allow", "POST")
		writeError(w, http.StatusMethodNotAllowed, rpcError{mcp.INVALID_REQUEST, "send MCP messages with POST; the server keeps nothing of an MCP session to end"})
	case revision != "" && !slices.Contains(mcp.ValidProtocolVersions, revision):
		writeJSON(w, http.StatusBadRequest, rpcError{mcp.INVALID_REQUEST, "unsupported protocol version"}.reply(m.ID))
	case m.isResponse():
		g.deliver(w, r, m, session)
	case m.Method == mcp.MethodNotificationCancelled && m.ID.IsNil():
		g.cancel(w, r, m, session)
	default:
		g.answer(w, r, m, session)
	}
}

func (g *roaming) answer(w http.ResponseWriter, r *http.Request, m *message, session greeting) {
	s, out := g.server, &events{w: w}
	stream := session.stream(out)
	stream.label = s.cfg.Peers.Self() + " " + stream.id + " "
	visitOf(r.Context()).notify = stream.notify
	ctx, cancel := context.WithCancel(s.mcp.WithContext(r.Context(), stream))
	defer cancel()

	streamKey, requestKey := session.key(stream.id), session.key(m.ID.String())
	g.with(func() { g.streams[streamKey], g.cancels[requestKey] = stream, cancel })
	defer g.with(func() { delete(g.streams, streamKey); delete(g.cancels, requestKey) })
	defer time.AfterFunc(listAfter, func() {
		for ; ctx.Err() == nil; pause(ctx, listTime/2) {
			// Unlisted, it can still be cancelled by disconnecting.
			_, _ = s.cfg.Peers.Place(ctx, requestKey, listTime)
		}
	}).Stop()

	switch reply := s.mcp.HandleMessage(ctx, m.envelope); {
	case reply == nil:
		w.WriteHeader(http.StatusAccepted)
	case out.begun:
		stream.send(reply)
	default:
		writeJSON(w, http.StatusOK, reply)
	}
}

// deliver takes an answer to the replica and the stream that its ID names.
func (g *roaming) deliver(w http.ResponseWriter, r *http.Request, m *message, session greeting) {
	id, _ := m.ID.Value().(string)
	replica, rest, _ := strings.Cut(id, " ")
	streamID, _, _ := strings.Cut(rest, " ")
	if g.server.elsewhere(w, r, m, replica, nil) {
		return
	}
	var stream *clientStream
	if g.with(func() { stream = g.streams[session.key(streamID)] }); stream == nil {
		writeError(w, http.StatusBadRequest, rpcError{mcp.INVALID_REQUEST, "no request waits for this answer"})
		return
	}
	stream.deliver(m)
	w.WriteHeader(http.StatusAccepted)
}

func (g *roaming) cancel(w http.ResponseWriter, r *http.Request, m *message, session greeting) {
	key := session.key(m.Params.RequestID.String())
	for range looks {
		var cancel context.CancelFunc
		if g.with(func() { cancel = g.cancels[key] }); cancel != nil {
			cancel()
		}
		if cancel != nil || peers.Forwarded(r) {
			break
		}
		replica, err := g.server.cfg.Peers.Locate(r.Context(), key)
		if g.server.elsewhere(w, r, m, replica, err) {
			return
		}
		pause(r.Context(), listAfter)
	}
	w.WriteHeader(http.StatusAccepted)
}

func (g *roaming) with(change func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	change()
}

// events sends each line that is written to it as a server-sent event.
type events struct {
	w     http.ResponseWriter
	begun bool
}

func (e *events) Write(line []byte) (int, error) {
	if !e.begun {
		e.begun = true
		e.w.Header().Set("Content-Type", eventStream)
	}
	_, err := fmt.Fprintf(flushing{e.w}, "event: message\ndata: %s\n", line)
	return len(line), err
}
