package harness

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"cofferdam/tools"
)

// The newest revision with a handshake and sessions, and the first without.
const (
	Legacy = mcp.ProtocolVersion20251125
	Modern = mcp.ProtocolVersion20260728
)

// Args are the arguments of a tool call.
type Args = map[string]any

// A Client is mcp-go's client, connected and initialized.
type Client struct {
	MCP *client.Client

	token, revision string
	options         []client.ClientOption

	mu        sync.Mutex
	progress  []string
	questions []string
}

// A ClientOption changes how Connect connects.
type ClientOption func(*Client)

// Token has an HTTP client use this token, and not the Server's.
func Token(token string) ClientOption { return func(c *Client) { c.token = token } }

// Revision has the client speak this revision of MCP, and not Legacy.
func Revision(revision string) ClientOption { return func(c *Client) { c.revision = revision } }

// Approver lets the client be asked. It accepts with the box ticked when approve
// reports true, and declines otherwise.
func Approver(approve func(question string) bool) ClientOption {
	return withAnswers(func(question string) mcp.ElicitationResponse {
		if approve(question) {
			return mcp.ElicitationResponse{Action: mcp.ElicitationResponseActionAccept, Content: Args{"allow": true}}
		}
		return mcp.ElicitationResponse{Action: mcp.ElicitationResponseActionDecline}
	})
}

// Answering lets the client be asked, and has it give this answer to every form.
func Answering(answer mcp.ElicitationResponse) ClientOption {
	return withAnswers(func(string) mcp.ElicitationResponse { return answer })
}

func withAnswers(answer func(question string) mcp.ElicitationResponse) ClientOption {
	return func(c *Client) {
		c.options = append(c.options, client.WithElicitationHandler(approver{c, answer}))
	}
}

// Roots has the client declare these file URLs as its roots.
func Roots(urls ...string) ClientOption {
	return func(c *Client) { c.options = append(c.options, client.WithRootsHandler(roots(urls))) }
}

// Connect starts a client. A stdio server can have only one.
func (s *Server) Connect(t testing.TB, options ...ClientOption) *Client {
	t.Helper()
	c := &Client{token: s.Token, revision: Legacy}
	for _, option := range options {
		option(c)
	}
	var link transport.Interface
	var err error
	if s.URL == "" {
		link = transport.NewIO(s.lines, s.stdin, io.NopCloser(strings.NewReader("")))
	} else {
		link, err = transport.NewStreamableHTTP(s.URL, transport.WithHTTPLogger(slog.New(slog.DiscardHandler)),
			transport.WithHTTPHeaders(map[string]string{"Authorization": "Bearer " + c.token}))
		check(t, err)
	}
	c.MCP = client.NewClient(link, append(c.options, client.WithProtocolVersion(c.revision), client.WithDiscoverTimeout(Patience))...)
	check(t, c.MCP.Start(context.Background()))
	t.Cleanup(func() { c.MCP.Close() })
	c.MCP.OnNotification(func(n mcp.JSONRPCNotification) {
		if text, ok := n.Params.AdditionalFields["message"].(string); ok && n.Method == string(mcp.MethodNotificationProgress) {
			c.note(&c.progress, text)
		}
	})

	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	hello, err := c.MCP.Initialize(ctx, mcp.InitializeRequest{Params: mcp.InitializeParams{
		ProtocolVersion: c.revision, ClientInfo: mcp.Implementation{Name: "harness", Version: "1"},
	}})
	check(t, err)
	if hello.ProtocolVersion != c.revision {
		t.Fatalf("asked for revision %s, got %s", c.revision, hello.ProtocolVersion)
	}
	return c
}

// Call calls a tool. A protocol error fails the test; a tool's error does not.
func (c *Client) Call(t testing.TB, tool string, args Args) Result {
	t.Helper()
	result, err := c.Try(t.Context(), tool, args)
	if err != nil {
		t.Fatalf("%s: %v", tool, err)
	}
	return result
}

// Try is Call for other goroutines, and for calls that may fail or be cancelled.
func (c *Client) Try(ctx context.Context, tool string, args Args) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	raw, err := c.MCP.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{
		Name: tool, Arguments: args, Meta: &mcp.Meta{ProgressToken: rand.Text()},
	}})
	if err != nil {
		return Result{}, err
	}
	return newResult(raw)
}

// Read reads a resource, such as one of a Result's Links.
func (c *Client) Read(ctx context.Context, uri string) (tools.Output, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	read, err := c.MCP.ReadResource(ctx, mcp.ReadResourceRequest{Params: mcp.ReadResourceParams{URI: uri}})
	if err != nil {
		return tools.Output{}, err
	}
	if len(read.Contents) != 1 {
		return tools.Output{}, fmt.Errorf("the resource came in %d parts", len(read.Contents))
	}
	if blob, ok := read.Contents[0].(mcp.BlobResourceContents); ok {
		data, err := base64.StdEncoding.DecodeString(blob.Blob)
		return tools.Output{MIME: blob.MIMEType, Blob: data}, err
	}
	text, _ := read.Contents[0].(mcp.TextResourceContents)
	return tools.Output{MIME: text.MIMEType, Text: text.Text}, nil
}

// Tools lists the tools by name.
func (c *Client) Tools(t testing.TB) map[string]mcp.Tool {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	list, err := c.MCP.ListTools(ctx, mcp.ListToolsRequest{})
	check(t, err)
	byName := map[string]mcp.Tool{}
	for _, tool := range list.Tools {
		byName[tool.Name] = tool
	}
	return byName
}

// Progress returns the progress messages of all calls so far.
func (c *Client) Progress() []string { return c.noted(&c.progress) }

// Questions returns what the Approver has been asked so far.
func (c *Client) Questions() []string { return c.noted(&c.questions) }

func (c *Client) note(list *[]string, text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	*list = append(*list, text)
}

func (c *Client) noted(list *[]string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(*list)
}

type approver struct {
	client *Client
	answer func(string) mcp.ElicitationResponse
}

func (a approver) Elicit(_ context.Context, request mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	a.client.note(&a.client.questions, request.Params.Message)
	return &mcp.ElicitationResult{ElicitationResponse: a.answer(request.Params.Message)}, nil
}

type roots []string

func (r roots) ListRoots(context.Context, mcp.ListRootsRequest) (*mcp.ListRootsResult, error) {
	result := &mcp.ListRootsResult{Roots: []mcp.Root{}}
	for _, url := range r {
		result.Roots = append(result.Roots, mcp.Root{URI: url})
	}
	return result, nil
}
