package telemetry

import (
	"net/http"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"cofferdam/internal/host/audit"
)

// otherTool is the label of every name that is not known to be a tool's.
const otherTool = "other"

type metrics struct {
	calls, denials, limits, alerts, refusals, destinations, leases, deliveries *prometheus.CounterVec
	duration, phases                                                           *prometheus.HistogramVec
	auditFailures                                                              prometheus.Counter

	// registered is built at the first scrape, since most servers have none.
	registered func() http.Handler

	mu    sync.Mutex
	tools []string
}

func newMetrics(version string, tools []string, pool func() PoolState) *metrics {
	var all []prometheus.Collector
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		c := prometheus.NewCounterVec(prometheus.CounterOpts{Name: "cofferdam_" + name, Help: help}, labels)
		all = append(all, c)
		return c
	}
	histogram := func(name, help, label string, buckets ...float64) *prometheus.HistogramVec {
		h := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: "cofferdam_" + name, Help: help, Buckets: buckets}, []string{label})
		all = append(all, h)
		return h
	}
	m := &metrics{
		calls:         counter("calls_total", "Calls that have ended.", "tool", "outcome"),
		denials:       counter("denials_total", "Calls that policy denied.", "tool"),
		limits:        counter("limit_hits_total", "Calls that ran into a limit.", "limit"),
		alerts:        counter("alerts_total", "Alerts raised by calls.", "kind"),
		refusals:      counter("refused_requests_total", "Requests turned away before they became calls.", "kind"),
		destinations:  counter("egress_requests_total", "Outbound requests, by what policy decided.", "decision"),
		leases:        counter("leases_total", "Boxes used, by whether they were waiting in the pool.", "start"),
		deliveries:    counter("webhook_deliveries_total", "Alerts for the webhook, by what became of them.", "result"),
		auditFailures: counter("audit_failures_total", "Calls refused because the audit log could not be written.").WithLabelValues(),
		duration: histogram("call_duration_seconds", "Time from a call's arrival to its result.", "tool",
			.0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300),
		phases: histogram("call_phase_seconds", "Time that calls spent in each phase.", "phase",
			.0001, .0005, .001, .005, .025, .1, .5, 2.5, 10, 60),
		tools: slices.Clone(tools),
	}
	m.registered = sync.OnceValue(func() http.Handler {
		m.startAtZero()
		build := prometheus.NewGauge(prometheus.GaugeOpts{
			Name: "cofferdam_build_info", Help: "The running version; always 1.", ConstLabels: prometheus.Labels{"version": version},
		})
		build.Set(1)
		registry := prometheus.NewRegistry()
		registry.MustRegister(append(all, build)...)
		registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		if pool != nil {
			registry.MustRegister(poolCollector(pool))
		}
		return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	})
	return m
}

// startAtZero makes the series that alert rules watch. Prometheus sees no
// increase in a series that first appears at 1.
func (m *metrics) startAtZero() {
	touch := func(c *prometheus.CounterVec, values ...string) {
		for _, value := range values {
			c.WithLabelValues(value)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, tool := range append(slices.Clone(m.tools), otherTool) {
		touch(m.denials, tool)
		for _, outcome := range []string{"ok", "failed", "invalid", denied, "limit", "busy", "error"} {
			m.calls.WithLabelValues(tool, outcome)
		}
	}
	touch(m.limits, "time", "cpu", "memory", "processes", "disk", "files", "output", "download")
	touch(m.alerts, alertKinds()...)
	touch(m.refusals, "origin", "host", "missing", "malformed", "signature", "expired", "revoked", "scope", "busy")
	touch(m.destinations, string(audit.Allowed), string(audit.Denied))
	touch(m.leases, "warm", "cold")
	touch(m.deliveries, delivered, failed, dropped)
}

func (m *metrics) handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { m.registered().ServeHTTP(w, r) })
}

// observe returns the tool's name as far as it can be trusted.
func (m *metrics) observe(r audit.Record) (tool string) {
	tool = m.toolLabel(r)
	m.calls.WithLabelValues(tool, r.Outcome).Inc()
	m.duration.WithLabelValues(tool).Observe(r.DurationMS / 1e3)
	for phase, micros := range r.TimingUS {
		m.phases.WithLabelValues(phase).Observe(float64(micros) / 1e6)
	}
	if r.Outcome == denied {
		m.denials.WithLabelValues(tool).Inc()
	}
	if r.Limit != "" {
		m.limits.WithLabelValues(r.Limit).Inc()
	}
	if r.Warm {
		m.leases.WithLabelValues("warm").Inc()
	} else if r.Isolation != "" {
		m.leases.WithLabelValues("cold").Inc()
	}
	for _, alert := range r.Alerts {
		m.alerts.WithLabelValues(alert.Kind).Inc()
	}
	for _, d := range r.Destinations {
		m.destinations.WithLabelValues(string(d.Decision)).Add(float64(max(1, d.Count)))
	}
	return tool
}

// toolLabel keeps callers from making series by inventing names: a hosted tool's
// name counts once a call to it has got as far as only a real tool's can.
func (m *metrics) toolLabel(r audit.Record) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !slices.Contains(m.tools, r.Tool) {
		if r.Outcome != "ok" && r.Isolation == "" {
			return otherTool
		}
		m.tools = append(m.tools, r.Tool)
	}
	return r.Tool
}

type poolCollector func() PoolState

func (p poolCollector) Describe(descs chan<- *prometheus.Desc) {
	prometheus.DescribeByCollect(p, descs)
}

func (p poolCollector) Collect(samples chan<- prometheus.Metric) {
	state, ready := p(), 0
	if state.Ready {
		ready = 1
	}
	gauge := func(name, help string, value int) {
		desc := prometheus.NewDesc("cofferdam_pool_"+name, help, nil, nil)
		samples <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value))
	}
	gauge("ready", "1 if the pool can serve calls.", ready)
	gauge("warm", "Boxes waiting for a call.", state.Warm)
	gauge("running", "Boxes serving a call.", state.Running)
	gauge("queued", "Calls waiting for a box.", state.Queued)
	failures := prometheus.NewDesc("cofferdam_pool_boot_failures_total", "Boxes that failed before any call had them.", nil, nil)
	samples <- prometheus.MustNewConstMetric(failures, prometheus.CounterValue, float64(state.BootFailures))
}
