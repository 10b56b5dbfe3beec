package peers

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// A request that lasts past listAfter is listed in the shared state, for its
	// cancellation to find. Quick ones so cost the store nothing.
	listAfter, listTime = 200 * time.Millisecond, time.Minute
	// Seek looks this many times, listAfter apart.
	looks = 4
)

// The errors of a request that has not run anywhere.
var (
	ErrNotSent = errors.New("nothing was sent")
	ErrMoved   = errors.New("the request has had its one hop")
)

// forwardedKey marks the context of a request that came from another replica.
type forwardedKey struct{}

// Sent reports whether r came from another replica.
func Sent(r *http.Request) bool { return r.Context().Value(forwardedKey{}) != nil }

// clientURL is a header that only a replica is believed in.
const clientURL = "Cofferdam-Client-Url"

// WithClientURL has Forward tell the other replica where r's client reached the server.
func WithClientURL(r *http.Request, url string) *http.Request {
	r = r.Clone(r.Context())
	r.Header.Set(clientURL, url)
	return r
}

// ClientURL returns that for a request from another replica, and otherwise own.
func ClientURL(r *http.Request, own string) string {
	if told := r.Header.Get(clientURL); told != "" && Sent(r) {
		return told
	}
	return own
}

// Forward has another replica answer r, whose body has been read. That replica makes
// every check again, the token's included. The reply is passed on as it comes, since
// it may be a question that waits for an answer.
//
// status is 0 if nothing was written to w. After any error but ErrNotSent and
// ErrMoved the request may have run, and must not be repeated.
func (m *Mesh) Forward(w http.ResponseWriter, r *http.Request, replica string, body []byte) (status int, err error) {
	if Sent(r) {
		return 0, ErrMoved
	}
	header := http.Header{}
	for name, values := range r.Header {
		if strings.HasPrefix(name, "Mcp-") || slices.Contains([]string{"Authorization", "Content-Type", "Accept", "Traceparent", clientURL}, name) {
			header[name] = values
		}
	}
	resp, err := m.Post(r.Context(), replica, r.URL.Path, header, body)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	for _, name := range []string{"Content-Type", "Content-Length", "Retry-After", "WWW-Authenticate", "X-Accel-Buffering"} {
		if value := resp.Header.Get(name); value != "" {
			w.Header().Set(name, value)
		}
	}
	w.WriteHeader(resp.StatusCode)
	_, err = io.Copy(flushing{w}, resp.Body)
	return resp.StatusCode, err
}

// Post sends a body to a path on a replica, at most once.
func (m *Mesh) Post(ctx context.Context, id, path string, header http.Header, body []byte) (*http.Response, error) {
	var sent atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { sent.Store(true) }})
	// Connections are pooled by host, so the ID stands there, in a form that any ID has.
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+hex.EncodeToString([]byte(id))+path, bytes.NewReader(body))
	if err != nil {
		return nil, errors.Join(ErrNotSent, err)
	}
	req.Host, req.Header = "localhost", header
	resp, err := m.transport.RoundTrip(req)
	if err != nil && !sent.Load() {
		err = fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	return resp, err
}

type flushing struct{ http.ResponseWriter }

func (w flushing) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p)
	// Another program's writer may not flush, and a broken one fails its next write.
	_ = http.NewResponseController(w.ResponseWriter).Flush()
	return n, err
}

// List lets Seek find this replica by key, until ctx ends.
func (m *Mesh) List(ctx context.Context, key string) {
	timer := time.AfterFunc(listAfter, func() {
		for ; ctx.Err() == nil; pause(ctx, listTime/2) {
			// Unlisted, a request can still be cancelled by disconnecting.
			_, _ = m.Place(ctx, key, listTime)
		}
	})
	context.AfterFunc(ctx, func() { timer.Stop() })
}

// Seek names the other replica that has listed key, and waits a moment for one that
// is about to. It names none once here reports true, or for a forwarded request.
func (m *Mesh) Seek(ctx context.Context, key string, here func() bool) (replica string, err error) {
	for range looks {
		if here() || ctx.Value(forwardedKey{}) != nil {
			break
		}
		if replica, err := m.Locate(ctx, key); err != nil || replica != "" && replica != m.Self() {
			return replica, err
		}
		pause(ctx, listAfter)
	}
	return "", nil
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
