// Package mcpclient speaks MCP to someone else's server, over its standard streams and
// one request at a time. It trusts nothing that the server prints, and offers it no
// sampling, elicitation or roots.
package mcpclient

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync/atomic"

	"cofferdam/internal/base/tail"
	"cofferdam/internal/wire"
)

const (
	// revision is offered. Servers answer with their own, and tools are alike in all.
	revision = "2025-06-18"
	// maxMessage keeps a message and its decoded form within the agent's memory.
	maxMessage = 16 << 20
	wordsBytes = 4000
	// maxUnread is how many messages may wait for a server that does not read.
	maxUnread = 64
	// maxListings ends the listing of a server that keeps announcing changes.
	maxListings = 4
)

// Why a server is of no more use.
var (
	ErrClosed = errors.New("it closed its output")
	ErrFlood  = errors.New("it printed too much")
)

// An Error is a JSON-RPC error with which the server answered.
type Error struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

func (e *Error) Error() string { return fmt.Sprintf("MCP error %d: %s", e.Code, e.Message) }

type message struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  any             `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   *Error          `json:"error,omitempty"`
}

// A Client is for one goroutine.
type Client struct {
	life    context.Context
	end     context.CancelCauseFunc
	unread  chan []byte
	answers chan message
	// awaited is the ID of the last request, and room what the server may still print.
	awaited, room atomic.Int64
	// stale says that the tools have not been listed since they last changed.
	stale atomic.Bool
	words tail.Buffer
	quiet chan struct{}
}

// New returns a Client, which stops reading when the streams end. It closes none.
func New(stdin io.Writer, stdout, stderr io.Reader, room int64) *Client {
	c := &Client{unread: make(chan []byte, maxUnread), answers: make(chan message, 1), words: tail.Buffer{Size: wordsBytes}, quiet: make(chan struct{})}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.Allow(room)
	c.stale.Store(true)
	go c.write(stdin)
	go c.read(metered{c, stdout})
	go func() {
		defer close(c.quiet)
		_, _ = io.Copy(&c.words, metered{c, stderr})
	}()
	return c
}

// Allow sets how much the server may print from now on.
func (c *Client) Allow(room int64) { c.room.Store(room) }

type metered struct {
	client *Client
	from   io.Reader
}

func (m metered) Read(p []byte) (int, error) {
	n, err := m.from.Read(p)
	if m.client.room.Add(-int64(n)) < 0 {
		m.client.end(ErrFlood)
		return 0, ErrFlood
	}
	return n, err
}

// Err says why the server is of no more use, if that is known.
func (c *Client) Err() error { return context.Cause(c.life) }

// LastWords is the end of what the server printed that was no message. It waits for
// both streams to end, or ctx.
func (c *Client) LastWords(ctx context.Context) string {
	for _, ended := range []<-chan struct{}{c.quiet, c.life.Done()} {
		select {
		case <-ended:
		case <-ctx.Done():
		}
	}
	return c.words.String()
}

func (c *Client) write(stdin io.Writer) {
	for {
		select {
		case line := <-c.unread:
			_, _ = stdin.Write(line) // a server that has gone is noticed by its output
		case <-c.life.Done():
			return
		}
	}
}

func (c *Client) send(m message) {
	m.Version = "2.0"
	line, _ := json.Marshal(m) // its raw parts have been decoded once
	select {
	case c.unread <- append(line, '\n'):
	default:
		c.end(ErrFlood)
	}
}

func (c *Client) read(stdout io.Reader) {
	lines := bufio.NewScanner(stdout)
	lines.Buffer(make([]byte, 64<<10), maxMessage)
	for lines.Scan() {
		var m message
		if line := lines.Bytes(); json.Unmarshal(line, &m) != nil || m.Version != "2.0" {
			_, _ = c.words.Write(append(line[:len(line):len(line)], '\n'))
			continue
		}
		switch asks := m.Method != "" && m.ID != nil; {
		case asks && m.Method == "ping":
			c.send(message{ID: m.ID, Result: json.RawMessage("{}")})
		case asks:
			c.send(message{ID: m.ID, Error: &Error{-32601, "this client offers no " + m.Method}})
		case m.Method == "notifications/tools/list_changed":
			c.stale.Store(true)
		case m.Method == "" && string(m.ID) == strconv.FormatInt(c.awaited.Load(), 10):
			select {
			case <-c.answers: // one that came too late
			default:
			}
			c.answers <- m
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		c.end(ErrFlood)
	}
	c.end(ErrClosed)
}

// request returns an *Error if the server answers with one.
func (c *Client) request(ctx context.Context, method string, params, result any) error {
	id := strconv.AppendInt(nil, c.awaited.Add(1), 10)
	c.send(message{ID: id, Method: method, Params: params})
	for {
		var m message
		select {
		case m = <-c.answers:
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-c.life.Done():
			if len(c.answers) == 0 {
				return c.Err()
			}
		}
		switch {
		case !bytes.Equal(m.ID, id):
		case m.Error != nil:
			return m.Error
		case json.Unmarshal(m.Result, result) != nil:
			return fmt.Errorf("its answer to %s is not as MCP has it", method)
		default:
			return nil
		}
	}
}

// Greet must come first.
func (c *Client) Greet(ctx context.Context) error {
	err := c.request(ctx, "initialize", map[string]any{
		"protocolVersion": revision, "capabilities": struct{}{}, "clientInfo": map[string]string{"name": "cofferdam", "version": "1"},
	}, new(struct{}))
	if err == nil {
		c.send(message{Method: "notifications/initialized"})
	}
	return err
}

// Ping returns once the server has answered, in any way.
func (c *Client) Ping(ctx context.Context) { _ = c.request(ctx, "ping", nil, new(any)) }

// Stale reports whether the tools have yet to be listed, or have changed since.
func (c *Client) Stale() bool { return c.stale.Load() }

// Tools lists them all.
func (c *Client) Tools(ctx context.Context) (tools []wire.Tool, err error) {
	for range maxListings {
		c.stale.Store(false)
		if tools, err = c.list(ctx); err != nil || !c.Stale() {
			break
		}
	}
	return tools, err
}

func (c *Client) list(ctx context.Context) ([]wire.Tool, error) {
	tools, params := []wire.Tool{}, map[string]string{}
	for range wire.MaxTools {
		var page struct {
			Tools []wire.Tool `json:"tools"`
			Next  string      `json:"nextCursor"`
		}
		if err := c.request(ctx, "tools/list", params, &page); err != nil {
			return nil, err
		}
		if tools = append(tools, page.Tools...); len(tools) > wire.MaxTools {
			break
		}
		if params["cursor"] = page.Next; page.Next == "" {
			return tools, nil
		}
	}
	return nil, fmt.Errorf("it lists more than %d tools", wire.MaxTools)
}
