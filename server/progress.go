package server

import (
	"context"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

// heartbeat is the longest silence during a call, for a client that asked for
// progress. Such clients restart their timeout on each notification.
const heartbeat = 2 * time.Second

// progress sends one call's progress, and nothing once it has been stopped or
// the call cancelled.
type progress struct {
	send func(count int, text string)

	mu      sync.Mutex
	timer   *time.Timer
	count   int
	last    string
	stopped bool
}

func validProgressToken(token mcp.ProgressToken) bool {
	switch token := token.(type) {
	case string:
		return len(token) <= maxName
	case nil, bool, map[string]any, []any:
		return false
	}
	return true
}

func startProgress(ctx context.Context, token mcp.ProgressToken) *progress {
	v := visitOf(ctx)
	p := &progress{last: "working", send: func(count int, text string) {
		if ctx.Err() == nil {
			v.notify(mcp.MethodNotificationProgress, map[string]any{"progressToken": token, "progress": count, "message": text})
		}
	}}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.timer = time.AfterFunc(heartbeat, func() { p.report("") })
	return p
}

// report sends text, or repeats the last one if text is empty.
func (p *progress) report(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopped {
		return
	}
	if text != "" {
		p.last = text
	}
	p.count++
	p.send(p.count, p.last)
	p.timer.Reset(heartbeat)
}

// stop waits for a report under way, so that none can follow the result.
func (p *progress) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
	p.timer.Stop()
}
