package telemetry

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// An exporter sends spans as OTLP over HTTP. It stands in for otlptracehttp,
// which links gRPC and html/template, so that every server would carry and
// initialize them whether it traces or not.
type exporter struct {
	endpoint string
	headers  map[string]string
	client   *http.Client
	log      *slog.Logger
}

// otlpSetting prefers the variable for traces to the one for all signals.
func otlpSetting(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}

// newExporter returns nil unless the standard variables ask for traces.
func newExporter(log *slog.Logger) (*exporter, error) {
	chosen := os.Getenv("OTEL_TRACES_EXPORTER")
	switch {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), chosen == "none", chosen == "" && otlpSetting("ENDPOINT") == "":
		return nil, nil
	case chosen != "" && !slices.Contains(strings.Split(chosen, ","), "otlp"):
		return nil, fmt.Errorf("OTEL_TRACES_EXPORTER is %q; set it to otlp", chosen)
	case otlpSetting("PROTOCOL") == "grpc":
		return nil, errors.New("gRPC is not supported; set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, and the endpoint to the collector's HTTP port")
	}
	base := cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT"), "http://localhost:4318")
	e := &exporter{
		endpoint: cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), strings.TrimSuffix(base, "/")+"/v1/traces"),
		headers:  map[string]string{},
		log:      log,
	}
	if !isHTTP(e.endpoint) {
		return nil, errors.New("the OTLP endpoint is not a URL; it must begin with https:// or http://")
	}
	for pair := range strings.FieldsFuncSeq(otlpSetting("HEADERS"), func(r rune) bool { return r == ',' }) {
		name, encoded, found := strings.Cut(pair, "=")
		value, err := url.PathUnescape(encoded)
		if !found || err != nil {
			return nil, errors.New("the OTLP headers cannot be read; write them as name=value,name=value")
		}
		e.headers[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	timeout := postTimeout
	if millis, err := strconv.Atoi(otlpSetting("TIMEOUT")); err == nil && millis > 0 {
		timeout = time.Duration(millis) * time.Millisecond
	}
	tlsConfig, err := otlpTLS()
	if err != nil {
		return nil, err
	}
	e.client = newClient(timeout, tlsConfig)
	return e, nil
}

func otlpTLS() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if path := otlpSetting("CERTIFICATE"); path != "" {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("%s holds no PEM certificate", path)
		}
	}
	if path := otlpSetting("CLIENT_CERTIFICATE"); path != "" {
		pair, err := tls.LoadX509KeyPair(path, otlpSetting("CLIENT_KEY"))
		if err != nil {
			return nil, fmt.Errorf("the OTLP client certificate: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// ExportSpans logs its own failures, which the SDK would print around the logger.
func (e *exporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	if len(spans) == 0 {
		return nil
	}
	scope := &tracepb.ScopeSpans{Scope: &commonpb.InstrumentationScope{Name: scopeName}}
	for _, span := range spans {
		scope.Spans = append(scope.Spans, encodeSpan(span))
	}
	// TracesData is the export request's twin on the wire, without its gRPC service.
	body, err := proto.Marshal(&tracepb.TracesData{ResourceSpans: []*tracepb.ResourceSpans{{
		Resource:   &resourcepb.Resource{Attributes: encodeAttributes(spans[0].Resource().Attributes())},
		ScopeSpans: []*tracepb.ScopeSpans{scope},
	}}})
	if err == nil {
		err = post(ctx, e.client, message{e.endpoint, "application/x-protobuf", e.headers, body}, retryPause)
	}
	if err != nil {
		e.log.Warn("could not send traces", "spans", len(spans), "error", err)
	}
	return nil
}

func (e *exporter) Shutdown(context.Context) error {
	e.client.CloseIdleConnections()
	return nil
}

func encodeSpan(span sdktrace.ReadOnlySpan) *tracepb.Span {
	traceID, spanID := span.SpanContext().TraceID(), span.SpanContext().SpanID()
	encoded := &tracepb.Span{
		TraceId:           traceID[:],
		SpanId:            spanID[:],
		Name:              span.Name(),
		Kind:              tracepb.Span_SpanKind(span.SpanKind()),
		StartTimeUnixNano: uint64(span.StartTime().UnixNano()),
		EndTimeUnixNano:   uint64(span.EndTime().UnixNano()),
		Attributes:        encodeAttributes(span.Attributes()),
	}
	if parent := span.Parent().SpanID(); parent.IsValid() {
		encoded.ParentSpanId = parent[:]
	}
	if span.Status().Code == codes.Error {
		encoded.Status = &tracepb.Status{Code: tracepb.Status_STATUS_CODE_ERROR, Message: span.Status().Description}
	}
	for _, event := range span.Events() {
		encoded.Events = append(encoded.Events, &tracepb.Span_Event{
			Name: event.Name, TimeUnixNano: uint64(event.Time.UnixNano()), Attributes: encodeAttributes(event.Attributes),
		})
	}
	return encoded
}

func encodeAttributes(attributes []attribute.KeyValue) (encoded []*commonpb.KeyValue) {
	for _, a := range attributes {
		value := &commonpb.AnyValue{}
		switch v := a.Value.AsInterface().(type) {
		case bool:
			value.Value = &commonpb.AnyValue_BoolValue{BoolValue: v}
		case int64:
			value.Value = &commonpb.AnyValue_IntValue{IntValue: v}
		default:
			value.Value = &commonpb.AnyValue_StringValue{StringValue: strings.ToValidUTF8(fmt.Sprint(v), "\ufffd")}
		}
		encoded = append(encoded, &commonpb.KeyValue{Key: string(a.Key), Value: value})
	}
	return encoded
}
