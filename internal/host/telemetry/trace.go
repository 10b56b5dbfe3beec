package telemetry

import (
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"cofferdam/internal/host/audit"
)

// A tracer makes a call's spans from its record, once it has ended. The pipeline
// thus carries no tracing code, and pays nothing when traces are off.
type tracer struct {
	provider *sdktrace.TracerProvider
	spans    trace.Tracer
}

// newTracer returns nil unless the standard variables ask for traces. The SDK
// reads those for sampling, batching and the resource itself.
func newTracer(version string, log *slog.Logger) (*tracer, error) {
	exporter, err := newExporter(log)
	if exporter == nil {
		return nil, err
	}
	service, err := resource.New(context.Background(),
		resource.WithAttributes(attribute.String("service.name", "cofferdam"), attribute.String("service.version", version)),
		resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, err
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service))
	return &tracer{provider, provider.Tracer(scopeName)}, nil
}

const scopeName = "cofferdam"

// record leaves out arguments, results and URLs, which are for the audit log alone.
func (t *tracer) record(tool string, r audit.Record) {
	end := time.Now()
	start := end.Add(-time.Duration(r.DurationMS * float64(time.Millisecond)))
	ctx := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": r.TraceParent})
	ctx, call := t.spans.Start(ctx, "tools/call "+tool, trace.WithSpanKind(trace.SpanKindServer), trace.WithTimestamp(start),
		trace.WithAttributes(
			attribute.String("mcp.method.name", "tools/call"),
			attribute.String("gen_ai.tool.name", tool),
			attribute.String("enduser.id", r.Subject),
			attribute.String("cofferdam.call_id", r.CallID),
			attribute.String("cofferdam.outcome", r.Outcome),
		))
	if r.Isolation != "" {
		call.SetAttributes(attribute.String("cofferdam.isolation", r.Isolation), attribute.Bool("cofferdam.warm", r.Warm))
	}
	if r.ExitCode != nil {
		call.SetAttributes(attribute.Int("process.exit.code", *r.ExitCode))
	}
	if r.Limit != "" {
		call.SetAttributes(attribute.String("cofferdam.limit", r.Limit))
	}
	if r.Outcome != "ok" {
		call.SetStatus(codes.Error, r.Outcome)
	}
	for _, alert := range r.Alerts {
		call.AddEvent("alert", trace.WithTimestamp(end), trace.WithAttributes(attribute.String("cofferdam.alert.kind", alert.Kind)))
	}

	// A record has each phase's length but not its start, so they are laid end to end.
	at := start
	for _, phase := range audit.Phases() {
		if micros := r.TimingUS[phase]; micros > 0 {
			_, span := t.spans.Start(ctx, phase, trace.WithTimestamp(at))
			at = at.Add(time.Duration(micros) * time.Microsecond)
			span.End(trace.WithTimestamp(at))
		}
	}
	call.End(trace.WithTimestamp(end))
}
