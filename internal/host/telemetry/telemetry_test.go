package telemetry

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"go.uber.org/goleak"
	"google.golang.org/protobuf/proto"

	"cofferdam/internal/host/audit"
)

func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			_ = os.Unsetenv(name)
		}
	}
	goleak.VerifyTestMain(m)
}

// start's log may be read once the Signals are closed.
func start(t *testing.T, config Config) (*Signals, *bytes.Buffer) {
	t.Helper()
	var log bytes.Buffer
	config.Log = NewLogger(&log, slog.LevelInfo)
	s, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close(context.Background()) })
	return s, &log
}

func limited() audit.Record {
	return audit.Record{
		Call:    audit.Call{CallID: "c1", Subject: "alice", Tool: "run_code", Arguments: json.RawMessage(`{"code":"private"}`)},
		Outcome: "limit", Limit: "memory", Isolation: "qemu", Warm: true, DurationMS: 20,
		TimingUS:     map[string]int64{"lease": 1000, "guest": 15000},
		Destinations: []audit.Destination{{Decision: audit.Denied, Count: 3}},
		Alerts:       []audit.Alert{{Kind: audit.AlertLimit, Detail: "hunter2 <!channel> http://e.example"}},
	}
}

func wantMetrics(t *testing.T, s *Signals, samples ...string) string {
	t.Helper()
	w := httptest.NewRecorder()
	s.Metrics().ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	for _, sample := range samples {
		if !strings.Contains(w.Body.String(), "\ncofferdam_"+sample+"\n") {
			t.Errorf("no sample %s", sample)
		}
	}
	return w.Body.String()
}

// A receiver keeps what it is sent, and answers with each status in turn, then 200.
type receiver struct {
	*httptest.Server
	mu       sync.Mutex
	requests []*http.Request
	bodies   [][]byte
}

func receive(t *testing.T, statuses ...int) *receiver {
	r := new(receiver)
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		r.mu.Lock()
		defer r.mu.Unlock()
		if n := len(r.bodies); n < len(statuses) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(statuses[n])
		}
		r.requests, r.bodies = append(r.requests, request), append(r.bodies, body)
	}))
	t.Cleanup(r.Close)
	return r
}

// finish closes both ends, after which the receiver may be read.
func (r *receiver) finish(t *testing.T, s *Signals) {
	t.Helper()
	if err := s.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
	r.Close()
}

func TestMetrics(t *testing.T) {
	s, _ := start(t, Config{
		Version: "1.2", Tools: []string{"run_code", "read_file", "apply_changes"},
		Pool: func() PoolState { return PoolState{Ready: true, Warm: 2, Queued: 5, BootFailures: 3} },
	})
	s.Observe(audit.Record{Call: audit.Call{Tool: "apply_changes"}, Outcome: "denied"})
	s.Observe(limited())
	s.Observe(audit.Record{Call: audit.Call{Tool: "directory_tree"}, Outcome: "ok"})
	s.Observe(audit.Record{Call: audit.Call{Tool: "directory_tree"}, Outcome: "denied"})
	for i := range 50 {
		s.Observe(audit.Record{Call: audit.Call{Tool: fmt.Sprint("invented\xff", i)}, Outcome: "invalid"})
	}
	s.Refused(audit.Refusal{Kind: "origin"})
	s.AuditFailed(errors.New("disk full"))
	text := wantMetrics(t, s,
		`calls_total{outcome="limit",tool="run_code"} 1`, `calls_total{outcome="error",tool="read_file"} 0`, `calls_total{outcome="invalid",tool="other"} 50`,
		`denials_total{tool="directory_tree"} 1`, `limit_hits_total{limit="memory"} 1`, `alerts_total{kind="limit"} 1`, `leases_total{start="warm"} 1`,
		`call_duration_seconds_sum{tool="run_code"} 0.02`, `call_phase_seconds_sum{phase="guest"} 0.015`, `egress_requests_total{decision="denied"} 3`,
		`denials_total{tool="apply_changes"} 1`, `denials_total{tool="other"} 0`,
		`refused_requests_total{kind="origin"} 1`, `audit_failures_total 1`, `pool_ready 1`, `pool_warm 2`, `pool_queued 5`, `pool_boot_failures_total 3`, `build_info{version="1.2"} 1`)

	for _, page := range []string{"alerts.yml", "audit.md"} {
		documented, err := os.ReadFile("../../../docs/" + page)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range regexp.MustCompile(`cofferdam_[a-z_]+`).FindAllString(string(documented), -1) {
			if !strings.Contains(text, name+" ") && !strings.Contains(text, name+"{") {
				t.Errorf("%s names %s, which is not served", page, name)
			}
		}
	}
}

