package args

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"

	"cofferdam/internal/host/reply"
)

// A Kind is an argument's type. There are no unions, which some clients refuse.
type Kind int

// The kinds.
const (
	Text Kind = iota
	Integer
	Number
	Flag
	List    // of strings
	Objects // a list of objects, each with the param's fields
)

// String is the kind's name in JSON Schema.
func (k Kind) String() string {
	return [...]string{"string", "integer", "number", "boolean", "array", "array"}[k]
}

// A Param is one argument of a tool. Both the schema that clients see and the
// check that calls pass come from it, so the two cannot disagree.
type Param struct {
	Name     string
	Kind     Kind
	About    string
	Required bool
	// Unless names a flag that, when true, lets a required argument be left out.
	Unless string
	// OneOf lists the only values that a text may have.
	OneOf []string
	// Pattern, if set, is what a text must match, and Shape says that in words.
	Pattern *regexp.Regexp
	Shape   reply.Own
	Fields  []Param
	// Least and Most bound a number, inclusively. A Most of zero is no bound.
	Least, Most float64
	// Fallback stands in when the argument is absent: a string, float64 or bool.
	Fallback any
	// Needs is what a caller must have to be offered this argument at all. Withheld
	// then tells one who has not how to get it.
	Needs    Need
	Withheld reply.Own
}

// A Need is something that not every caller has. The zero value is nothing.
type Need string

// Schema is the JSON Schema of an object with these arguments. Null stands for an absent
// one. The schema says so as OpenAPI does, which needs no union and which the
// validators in clients read.
func Schema(params []Param) json.RawMessage {
	type property struct {
		Type        string          `json:"type"`
		Nullable    bool            `json:"nullable,omitempty"`
		Enum        []string        `json:"enum,omitempty"`
		Description string          `json:"description,omitempty"`
		Items       json.RawMessage `json:"items,omitempty"`
		Minimum     *float64        `json:"minimum,omitempty"`
		Maximum     float64         `json:"maximum,omitempty"`
		Default     any             `json:"default,omitempty"`
	}
	// Written by hand, since a map would not keep the main argument first.
	var properties [][]byte
	required := []string{}
	for _, p := range params {
		prop := property{Type: p.Kind.String(), Description: p.About, Enum: p.OneOf, Maximum: p.Most, Default: p.Fallback}
		switch p.Kind {
		case List:
			prop.Items = json.RawMessage(`{"type":"string"}`)
		case Objects:
			prop.Items = Schema(p.Fields)
		case Integer, Number:
			prop.Minimum = &p.Least
		case Text, Flag:
		}
		if p.Required && !slices.ContainsFunc(params, func(other Param) bool { return other.Name == p.Unless }) {
			required = append(required, p.Name)
		} else {
			prop.Nullable = true
		}
		properties = append(properties, slices.Concat(encode(p.Name), []byte(":"), encode(prop)))
	}
	return slices.Concat([]byte(`{"type":"object","properties":{`), bytes.Join(properties, []byte(",")),
		[]byte(`},"required":`), encode(required), []byte(`,"additionalProperties":false}`))
}

var nullableEnum = regexp.MustCompile(`"type":"string","nullable":true,("enum":\[(?:"[\w-]*",?)*\])`)

// WithUnions is a Schema for a client that checks calls against it and takes unions.
// Without one, an enum refuses null even where it is nullable.
func WithUnions(schema json.RawMessage) json.RawMessage {
	return nullableEnum.ReplaceAll(schema, []byte(`"anyOf":[{"type":"string",$1},{"type":"null"}]`))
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
