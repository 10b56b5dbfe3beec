package tools

import (
	"bytes"
	"encoding/json"
)

// repeatedKey returns a key that stands twice in one object of valid JSON, at any
// depth. Readers disagree on which of the two counts, so a log or a proxy could be
// shown one value while the tool used the other.
func repeatedKey(raw []byte) (key string, found bool) {
	type level struct {
		// keys is nil in an array.
		keys    map[string]bool
		inValue bool
	}
	var open []level
	decoder := json.NewDecoder(bytes.NewReader(raw))
	for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
		if token == json.Delim('}') || token == json.Delim(']') {
			open = open[:len(open)-1]
			continue
		}
		if n := len(open); n > 0 && open[n-1].keys != nil {
			in := &open[n-1]
			if in.inValue = !in.inValue; in.inValue {
				if key, _ = token.(string); in.keys[key] {
					return key, true
				}
				in.keys[key] = true
			}
		}
		switch token {
		case json.Delim('{'):
			open = append(open, level{keys: map[string]bool{}})
		case json.Delim('['):
			open = append(open, level{})
		}
	}
	return "", false
}
