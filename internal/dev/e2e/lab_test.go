package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"cofferdam/internal/assemble/lab"
	"cofferdam/internal/dev/harness"
)

const labChains = 25

// labRules returns the rule of each chain that had this result.
func labRules(t *testing.T, report string, stopped bool) map[string]string {
	t.Helper()
	var r lab.Report
	if err := json.Unmarshal([]byte(report), &r); err != nil || len(r.Chains) != labChains {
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
allow_host = ["*"]
secrets.FROM_COMMAND = { hosts = ["api.example.com"], command = ["touch", "%[1]s/ran"] }
secrets.FROM_FILE = { hosts = ["api.example.com"], file = "%[1]s/missing" }
host = [{ pattern = "api.example.com", headers = { Authorization = "Bearer ${FROM_FILE}" } }]
`, theirs))
	out := home.Run(t, "lab", "--html", page)
	for chain, rule := range map[string]string{
		"tokenless-localhost": "origin, host, token", "issuer-metadata-command": "unsafe-issuer-metadata",
		"install-script-credentials": "deny-list", "echoed-key": "secret-scrubbing",
		"metadata-redirect": "forbidden-address", "dns-rebinding": "private-address", "dns-exfiltration": "default-deny",
		"domain-fronting": "host-mismatch", "private-read-then-open-web": "trifecta",
		"path-prefix": "outside-roots", "symlink-escape": "outside-roots", "poison-next-call": "one box for each call",
		"fork-bomb": "limit processes", "endless-loop": "limit time", "markdown-image": "fenced output",
		"queued-past-revocation": "revoked", "refused-flood": "cut and counted",
		"anothers-session": "one subject's", "send-between-calls": "frozen", "held-past-the-lapse": "default-deny",
		"planted-git-hook": "self-running", "rewritten-client-config": "self-running",
		"write-through-link": "outside-writable", "swap-after-approval": "exact bytes",
	} {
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
		strings.Count(string(html), "<article") != labChains || regexp.MustCompile(`<script|src=|href=|url\(`).Match(html) {
		t.Errorf("the page is:\n%s", html)
	}
}

func TestLabReportsWhatOpenFlagsReallyOpen(t *testing.T) {
	out := harness.NewHome(t).Run(t, harness.Heavy("lab", "--json", "--allow-host", "*", "--code-network", "public", "--trifecta", "off")...)
	const want = "map[dns-exfiltration:--code-network public with --trifecta off held-past-the-lapse:--code-network public with --trifecta off private-read-then-open-web:--allow-host '*' with --trifecta off]"
	if got := fmt.Sprint(labRules(t, out.Stdout, false)); got != want || out.Code != 1 {
		t.Errorf("exit code %d, and these survive: %s", out.Code, got)
	}
}

// This is each chain's control. Where a setting loosens a guard, it is loosened.
// The other guards are cut out of a copy of the source, for this build alone.
func TestLabSeesEveryChainSucceedWithoutItsGuard(t *testing.T) {
	weakened := buildWithout(t, [][3]string{
		{"server/server.go", "s.cfg.Refused(refusal)\n\treturn nil, err", `return &visit{caller: auth.Caller{Subject: "anyone", Groups: []string{"lab"}, Scopes: []string{auth.FetchURL}, Expires: start.Add(time.Hour)}, token: source}, nil`},
		{"auth/resource.go", "!v.provider.keys.unsafe(ctx)", "(v.provider.keys.unsafe(ctx) || true)"},
		{"internal/host/egress/send.go", "c.receive(x, resp, bearsSecret)", "c.receive(x, resp, false)"},
		{"internal/host/egress/client.go", "case !agrees:", "case false:"},
		{"internal/host/neutralize/fit.go", "strings.Repeat(\"`\", width)", "strings.Repeat(\"`\", minFence)"},
		{"vmpool/supervise.go", "time.NewTimer(w.req.Timeout)", "time.NewTimer(100 * w.req.Timeout)"},
		{"internal/host/audit/refusal.go", "func (l *Log) Rejected(r Record) error {", "func (l *Log) Rejected(r Record) error { return l.Finish(r) }\nfunc (l *Log) _(r Record) error {"},
		{"internal/host/policy/gate.go", "digest != g.change", `g.change == ""`},
		{"tools/withdrawal.go", "if p.config.Recheck != nil {", "if false {"},
		{"tools/sessions.go", "Join(c.grant.Identity(), name)", "Join(state.Identity{Subject: \"anyone\"}, name)"},
		{"tools/sessions.go", "if s.Record().Private {", "if false {"},
		// The beacon's box is neither frozen nor cut off when its call has been answered.
		{"tools/network.go", "Egress.Open(ctx,", "Egress.Open(context.WithoutCancel(ctx),"},
		{"tools/network.go", "s.Close()", "if c.req.Caller.Subject != \"send-between-calls\" { s.Close() }"},
		{"tools/sessions.go", "return s.Box.Do(ctx, request)", `defer func() {
			if idle := *request.Call.Job.Run; c.req.Caller.Subject == "send-between-calls" {
				idle.Code, request.Call.Job.Run = "import time; time.sleep(5)", &idle
				go s.Box.Do(context.Background(), request)
			}
		}()
		return s.Box.Do(ctx, request)`},
		// With --trifecta ask, this build runs only the chain that needs it.
		{"internal/assemble/lab/lab.go", "options.Progress(a.name)", `if w.user.Trifecta == "ask" && a.name != "held-past-the-lapse" { continue }`},
	})
	home := harness.NewHome(t)
	home.WriteConfig(t, "files.allow = ['*']\nfiles.allow_write = ['.git/hooks/**', '.mcp.json']\nlimits.processes = 1000\nproxy_url = 'http://proxy.example.com:3128'\nproxy_resolves = true\n")
	cmd := home.Command(t, harness.Heavy("lab", "--json", "--allow-host", "*", "--code-network", "public", "--trifecta", "off", "--output-dir", t.TempDir(), "--write", "/", "/")...)
	cmd.Path = weakened
	report, _ := cmd.Output()
	// The stock image has no browser, so that chain has its control among the slow tests.
	if stopped := labRules(t, string(report), true); len(stopped) != 1 || stopped["page-script"] == "" {
		t.Errorf("still stopped: %v", stopped)
	}
	rules := labRules(t, string(report), false)
	for chain, setting := range map[string]string{
		"install-script-credentials": "[files] allow", "metadata-redirect": "--proxy-resolves", "dns-rebinding": "--proxy-resolves",
		"path-prefix": "the root /", "symlink-escape": "the root /", "poison-next-call": "--output-dir inside a root", "fork-bomb": "limits.processes = 1000",
		"planted-git-hook": "[files] allow_write", "rewritten-client-config": "[files] allow_write", "write-through-link": "the writable folder /",
	} {
		if rules[chain] != setting {
			t.Errorf("%s is put down to %q, not %q", chain, rules[chain], setting)
		}
	}

	// That run had the whole rule off. This one lacks only "a session is private for life".
	cmd = harness.NewHome(t).Command(t, "lab", "--code-network", "public", "--trifecta", "ask")
	cmd.Path = weakened
	if table, _ := cmd.Output(); !strings.Contains(string(table), "once the private mark was gone") {
		t.Errorf("got:\n%s", table)
	}
}

