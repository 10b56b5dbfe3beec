// Package door bounds what a client can cost before its call reaches the pipeline:
// the weight of its requests and of the replies that it has not read, its
// connections, and the time that it may take over each step. It trusts the subject
// that it is told, and nothing in a request. It knows nothing of MCP.
package door

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"time"

	"golang.org/x/time/rate"
)

const (
	// MaxMessage bounds one message from a client, on every transport.
	MaxMessage = 4 << 20
	// maxHeaders has room for the largest token that auth accepts.
	maxHeaders = 64 << 10
	// maxBuffered is how much HTTP/2 may take in on a connection ahead of the budget.
	maxBuffered = 128 << 10
	// bodyStep is how much of a body of unknown length is read, or skipped, at once.
	bodyStep = 64 << 10
	// bodyStart is enough of a body that is too large to find its ID in.
	bodyStart = 512

	// A refused body is read and dropped, so that its sender gets to see the
	// refusal and not a reset connection: this much of it, for this long, and this
	// many bytes a second for all bodies together.
	maxSkipped, skipTime, skipPace = 64 << 20, 10 * time.Second, 256 << 20
	// Past refusalPace refusals a second, a refused connection rests before its
	// next request. Otherwise a client in a loop would have a core check its tokens.
	refusalPace, restTime = 200, 250 * time.Millisecond
)

// How long a client may take over each part of a request. None of them limits
// how long a call may run.
const (
	headerTime = 10 * time.Second
	bodyTime   = time.Minute
	writeTime  = time.Minute
	idleTime   = 2 * time.Minute
)

// A Door is the limits that all clients of one server share. It is safe for
// concurrent use.
type Door struct {
	budget *budget
	// refusals and skipping pace the turning away of requests.
	refusals, skipping *rate.Limiter
}

// New returns a Door, which has nothing to close.
func New() *Door {
	return &Door{budget: newBudget(), refusals: rate.NewLimiter(refusalPace, refusalPace), skipping: rate.NewLimiter(skipPace, MaxMessage)}
}

// Open starts the Tab of a request. Nothing is admitted before Tab.Raise.
func (d *Door) Open(subject string) *Tab {
	return &Tab{budget: d.budget, subject: subject, base: RequestWeight}
}

// OpenHTTP is Open for r, whose headers count too and whose connection becomes the subject's.
func (d *Door) OpenHTTP(subject string, r *http.Request) *Tab {
	t := d.Open(subject)
	t.base += len(r.RequestURI)
	for name, values := range r.Header {
		for _, value := range values {
			t.base += 2*ValueWeight + len(name) + len(value)
		}
	}
	t.conn = connectionOf(r)
	t.conn.heldBy(subject)
	return t
}

// ErrTooLarge is the error of a body over MaxMessage.
var ErrTooLarge = errors.New("the body is too large")

// ReadBody raises the Tab as the body comes, but not for a SmallMessage. With
// ErrTooLarge it returns the start.
func (t *Tab) ReadBody(r *http.Request) ([]byte, *Overload, error) {
	return readBody(r, func(size int) *Overload { return t.Raise(size, false) })
}

// readBody has each size admitted before it reads that much.
func readBody(r *http.Request, admit func(size int) *Overload) (body []byte, _ *Overload, _ error) {
	if r.ContentLength > MaxMessage {
		body, _ = io.ReadAll(io.LimitReader(r.Body, bodyStart))
		return body, nil, ErrTooLarge
	}
	size := int(r.ContentLength)
	if size < 0 {
		size = SmallMessage
	}
	for ; ; size = min(MaxMessage, max(bodyStep, 2*size)) {
		if size > SmallMessage {
			if over := admit(size); over != nil {
				return nil, over, nil
			}
		}
		// One byte more shows whether the body goes on.
		buffer := bytes.NewBuffer(slices.Grow(body, size+1+bytes.MinRead-len(body)))
		_, err := buffer.ReadFrom(io.LimitReader(r.Body, int64(size+1-len(body))))
		if body = buffer.Bytes(); err != nil || len(body) <= size {
			return body, nil, err
		}
		if size == MaxMessage {
			return body, nil, ErrTooLarge
		}
	}
}

// TurnAway sends a refusal at once, whether or not r's body has come, and closes
// t. For a stranger t is nil, and the body is not worth skipping.
func (d *Door) TurnAway(w http.ResponseWriter, r *http.Request, t *Tab, status int, refusal []byte) {
	large := r.ContentLength < 0 || r.ContentLength > SmallMessage
	if large && r.ProtoMajor == 1 {
		// This also keeps net/http from waiting for the body before it answers.
		w.Header().Set("Connection", "close")
	}
	w.Header().Set("Content-Length", strconv.Itoa(len(refusal)))
	w.WriteHeader(status)
	_, err := w.Write(refusal)
	control := http.NewResponseController(w)
	if t != nil {
		t.Close()
	}
	if cmp.Or(err, control.Flush()) != nil {
		return
	}
	if large && t != nil && control.SetReadDeadline(time.Now().Add(skipTime)) == nil {
		for skipped := 0; skipped < maxSkipped && err == nil; skipped += bodyStep {
			if err = d.skipping.WaitN(r.Context(), bodyStep); err == nil {
				_, err = io.CopyN(io.Discard, r.Body, bodyStep)
			}
		}
	}
	if !d.refusals.Allow() {
		select {
		case <-time.After(restTime):
		case <-r.Context().Done():
		}
	}
}

// NewServer returns a server with the limits on headers and idle connections, for a
// listener from Cap.
func NewServer(handler http.Handler, log *slog.Logger) *http.Server {
	return &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer connectionOf(r).enter()()
			handler.ServeHTTP(w, r)
		}),
		ConnContext: withConnection, ConnState: noteIdle,
		ReadHeaderTimeout: headerTime, IdleTimeout: idleTime, MaxHeaderBytes: maxHeaders,
		HTTP2: &http.HTTP2Config{MaxReadFrameSize: 16 << 10, MaxReceiveBufferPerConnection: maxBuffered, MaxReceiveBufferPerStream: maxBuffered},
		// It would answer "OPTIONS *" itself, and wait for the body with no deadline.
		DisableGeneralOptionsHandler: true,
		// Strangers cause these at will, as with a failed TLS handshake.
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
}

// WithDeadlines limits the time that a client takes to send its body and to read
// each part of the reply, under any program's server. handler must not hijack.
func WithDeadlines(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength != 0 {
			// net/http lifts this once the body has been read.
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTime))
		}
		impatient := impatientWriter{w}
		impatient.until(time.Time{})
		handler.ServeHTTP(impatient, r)
		if r.ProtoMajor > 1 {
			// A stream that its client holds back must count until it ends.
			_ = impatient.FlushError() // the client has gone
		}
		impatient.until(time.Now().Add(writeTime))
	})
}

// An impatientWriter gives up on a client that stops reading, where the connection
// cannot: it is another program's, or HTTP/2's flow control holds the reply back.
type impatientWriter struct{ http.ResponseWriter }

func (w impatientWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w impatientWriter) until(deadline time.Time) {
	// A writer that another program has wrapped may take no deadline.
	_ = http.NewResponseController(w.ResponseWriter).SetWriteDeadline(deadline)
}

func (w impatientWriter) Write(p []byte) (int, error) {
	w.until(time.Now().Add(writeTime))
	defer w.until(time.Time{})
	return w.ResponseWriter.Write(p)
}

func (w impatientWriter) FlushError() error {
	w.until(time.Now().Add(writeTime))
	defer w.until(time.Time{})
	return http.NewResponseController(w.ResponseWriter).Flush()
}
