package config

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"cofferdam/internal/base/units"
)

// decode fills c from the text of the config file.
func decode(path string, text []byte, c *Config) error {
	// Some Windows editors start a file with a byte order mark.
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(c)

	var unknown *toml.StrictMissingError
	var bad *toml.DecodeError
	switch {
	case errors.As(err, &unknown):
		problems := make([]error, len(unknown.Errors))
		for i, e := range unknown.Errors {
			line, _ := e.Position()
			problems[i] = fmt.Errorf("%s:%d: unknown key %q; %s", path, line, strings.Join(e.Key(), "."), cureForUnknown(e.Key()))
		}
		return errors.Join(problems...)
	case errors.As(err, &bad):
		line, column := bad.Position()
		message := explain(bad)
		if toml.Unmarshal(text, new(map[string]any)) != nil {
			message = explainSyntax(text, line, column, message)
		}
		return fmt.Errorf("%s:%d: %s", path, line, message)
	case err != nil:
		return fmt.Errorf("%s: %w", path, err)
	}
	c.lines = keyLines(text)

	var document map[string]any
	if err := toml.Unmarshal(text, &document); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if key, what := unseenIn(text, nil, document); what != "" {
		return fmt.Errorf("%s:%d: %s has %s", path, c.lineOf(key), key, what)
	}
	if key := bareDuration(nil, document); key != "" {
		return fmt.Errorf(`%s:%d: %s has no unit; write it like "30s", "5m" or "90d"`, path, c.lineOf(key), key)
	}
	return nil
}

// bareDuration finds a duration written as a number, which the decoder would take
// for nanoseconds: "keep = 90" must not delete the audit log.
func bareDuration(section []string, table map[string]any) string {
	for _, name := range slices.Sorted(maps.Keys(table)) {
		key := append(slices.Clip(section), name)
		switch value := table[name].(type) {
		case int64:
			if value != 0 && typeAt(key) == reflect.TypeFor[units.Duration]() {
				return strings.Join(key, ".")
			}
		case map[string]any:
			if found := bareDuration(key, value); found != "" {
				return found
			}
		}
	}
	return ""
}

// lineOf returns the line of key, or else of the nearest section around it, or zero.
func (c *Config) lineOf(key string) int {
	for c.lines[key] == 0 && strings.Contains(key, ".") {
		key = key[:strings.LastIndexByte(key, '.')]
	}
	return c.lines[key]
}

// explain puts the decoder's complaint in terms of the file, not of Go's types.
func explain(bad *toml.DecodeError) string {
	message := strings.TrimPrefix(bad.Error(), "toml: ")
	if len(bad.Key()) == 0 {
		return message + `; check the TOML on this line (text goes in "quotes", and a list in [brackets])`
	}
	key := strings.Join(bad.Key(), ".")
	if t := typeAt(bad.Key()); t != nil && regexp.MustCompile(`cannot (decode|store)`).MatchString(message) {
		return fmt.Sprintf("%s has the wrong type; write it as %s", key, describe(t, key))
	}
	return key + ": " + message
}

func describe(t reflect.Type, key string) string {
	switch {
	case t.Kind() == reflect.Bool || t == reflect.TypeFor[*bool]():
		return "true or false"
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Struct:
		return "a [[" + key + "]] section"
	case t.Kind() == reflect.Slice:
		return `a list, like ["one", "two"]`
	case t.Kind() == reflect.Struct || t.Kind() == reflect.Map:
		return "a [" + key + "] section"
	case t.Kind() == reflect.Int:
		return "a whole number"
	}
	return `text in "quotes"`
}

// keyLines maps each dotted key and section of a valid document to the line
// where it first appears. The nth [[name]] section is also "name.n", from 0.
func keyLines(text []byte) map[string]int {
	lines, seen := map[string]int{}, map[string]int{}
	var parser unstable.Parser
	parser.Reset(text)
	var section []string
	for parser.NextExpression() {
		expression := parser.Expression()
		var key []string
		if expression.Kind == unstable.KeyValue {
			key = slices.Clone(section)
		}
		line := 0
		for parts := expression.Key(); parts.Next(); {
			key = append(key, string(parts.Node().Data))
			line = parser.Shape(parts.Node().Raw).Start.Line
		}
		if expression.Kind == unstable.ArrayTable {
			name := strings.Join(key, ".")
			key = append(key, fmt.Sprint(seen[name]))
			seen[name]++
		}
		if expression.Kind != unstable.KeyValue {
			section = key
		}
		for n := range key {
			if name := strings.Join(key[:n+1], "."); lines[name] == 0 {
				lines[name] = line
			}
		}
	}
	return lines
}
