package telemetry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/neutralize"
)

// Alerts is the [alerts] section.
type Alerts struct {
	// Webhook gets each alert as JSON in a POST. It may hold a secret, so it is never logged.
	Webhook string            `toml:"webhook" help:"The URL that gets each alert, as JSON in a POST."`
	Headers map[string]string `toml:"headers" help:"Added to each POST."`
	Kinds   []string          `toml:"kinds" help:"The only kinds of alert to send. The default is all."`
}

// Validate refuses a section that is half set.
func (a Alerts) Validate() error {
	if a.Webhook == "" {
		if len(a.Headers) > 0 || len(a.Kinds) > 0 {
			return errors.New("[alerts] has no webhook; add one, or remove the section")
		}
		return nil
	}
	if !isHTTP(a.Webhook) {
		return errors.New("the webhook in [alerts] is not a URL; it must begin with https:// or http://")
	}
	known := append(alertKinds(), auditAlert)
	for _, kind := range a.Kinds {
		if !slices.Contains(known, kind) {
			return fmt.Errorf("%q in [alerts] is not a kind of alert; use %s", kind, strings.Join(known, ", "))
		}
	}
	return nil
}

// auditAlert is the one kind that no record can hold.
const auditAlert = "audit"

func alertKinds() []string {
	return []string{audit.AlertLimit, audit.AlertInjection, audit.AlertDNS, audit.AlertEgress, audit.AlertSecret, audit.AlertApproval, audit.AlertPin}
}

// A notice is what the webhook is sent.
type notice struct {
	V       int       `json:"v"`
	Time    time.Time `json:"time"`
	Kind    string    `json:"kind"`
	Detail  string    `json:"detail"`
	CallID  string    `json:"call_id,omitempty"`
	Subject string    `json:"subject,omitempty"`
	Tool    string    `json:"tool,omitempty"`
	// Text is the field that chat services show.
	Text string `json:"text"`
}

const maxNoticeText = 500

func newNotice(call audit.Call, tool string, alert audit.Alert) notice {
	// Chat services fetch the URLs in a message, and Slack reads <…> even in a code span.
	inert := func(text string) string {
		return strings.ReplaceAll(neutralize.Line(text, neutralize.Defang, maxNoticeText), "<", `\x3c`)
	}
	text := "Cofferdam " + alert.Kind + " alert: " + inert(alert.Detail)
	if call.CallID != "" {
		text += fmt.Sprintf(" (%s by %s, call %s)", tool, inert(call.Subject), call.CallID)
	}
	return notice{1, time.Now().UTC(), alert.Kind, neutralize.Printable(alert.Detail), call.CallID, call.Subject, tool, text}
}

const (
	// maxWaiting bounds what a dead receiver costs; further alerts are dropped and counted.
	maxWaiting    = 256
	retryPause    = time.Second
	postTimeout   = 10 * time.Second
	closePatience = 3 * time.Second

	delivered = "delivered"
	failed    = "failed"
	dropped   = "dropped"
)

type webhook struct {
	Alerts
	log     *slog.Logger
	results *prometheus.CounterVec
	pause   time.Duration
	client  *http.Client

	waiting chan notice
	drain   context.CancelFunc
	abort   context.CancelFunc
	done    chan struct{}
}

func startWebhook(alerts Alerts, log *slog.Logger, results *prometheus.CounterVec, pause time.Duration) *webhook {
	w := &webhook{
		Alerts: alerts, log: log, results: results, pause: pause, client: newClient(),
		waiting: make(chan notice, maxWaiting), done: make(chan struct{}),
	}
	sending, abort := context.WithCancel(context.Background())
	accepting, drain := context.WithCancel(sending)
	w.abort, w.drain = abort, drain
	go func() {
		defer close(w.done)
		for accepting.Err() == nil || sending.Err() == nil && len(w.waiting) > 0 {
			select {
			case n := <-w.waiting:
				w.deliver(sending, n)
			case <-accepting.Done():
			}
		}
	}()
	return w
}

// offer never waits.
func (w *webhook) offer(n notice) {
	if len(w.Kinds) > 0 && !slices.Contains(w.Kinds, n.Kind) {
		return
	}
	select {
	case w.waiting <- n:
	default:
		w.results.WithLabelValues(dropped).Inc()
	}
}

func (w *webhook) deliver(ctx context.Context, n notice) {
	body, err := json.Marshal(n)
	if err == nil {
		err = post(ctx, w.client, message{w.Webhook, "application/json", w.Headers, body}, w.pause)
	}
	if err != nil {
		w.results.WithLabelValues(failed).Inc()
		w.log.Warn("the alert webhook failed", "error", err, "kind", n.Kind, "call_id", n.CallID)
		return
	}
	w.results.WithLabelValues(delivered).Inc()
}

func (w *webhook) close(ctx context.Context) error {
	defer w.client.CloseIdleConnections()
	defer w.abort()
	defer context.AfterFunc(ctx, w.abort)()
	w.drain()
	<-w.done
	if n := len(w.waiting); n > 0 {
		return fmt.Errorf("%d alerts did not reach the webhook; they are in the audit log", n)
	}
	return nil
}
