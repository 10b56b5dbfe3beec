package server

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"cofferdam/auth"
	"cofferdam/internal/host/peers"
	"cofferdam/tools"
)

// A locator is a Pipeline that knows which replica has what a request is about: a
// session, a change set or an output file. It names none for what any can serve.
type locator interface {
	Holder(context.Context, tools.Request) (replica string, err error)
	OutputHolder(ctx context.Context, caller auth.Caller, uri string) (replica string, err error)
}

func (s *Server) holder(ctx context.Context, v *visit, m *message) (string, error) {
	switch l, ok := s.cfg.Tools.(locator); {
	case ok && m.Method == mcp.MethodToolsCall:
		return l.Holder(ctx, v.request(m.Params.Name, m.arguments))
	case ok && m.Method == mcp.MethodResourcesRead:
		return l.OutputHolder(ctx, v.caller, m.Params.URI)
	}
	return "", nil
}

// elsewhere deals with a message that is another replica's to serve, and reports
// whether m was one. That replica makes every check again, the token's included.
func (s *Server) elsewhere(w http.ResponseWriter, r *http.Request, m *message, replica string, err error) bool {
	retry := func(cause string) {
		w.Header().Set("Retry-After", "1")
		writeJSON(w, http.StatusServiceUnavailable, (&overload{cause: cause}).reply(m.ID))
	}
	switch {
	case err != nil:
		s.warnOfPeer("cannot find a request's replica", replica, err)
		retry("the server cannot reach the state that its replicas share")
		return true
	case replica == "" || replica == s.cfg.Peers.Self():
		return false
	case peers.Forwarded(r):
		retry("what this request is about has just moved to another replica")
		return true
	}

	header := http.Header{}
	for name, values := range r.Header {
		if strings.HasPrefix(name, "Mcp-") || name == "Authorization" || name == "Content-Type" || name == "Accept" || name == "Traceparent" {
			header[name] = values
		}
	}
	resp, err := s.cfg.Peers.Post(r.Context(), replica, mcpPath, header, m.whole)
	if err == nil {
		defer resp.Body.Close()
		relay(w, r, m, resp)
		return true
	}
	if r.Context().Err() == nil {
		s.warnOfPeer("cannot forward a request", replica, err)
	}
	if errors.Is(err, peers.ErrNotSent) {
		retry("the replica that has what this request is about cannot be reached")
	} else {
		writeJSON(w, http.StatusBadGateway, errReplicaLost.reply(m.ID))
	}
	return true
}

var errReplicaLost = rpcError{mcp.INTERNAL_ERROR, "the replica that had this request stopped before it answered; it may have run in part, so it was not repeated"}

func (s *Server) warnOfPeer(what, replica string, err error) {
	s.peerWarnings.Do(func() { s.cfg.Log.Warn(what, "replica", replica, "error", err) })
}

// relay passes a reply on as it comes, since it may be a question that waits for an answer.
func relay(w http.ResponseWriter, r *http.Request, m *message, resp *http.Response) {
	for _, name := range []string{"Content-Type", "Content-Length", "Retry-After", "WWW-Authenticate"} {
		if value := resp.Header.Get(name); value != "" {
			w.Header().Set(name, value)
		}
	}
	w.WriteHeader(resp.StatusCode)
	// The other replica keeps the subject's pace for what it was sent.
	if resp.StatusCode == http.StatusOK {
		visitOf(r.Context()).ticket.forgive()
	}
	if _, err := io.Copy(flushing{w}, resp.Body); err != nil && resp.Header.Get("Content-Type") == eventStream {
		// A client would take a stream that just ends for one to resume, and go on waiting.
		_, _ = io.WriteString(w, "\n\n")
		newClientStream(&events{w: w, begun: true}).send(errReplicaLost.reply(m.ID))
	}
}

type flushing struct{ http.ResponseWriter }

func (w flushing) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p)
	if err == nil {
		err = http.NewResponseController(w.ResponseWriter).Flush()
	}
	return n, err
}
