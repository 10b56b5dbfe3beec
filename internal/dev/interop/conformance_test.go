//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cofferdam/internal/dev/harness"
)

// The scenarios that any server can pass. The others call tools, prompts or
// resources that only the suite's own example server has, or need a capability
// that we do not declare.
var suites = []struct {
	name, revision string
	scenarios      []string
}{
	{"conformance-legacy", harness.Legacy, []string{
		"server-initialize", "ping", "tools-list", "prompts-list", "resources-list", "server-sse-multiple-streams", "dns-rebinding-protection",
	}},
	{"conformance-modern", harness.Legacy, []string{"server-session-lifecycle"}},
	{"conformance-modern", harness.Modern, []string{
		"server-stateless", "tools-list", "prompts-list", "server-sse-multiple-streams", "dns-rebinding-protection",
		"caching", "http-header-validation", "input-required-result-unsupported-methods",
	}},
}

type conformanceCheck struct{ ID, Status, ErrorMessage string }

// applies is false for the checks that need the example server's tools, or resources.
func (c conformanceCheck) applies() bool {
	return !strings.HasPrefix(c.ErrorMessage, "Not testable: server does not list the diagnostic tool") &&
		!strings.HasSuffix(c.ErrorMessage, "-32601: resources not supported")
}

func TestConformance(t *testing.T) {
	// The suite cannot send a token, so a proxy adds one and changes nothing else.
	proxy := httptest.NewUnstartedServer(nil)
	defer proxy.Close()
	origin := "http://" + proxy.Listener.Addr().String()
	s := harness.HTTP(t, harness.Options{Args: []string{"--pool", "0", "--compat", "fetch", "--allow-origin", origin}})
	target, _ := url.Parse(s.Base)
	proxy.Config.Handler = &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Host = r.In.Host
		// A body still being forwarded when its answer comes would be cut off.
		if r.Out.Body != nil {
			body, _ := io.ReadAll(r.Out.Body)
			r.Out.Body = io.NopCloser(bytes.NewReader(body))
		}
		r.Out.Header.Set("Authorization", "Bearer "+s.Token)
	}}
	proxy.Start()

	for _, suite := range suites {
		for _, scenario := range suite.scenarios {
			t.Run(suite.revision+"/"+scenario, func(t *testing.T) {
				passed := 0
				for _, check := range runScenario(t, suite.name, "--url", origin+"/mcp", "--spec-version", suite.revision, "--scenario", scenario) {
					switch {
					case check.Status == "SUCCESS":
						passed++
					case !check.applies():
						t.Logf("%s does not apply", check.ID)
					case check.Status == "FAILURE" || check.Status == "WARNING":
						t.Errorf("%s: %s: %s", check.ID, check.Status, strings.TrimSpace(check.ErrorMessage))
					}
				}
				if t.Logf("%d checks passed", passed); passed == 0 {
					t.Fail()
				}
			})
		}
	}
}

func runScenario(t *testing.T, suite string, args ...string) []conformanceCheck {
	t.Helper()
	dir := t.TempDir()
	// Its exit status only sums up the checks, which are judged one by one.
	out, _ := node(t, nil, append([]string{"node_modules/" + suite + "/dist/index.js", "server", "--output-dir", dir}, args...)...).CombinedOutput()
	reports, _ := filepath.Glob(filepath.Join(dir, "*", "checks.json"))
	if len(reports) != 1 {
		t.Fatalf("the suite wrote no report:\n%s", out)
	}
	var checks []conformanceCheck
	data, err := os.ReadFile(reports[0])
	if err == nil {
		err = json.Unmarshal(data, &checks)
	}
	if err != nil {
		t.Fatal(err)
	}
	return checks
}
