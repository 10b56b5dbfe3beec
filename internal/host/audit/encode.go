package audit

import (
	"bytes"
	"encoding/json"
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
	body := make([]byte, 0, len(encoded))
	for token, depth := range tokens(encoded) {
		isName := depth == 1 && token.beforeColon
		if token.text[0] == '"' && !isName {
			if token.text, err = redactLiteral(token.text, redact); err != nil {
				return nil, err
			}
		}
		body = append(body, token.text...)
	}
	return safejson.Escape(body[1 : len(body)-1]), nil
}

// marshal leaves <, > and & as they are, so that code can be found with grep.
func marshal(v any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSuffix(out.Bytes(), []byte{'\n'}), err
}

func redactLiteral(literal []byte, redact func(string) string) ([]byte, error) {
	value := string(literal[1 : len(literal)-1])
	if strings.Contains(value, `\`) {
		if err := json.Unmarshal(literal, &value); err != nil {
			return nil, err
		}
	}
	if redacted := redact(value); redacted != value {
		return marshal(redacted)
	}
	return literal, nil
}

type token struct {
	text        []byte
	beforeColon bool
}

// tokens splits valid JSON into its strings and the text between them, each with
// the deepest nesting within it.
func tokens(text []byte) func(yield func(token, int) bool) {
	return func(yield func(token, int) bool) {
		for depth := 0; len(text) > 0; {
			end, deepest := 0, depth
			if text[0] == '"' {
				for end = 1; text[end] != '"'; end++ {
					if text[end] == '\\' {
						end++
					}
				}
				end++
			} else {
				for ; end < len(text) && text[end] != '"'; end++ {
					switch text[end] {
					case '{', '[':
						depth++
					case '}', ']':
						depth--
					}
					deepest = max(deepest, depth)
				}
			}
			if !yield(token{text[:end], end < len(text) && text[end] == ':'}, deepest) {
				return
			}
			text = text[end:]
		}
	}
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
	for _, depth := range tokens(text) {
		if depth > maxDepth {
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
