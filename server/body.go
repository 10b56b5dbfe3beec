package server

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

const (
	// A refused body is read and dropped, so that its sender gets to see the
	// refusal and not a reset connection: this much of it, for this long, and this
	// many bytes a second for all bodies together.
	maxSkipped, skipTime, skipPace = 64 << 20, 10 * time.Second, 256 << 20
	// bodyStep is how much of a body of unknown length is read, or skipped, at once.
	bodyStep = 64 << 10

	// Past refusalPace refusals a second, a refused connection rests before its
	// next request. Otherwise a client in a loop would have a core check its tokens.
	refusalPace, restTime = 200, 250 * time.Millisecond

	// maxInitialize is ample for what a client says of itself.
	maxInitialize = 32 << 10
)

// headerWeight is r's weight without its body.
func headerWeight(r *http.Request) int {
	weight := requestWeight + len(r.RequestURI)
	for name, values := range r.Header {
		for _, value := range values {
			weight += 2*valueWeight + len(name) + len(value)
		}
	}
	return weight
}

// readMessage returns the message in r once the budget has admitted it, and leaves
// its envelope as the body. Otherwise it answers r and returns nil.
func (s *Server) readMessage(w http.ResponseWriter, r *http.Request, v *visit) *message {
	weight := headerWeight(r)
	release := func() {}
	body, over, err := readBody(r, func(size int) *overload {
		over := v.ticket.raise(weight+size, false)
		if over == nil {
			release()
			release = connectionOf(r).keep()
		}
		return over
	})
	release()
	m, fault := &message{}, (*rpcError)(nil)
	switch {
	case over != nil:
	case errors.Is(err, errTooLarge):
		m.ID, fault = outerID(body, nil), &errTooLarge
	case err != nil:
		fault = &rpcError{mcp.PARSE_ERROR, "the body ended early, or came too slowly"}
	default:
		m, fault = parseMessage(body)
		if fault == nil && m.Method == mcp.MethodInitialize && len(body) > maxInitialize {
			fault = &rpcError{mcp.INVALID_REQUEST, "initialize is over 32 KiB; link to icons instead of embedding them"}
		}
	}
	if over == nil {
		over = v.ticket.raise(weight+m.weight, fault == nil && m.isUrgent())
	}
	switch {
	case over != nil:
		s.overloaded(w, r, v, over, m.ID)
	case fault == &errTooLarge:
		s.turnAway(w, r, v, http.StatusRequestEntityTooLarge, fault.reply(m.ID))
	case fault != nil:
		writeJSON(w, http.StatusBadRequest, fault.reply(m.ID))
	default:
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(m.envelope)), int64(len(m.envelope))
		return m
	}
	return nil
}

// readBody has each size admitted before it reads that much. Of a body that is too
// large it returns the start.
func readBody(r *http.Request, admit func(size int) *overload) (body []byte, _ *overload, _ error) {
	if r.ContentLength > maxMessage {
		body, _ = io.ReadAll(io.LimitReader(r.Body, 2*maxName)) // only to find the ID in
		return body, nil, errTooLarge
	}
	size := int(r.ContentLength)
	if size < 0 {
		size = smallMessage
	}
	for ; ; size = min(maxMessage, max(bodyStep, 2*size)) {
		if size > smallMessage {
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
		if size == maxMessage {
			return body, nil, errTooLarge
		}
	}
}

// weigh admits a request whose body will not be read, or answers it and reports false.
func (s *Server) weigh(w http.ResponseWriter, r *http.Request, v *visit) bool {
	over := v.ticket.raise(headerWeight(r), r.Method == http.MethodDelete)
	if over != nil {
		s.overloaded(w, r, v, over, mcp.RequestId{})
	}
	return over == nil
}

func (s *Server) overloaded(w http.ResponseWriter, r *http.Request, v *visit, over *overload, id mcp.RequestId) {
	s.cfg.Refused(Refusal{Reason: "busy", Detail: over.cause, Remote: v.remote, Issuer: v.caller.Issuer, Subject: v.caller.Subject, TokenID: v.caller.TokenID})
	w.Header().Set("Retry-After", fmt.Sprint(retryTime.Seconds()))
	s.turnAway(w, r, v, over.status, over.reply(id))
}

// turnAway refuses a request at once, whether or not its body has come. For a
// stranger v is nil, and the body is not worth skipping.
func (s *Server) turnAway(w http.ResponseWriter, r *http.Request, v *visit, status int, reply mcp.JSONRPCError) {
	text, _ := json.Marshal(reply)
	large := r.ContentLength < 0 || r.ContentLength > smallMessage
	if large && r.ProtoMajor == 1 {
		// This also keeps net/http from waiting for the body before it answers.
		w.Header().Set("Connection", "close")
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(text)+1))
	w.WriteHeader(status)
	_, err := w.Write(append(text, '\n'))
	control := http.NewResponseController(w)
	if v != nil {
		v.ticket.close()
	}
	if cmp.Or(err, control.Flush()) != nil {
		return
	}
	if large && v != nil && control.SetReadDeadline(time.Now().Add(skipTime)) == nil {
		for skipped := 0; skipped < maxSkipped && err == nil; skipped += bodyStep {
			if err = s.skipping.WaitN(r.Context(), bodyStep); err == nil {
				_, err = io.CopyN(io.Discard, r.Body, bodyStep)
			}
		}
	}
	if !s.refusals.Allow() {
		pause(r.Context(), restTime)
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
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

// Flush is what mcp-go looks for before it streams.
func (w impatientWriter) Flush() { _ = w.FlushError() }
