// Package telemetry tells operators what the server is doing: logs, Prometheus
// metrics, OpenTelemetry traces and an alert webhook. It trusts its settings and
// the standard OTEL_ variables. It does not trust the text in a record, which
// never becomes a metric's label, nor those it sends to, who can never slow a call.
package telemetry

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync/atomic"

	"golang.org/x/time/rate"

	"cofferdam/internal/host/audit"
)

// Config is what Signals needs. Every field is optional.
type Config struct {
	Alerts  Alerts
	Version string
	Log     *slog.Logger
	// Tools names the server's own tools.
	Tools []string
	// Pool is asked at each scrape.
	Pool func() PoolState
	// Scrub takes the values of secrets out of an alert's text.
	Scrub func(string) string
}

// PoolState is the pool at one moment.
type PoolState struct {
	Ready                 bool
	Warm, Running, Queued int
	BootFailures          int64
}

// Signals turns what happened into metrics, traces and alerts. It is safe for
// concurrent use, and only Close waits on the network.
type Signals struct {
	log     *slog.Logger
	scrub   func(string) string
	metrics *metrics
	// chatter bounds the lines that callers can cause, and unlogged counts the rest.
	chatter  *rate.Limiter
	unlogged atomic.Int64
	// tracer and webhook are nil unless configured.
	tracer  *tracer
	webhook *webhook
}

// New starts nothing that was not asked for.
func New(config Config) (*Signals, error) {
	if err := config.Alerts.Validate(); err != nil {
		return nil, err
	}
	s := &Signals{log: cmp.Or(config.Log, slog.New(slog.DiscardHandler)), scrub: config.Scrub}
	if s.scrub == nil {
		s.scrub = func(text string) string { return text }
	}
	s.chatter = rate.NewLimiter(logsPerSecond, logBurst)
	s.metrics = newMetrics(config.Version, config.Tools, config.Pool)
	var err error
	if s.tracer, err = newTracer(config.Version, s.log); err != nil {
		// The variables may have been meant for another program, so they cannot stop this one.
		s.log.Warn("traces are off", "reason", err)
	}
	if config.Alerts.Webhook != "" {
		s.webhook = startWebhook(config.Alerts, s.log, s.metrics.deliveries, retryPause)
	}
	return s, nil
}

// Observe takes note of a call that has just ended.
func (s *Signals) Observe(r audit.Record) {
	tool := s.metrics.observe(r)
	if s.tracer != nil {
		s.tracer.record(tool, r)
	}
	if r.Outcome == denied {
		s.logBounded(slog.LevelInfo, "call denied", "call_id", r.CallID, "subject", r.Subject, "tool", tool, "rule", s.scrub(r.Rule))
	} else {
		s.log.Debug("call", "call_id", r.CallID, "subject", r.Subject, "tool", tool, "outcome", r.Outcome, "ms", r.DurationMS)
	}
	for _, alert := range r.Alerts {
		alert.Detail = s.scrub(alert.Detail)
		s.logBounded(slog.LevelWarn, "alert", "kind", alert.Kind, "detail", alert.Detail, "call_id", r.CallID, "subject", r.Subject, "tool", tool)
		if s.webhook != nil {
			s.webhook.offer(newNotice(r.Call, tool, alert))
		}
	}
}

const (
	denied = "denied"
	// Refused calls come at any rate, and the server's log is on a disk too.
	logBurst, logsPerSecond = 200, 5
)

// logBounded leaves out lines past a rate. The next one says how many.
func (s *Signals) logBounded(level slog.Level, message string, args ...any) {
	if !s.log.Enabled(context.Background(), level) {
		return
	}
	if !s.chatter.Allow() {
		s.unlogged.Add(1)
		return
	}
	if n := s.unlogged.Swap(0); n > 0 {
		args = append(args, "earlier_lines_left_out", n)
	}
	s.log.Log(context.Background(), level, message, args...)
}

// Refused counts a request that was turned away before it became a call.
func (s *Signals) Refused(r audit.Refusal) { s.metrics.refusals.WithLabelValues(r.Kind).Inc() }

// AuditFailed takes note of a call that was refused because the audit log could
// not be written, which that log cannot tell anyone.
func (s *Signals) AuditFailed(err error) {
	s.metrics.auditFailures.Inc()
	s.logBounded(slog.LevelError, "refused a call", "error", err)
	if s.webhook != nil {
		s.webhook.offer(newNotice(audit.Call{}, "", audit.Alert{Kind: auditAlert, Detail: err.Error()}))
	}
}

// Metrics serves the Prometheus metrics. It checks no token.
func (s *Signals) Metrics() http.Handler { return s.metrics.handler() }

// Close sends what is waiting, until ctx ends or for a few seconds at most.
func (s *Signals) Close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, closePatience)
	defer cancel()
	var err error
	if s.tracer != nil {
		err = s.tracer.provider.Shutdown(ctx)
	}
	if s.webhook != nil {
		err = errors.Join(err, s.webhook.close(ctx))
	}
	return err
}