func TestTheWebhookGetsAlertsScrubbedAndInert(t *testing.T) {
	hook := receive(t, http.StatusServiceUnavailable)
	s, log := start(t, Config{
		Alerts: Alerts{Webhook: hook.URL, Headers: map[string]string{"Authorization": "Bearer x"}, Kinds: []string{audit.AlertLimit}},
		Scrub:  func(text string) string { return strings.ReplaceAll(text, "hunter2", "[secret]") },
	})
	s.webhook.pause = 0
	r := limited()
	r.Alerts = append(r.Alerts, audit.Alert{Kind: audit.AlertDNS})
	s.Observe(r)
	hook.finish(t, s)

	var n notice
	if len(hook.bodies) != 2 || json.Unmarshal(hook.bodies[1], &n) != nil || hook.requests[1].Header.Get("Authorization") != "Bearer x" {
		t.Fatalf("got %q", hook.bodies)
	}
	if want := "Cofferdam limit alert: `[secret] \\x3c!channel> hxxp[:]//e[.]example` (run_code by `alice`, call c1)"; n.Text != want || n.CallID != "c1" {
		t.Errorf("got %+v", n)
	}
	if all := log.String() + n.Detail; strings.Contains(all, "hunter2") || strings.Count(all, `"msg":"alert"`) != 2 {
		t.Errorf("logged %s", all)
	}
	wantMetrics(t, s, `webhook_deliveries_total{result="delivered"} 1`)
}

func TestTheWebhookFollowsNoRedirect(t *testing.T) {
	hook := receive(t, http.StatusTemporaryRedirect)
	s, _ := start(t, Config{Alerts: Alerts{Webhook: hook.URL}})
	s.Observe(limited())
	if hook.finish(t, s); len(hook.requests) != 1 {
		t.Errorf("%d requests", len(hook.requests))
	}
	wantMetrics(t, s, `webhook_deliveries_total{result="failed"} 1`)
}

func TestAHungWebhookHoldsUpNothing(t *testing.T) {
	arrived, release := make(chan struct{}, 1), make(chan struct{})
	hook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		arrived <- struct{}{}
		<-release
	}))
	defer hook.Close()
	defer close(release)
	s, log := start(t, Config{Alerts: Alerts{Webhook: hook.URL + "/secret-path"}})
	s.Observe(limited())
	<-arrived
	for range maxWaiting + 10 {
		s.Observe(limited())
	}
	wantMetrics(t, s, `webhook_deliveries_total{result="dropped"} 10`)

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if err := s.Close(ended); err == nil || !strings.Contains(log.String(), "webhook failed") || strings.Contains(log.String(), "secret-path") {
		t.Errorf("Close gave %v; the log lacks the failure or holds the URL", err)
	}
}

func TestAHalfSetAlertsSectionIsRefused(t *testing.T) {
	for _, alerts := range []Alerts{{Kinds: []string{"dns"}}, {Webhook: "hooks.example/x"}, {Webhook: "https://hooks.example", Kinds: []string{"dsn"}}} {
		if _, err := New(Config{Alerts: alerts}); err == nil {
			t.Errorf("%+v was accepted", alerts)
		}
	}
}

