package harness

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"

	"cofferdam/tools"
)

// A Result is a tool's answer, as the client got it.
type Result struct {
	Text   string
	Images []tools.Image
	Links  []tools.Link
	Meta   tools.Meta
}

// newResult also holds every result to the shape that all of them must have.
func newResult(raw *mcp.CallToolResult) (Result, error) {
	var r Result
	if raw.Meta == nil || len(raw.Content) == 0 || raw.StructuredContent != nil {
		return r, errors.New("a result needs _meta and content, and no structuredContent")
	}
	meta, err := json.Marshal(raw.Meta.AdditionalFields["cofferdam/call"])
	if err := errors.Join(err, json.Unmarshal(meta, &r.Meta)); err != nil {
		return r, err
	}
	if raw.IsError != (r.Meta.Outcome != tools.OK) {
		return r, fmt.Errorf("isError is %v with the outcome %q", raw.IsError, r.Meta.Outcome)
	}
	text, ok := raw.Content[0].(mcp.TextContent)
	if !ok {
		return r, errors.New("the first item of a result is not text")
	}
	r.Text = text.Text
	for _, item := range raw.Content[1:] {
		if link, ok := item.(mcp.ResourceLink); ok && link.Size != nil {
			r.Links = append(r.Links, tools.Link{URI: link.URI, Name: link.Name, MIME: link.MIMEType, Size: *link.Size})
			continue
		}
		image, ok := item.(mcp.ImageContent)
		data, err := base64.StdEncoding.DecodeString(image.Data)
		if !ok || err != nil {
			return r, errors.New("only images and links with a size may follow the text of a result")
		}
		r.Images = append(r.Images, tools.Image{MIME: image.MIMEType, Data: data})
	}
	return r, nil
}

// Want ends the test unless the result has this outcome and holds each text.
func (r Result) Want(t testing.TB, outcome tools.Outcome, texts ...string) Result {
	t.Helper()
	if r.Meta.Outcome != outcome {
		t.Fatalf("the outcome is %s, want %s:\n%.3000s", r.Meta.Outcome, outcome, r.Text)
	}
	for _, text := range texts {
		if !strings.Contains(r.Text, text) {
			t.Fatalf("the result lacks %q:\n%.3000s", text, r.Text)
		}
	}
	return r
}

// Blocks returns what is inside each code fence, with its last line end.
func (r Result) Blocks() []string {
	var blocks []string
	opening := regexp.MustCompile("(?m)^(`{3,}|~{3,})[^`\n]*\n")
	for rest := r.Text; ; {
		at := opening.FindStringSubmatchIndex(rest)
		if at == nil {
			return blocks
		}
		inside, after, _ := strings.Cut(rest[at[1]-1:], "\n"+rest[at[2]:at[3]])
		blocks, rest = append(blocks, (inside + "\n")[1:]), after
	}
}

// Content is what is inside the first code fence, or "" if there is none.
func (r Result) Content() string { return append(r.Blocks(), "")[0] }
