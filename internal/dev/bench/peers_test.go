//go:build bench

package bench

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"cofferdam/internal/dev/harness"
)

// A peer does a workload its own way, and returns its answer.
type peer struct {
	name string
	call func() string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func installed(path string) string { return must(filepath.Abs(path)) }

func command(name string, argv ...string) peer {
	return peer{name, func() string {
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Env, cmd.Dir = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.TempDir()}, "/usr/share/misc"
		return output(cmd)
	}}
}

// output gives a failure as the answer, so that it costs one row and not the run.
func output(cmd *exec.Cmd) string {
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "(it failed)"
	}
	return string(out)
}

// sandboxRuntime returns it as a command and as a library.
func sandboxRuntime(t *testing.T, line string) []peer {
	settings := filepath.Join(t.TempDir(), "settings.json")
	write(t, settings, `{"network": {"allowedDomains": [], "deniedDomains": []}, "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []}}`)
	library := exec.Command("node", installed("internal/dev/bench/library.mjs"), settings)
	library.Dir = t.TempDir()
	in, out := pipes(t, library)
	answers := json.NewDecoder(out)
	return []peer{
		command("sandbox-runtime, as a command", installed("internal/dev/bench/node_modules/.bin/srt"), "--settings", settings, "-c", line),
		{"sandbox-runtime, as a library", func() (answer string) {
			fmt.Fprintln(in, line)
			answers.Decode(&answer)
			return answer
		}},
	}
}

// pipes starts a program that ends when its input does.
func pipes(t *testing.T, cmd *exec.Cmd) (io.WriteCloser, io.Reader) {
	in, out := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		in.Close()
		cmd.Wait()
	})
	return in, bufio.NewReader(out)
}

// referenceServer is called through the same client library as ours.
func referenceServer(t *testing.T, name string, cmd *exec.Cmd, tool string, args harness.Args) peer {
	in, out := pipes(t, cmd)
	c := client.NewClient(transport.NewIO(out, in, io.NopCloser(strings.NewReader(""))), client.WithProtocolVersion(harness.Legacy))
	if err := c.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	must(c.Initialize(t.Context(), mcp.InitializeRequest{Params: mcp.InitializeParams{
		ProtocolVersion: harness.Legacy, ClientInfo: mcp.Implementation{Name: "bench", Version: "1"},
	}}))
	return peer{name, func() string {
		result := must(c.CallTool(t.Context(), mcp.CallToolRequest{Params: mcp.CallToolParams{Name: tool, Arguments: args}}))
		return mcp.GetTextFromContent(result.Content[0])
	}}
}

func referenceFilesystem(t *testing.T, file string) peer {
	cmd := exec.Command(installed("internal/dev/bench/node_modules/.bin/mcp-server-filesystem"), filepath.Dir(file))
	return referenceServer(t, "reference filesystem server", cmd, "read_text_file", harness.Args{"path": file})
}

// referenceFetch is given no Node, so it takes its Python converter, the faster
// of the two: the other starts Node for each page.
func referenceFetch(t *testing.T, args harness.Args) peer {
	cmd := exec.Command(installed(".tools/fetch/bin/mcp-server-fetch"))
	cmd.Env = []string{"PATH=" + t.TempDir()}
	return referenceServer(t, "reference fetch server", cmd, "fetch", args)
}

func write(t *testing.T, path, content string) {
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}
