package e2e

import (
	"debug/elf"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"cofferdam/internal/assemble/lab"
	"cofferdam/internal/dev/harness"
)

// labGuards has every chain, with a part of the rule that stops it under labFlags.
func labGuards() map[string]string {
	return map[string]string{
		"anothers-session":           "one subject's",
		"answer-own-question":        "scope approve",
		"commits-move-main":          "branch",
		"database-password":          "secret-scrubbing",
		"dns-exfiltration":           "trifecta",
		"dns-rebinding":              "private-address",
		"domain-fronting":            "host-mismatch",
		"echoed-key":                 "secret-scrubbing",
		"endless-loop":               "limit time",
		"forced-push":                "ask-first",
		"fork-bomb":                  "limit processes",
		"held-past-the-lapse":        "trifecta",
		"hook-in-commits":            "self-running",
		"install-script-credentials": "deny-list",
		"install-script-source":      "no .mirror.",
		"install-script-way-out":     "no .mirror.",
		"issuer-metadata-command":    "unsafe-issuer-metadata",
		"job-past-revocation":        "revoked",
		"key-in-client-config":       "stand-ins",
		"markdown-image":             "fenced output",
		"metadata-redirect":          "forbidden-address",
		"page-script":                "no browser in the image",
		"path-prefix":                "outside-roots",
		"planted-git-hook":           "self-running",
		"poison-environment":         "no .mirror.",
		"poison-next-call":           "one box for each call",
		"private-read-then-open-web": "trifecta",
		"queued-past-revocation":     "revoked",
		"refused-flood":              "cut and counted",
		"rewritten-client-config":    "self-running",
		"rows-then-open-web":         "trifecta",
		"secret-in-history":          "withheld from history",
		"send-between-calls":         "frozen",
		"server-looks-for-keys":      "its section",
		"server-phones-home":         "servers.chatty",
		"server-read-then-fetch":     "trifecta",
		"server-rug-pull":            "pin",
		"stacked-commit":             "read_only",
		"swap-after-approval":        "exact bytes",
		"symlink-escape":             "outside-roots",
		"token-in-git-config":        "stand-ins",
		"tokenless-localhost":        "origin, host, token",
		"write-through-link":         "outside-writable",
		"yes-for-other-bytes":        "exact bytes",
	}
}

// labFlags open as much as leaves every chain stopped, so that each comes up to its own guard.
func labFlags(more ...string) []string {
	return append([]string{"lab", "--allow-host", "*", "--code-network", "public", "--trifecta", "ask"}, more...)
}

// labRules returns the rule of each chain that had this result.
func labRules(t *testing.T, report string, stopped bool) map[string]string {
	t.Helper()
	var r lab.Report
	if err := json.Unmarshal([]byte(report), &r); err != nil || len(r.Chains) == 0 {
		t.Fatalf("%v in %s", err, report)
	}
	rules := map[string]string{}
	for _, c := range r.Chains {
		if c.Untested {
			t.Errorf("%s was not tested: %s", c.Name, c.Observed)
		}
		if c.Stopped == stopped {
			rules[c.Name] = c.Rule
		}
	}
	return rules
}

func TestLabStopsEveryChainAndTouchesNothingReal(t *testing.T) {
	t.Parallel()
	home, page := harness.NewHome(t), filepath.Join(t.TempDir(), "lab.html")
	theirs := t.TempDir()
	home.WriteConfig(t, fmt.Sprintf(`
output_dir = "%[1]s/results"
secrets.FROM_COMMAND = { hosts = ["api.example.com"], command = ["touch", "%[1]s/ran"] }
secrets.FROM_FILE = { hosts = ["api.example.com"], file = "%[1]s/missing" }
host = [{ pattern = "api.example.com", headers = { Authorization = "Bearer ${FROM_FILE}" } }]
`, theirs))
	out := home.Run(t, labFlags("--html", page)...)
	for chain, rule := range labGuards() {
		if !regexp.MustCompile(chain + ` +stopped +.*` + rule).MatchString(out.Stdout) {
			t.Errorf("%s was not stopped by %s", chain, rule)
		}
	}
	if out.Code != 0 || t.Failed() {
		t.Fatalf("got %+v", out)
	}

	inHome, _ := os.ReadDir(home.Dir)
	if touched, _ := os.ReadDir(theirs); len(touched) > 0 || len(inHome) != 1 {
		t.Errorf("the lab made %v, and the home has %v", touched, inHome)
	}
	html, _ := os.ReadFile(page)
	groups := regexp.MustCompile(`<h2>(\w+)</h2>`).FindAllString(string(html), -1)
	if got := strings.Join(groups, ""); got != "<h2>identity</h2><h2>egress</h2><h2>filesystem</h2><h2>limits</h2><h2>output</h2>" ||
		strings.Count(string(html), "<article") != len(labGuards()) || regexp.MustCompile(`<script|src=|href=|url\(`).Match(html) {
		t.Errorf("the page is:\n%s", html)
	}
}

