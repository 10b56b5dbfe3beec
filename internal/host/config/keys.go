package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

func cureForUnknown(key []string) string {
	// The decoder reports the whole of a dotted key, whichever part is wrong.
	for typeAt(key[:len(key)-1]) == nil {
		key = key[:len(key)-1]
	}
	name, section := key[len(key)-1], key[:len(key)-1]
	var known []string
	for _, field := range fieldsOf(typeAt(section)) {
		known = append(known, keyOf(field))
	}
	if len(section) > 0 && typeAt([]string{name}) != nil {
		return "it is a top-level key, so move it above the first [section]"
	}
	if len(known) == 0 {
		return "remove it"
	}
	closest := slices.MinFunc(known, func(a, b string) int { return distance(name, a) - distance(name, b) })
	if distance(name, closest) <= len(closest)/3 {
		return fmt.Sprintf("did you mean %q?", closest)
	}
	return "the keys here are " + strings.Join(known, ", ")
}

// typeAt returns the type of the setting that key names, or nil.
func typeAt(key []string) reflect.Type {
	t := reflect.TypeFor[Config]()
	for _, name := range key {
		if t.Kind() == reflect.Map {
			t = t.Elem()
			continue
		}
		field, ok := fieldNamed(t, name)
		if !ok {
			return nil
		}
		if t = field.Type; t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
	}
	return t
}

func fieldNamed(t reflect.Type, key string) (reflect.StructField, bool) {
	for _, field := range fieldsOf(t) {
		if strings.EqualFold(keyOf(field), key) { // the decoder takes a key in any letter case
			return field, true
		}
	}
	return reflect.StructField{}, false
}

// fieldsOf lists the settings in a section of type t.
func fieldsOf(t reflect.Type) []reflect.StructField {
	for t.Kind() == reflect.Slice || t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	return slices.DeleteFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return keyOf(f) == "" || keyOf(f) == "-" })
}

func keyOf(field reflect.StructField) string {
	key, _, _ := strings.Cut(field.Tag.Get("toml"), ",")
	return key
}

// distance is the number of single-letter edits between two words.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
