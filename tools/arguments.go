package tools

import (
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// largestInteger is where float64, and so JSON, stops counting exactly.
const largestInteger = 1 << 53

// arguments are those of one call, checked against its tool's params. An absent
// one reads as its fallback, or else as zero.
type arguments map[string]any

func (a arguments) has(name string) bool       { return a[name] != nil }
func (a arguments) text(name string) string    { return valueOf[string](a, name) }
func (a arguments) number(name string) float64 { return valueOf[float64](a, name) }
func (a arguments) integer(name string) int64  { return int64(a.number(name)) }
func (a arguments) flag(name string) bool      { return valueOf[bool](a, name) }
func (a arguments) list(name string) []string  { return valueOf[[]string](a, name) }

func (a arguments) objects(name string) []arguments { return valueOf[[]arguments](a, name) }

func valueOf[T any](a arguments, name string) T {
	value, _ := a[name].(T)
	return value
}

// parseArguments takes, beside the tool's params, those that this caller is not offered.
func parseArguments(params []param, raw json.RawMessage, withheld ...param) (arguments, error) {
	var given map[string]any
	if len(raw) > 0 && json.Unmarshal(raw, &given) != nil {
		return nil, refuse(Invalid, "The arguments must be a JSON object. %s", known(params))
	}
	if key, found := repeatedKey(raw); found {
		return nil, refuse(Invalid, "The key %s is given twice. Give it once.", key)
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		named := func(p param) bool { return p.name == name }
		if i := slices.IndexFunc(withheld, named); i >= 0 {
			return nil, refuse(Invalid, "Unknown argument %s. %s %s", name, known(params), withheld[i].withheld)
		} else if !slices.ContainsFunc(params, named) {
			return nil, refuse(Invalid, "Unknown argument %s. %s", name, known(params))
		}
	}
	args := make(arguments, len(params))
	for _, p := range params {
		switch value := given[p.name]; {
		case value != nil:
			checked, ok := p.check(value)
			if !ok {
				return nil, refuse(Invalid, "The argument %s must be %s, not %s.", own(p.name), p.expects(), string(encode(value)))
			}
			args[p.name] = checked
		case p.required && (p.unless == "" || given[p.unless] != true):
			return nil, refuse(Invalid, "The argument %s is required. %s", own(p.name), known(params))
		case p.fallback != nil:
			args[p.name] = p.fallback
		}
	}
	return args, nil
}

func known(params []param) own {
	if len(params) == 0 {
		return "This tool takes no arguments."
	}
	return "The known arguments are: " + names(params) + "."
}

func names(params []param) own {
	list := make([]string, len(params))
	for i, p := range params {
		list[i] = p.name
	}
	return own(strings.Join(list, ", "))
}

// check returns value as p's kind. Models and clients often send a number, a
// boolean or a list as a string, and what they meant is plain.
func (p param) check(value any) (any, bool) {
	text, isText := value.(string)
	if p.kind == kindText {
		return text, isText && (p.oneOf == nil || slices.Contains(p.oneOf, text)) && (p.pattern == nil || p.pattern.MatchString(text))
	}
	if isText {
		err := json.Unmarshal([]byte(text), &value)
		if _, repeats := repeatedKey([]byte(text)); repeats {
			return nil, false
		}
		if _, isList := value.([]any); p.kind == kindList && (err != nil || !isList) {
			return []string{text}, true
		}
	}
	switch value := value.(type) {
	case bool:
		return value, p.kind == kindFlag
	case float64:
		fits := value >= p.least && value <= largestInteger && (p.most == 0 || value <= p.most)
		return value, fits && (p.kind == kindNumber || p.kind == kindInteger && value == math.Trunc(value))
	case []any:
		if p.kind == kindObjects {
			return p.checkObjects(value)
		}
		list := make([]string, len(value))
		for i, item := range value {
			if list[i], isText = item.(string); !isText {
				return nil, false
			}
		}
		return list, p.kind == kindList
	}
	return nil, false
}

func (p param) checkObjects(items []any) (any, bool) {
	objects := make([]arguments, len(items))
	for i, item := range items {
		var err error
		if objects[i], err = parseArguments(p.fields, encode(item)); err != nil {
			return nil, false
		}
	}
	return objects, true
}

func (p param) expects() own {
	bounds := " of at least " + strconv.FormatFloat(p.least, 'f', -1, 64)
	if p.most != 0 {
		bounds += " and at most " + strconv.FormatFloat(p.most, 'f', -1, 64)
	}
	switch {
	case p.shape != "":
		return p.shape
	case p.oneOf != nil:
		return own("one of " + strings.Join(p.oneOf, ", "))
	case p.kind == kindInteger:
		return own("a whole number" + bounds)
	case p.kind == kindNumber:
		return own("a number" + bounds)
	case p.kind == kindFlag:
		return "true or false"
	case p.kind == kindObjects:
		return "an array of objects, each with exactly " + names(p.fields)
	case p.kind == kindList:
		return "an array of strings"
	}
	return "a string"
}
