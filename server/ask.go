package server

import (
	"cmp"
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

// A greeting is all that is kept of what a client says of itself.
type greeting struct {
	Revision     string
	Forms, Roots bool
	// Client is the application's name, if its habits are known.
	Client string `json:",omitempty"`
	// announces is the client's promise to say when its roots change. It does not go
	// from replica to replica, since the notice could go to any.
	announces bool
}

// newGreeting follows the specification: an elicitation capability that names no
// mode means forms.
func newGreeting(revision, client string, can mcp.ClientCapabilities) greeting {
	if habitsOf(client) == (habits{}) {
		client = ""
	}
	return greeting{
		Client:   client,
		Revision: revision, Forms: can.Elicitation != nil && (can.Elicitation.Form != nil || can.Elicitation.URL == nil),
		Roots: can.Roots != nil, announces: can.Roots != nil && can.Roots.ListChanged,
	}
}

// takesLinks reports whether the revision has resource links. Revisions are dates.
func (g greeting) takesLinks() bool { return g.Revision >= mcp.ProtocolVersion20250618 }

// client is what the client has declared: with this very request on revision
// 2026-07-28, and for its MCP session before that.
func (v *visit) client(ctx context.Context) greeting {
	if info := mcpserver.RequestProtocolInfoFromContext(ctx); info.Modern {
		return newGreeting(info.ProtocolVersion, cmp.Or(info.ClientInfo, &mcp.Implementation{}).Name, *info.ClientCapabilities)
	}
	return v.session.greeted()
}

// ask sends a request to a client on an older revision, and withdraws it after limit.
func (v *visit) ask(ctx context.Context, limit time.Duration, method mcp.MCPMethod, params, result any) error {
	id, answer, forget := v.session.expect()
	defer forget()
	v.send(map[string]any{"jsonrpc": mcp.JSONRPC_VERSION, "id": id, "method": method, "params": params})
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	select {
	case m := <-answer:
		if m.Result == nil {
			return errors.New("the client answered with an error")
		}
		return json.Unmarshal(m.Result, result)
	case <-ctx.Done():
		v.notify(mcp.MethodNotificationCancelled, map[string]any{"requestId": id})
		return ctx.Err()
	}
}

// approvalForm has a field because some clients accept, with no person, any form
// that has none. It has a default because others preselect true.
func approvalForm(q *tools.Question) mcp.ElicitationParams {
	return mcp.ElicitationParams{Message: q.Message, RequestedSchema: json.RawMessage(
		`{"type":"object","properties":{"allow":{"type":"boolean","title":"Allow","default":false}},"required":["allow"]}`)}
}

// answerTo reads a filled-in approvalForm. Some clients accept or cancel a form with no
// person there, so only a ticked box is a yes, and only a plain refusal a no.
func answerTo(state string, form *mcp.ElicitationResult) *tools.Answer {
	fields, _ := form.Content.(map[string]any)
	accepted := form.Action == mcp.ElicitationResponseActionAccept
	return &tools.Answer{
		State: state, Approved: accepted && fields["allow"] == true,
		Declined: accepted && fields["allow"] == false || form.Action == mcp.ElicitationResponseActionDecline,
	}
}

// askPerson takes silence and errors for no answer. It withdraws the form as soon as a
// person has answered elsewhere.
func (v *visit) askPerson(ctx context.Context, q *tools.Question) *tools.Answer {
	ctx, withdraw := context.WithCancel(ctx)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer withdraw()
	if q.Await != nil {
		watching.Go(func() {
			q.Await(ctx)
			withdraw()
		})
	}
	var form mcp.ElicitationResult
	if v.ask(ctx, answerTime, mcp.MethodElicitationCreate, approvalForm(q), &form) != nil {
		return &tools.Answer{State: q.State}
	}
	return answerTo(q.State, &form)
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

// roots asks a client on an older revision for its roots: once, if it promises to
// announce changes, and otherwise for every call.
func (v *visit) roots(ctx context.Context) ([]string, error) {
	list := func() ([]string, error) {
		var listed mcp.ListRootsResult
		if v.ask(ctx, rootsTime, mcp.MethodListRoots, struct{}{}, &listed) != nil {
			return nil, errors.New("the client declared the roots capability, but did not answer roots/list")
		}
		return rootURLs(&listed)
	}
	if v.session.greeted().announces {
		return v.session.roots.get(list)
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
