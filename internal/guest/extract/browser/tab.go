package browser

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// maxNotes leaves room for the converter's own.
const maxNotes = 3

// A tab answers the browser's events for one page.
type tab struct {
	*devtools
	fetch   Fetcher
	fail    context.CancelCauseFunc
	atRest  chan struct{}
	rested  sync.Once
	serving sync.WaitGroup
	// first answers the first request, since the host has made that one already.
	first *Reply
	// urls holds those of the open requests, by their IDs.
	urls map[string]string

	noting sync.Mutex
	notes  []string
}

// An event holds the fields that any of those handled here has.
type event struct {
	RequestID, ResourceType, URL, BlockedReason string
	Request                                     struct {
		URL, Method string
		Headers     map[string]string
	}
	CorsErrorStatus *struct{}
}

func (t *tab) handle(ctx context.Context, m message) {
	read := func() (e event) {
		_ = json.Unmarshal(m.Params, &e) // what is missing then fails as a request
		return e
	}
	switch m.Method {
	case "Fetch.requestPaused":
		first := t.first
		t.first = nil
		t.serving.Go(func() { t.answer(ctx, read(), first) })
	case "Network.webSocketCreated", "Network.webTransportCreated":
		// It cannot connect. The host is asked all the same, to refuse it on record.
		t.serving.Go(func() {
			_, _ = t.fetch(ctx, http.MethodConnect, "http"+strings.TrimPrefix(strings.TrimPrefix(read().URL, "ws"), "http"), nil)
		})
	case "Network.requestWillBeSent":
		if t.urls == nil {
			t.urls = map[string]string{}
		}
		e := read()
		t.urls[e.RequestID] = e.Request.URL
	case "Network.loadingFailed":
		if e := read(); e.BlockedReason != "" && e.BlockedReason != "inspector" {
			t.note("The browser itself blocked " + t.urls[e.RequestID] + " (" + e.BlockedReason + ").")
		}
	case "Page.javascriptDialogOpening":
		t.serving.Go(func() { _ = t.call(ctx, m.Session, "Page.handleJavaScriptDialog", object{"accept": false}, nil) })
	case "Emulation.virtualTimeBudgetExpired":
		t.rested.Do(func() { close(t.atRest) })
	case "Inspector.targetCrashed":
		t.fail(errors.New("the page crashed the browser"))
	}
}

// answer gives a paused request its reply. An error in that means only that the page no longer wants it.
func (t *tab) answer(ctx context.Context, e event, first *Reply) {
	header := http.Header{}
	for name, value := range e.Request.Headers {
		header.Set(name, value)
	}
	var reply Reply
	var err error
	switch {
	case first != nil:
		reply = *first
	case e.ResourceType == "Media" || e.ResourceType == "EventSource":
		err = errors.ErrUnsupported
		t.note("Audio, video and event streams were not loaded.")
	case e.Request.Method == http.MethodOptions && header.Get("Access-Control-Request-Method") != "":
		// The host judges the request itself, and the browser its reply.
		reply = Reply{Status: http.StatusNoContent, Header: http.Header{
			"Access-Control-Allow-Origin":      {header.Get("Origin")},
			"Access-Control-Allow-Methods":     {header.Get("Access-Control-Request-Method")},
			"Access-Control-Allow-Headers":     {header.Get("Access-Control-Request-Headers")},
			"Access-Control-Allow-Credentials": {"true"},
		}}
	default:
		reply, err = t.fetch(ctx, e.Request.Method, e.Request.URL, header)
	}
	if err == nil {
		headers := []object{}
		for name, values := range reply.Header {
			for _, value := range values {
				headers = append(headers, object{"name": name, "value": value})
			}
		}
		// An unknown status is refused without a phrase.
		err = t.call(ctx, "", "Fetch.fulfillRequest", object{
			"requestId": e.RequestID, "responseCode": reply.Status, "responsePhrase": "-", "responseHeaders": headers, "body": append([]byte{}, reply.Body...),
		}, nil)
	}
	if err != nil {
		// A navigation that is aborted leaves the page as it was, and not an error page.
		_ = t.call(ctx, "", "Fetch.failRequest", object{"requestId": e.RequestID, "errorReason": "Aborted"}, nil)
	}
}

func (t *tab) note(text string) {
	t.noting.Lock()
	defer t.noting.Unlock()
	if !slices.Contains(t.notes, text) {
		t.notes = append(t.notes, text)
	}
}

// notesSoFar returns the last few, since the one on time comes last.
func (t *tab) notesSoFar() []string {
	t.noting.Lock()
	defer t.noting.Unlock()
	return slices.Clone(t.notes[max(len(t.notes)-maxNotes, 0):])
}
