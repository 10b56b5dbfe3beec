package tools

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"

	"cofferdam/internal/host/policy"
)

// A kind is an argument's type. There are no unions, which some clients refuse.
type kind int

const (
	kindText kind = iota
	kindInteger
	kindNumber
	kindFlag
	kindList    // of strings
	kindObjects // a list of objects, each with the param's fields
)

// String is the kind's name in JSON Schema.
func (k kind) String() string {
	return [...]string{"string", "integer", "number", "boolean", "array", "array"}[k]
}

// A param is one argument of a tool. Both the schema that clients see and the
// check that calls pass come from it, so the two cannot disagree.
type param struct {
	name     string
	kind     kind
	about    string
	required bool
	// unless names a flag that, when true, lets a required argument be left out.
	unless string
	// oneOf lists the only values that a text may have.
	oneOf []string
	// pattern, if set, is what a text must match, and shape says that in words.
	pattern *regexp.Regexp
	shape   own
	fields  []param
	// least and most bound a number, inclusively. A most of zero is no bound.
	least, most float64
	// fallback stands in when the argument is absent: a string, float64 or bool.
	fallback any
	// offered says whether a caller has this argument at all. Nil is always.
	// Withheld then tells one who has not how to get it.
	offered  func(*Pipeline, *policy.Grant) bool
	withheld own
}

func schemaOf(params []param) json.RawMessage {
	type property struct {
		Type        string          `json:"type"`
		Description string          `json:"description,omitempty"`
		Enum        []string        `json:"enum,omitempty"`
		Items       json.RawMessage `json:"items,omitempty"`
		Minimum     *float64        `json:"minimum,omitempty"`
		Maximum     float64         `json:"maximum,omitempty"`
		Default     any             `json:"default,omitempty"`
	}
	// Written by hand, since a map would not keep the main argument first.
	var properties [][]byte
	required := []string{}
	for _, p := range params {
		prop := property{Type: p.kind.String(), Description: p.about, Enum: p.oneOf, Maximum: p.most, Default: p.fallback}
		switch p.kind {
		case kindList:
			prop.Items = json.RawMessage(`{"type":"string"}`)
		case kindObjects:
			prop.Items = schemaOf(p.fields)
		case kindInteger, kindNumber:
			prop.Minimum = &p.least
		case kindText, kindFlag:
		}
		if p.required {
			required = append(required, p.name)
		}
		properties = append(properties, slices.Concat(encode(p.name), []byte(":"), encode(prop)))
	}
	return slices.Concat([]byte(`{"type":"object","properties":{`), bytes.Join(properties, []byte(",")),
		[]byte(`},"required":`), encode(required), []byte(`,"additionalProperties":false}`))
}

// encode is for values made of strings, finite numbers and booleans, which
// cannot fail.
func encode(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}
