package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// An exporter logs its own failures, which the SDK would print around the logger.
type exporter struct {
	sdktrace.SpanExporter
	log *slog.Logger
}

func (e *exporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	if err := e.SpanExporter.ExportSpans(ctx, spans); err != nil {
		e.log.Warn("could not send traces", "spans", len(spans), "error", err)
	}
	return nil
}

// otlpSetting prefers the variable for traces to the one for all signals.
func otlpSetting(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}

// newExporter returns nil unless the standard variables ask for traces. The
// library reads them, but would go on with its defaults past one that is wrong.
func newExporter(log *slog.Logger) (*exporter, error) {
	chosen, endpoint := os.Getenv("OTEL_TRACES_EXPORTER"), otlpSetting("ENDPOINT")
	switch {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), chosen == "none", chosen == "" && endpoint == "":
		return nil, nil
	case chosen != "" && !slices.Contains(strings.Split(chosen, ","), "otlp"):
		return nil, fmt.Errorf("OTEL_TRACES_EXPORTER is %q; set it to otlp", chosen)
	case otlpSetting("PROTOCOL") == "grpc":
		return nil, errors.New("gRPC is not supported; set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, and the endpoint to the collector's HTTP port")
	case endpoint != "" && !isHTTP(endpoint):
		return nil, errors.New("the OTLP endpoint is not a URL; it must begin with https:// or http://")
	}
	for _, name := range []string{"CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"} {
		if path := otlpSetting(name); path != "" {
			if text, err := os.ReadFile(path); err != nil || !strings.Contains(string(text), "-----BEGIN") {
				return nil, fmt.Errorf("the OTLP %s, %s, is not a PEM file that can be read", name, path)
			}
		}
	}
	options := []otlptracehttp.Option{otlptracehttp.WithProxy(proxyUnlessRedirected)}
	if endpoint == "" {
		options = append(options, otlptracehttp.WithInsecure()) // the standard's default is http://localhost:4318
	}
	official, err := otlptracehttp.New(context.Background(), options...)
	if err != nil {
		return nil, err
	}
	return &exporter{official, log}, nil
}

// proxyUnlessRedirected is the library's only hook that sees each request. A
// redirect would carry the operator's headers elsewhere.
func proxyUnlessRedirected(r *http.Request) (*url.URL, error) {
	if r.Response != nil {
		return nil, errors.New("the collector redirects, which is not followed")
	}
	return http.ProxyFromEnvironment(r)
}