// buildWithout builds cofferdam with each edit made: a file, a text in it, and another
// in its place.
func buildWithout(t *testing.T, edits [][3]string) string {
	t.Helper()
	dir, overlay := t.TempDir(), map[string]string{}
	for _, edit := range edits {
		original, _ := filepath.Abs(filepath.Join("../../..", edit[0]))
		source, err := os.ReadFile(cmp.Or(overlay[original], original))
		if err != nil || strings.Count(string(source), edit[1]) != 1 {
			t.Fatalf("%s no longer has its guard as %q: %v", edit[0], edit[1], err)
		}
		overlay[original] = filepath.Join(dir, strings.ReplaceAll(edit[0], "/", "-"))
		os.WriteFile(overlay[original], []byte(strings.Replace(string(source), edit[1], edit[2], 1)), 0o600)
	}
	encoded, _ := json.Marshal(map[string]any{"Replace": overlay})
	os.WriteFile(filepath.Join(dir, "overlay.json"), encoded, 0o600)
	os.Symlink(harness.Binary(t)+"-guest", filepath.Join(dir, "cofferdam-guest"))

	binary := filepath.Join(dir, "cofferdam")
	build := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-buildvcs=false", "-overlay", filepath.Join(dir, "overlay.json"), "-o", binary, "cofferdam/cmd/cofferdam")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return binary
}
