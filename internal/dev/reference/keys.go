package main

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"cofferdam/internal/host/config"
)

// A section is a heading of --help, or a table of the config.
type section struct {
	Name    string
	Entries []entry
	// Shared names the keys that mean what they do at the top level.
	Shared []string
}

// readSections describes the keys that are not flags. The first section is the top
// level. A key that is new to the file must have a help tag.
func readSections(emptyHome string) ([]section, error) {
	defaults, err := config.Load(config.Places{Config: emptyHome, State: emptyHome, Cache: emptyHome}, config.Flags{})
	if err != nil {
		return nil, err
	}
	top := reflect.ValueOf(*defaults)
	sections, topKeys := []section{{}}, keysOf(top.Type())
	for _, field := range topKeys {
		name, table := asTable(field, top.FieldByIndex(field.Index))
		if name == "" {
			if field.Tag.Get("env") != "" {
				continue
			}
			if err := sections[0].describe(field, top); err != nil {
				return nil, err
			}
			continue
		}
		s := section{Name: name}
		for _, inner := range keysOf(table.Type()) {
			atTop := slices.ContainsFunc(topKeys, func(f reflect.StructField) bool { return keyOf(f) == keyOf(inner) })
			if atTop && inner.Tag.Get("help") == "" {
				s.Shared = append(s.Shared, keyOf(inner))
			} else if err := s.describe(inner, table); err != nil {
				return nil, err
			}
		}
		sections = append(sections, s)
	}
	return sections, nil
}

// asTable gives the header and the defaults of a key that holds further keys.
func asTable(field reflect.StructField, value reflect.Value) (header string, defaults reflect.Value) {
	switch kind := field.Type.Kind(); {
	case kind == reflect.Struct:
		return "[" + keyOf(field) + "]", value
	case kind == reflect.Slice && field.Type.Elem().Kind() == reflect.Struct:
		return "[[" + keyOf(field) + "]]", reflect.Zero(field.Type.Elem())
	case kind == reflect.Map && field.Type.Elem().Kind() == reflect.Struct:
		return "[" + keyOf(field) + ".NAME]", reflect.Zero(field.Type.Elem())
	}
	return "", value
}

func (s *section) describe(field reflect.StructField, defaults reflect.Value) error {
	help := field.Tag.Get("help")
	if help == "" {
		return fmt.Errorf("the key %s has no description; give %s.%s a help tag", keyOf(field), defaults.Type(), field.Name)
	}
	if value := defaults.FieldByIndex(field.Index); !value.IsZero() {
		first, rest, _ := strings.Cut(help, ".")
		help = fmt.Sprintf("%s (%s).%s", first, strings.ReplaceAll(fmt.Sprint(value), " ", ""), rest)
	}
	s.Entries = append(s.Entries, entry{keyOf(field), help})
	return nil
}

func keysOf(t reflect.Type) []reflect.StructField {
	return slices.DeleteFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return keyOf(f) == "" || keyOf(f) == "-" })
}

func keyOf(field reflect.StructField) string {
	key, _, _ := strings.Cut(field.Tag.Get("toml"), ",")
	return key
}
