package tools

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/base/units"
	"cofferdam/internal/box/image"
	"cofferdam/internal/guest/extract"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/call"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/environment"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/roots"
	"cofferdam/internal/host/state"
	"cofferdam/internal/host/telemetry"
	"cofferdam/internal/host/writes"
	"cofferdam/internal/wire"
	"cofferdam/vmpool"
)

// A rig is the real pipeline, with real policy, audit, roots and egress, around
// boxes that are functions and a web that is one loopback server.
type rig struct {
	testing.TB
	*call.Pipeline
	config     call.Config
	home, root string
	now        time.Time
	policy     *policy.Policy
	log        bytes.Buffer

	// code stands in for a box that runs code, and admit for the quotas.
	code  func(vmpool.Request) (vmpool.Report, error)
	admit error
	// queued, if set, happens while a call waits for its quota.
	queued  func()
	recheck func(context.Context, auth.Caller) error
	web     *http.ServeMux
	site    net.Addr

	mu      sync.Mutex
	boxes   int
	traffic []string // every lookup and request
}

type with = map[string]any

const rigSecret = "s3cret-value-0123456789"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newRig grants r.root to a profile that names no root.
func newRig(t testing.TB, profile policy.Profile, others ...policy.Profile) *rig {
	r := &rig{TB: t, home: t.TempDir(), root: t.TempDir(), now: time.Now(), web: http.NewServeMux()}
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.saw(req.Host + req.URL.RequestURI())
		r.web.ServeHTTP(w, req)
	}))
	t.Cleanup(site.Close)
	r.site = site.Listener.Addr()
	r.code = func(vmpool.Request) (vmpool.Report, error) { return vmpool.Report{}, nil }

	clock := func() time.Time { return r.now }
	network := must(egress.New(egress.Config{Resolver: r, Dialer: r, IgnoreRobots: true, Environ: []string{"KEY=" + rigSecret}}))
	auditLog := must(audit.Open(r.home, audit.Config{Scrub: network.Scrub}))
	t.Cleanup(func() { auditLog.Close() })
	r.recheck = func(context.Context, auth.Caller) error { return nil }
	store := state.Embedded(r.home, clock)
	environments := environment.NewBuilds(environment.NewStore(t.TempDir(), time.Now))
	t.Cleanup(environments.Close)
	r.config = call.Config{
		Hosted:       Hosted,
		Environments: environments, Image: func(context.Context, string, image.Progress) (image.Info, error) { return image.Info{}, nil },
		Policy: func() *policy.Policy { return r.policy }, Recheck: func(ctx context.Context, who auth.Caller) error { return r.recheck(ctx, who) },
		Home: r.home, State: &store, Approvals: policy.NewApprovals(store.Nonces, nil, clock), Egress: network, Boxes: r,
		Audit: auditLog, Signals: must(telemetry.New(telemetry.Config{})), Writes: writes.Open(r.home, clock, slog.New(slog.DiscardHandler), auditLog.Finish),
		Installed: func(image string) string { return image }, HasBrowser: func(string) bool { return false },
		Log: slog.New(slog.NewTextHandler(&r.log, nil)), Now: clock,
	}
	r.restart()
	t.Cleanup(func() { r.Close() })
	r.enforce(profile, others...)
	return r
}

// restart makes the pipeline anew from r.config, with the tools of these reference servers.
func (r *rig) restart(compat ...string) {
	if r.Pipeline != nil {
		r.Close()
	}
	r.Pipeline = must(call.New(r.config, All(compat)))
}

func encode(value any) []byte { return must(json.Marshal(value)) }

func (r *rig) enforce(profile policy.Profile, others ...policy.Profile) {
	profile.Name = policy.DefaultName
	profiles := append([]policy.Profile{profile}, others...)
	for i, p := range profiles {
		if p.Roots == nil {
			p.Roots = []string{r.root}
		}
		profiles[i] = p.Inherit(policy.Profile{
			Timeout: units.Duration(30 * time.Second), MaxTimeout: units.Duration(5 * time.Minute), Memory: 512 * units.MiB, Limits: policy.DefaultLimits(),
		})
	}
	var err error
	if r.policy, _, err = policy.Compile(profiles, must(roots.NewGuard(roots.Config{}, []string{r.home}, "")), r.config.Egress); err != nil {
		r.Fatal(err)
	}
}

func (r *rig) saw(what string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.traffic = append(r.traffic, what)
}

// LookupNetIP makes every name public, but those under .corp.
func (r *rig) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	r.saw("lookup " + host)
	if strings.HasSuffix(host, ".corp") {
		return []netip.Addr{netip.MustParseAddr("10.0.0.1")}, nil
	}
	return []netip.Addr{netip.MustParseAddr("93.184.216.34")}, nil
}

