package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	mcpserver "github.com/mark3labs/mcp-go/server"

	"cofferdam/tools"
)

const (
	// answerTime is how long a question waits for a person.
	answerTime = 5 * time.Minute
	// rootsTime is how long a client gets to list its roots, which takes no person.
	rootsTime = 10 * time.Second
	// maxRootsBytes bounds the roots that a session keeps.
	maxRootsBytes = 16 << 10
)

// capabilities are what the client has declared: with this very request on
// revision 2026-07-28, and for its session before that.
func capabilities(ctx context.Context) mcp.ClientCapabilities {
	if mcpserver.IsModernRequest(ctx) {
		return *mcpserver.RequestProtocolInfoFromContext(ctx).ClientCapabilities
	}
	if session, ok := mcpserver.ClientSessionFromContext(ctx).(mcpserver.SessionWithClientInfo); ok {
		return session.GetClientCapabilities()
	}
	return mcp.ClientCapabilities{}
}

// keepLittle drops what we never ask about a client, since mcp-go would keep all
// of it for as long as the MCP session lasts.
func keepLittle(_ context.Context, _ any, request *mcp.InitializeRequest) {
	p := &request.Params
	p.ClientInfo, p.Capabilities = mcp.Implementation{}, mcp.ClientCapabilities{Roots: p.Capabilities.Roots, Elicitation: p.Capabilities.Elicitation}
}

// canShowForm follows the specification: a capability that names no mode means
// forms.
func canShowForm(c mcp.ClientCapabilities) bool {
	return c.Elicitation != nil && (c.Elicitation.Form != nil || c.Elicitation.URL == nil)
}

// approvalForm has a field because some clients accept, with no person, any form
// that has none.
func approvalForm(q *tools.Question) mcp.ElicitationParams {
	return mcp.ElicitationParams{Message: q.Message, RequestedSchema: json.RawMessage(
		`{"type":"object","properties":{"allow":{"type":"boolean","title":"Allow"}},"required":["allow"]}`)}
}

// answerTo reads a filled-in approvalForm. Whether a bare accept will do is for the
// pipeline to say, which knows what was asked.
func answerTo(state string, form *mcp.ElicitationResult) *tools.Answer {
	fields, isObject := form.Content.(map[string]any)
	allow, given := fields["allow"]
	accepted := form.Action == mcp.ElicitationResponseActionAccept && (isObject || form.Content == nil)
	return &tools.Answer{State: state, Approved: accepted && (!given || allow == true), Bare: accepted && !given}
}

// ask puts a question to a client on an older revision. Silence and errors are
// a no.
func (s *Server) ask(ctx context.Context, q *tools.Question) *tools.Answer {
	ctx, cancel := context.WithTimeout(ctx, answerTime)
	defer cancel()
	form, err := s.mcp.RequestElicitation(ctx, mcp.ElicitationRequest{Params: approvalForm(q)})
	if err != nil {
		return &tools.Answer{State: q.State}
	}
	return answerTo(q.State, form)
}

// usesRoots reports whether a call could touch a root. Revision 2026-07-28 needs
// to know beforehand, since asking for roots costs the client a retry. Of a
// Pipeline that cannot say, any call could.
func (s *Server) usesRoots(req tools.Request) bool {
	p, ok := s.cfg.Tools.(fullPipeline)
	return !ok || p.UsesRoots(req)
}

// A rootsCache holds a session's roots until the client says that they changed.
type rootsCache struct {
	mu      sync.Mutex
	changes int
	known   bool
	urls    []string
}

func (c *rootsCache) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changes++
	c.known, c.urls = false, nil
}

// get does not keep a list that the client changed while it was on its way.
func (c *rootsCache) get(list func() ([]string, error)) ([]string, error) {
	c.mu.Lock()
	urls, known, changes := c.urls, c.known, c.changes
	c.mu.Unlock()
	if known {
		return urls, nil
	}
	urls, err := list()
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil && c.changes == changes {
		c.urls, c.known = urls, true
	}
	return urls, err
}

// clientRoots asks a client on an older revision for its roots: once, if it
// promises to announce changes, and otherwise for every call. ctx must descend
// from the call's.
func (s *Server) clientRoots(ctx context.Context) ([]string, error) {
	list := func() ([]string, error) {
		ctx, cancel := context.WithTimeout(ctx, rootsTime)
		defer cancel()
		listed, err := s.mcp.RequestRoots(ctx, mcp.ListRootsRequest{})
		if err != nil {
			return nil, errors.New("the client declared the roots capability, but did not answer roots/list")
		}
		return rootURLs(listed)
	}
	if cache, roots := visitOf(ctx).roots, capabilities(ctx).Roots; cache != nil && roots != nil && roots.ListChanged {
		return cache.get(list)
	}
	return list()
}

func rootURLs(listed *mcp.ListRootsResult) ([]string, error) {
	var urls []string
	size := 0
	for _, root := range listed.Roots {
		if size += len(root.URI) + 1; size > maxRootsBytes {
			return nil, fmt.Errorf("the client's roots take more than %d bytes; list fewer", maxRootsBytes)
		}
		urls = append(urls, root.URI)
	}
	return urls, nil
}
