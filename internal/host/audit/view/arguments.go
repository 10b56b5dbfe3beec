package view

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"cofferdam/internal/host/neutralize"
)

type argument struct {
	name, value string
	// overridden says that the name comes again. A server that does not refuse such
	// a call, as the first release did not, goes by the last value.
	overridden bool
}

// parseArguments keeps their order, and a name that was given twice. What is not
// an object becomes one argument without a name.
func parseArguments(raw json.RawMessage) (arguments []argument) {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	if open, err := decoder.Token(); err != nil || open != json.Delim('{') {
		return []argument{{value: string(raw)}}
	}
	latest := map[string]int{}
	for decoder.More() {
		var value json.RawMessage
		key, err := decoder.Token()
		if err != nil || decoder.Decode(&value) != nil {
			break
		}
		name, text := fmt.Sprint(key), string(value)
		_ = json.Unmarshal(value, &text) // anything but a string stays as JSON
		if earlier, repeated := latest[name]; repeated {
			arguments[earlier].overridden = true
		}
		latest[name] = len(arguments)
		arguments = append(arguments, argument{name: name, value: text})
	}
	return arguments
}

// MainArgument is the one to list, safe to print and cut to maxDetail.
func MainArgument(raw json.RawMessage) (shown string, repeated bool) {
	arguments := parseArguments(raw)
	repeated = slices.ContainsFunc(arguments, func(a argument) bool { return a.overridden })
	for _, name := range []string{"code", "url", "path", "abridged"} {
		n := slices.IndexFunc(arguments, func(a argument) bool { return a.name == name && !a.overridden })
		if n < 0 {
			continue
		}
		if name != "path" {
			return shorten(neutralize.Printable(strings.TrimSpace(arguments[n].value)), maxDetail), repeated
		}
		// Its end says which file a path leads to, however it begins.
		path := []rune(neutralize.Printable(arguments[n].value))
		if len(path) > maxDetail {
			path = slices.Replace(path, maxDetail/4, len(path)-maxDetail*3/4, '…')
		}
		return string(path), repeated
	}
	return shorten(neutralize.Printable(string(raw)), maxDetail), repeated
}
