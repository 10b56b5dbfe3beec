package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"
)

const (
	peerTimeout = 5 * time.Minute
	// peerMaxLength is the most that the reference server's fetch tool accepts.
	peerMaxLength = 999_999
)

// A peer is another fetch server, started when it is first needed.
type peer struct {
	name    string
	command []string
	keep    string
	client  *client.Client
}

func newPeer(spec, keep string) (*peer, error) {
	name, command, _ := strings.Cut(spec, "=")
	p := &peer{name: name, command: strings.Fields(command), keep: keep}
	if len(p.command) == 0 {
		return nil, fmt.Errorf("--peer %q: want NAME=COMMAND", spec)
	}
	return p, nil
}

func (p *peer) start(ctx context.Context) (err error) {
	if p.client, err = client.NewStdioMCPClient(p.command[0], nil, p.command[1:]...); err != nil {
		return err
	}
	var hello mcp.InitializeRequest
	hello.Params.ProtocolVersion = "2025-06-18"
	hello.Params.ClientInfo = mcp.Implementation{Name: "compare", Version: "1"}
	_, err = p.client.Initialize(ctx, hello)
	return err
}

func (p *peer) close() {
	if p.client != nil {
		_ = p.client.Close() // its exit status says nothing about the pages
	}
}

// fetch has the peer fetch a page. A page that it fails on counts as empty.
func (p *peer) fetch(ctx context.Context, pg page) (string, error) {
	if kept, err := os.ReadFile(savedPath(p.keep, p.name, pg)); p.keep != "" && err == nil {
		return string(kept), nil
	}
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	if p.client == nil {
		if err := p.start(ctx); err != nil {
			return "", err
		}
	}
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/robots.txt" {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_, _ = w.Write(pg.source) // the peer reports a broken download
	}))
	defer site.Close()

	var call mcp.CallToolRequest
	call.Params.Name = "fetch"
	call.Params.Arguments = map[string]any{"url": site.URL + "/page.html", "max_length": peerMaxLength}
	result, err := p.client.CallTool(ctx, call)
	if err != nil {
		return "", err
	}
	var text string
	if result.IsError || len(result.Content) == 0 {
		fmt.Fprintf(os.Stderr, "%s failed on %s: %v\n", p.name, pg.name, result.Content)
	} else {
		_, text, _ = strings.Cut(mcp.GetTextFromContent(result.Content[0]), "page.html:\n")
	}
	return text, save(p.keep, p.name, pg, text)
}
