//go:build linux && (amd64 || arm64)

package main

import (
	"context"
	"encoding/base64"
	"io/fs"
	"maps"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
)

// A dribbler serves its text under every URI, three bytes at a time.
type dribbler string

func (d dribbler) ReadResource(_ context.Context, request mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
	_, number, _ := strings.Cut(request.Params.URI, "?offset=")
	offset, err := strconv.Atoi(number)
	part := base64.StdEncoding.EncodeToString([]byte(d[offset:min(offset+3, len(d))]))
	return &mcp.ReadResourceResult{Contents: []mcp.ResourceContents{mcp.BlobResourceContents{Blob: part}}}, err
}

func TestSavingKeepsToItsFolderAndReplacesNothing(t *testing.T) {
	dir, err := os.OpenRoot(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	dir.WriteFile("a.txt", []byte("mine"), 0o600)
	dir.Symlink(t.TempDir(), "away")
	for _, c := range []struct {
		name  string
		size  int64
		saved bool
	}{
		{"a.txt", 8, true}, {"deep/Q3 (final).md", 8, true}, {"empty", 0, true},
		{"short", 9, false}, {"long", 7, false},
		{"../up", 8, false}, {"/abs", 8, false}, {".envrc", 8, false}, {"x/.git/config", 8, false}, {"away/x", 8, false}, {"\x1b[2J", 8, false},
	} {
		result := &mcp.CallToolResult{Content: []mcp.Content{mcp.ResourceLink{Name: c.name, Size: &c.size}}}
		if err := saveLinks(t.Context(), dribbler("contents"), result, dir); (err == nil) != c.saved {
			t.Errorf("%q: %v", c.name, err)
		}
	}
	got := map[string]string{}
	fs.WalkDir(dir.FS(), ".", func(name string, entry fs.DirEntry, _ error) error {
		if data, _ := dir.ReadFile(name); entry.Type().IsRegular() {
			got[name] = string(data)
		}
		return nil
	})
	if want := map[string]string{"a.txt": "mine", "a-2.txt": "contents", "deep/Q3 (final).md": "contents", "empty": ""}; !maps.Equal(got, want) {
		t.Errorf("the folder holds %q", got)
	}
}
