package app

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/mark3labs/mcp-go/client/transport"

	"cofferdam/tools"
)

// Handler is the HTTP routes, for another program's server. Close ends its requests.
func (a *App) Handler() (http.Handler, error) {
	handler, stop, err := a.Server.Handler(a.started.Listening())
	if err == nil {
		a.atClose(func() error {
			stop()
			return nil
		})
	}
	return handler, err
}

// Call is Server.Call, which Close ends and waits for.
func (a *App) Call(ctx context.Context, token, tool string, arguments json.RawMessage) (tools.Result, error) {
	a.mu.Lock()
	open := a.life.Err() == nil
	if open {
		a.calls.Add(1)
		defer a.calls.Done()
	}
	a.mu.Unlock()
	if !open {
		return tools.Result{}, errors.New("the server is closed")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.life, cancel)()
	return a.Server.Call(ctx, token, tool, arguments)
}

// Connect returns an MCP client's transport to this server, in this process. It
// is the stdio transport over pipes, so every check applies. Close ends it.
func (a *App) Connect(token string) transport.Interface {
	requests, toServer := io.Pipe()
	fromServer, replies := io.Pipe()
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() {
		served <- a.Server.ServeStdio(ctx, requests, replies, func() (string, error) { return token, nil })
	}()
	a.atClose(func() error {
		defer cancel()
		// With both pipes shut the server sees a client that has gone, and ends its calls.
		_, _ = toServer.Close(), replies.Close() // pipes never fail to
		return <-served
	})
	return transport.NewIO(fromServer, toServer, io.NopCloser(strings.NewReader("")))
}
