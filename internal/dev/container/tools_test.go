//go:build cluster

package container

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
)

func projectFiles() map[string]string { return map[string]string{"notes.txt": "inside the project\n"} }

func startPage(t *testing.T) string {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "<!doctype html><h1>A page</h1><p>Some words.</p>")
	}))
	t.Cleanup(site.Close)
	return site.URL
}

func connectHTTP(t *testing.T, url, token string) *client.Client {
	link, err := transport.NewStreamableHTTP(url, transport.WithHTTPHeaders(map[string]string{"Authorization": "Bearer " + token}))
	check(t, err)
	return client.NewClient(link)
}

func useEachTool(t *testing.T, c *client.Client, driver, page string) {
	t.Helper()
	defer c.Close()
	check(t, c.Start(t.Context()))
	_, err := c.Initialize(t.Context(), mcp.InitializeRequest{Params: mcp.InitializeParams{ClientInfo: mcp.Implementation{Name: "test", Version: "1"}}})
	check(t, err)
	for _, call := range [][4]string{
		{"run_code", "code", "print(6 * 7)", "\n42\n"}, {"fetch_url", "url", page, "# A page"}, {"read_file", "path", "notes.txt", "inside the project"},
	} {
		result, err := c.CallTool(t.Context(), mcp.CallToolRequest{Params: mcp.CallToolParams{Name: call[0], Arguments: map[string]any{call[1]: call[2]}}})
		check(t, err)
		meta, _ := result.Meta.AdditionalFields["cofferdam/call"].(map[string]any)
		if text := mcp.GetTextFromContent(result.Content[0]); result.IsError || meta["isolation"] != driver || !strings.Contains(text, call[3]) {
			t.Errorf("%s: %v\n%s", call[0], meta, text)
		}
	}
}

// A token may also come in a variable, with no init.
func TestOnePersonOverStdio(t *testing.T) {
	page, name := startPage(t), image(t)
	token := output(t, podmanRun("--network", "none", "--volume", "cofferdam:/var/lib/cofferdam", name, "token", "new", "--ttl", "90d"))
	cmd := podmanRun("--network", "host", "--interactive", "--cap-drop", "all", "--read-only", "--security-opt", "no-new-privileges",
		"--security-opt", "seccomp=../../../deploy/seccomp.json", "--security-opt", "unmask=/proc/*", "--security-opt", "apparmor=unconfined",
		"--volume", "cofferdam:/var/lib/cofferdam", "--volume", "cofferdam-cache:/var/cache/cofferdam", "--volume", folder(t, projectFiles())+":/project:ro",
		"--env", "COFFERDAM_TOKEN="+token, name, "serve", "--driver", "gvisor", "--pool", "1", "--allow-host", strings.TrimPrefix(page, "http://"), "/project")
	var log strings.Builder
	cmd.Stderr = &log
	in, err := cmd.StdinPipe()
	check(t, err)
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	defer func() {
		if err := cmd.Wait(); err != nil || t.Failed() {
			t.Errorf("once its client had gone, the container ended with %v:\n%s", err, &log)
		}
	}()
	useEachTool(t, client.NewClient(transport.NewIO(out, in, io.NopCloser(strings.NewReader("")))), "gvisor", page)
}
