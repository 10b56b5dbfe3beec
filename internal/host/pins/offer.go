package pins

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/wire"
)

// A Tool is a server's tool as a model gets it, and as a person is shown it: with an
// escape for each character that the person would not see.
type Tool struct {
	// Name is NAME_TOOL, and Own the server's name for it.
	Name, Own          string
	Title, Description string
	Schema             json.RawMessage
	// These have MCP's defaults where the server gave no hint.
	ReadOnly, Destructive, Idempotent, OpenWorld bool
	// Digest is that of the tool as the server listed it.
	Digest string
}

// maxName is the longest that the models' APIs take.
const maxName = 64

var toolName = regexp.MustCompile(`^[A-Za-z0-9_.-]+$`)

// Offer says why a tool cannot be offered, if it cannot. One with a bad name or schema
// makes some clients drop every tool.
func Offer(server string, t wire.Tool) (Tool, error) {
	hint := func(given *bool, otherwise bool) bool { return *cmp.Or(given, &otherwise) }
	tool := Tool{
		Name: server + "_" + t.Name, Own: t.Name, Digest: t.Digest(),
		Title: neutralize.Printable(cmp.Or(t.Title, t.Hints.Title)), Description: neutralize.Visible(t.Description),
		ReadOnly: hint(t.Hints.ReadOnly, false), Idempotent: hint(t.Hints.Idempotent, false), OpenWorld: hint(t.Hints.OpenWorld, true),
	}
	tool.Destructive = !tool.ReadOnly && hint(t.Hints.Destructive, true)
	if !toolName.MatchString(t.Name) || len(tool.Name) > maxName {
		return tool, fmt.Errorf("a name may have %d letters, digits and _.-, the server's included", maxName)
	}
	var schema map[string]any
	decoder := json.NewDecoder(bytes.NewReader(t.Schema))
	decoder.UseNumber()
	if decoder.Decode(&schema) != nil || schema == nil || schema["type"] != nil && schema["type"] != "object" {
		return tool, errors.New("its schema is not that of an object")
	}
	schema["type"] = "object"
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(visible(schema))
	tool.Schema = bytes.TrimSpace(text.Bytes())
	return tool, err
}

func visible(value any) any {
	switch value := value.(type) {
	case string:
		return neutralize.Visible(value)
	case []any:
		for i := range value {
			value[i] = visible(value[i])
		}
	case map[string]any:
		shown := make(map[string]any, len(value))
		for key, each := range value {
			shown[neutralize.Visible(key)] = visible(each)
		}
		return shown
	}
	return value
}
