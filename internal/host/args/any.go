package args

import (
	"bytes"
	"encoding/json"

	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/safejson"
)

// Any takes any object, for a tool that checks its own arguments. Numbers keep their
// digits, so that Canonical tells all of them apart.
func Any(raw json.RawMessage) (Values, error) {
	var given Values
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	if len(raw) > 0 && (!json.Valid(raw) || decoder.Decode(&given) != nil) {
		return nil, reply.Refuse(reply.Invalid, "The arguments must be a JSON object.")
	}
	if key, found := safejson.RepeatedKey(raw); found {
		return nil, reply.Refuse(reply.Invalid, "The key %s is given twice. Give it once.", key)
	}
	if given == nil {
		given = Values{}
	}
	return given, nil
}
