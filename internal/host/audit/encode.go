package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"

	"cofferdam/internal/host/safejson"
)

// encodeBody gives a struct's JSON members, without the braces. Every string but
// the members' own names goes through redact, so a new field cannot forget to.
func encodeBody(fields any, redact func(string) string) ([]byte, error) {
	encoded, err := marshal(fields)
	if err != nil {
		return nil, err
	}
	body, copied := make([]byte, 0, len(encoded)), 1
	for t := range safejson.Tokens(encoded) {
		if t.Depth == 0 && t.Closes() {
			return safejson.Escape(append(body, encoded[copied:t.Start]...)), nil
		}
		if !t.IsString() || t.IsName && t.Depth == 1 {
			continue
		}
		value := t.Unquoted()
		if redacted := redact(value); redacted != value {
			literal, _ := marshal(redacted) // a string always encodes
			body, copied = append(append(body, encoded[copied:t.Start]...), literal...), t.End()
		}
	}
	return nil, errors.New("the record is not a JSON object")
}

// marshal leaves <, > and & as they are, so that code can be found with grep.
func marshal(v any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSuffix(out.Bytes(), []byte{'\n'}), err
}

// maxDepth keeps a caller from writing a line that JSON readers refuse to parse.
const maxDepth = 32

// storable makes a string of arguments that cannot be stored as JSON.
func storable(arguments json.RawMessage) json.RawMessage {
	if len(bytes.TrimSpace(arguments)) == 0 {
		return json.RawMessage("{}")
	}
	if json.Valid(arguments) && !tooDeep(arguments) {
		return arguments
	}
	quoted, _ := marshal(string(arguments)) // a string always encodes
	return quoted
}

func tooDeep(text []byte) bool {
	for t := range safejson.Tokens(text) {
		if t.Opens() && t.Depth >= maxDepth {
			return true
		}
	}
	return false
}

// abridge stands in for long arguments with their size, hash and first bytes.
func (l *Log) abridge(arguments json.RawMessage, keep int) json.RawMessage {
	start := l.cut(string(arguments[:min(len(arguments), cutWindow+1)]), keep)
	abridged, _ := marshal(map[string]any{ // strings and a number always encode
		"abridged": clip(string(safejson.Escape([]byte(start))), keep),
		"bytes":    len(arguments),
		"sha256":   hashOf(arguments),
	})
	return abridged
}

// cutWindow is how much of a text cut looks at: twice the longest token.
const cutWindow = 64 << 10

// cut redacts before it clips, since half a secret would no longer be recognized.
// For the same reason it drops the end of its window.
func (l *Log) cut(s string, maxBytes int) string {
	if len(s) <= cutWindow {
		return clip(l.redact(s), maxBytes)
	}
	s = l.redact(s[:cutWindow])
	return clip(s[:max(0, len(s)-cutWindow/2)]+"…", maxBytes)
}

func clip(s string, maxBytes int) string {
	if len(s) <= maxBytes {
		return s
	}
	return strings.ToValidUTF8(s[:maxBytes], "") + "…"
}
