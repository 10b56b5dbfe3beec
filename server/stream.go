package server

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	mcpserver "github.com/mark3labs/mcp-go/server"
)

// deafTime is how long a client may leave a message unread. It is longer than over
// HTTP, since giving up ends the server.
const deafTime = 5 * time.Minute

// A clientStream is a client, as a session of mcp-go, for a transport that is ours:
// stdio, or one reply of a replica. All that the client gets goes through its send.
type clientStream struct {
	// id keeps apart the clients that one process serves.
	id string
	// label, if set, begins the ID of each request to the client.
	label string
	// queued holds the library's own notifications until the next send.
	queued chan mcp.JSONRPCNotification
	// broken is closed by giveUp.
	broken chan struct{}
	giveUp func()

	writing sync.Mutex
	out     *json.Encoder
	failed  bool

	mu       sync.Mutex
	can      mcp.ClientCapabilities
	revision string
	lastID   int64
	waiting  map[string]chan *message
}

var _ interface {
	mcpserver.SessionWithClientInfo
	mcpserver.SessionWithElicitation
	mcpserver.SessionWithRoots
	mcpserver.SessionWithProtocolVersion
} = (*clientStream)(nil)

func newClientStream(out io.Writer) *clientStream {
	broken := make(chan struct{})
	return &clientStream{
		id: rand.Text(), out: json.NewEncoder(out), queued: make(chan mcp.JSONRPCNotification, 16),
		broken: broken, giveUp: sync.OnceFunc(func() { close(broken) }), waiting: map[string]chan *message{},
	}
}

// send writes one message as one line. After a failure it writes no more.
func (p *clientStream) send(message any) {
	p.writing.Lock()
	defer p.writing.Unlock()
	defer time.AfterFunc(deafTime, p.giveUp).Stop()
	write := func(message any) {
		if !p.failed && p.out.Encode(message) != nil {
			p.failed = true
			p.giveUp()
		}
	}
	for len(p.queued) > 0 {
		write(<-p.queued)
	}
	write(message)
}

func (p *clientStream) notify(_ context.Context, method string, params map[string]any) error {
	p.send(map[string]any{"jsonrpc": mcp.JSONRPC_VERSION, "method": method, "params": params})
	return nil
}

// request asks the client something, and withdraws the question if ctx ends.
func (p *clientStream) request(ctx context.Context, method mcp.MCPMethod, params, result any) error {
	answer := make(chan *message, 1)
	p.mu.Lock()
	p.lastID++
	id := mcp.NewRequestId(p.lastID)
	if p.label != "" {
		id = mcp.NewRequestId(fmt.Sprint(p.label, p.lastID))
	}
	p.waiting[id.String()] = answer
	p.mu.Unlock()
	defer p.deliver(&message{ID: id})

	p.send(map[string]any{"jsonrpc": mcp.JSONRPC_VERSION, "id": id, "method": method, "params": params})
	select {
	case m := <-answer:
		if m.Result == nil {
			return errors.New("the client answered with an error")
		}
		return json.Unmarshal(m.Result, result)
	case <-ctx.Done():
		return errors.Join(ctx.Err(), p.notify(ctx, string(mcp.MethodNotificationCancelled), map[string]any{"requestId": id}))
	}
}

// deliver ends the wait for m's ID. An answer that nobody waits for is dropped.
func (p *clientStream) deliver(m *message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if answer, ok := p.waiting[m.ID.String()]; ok {
		delete(p.waiting, m.ID.String())
		answer <- m
	}
}

func (p *clientStream) RequestElicitation(ctx context.Context, request mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	result := &mcp.ElicitationResult{}
	return result, p.request(ctx, mcp.MethodElicitationCreate, request.Params, result)
}

func (p *clientStream) ListRoots(ctx context.Context, _ mcp.ListRootsRequest) (*mcp.ListRootsResult, error) {
	result := &mcp.ListRootsResult{}
	return result, p.request(ctx, mcp.MethodListRoots, struct{}{}, result)
}

func (p *clientStream) GetClientCapabilities() mcp.ClientCapabilities {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.can
}

func (p *clientStream) SetClientCapabilities(can mcp.ClientCapabilities) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.can = can
}

func (p *clientStream) ProtocolVersion() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.revision
}

func (p *clientStream) SetProtocolVersion(revision string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.revision = revision
}

// The token, not the handshake, says who is calling, so the rest keep nothing.

func (p *clientStream) SessionID() string                                   { return p.id }
func (p *clientStream) Initialize()                                         {}
func (p *clientStream) Initialized() bool                                   { return true }
func (p *clientStream) GetClientInfo() mcp.Implementation                   { return mcp.Implementation{} }
func (p *clientStream) SetClientInfo(mcp.Implementation)                    {}
func (p *clientStream) NotificationChannel() chan<- mcp.JSONRPCNotification { return p.queued }