func TestTraces(t *testing.T) {
	collector := receive(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL+"/")
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=a%20b, other=c")
	t.Setenv("OTEL_SERVICE_NAME", "named-by-variable")
	s, _ := start(t, Config{})
	const traceID = "4bf92f3577b34da6a3ce929d0e0e4736"
	r := limited()
	r.TraceParent = "00-" + traceID + "-00f067aa0ba902b7-01"
	s.Observe(r)
	collector.finish(t, s)

	var sent tracepb.TracesData
	if err := proto.Unmarshal(bytes.Join(collector.bodies, nil), &sent); err != nil || len(collector.bodies) != 1 {
		t.Fatalf("%d requests: %v", len(collector.bodies), err)
	}
	if request := collector.requests[0]; request.URL.Path != "/v1/traces" || request.Header.Get("X-Key") != "a b" {
		t.Errorf("sent to %s with %v", request.URL, request.Header)
	}
	spans := sent.GetResourceSpans()[0].GetScopeSpans()[0].GetSpans()
	if len(spans) != 3 {
		t.Fatalf("got %v", spans)
	}
	guest, call := spans[1], spans[2]
	if call.GetName() != "tools/call run_code" || call.GetKind() != tracepb.Span_SPAN_KIND_SERVER || hex.EncodeToString(call.GetTraceId()) != traceID ||
		call.GetStatus().GetCode() != tracepb.Status_STATUS_CODE_ERROR || call.GetEndTimeUnixNano()-call.GetStartTimeUnixNano() != 20e6 {
		t.Errorf("the call is %v", call)
	}
	if guest.GetName() != "guest" || !bytes.Equal(guest.GetParentSpanId(), call.GetSpanId()) {
		t.Errorf("the phase is %v", guest)
	}
	for text, want := range map[string]bool{"named-by-variable": true, "c1": true, "private": false, "hunter2": false} {
		if bytes.Contains(collector.bodies[0], []byte(text)) != want {
			t.Errorf("sending %q should be %v", text, want)
		}
	}
}

func TestTracesFollowNoRedirect(t *testing.T) {
	collector := receive(t, http.StatusTemporaryRedirect)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	s, log := start(t, Config{})
	s.Observe(limited())
	collector.finish(t, s)
	if len(collector.requests) != 1 || !strings.Contains(log.String(), "redirects") {
		t.Errorf("%d requests, and the log %s", len(collector.requests), log)
	}
}

func TestTracesAreOffUnlessAskedForInAWayThatWorks(t *testing.T) {
	const endpoint = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://127.0.0.1:9 "
	for variables, want := range map[string]string{
		"":                                     "off",
		endpoint:                               "on",
		"OTEL_TRACES_EXPORTER=otlp":            "on",
		endpoint + "OTEL_SDK_DISABLED=true":    "off",
		endpoint + "OTEL_TRACES_EXPORTER=none": "off",
		endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=grpc":     "warned",
		endpoint + "OTEL_EXPORTER_OTLP_CERTIFICATE=/none": "warned",
		"OTEL_EXPORTER_OTLP_ENDPOINT=collector:4318":      "warned",
	} {
		t.Run(variables, func(t *testing.T) {
			for variable := range strings.FieldsSeq(variables) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv(name, value)
			}
			if s, log := start(t, Config{}); (s.tracer != nil) != (want == "on") || (log.Len() > 0) != (want == "warned") {
				t.Errorf("want %s; tracer %v, log %q", want, s.tracer, log)
			}
		})
	}
}

func TestLoggedTextCannotForgeALineOrDriveTheTerminal(t *testing.T) {
	const hostile = "a\nb\x1b[2J\u009b\u202e"
	for _, terminal := range []bool{true, false} {
		var out strings.Builder
		slog.New(newHandler(&out, slog.LevelInfo, terminal)).With("with", hostile).
			Info(hostile, "text", hostile, "error", errors.New(hostile), "list", []string{hostile}, "number", 7)
		line := strings.TrimSuffix(out.String(), "\n")
		if strings.ContainsAny(line, "\n\u009b\u202e") || strings.Contains(line, "\x1b[2J") || json.Valid([]byte(line)) == terminal {
			t.Errorf("terminal %v: %q", terminal, line)
		}
	}
}

func TestLoggedDurationsHaveAUnit(t *testing.T) {
	var out strings.Builder
	NewLogger(&out, slog.LevelInfo).Info("failed", "retry_in", 100*time.Millisecond)
	if !strings.Contains(out.String(), `"retry_in":"100ms"`) {
		t.Errorf("got %s", out.String())
	}
}

func TestAFloodOfDenialsIsCountedButNotAllLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logged strings.Builder
		s, err := New(Config{Log: slog.New(slog.NewTextHandler(&logged, nil))})
		if err != nil {
			t.Fatal(err)
		}
		for range logBurst + 50 {
			s.Observe(audit.Record{Outcome: denied})
		}
		time.Sleep(time.Second)
		s.Observe(audit.Record{Outcome: denied})
		if n := strings.Count(logged.String(), "\n"); n != logBurst+1 || !strings.HasSuffix(logged.String(), "earlier_lines_left_out=50\n") {
			t.Errorf("%d lines, and the count of the rest is not on the last", n)
		}
	})
}
