//go:build interop

package interop

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"testing"

	"cofferdam/internal/dev/harness"
)

func startProvider(t *testing.T) (issuer string) {
	t.Helper()
	cmd := node(t, nil, "provider.mjs")
	var complaints strings.Builder
	cmd.Stderr = &complaints
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(out); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "http://") {
			t.Cleanup(func() { cmd.Wait() })
			return lines.Text()
		}
	}
	t.Fatalf("the provider ended: %v\n%s", cmd.Wait(), &complaints)
	return ""
}

func TestSignInThroughARealProvider(t *testing.T) {
	// The audience is the server's URL, so the port is needed before it starts.
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	free.Close()
	s := harness.HTTP(t, harness.Options{
		Args: []string{"--http", free.Addr().String(), sampleRoot(t)},
		Config: fmt.Sprintf(`
			version = 1
			[oidc]
			issuer = %q
			audience = "http://%s/mcp"
			scopes = { "files.read" = ["read_file"] }
			groups = { analysts = ["run_code"] }`, startProvider(t), free.Addr()),
	})
	for _, sdk := range sdks() {
		t.Run(sdk, func(t *testing.T) {
			before := len(s.Home.Records(t))
			runNode(t, map[string]any{"sdk": sdk, "url": s.URL}, "signin.mjs")
			var story []string
			for _, r := range s.Home.Records(t)[before:] {
				story = append(story, r.Subject+" "+r.Tool+" "+r.Outcome)
			}
			// A client may try a denied call again, hoping for more scopes.
			if got := strings.Join(story, ", "); !strings.HasPrefix(got, "alice run_code ok, alice read_file ok, bob run_code denied") {
				t.Errorf("the audit log says: %s", got)
			}
		})
	}
}