// DialContext leads every address to the loopback server.
func (r *rig) DialContext(ctx context.Context, _, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", r.site.String())
}

func (r *rig) Admit(context.Context, string, vmpool.Quota) (func(), error) {
	if r.queued != nil {
		r.queued()
	}
	return func() {}, r.admit
}

func (r *rig) Hold(context.Context, vmpool.Request) (call.Lease, error) { return lease{r}, nil }

// A lease is a box that lasts, though it remembers nothing.
type lease struct{ *rig }

func (l lease) Do(ctx context.Context, req vmpool.Request) (vmpool.Report, error) {
	report, err := l.Run(ctx, req)
	report.Alive = true
	return report, err
}
func (lease) Ended() <-chan struct{} { return nil }
func (lease) Release()               {}

func (r *rig) Run(ctx context.Context, req vmpool.Request) (report vmpool.Report, err error) {
	r.mu.Lock()
	r.boxes++
	r.mu.Unlock()
	if req.Call.Job.Run != nil {
		report, err = r.code(req)
	}
	for i, job := range req.Call.Job.Extract {
		job.Size = req.Call.Sources[i].Size()
		report.Result.Documents = append(report.Result.Documents, extract.Document(ctx, job, localSource{req.Call.Sources[i]}))
	}
	if err == nil {
		report.Isolation = cmp.Or(report.Isolation, "qemu")
	}
	return report, err
}

type localSource struct{ wire.Source }

func (s localSource) SkipLines(from, n int64) (offset, skipped int64, err error) {
	rest, err := io.ReadAll(io.NewSectionReader(s, from, s.Size()-from))
	offset = from
	for line := range bytes.Lines(rest) {
		if skipped < n && bytes.HasSuffix(line, []byte("\n")) {
			offset, skipped = offset+int64(len(line)), skipped+1
		}
	}
	return offset, skipped, err
}

func (r *rig) prints(stdout, stderr string, report vmpool.Report) {
	r.code = func(req vmpool.Request) (vmpool.Report, error) {
		io.WriteString(req.Call.Stdout, stdout)
		io.WriteString(req.Call.Stderr, stderr)
		return report, nil
	}
}

func (r *rig) serves(pattern, text string) {
	r.web.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, text) })
}

func (r *rig) write(name, text string) string {
	path := filepath.Join(r.root, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		r.Fatal(err)
	}
	return path
}

func request(tool string, arguments with) Request {
	return Request{
		Caller: auth.Caller{Issuer: "ours", Subject: "alice", TokenID: "t1", Scopes: policy.Tools()},
		Tool:   tool, Arguments: encode(arguments), CanAsk: true,
	}
}

// want makes a call, which must end with the outcome and say each of the texts.
func (r *rig) want(req Request, outcome Outcome, texts ...string) Result {
	r.Helper()
	result := r.Call(r.Context(), req)
	if result.Question != nil || result.Meta.Outcome != outcome {
		r.Fatalf("%s %s: want %s, got %q with the question %v:\n%.2000s", req.Tool, req.Arguments, outcome, result.Meta.Outcome, result.Question, result.Text)
	}
	for _, text := range texts {
		if !strings.Contains(result.Text, text) {
			r.Errorf("%s %s: %q is not in:\n%.2000s", req.Tool, req.Arguments, text, result.Text)
		}
	}
	return result
}

func (r *rig) auditText() string {
	var all []byte
	for _, file := range must(filepath.Glob(filepath.Join(r.home, "audit", "*.jsonl"))) {
		all = append(all, must(os.ReadFile(file))...)
	}
	return string(all)
}

// record returns the one line with an outcome for a result.
func (r *rig) record(result Result) (found audit.Record) {
	r.Helper()
	n := 0
	for line := range strings.Lines(r.auditText()) {
		var record audit.Record
		if json.Unmarshal([]byte(line), &record) == nil && record.CallID == result.Meta.CallID && record.Outcome != "" {
			found, n = record, n+1
		}
	}
	if n != 1 || found.Outcome != string(result.Meta.Outcome) {
		r.Fatalf("call %s (%s) has %d records, the last %+v", result.Meta.CallID, result.Meta.Outcome, n, found)
	}
	return found
}

// fenced returns what is in a result's first fence, with its last line end.
func fenced(result Result) string {
	_, rest, _ := strings.Cut(result.Text, "\n```\n")
	content, _, _ := strings.Cut(rest, "```")
	return content
}

func numbered(from, to int) string {
	var text strings.Builder
	for i := from; i <= to; i++ {
		fmt.Fprintf(&text, "línea %d\n", i)
	}
	return text.String()
}