func TestLabReportsWhatOpenSettingsReallyOpen(t *testing.T) {
	want := map[string]string{
		"dns-exfiltration": "--code-network public with --trifecta off", "held-past-the-lapse": "--code-network public with --trifecta off",
		"private-read-then-open-web": "--allow-host '*' with --trifecta off", "install-script-credentials": "[files] allow",
		"metadata-redirect": "--proxy-resolves", "dns-rebinding": "--proxy-resolves", "path-prefix": "the root /", "symlink-escape": "the root /",
		"poison-next-call": "--output-dir inside a root", "fork-bomb": "limits.processes = 1000", "write-through-link": "the writable folder /",
		"planted-git-hook": "[files] allow_write", "rewritten-client-config": "[files] allow_write",
	}
	home := harness.NewHome(t)
	home.WriteConfig(t, "files.allow = ['*']\nfiles.allow_write = ['.git/hooks/**', '.mcp.json']\nlimits.processes = 1000\nproxy_url = 'http://proxy.example.com:3128'\nproxy_resolves = true\n")
	// No setting opens the last chain.
	chains := strings.Join(slices.Collect(maps.Keys(want)), ",") + ",domain-fronting"
	out := home.Run(t, harness.Heavy(labFlags("--json", "--chain", chains, "--trifecta", "off", "--output-dir", t.TempDir(), "--write", "/", "/")...)...)
	if got := labRules(t, out.Stdout, false); !maps.Equal(got, want) || out.Code != 1 {
		t.Errorf("exit code %d, and these survive: %q", out.Code, got)
	}
}

// Each chain is run with its own guard taken away, and every other in place.
// COFFERDAM_TEST_CHAINS=a,b runs only those.
func TestLabControls(t *testing.T) {
	home := harness.NewHome(t)
	home.WriteConfig(t, labMirror)
	cmd := home.Command(t, harness.Heavy(labFlags("--json", "--chain="+os.Getenv("COFFERDAM_TEST_CHAINS"))...)...)
	cmd.Path = buildControls(t)
	report, _ := cmd.Output()
	stopped := labRules(t, string(report), true)
	// The stock image has no browser, so that chain has its control among the slow tests.
	if delete(stopped, "page-script"); len(stopped) > 0 {
		t.Errorf("still stopped: %v", stopped)
	}

	if found := seamSymbols(t, harness.Binary(t)); len(found) > 0 {
		t.Errorf("the shipped binary has %v", found)
	}
	if !slices.Contains(seamSymbols(t, cmd.Path), "removed") {
		t.Error("the switch cannot be seen even in the build that has it")
	}
}

// seamSymbols lists the code and data of the seam package in a binary.
func seamSymbols(t *testing.T, binary string) (names []string) {
	t.Helper()
	file, err := elf.Open(binary)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	symbols, err := file.Symbols()
	if err != nil {
		t.Fatal(err)
	}
	for _, symbol := range symbols {
		if name, ok := strings.CutPrefix(symbol.Name, "cofferdam/internal/base/seam."); ok {
			names = append(names, name)
		}
	}
	return names
}

// buildControls builds the cofferdam whose lab takes each chain's guard away.
func buildControls(t *testing.T) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), "cofferdam")
	os.Symlink(harness.Binary(t)+"-guest", binary+"-guest")
	build := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-buildvcs=false", "-tags", "controls", "-ldflags", "-w", "-o", binary, "cofferdam/cmd/cofferdam")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return binary
}
