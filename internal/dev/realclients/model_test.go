//go:build clients

package realclients

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"
)

type object = map[string]any

// patience bounds each wait for a client.
const patience = 3 * time.Minute

// A move is what the model does next: it calls a tool, or with none ends its turn.
type move struct {
	id, tool string
	args     object
}

// A dialect is one maker's API for models.
type dialect struct {
	// path is part of the URL of a turn, and history the key of the conversation so far.
	path, history string
	// answer returns the events of the stream in which the model makes its move.
	answer func(request object, m move) []object
}

// A turn is a request that waits for the model's move.
type turn struct {
	request object
	move    chan move
}

// A model stands in for the real one. The test makes its moves, one by one.
type model struct {
	dialect
	url   string
	turns chan turn
	// ended is closed when the client has gone.
	ended chan struct{}

	now   turn
	moves int
}

func newModel(t *testing.T, d dialect) *model {
	m := &model{dialect: d, turns: make(chan turn), ended: make(chan struct{})}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request object
		body, _ := io.ReadAll(r.Body)
		if !strings.HasSuffix(r.URL.Path, d.path) || json.Unmarshal(body, &request) != nil {
			http.NotFound(w, r)
			return
		}
		var next move
		// Clients also ask a model for titles and the like, with no tools.
		if tools, _ := request["tools"].([]any); len(tools) > 0 {
			asked := turn{request, make(chan move, 1)}
			select {
			case m.turns <- asked:
			case <-t.Context().Done():
			}
			select {
			case next = <-asked.move:
			case <-t.Context().Done():
			}
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for _, event := range d.answer(request, next) {
			if kind, ok := event["type"]; ok {
				fmt.Fprintf(w, "event: %s\n", kind)
			}
			fmt.Fprintf(w, "data: %s\n\n", encode(event))
		}
	}))
	t.Cleanup(server.Close)
	m.url = server.URL
	return m
}

// seen is what a client has told the model since its last move.
type seen struct {
	text     string
	pictures int
}

// await waits for the client's next request.
func (m *model) await(t *testing.T) (s seen) {
	t.Helper()
	select {
	case m.now = <-m.turns:
	case <-m.ended:
		t.Fatal("the client has ended")
	case <-time.After(patience):
		t.Fatal("the client asks the model nothing")
	}
	history, _ := m.now.request[m.history].([]any)
	for _, item := range slices.Backward(history) {
		entry, _ := item.(object)
		if entry["role"] == "assistant" || entry["role"] == "model" || entry["type"] == "function_call" {
			break
		}
		s.add(entry)
	}
	return s
}

// pngStart is how every PNG begins in base64.
const pngStart = "iVBORw0KGgo"

func (s *seen) add(value any) {
	switch value := value.(type) {
	case string:
		if strings.HasPrefix(strings.TrimPrefix(value, "data:image/png;base64,"), pngStart) {
			s.pictures++
		} else {
			s.text += value + "\n"
		}
	case []any:
		for _, item := range value {
			s.add(item)
		}
	case object:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			s.add(value[key])
		}
	}
}

func (m *model) begin(tool string, args object) {
	m.moves++
	m.now.move <- move{fmt.Sprint("call_", m.moves), tool, args}
}

func (m *model) call(t *testing.T, tool string, args object) seen {
	t.Helper()
	m.begin(tool, args)
	return m.await(t)
}

func (s seen) want(t *testing.T, parts ...string) seen {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(s.text, part) {
			t.Fatalf("the model was not told %q, but:\n%.3000s", part, s.text)
		}
	}
	return s
}

func encode(value any) string {
	text, _ := json.Marshal(value) // the tests' own values cannot fail
	return string(text)
}
