package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"cofferdam/internal/host/neutralize"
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
	return escapeInvisible(body[1 : len(body)-1]), nil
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

// escapeInvisible rewrites JSON so that printing it cannot drive a terminal or
// hide anything, and so that it is UTF-8. What it decodes to stays the same.
func escapeInvisible(text []byte) []byte {
	if !bytes.ContainsFunc(text, neutralize.Invisible) && utf8.Valid(text) {
		return text
	}
	out := make([]byte, 0, len(text))
	for _, r := range string(text) {
		if !neutralize.Invisible(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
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

// abridge stands in for huge arguments with their size, hash and start.
func (l *Log) abridge(arguments json.RawMessage) json.RawMessage {
	// Redacting comes first: half a secret would no longer be recognized.
	redacted, _ := encodeBody([]json.RawMessage{arguments}, l.redact) // storable has checked them
	abridged, _ := marshal(map[string]any{
		"abridged": clip(string(redacted), maxIdleArguments/16),
		"bytes":    len(arguments),
		"sha256":   hashOf(arguments),
	})
	return abridged
}

func clip(s string, maxBytes int) string {
	if len(s) <= maxBytes {
		return s
	}
	return strings.ToValidUTF8(s[:maxBytes], "") + "…"
}
