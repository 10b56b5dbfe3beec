// Package args is a tool's arguments: the schema that clients see, and the check that
// calls pass. It trusts nothing in a call.
package args

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"cofferdam/internal/host/reply"
	"cofferdam/internal/host/safejson"
)

// largestInteger is where float64, and so JSON, stops counting exactly.
const largestInteger = 1 << 53

// Values are the arguments of one call, checked against its tool's params. An absent
// one reads as its fallback, or else as zero.
type Values map[string]any

// Has reports whether an argument was given, or has a fallback.
func (a Values) Has(name string) bool { return a[name] != nil }

// Text returns an argument of that kind.
func (a Values) Text(name string) string { return valueOf[string](a, name) }

// Number returns an argument of that kind.
func (a Values) Number(name string) float64 { return valueOf[float64](a, name) }

// Integer returns an argument of that kind.
func (a Values) Integer(name string) int64 { return int64(a.Number(name)) }

// Flag returns an argument of that kind.
func (a Values) Flag(name string) bool { return valueOf[bool](a, name) }

// List returns an argument of that kind.
func (a Values) List(name string) []string { return valueOf[[]string](a, name) }

// Objects returns an argument of that kind.
func (a Values) Objects(name string) []Values { return valueOf[[]Values](a, name) }

// Canonical is the same for two calls that mean the same.
func (a Values) Canonical() []byte { return encode(a) }

func valueOf[T any](a Values, name string) T {
	value, _ := a[name].(T)
	return value
}

// Parse checks a call's arguments. It takes, beside the tool's params, those that this caller is not offered.
func Parse(params []Param, raw json.RawMessage, withheld ...Param) (Values, error) {
	var given map[string]any
	if len(raw) > 0 && json.Unmarshal(raw, &given) != nil {
		return nil, reply.Refuse(reply.Invalid, "The arguments must be a JSON object. %s", known(params))
	}
	if key, found := safejson.RepeatedKey(raw); found {
		return nil, reply.Refuse(reply.Invalid, "The key %s is given twice. Give it once.", key)
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		named := func(p Param) bool { return p.Name == name }
		if i := slices.IndexFunc(withheld, named); i >= 0 {
			return nil, reply.Refuse(reply.Invalid, "Unknown argument %s. %s %s", name, known(params), withheld[i].Withheld)
		} else if !slices.ContainsFunc(params, named) {
			return nil, reply.Refuse(reply.Invalid, "Unknown argument %s. %s", name, known(params))
		}
	}
	args := make(Values, len(params))
	for _, p := range params {
		switch value := given[p.Name]; {
		case value != nil:
			checked, ok := p.check(value)
			if !ok {
				return nil, reply.Refuse(reply.Invalid, "The argument %s must be %s, not %s.", reply.Own(p.Name), p.expects(), string(encode(value)))
			}
			args[p.Name] = checked
		case p.Required && (p.Unless == "" || given[p.Unless] != true):
			return nil, reply.Refuse(reply.Invalid, "The argument %s is required. %s", reply.Own(p.Name), known(params))
		case p.Fallback != nil:
			args[p.Name] = p.Fallback
		}
	}
	return args, nil
}

func known(params []Param) reply.Own {
	if len(params) == 0 {
		return "This tool takes no arguments."
	}
	return "The known arguments are: " + names(params) + "."
}

func names(params []Param) reply.Own {
	list := make([]string, len(params))
	for i, p := range params {
		list[i] = p.Name
	}
	return reply.Own(strings.Join(list, ", "))
}

// check returns value as p's kind. Models and clients often send a number, a
// boolean or a list as a string, and what they meant is plain.
func (p Param) check(value any) (any, bool) {
	text, isText := value.(string)
	if p.Kind == Text {
		return text, isText && (p.OneOf == nil || slices.Contains(p.OneOf, text)) && (p.Pattern == nil || p.Pattern.MatchString(text))
	}
	if isText {
		err := json.Unmarshal([]byte(text), &value)
		if _, repeats := safejson.RepeatedKey([]byte(text)); repeats {
			return nil, false
		}
		if _, isList := value.([]any); p.Kind == List && (err != nil || !isList) {
			return []string{text}, true
		}
	}
	switch value := value.(type) {
	case bool:
		return value, p.Kind == Flag
	case float64:
		fits := value >= p.Least && value <= largestInteger && (p.Most == 0 || value <= p.Most)
		return value, fits && (p.Kind == Number || p.Kind == Integer && value == math.Trunc(value))
	case []any:
		if p.Kind == Objects {
			return p.checkObjects(value)
		}
		list := make([]string, len(value))
		for i, item := range value {
			if list[i], isText = item.(string); !isText {
				return nil, false
			}
		}
		return list, p.Kind == List
	}
	return nil, false
}

func (p Param) checkObjects(items []any) (any, bool) {
	objects := make([]Values, len(items))
	for i, item := range items {
		var err error
		if objects[i], err = Parse(p.Fields, encode(item)); err != nil {
			return nil, false
		}
	}
	return objects, true
}

func (p Param) expects() reply.Own {
	bounds := " of at least " + strconv.FormatFloat(p.Least, 'f', -1, 64)
	if p.Most != 0 {
		bounds += " and at most " + strconv.FormatFloat(p.Most, 'f', -1, 64)
	}
	switch {
	case p.Shape != "":
		return p.Shape
	case p.OneOf != nil:
		return reply.Own("one of " + strings.Join(p.OneOf, ", "))
	case p.Kind == Integer:
		return reply.Own("a whole number" + bounds)
	case p.Kind == Number:
		return reply.Own("a number" + bounds)
	case p.Kind == Flag:
		return "true or false"
	case p.Kind == Objects:
		return "an array of objects, each with exactly " + names(p.Fields)
	case p.Kind == List:
		return "an array of strings"
	}
	return "a string"
}
