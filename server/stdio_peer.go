package server

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	mcpserver "github.com/mark3labs/mcp-go/server"
)

// deafTime is how long a client may leave a message unread. It is longer than over
// HTTP, since giving up ends the server.
const deafTime = 5 * time.Minute

// A stdioPeer is the client at the other end of stdio, as a session of mcp-go.
// Everything that goes to standard output goes through its send.
type stdioPeer struct {
	// id keeps apart the clients that one process serves.
	id string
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
} = (*stdioPeer)(nil)

func newStdioPeer(out io.Writer) *stdioPeer {
	broken := make(chan struct{})
	return &stdioPeer{
		id: rand.Text(), out: json.NewEncoder(out), queued: make(chan mcp.JSONRPCNotification, 16),
		broken: broken, giveUp: sync.OnceFunc(func() { close(broken) }), waiting: map[string]chan *message{},
	}
}

// send writes one message as one line. After a failure it writes no more.
func (p *stdioPeer) send(message any) {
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

func (p *stdioPeer) notify(_ context.Context, method string, params map[string]any) error {
	p.send(map[string]any{"jsonrpc": mcp.JSONRPC_VERSION, "method": method, "params": params})
	return nil
}

// request asks the client something, and withdraws the question if ctx ends.
func (p *stdioPeer) request(ctx context.Context, method mcp.MCPMethod, params, result any) error {
	answer := make(chan *message, 1)
	p.mu.Lock()
	p.lastID++
	id := mcp.NewRequestId(p.lastID)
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
func (p *stdioPeer) deliver(m *message) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if answer, ok := p.waiting[m.ID.String()]; ok {
		delete(p.waiting, m.ID.String())
		answer <- m
	}
}

func (p *stdioPeer) RequestElicitation(ctx context.Context, request mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	result := &mcp.ElicitationResult{}
	return result, p.request(ctx, mcp.MethodElicitationCreate, request.Params, result)
}

func (p *stdioPeer) ListRoots(ctx context.Context, _ mcp.ListRootsRequest) (*mcp.ListRootsResult, error) {
	result := &mcp.ListRootsResult{}
	return result, p.request(ctx, mcp.MethodListRoots, struct{}{}, result)
}

func (p *stdioPeer) GetClientCapabilities() mcp.ClientCapabilities {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.can
}

func (p *stdioPeer) SetClientCapabilities(can mcp.ClientCapabilities) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.can = can
}

func (p *stdioPeer) ProtocolVersion() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.revision
}

func (p *stdioPeer) SetProtocolVersion(revision string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.revision = revision
}

// The token, not the handshake, says who is calling, so the rest keep nothing.

func (p *stdioPeer) SessionID() string                                   { return p.id }
func (p *stdioPeer) Initialize()                                         {}
func (p *stdioPeer) Initialized() bool                                   { return true }
func (p *stdioPeer) GetClientInfo() mcp.Implementation                   { return mcp.Implementation{} }
func (p *stdioPeer) SetClientInfo(mcp.Implementation)                    {}
func (p *stdioPeer) NotificationChannel() chan<- mcp.JSONRPCNotification { return p.queued }
