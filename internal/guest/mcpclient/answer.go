package mcpclient

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

// An Answer is a tool's result, in the forms that may leave a box.
type Answer struct {
	Text string
	// Pictures are in base64, as the server sent them.
	Pictures []string
	// Omitted names the kinds of content that are neither.
	Omitted []string
	Failed  bool
}

type content struct {
	Type, Text, Data       string
	URI, Name, Description string
	Resource               struct {
		URI, Blob, MIMEType string
		Text                *string
	}
}

// Call calls a tool. An error that the server answers with is an Answer too.
func (c *Client) Call(ctx context.Context, tool string, arguments json.RawMessage) (Answer, error) {
	var result struct {
		Content           []content
		StructuredContent json.RawMessage
		IsError           bool
	}
	err := c.request(ctx, "tools/call", map[string]any{"name": tool, "arguments": arguments}, &result)
	if refusal, ok := errors.AsType[*Error](err); ok {
		return Answer{Text: refusal.Error(), Failed: true}, nil
	}
	a := Answer{Failed: result.IsError}
	var texts []string
	for _, item := range result.Content {
		switch embedded := item.Resource; {
		case item.Type == "text":
			texts = append(texts, item.Text)
		case item.Type == "image":
			a.Pictures = append(a.Pictures, item.Data)
		case item.Type == "resource_link":
			texts = append(texts, strings.TrimSpace(item.URI+" "+item.Name+" "+item.Description))
		case item.Type == "resource" && embedded.Text != nil:
			texts = append(texts, embedded.URI, *embedded.Text)
		case item.Type == "resource" && strings.HasPrefix(embedded.MIMEType, "image/"):
			a.Pictures = append(a.Pictures, embedded.Blob)
		case item.Type == "resource":
			a.Omit("a binary resource")
		case item.Type == "audio":
			a.Omit("audio")
		default:
			a.Omit("content of an unknown kind")
		}
	}
	// MCP asks a server to repeat it as text, and not all do.
	if structured := string(result.StructuredContent); len(texts) == 0 && structured != "null" {
		texts = []string{structured}
	}
	a.Text = strings.Join(texts, "\n")
	return a, err
}

// Omit notes that something is not passed on.
func (a *Answer) Omit(kind string) {
	if !slices.Contains(a.Omitted, kind) {
		a.Omitted = append(a.Omitted, kind)
	}
}
