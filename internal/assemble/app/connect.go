package app

import (
	"context"
	"io"
	"strings"

	"github.com/mark3labs/mcp-go/client/transport"
)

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
