package compat

import (
	"errors"
	"strings"
	"testing"
	"unicode/utf8"

	"cofferdam/internal/host/roots"
)

// FuzzGlob holds that any pattern compiles or is refused in words, and that one
// with everything escaped matches just its own text.
func FuzzGlob(f *testing.F) {
	for _, pattern := range []string{"**/*.{js,ts}", "[!a-z]+(x|y)", "{01..12}/[[:alpha:]]", `a\`, "{a,{b,c}", "é?", `[!\]a-z[:alpha:]]`, "+(a|{b,c})"} {
		f.Add(pattern, "src/é.ts")
	}
	f.Fuzz(func(t *testing.T, pattern, name string) {
		compiled, err := compileGlobs([]string{pattern}, len(name)%2 == 0)
		if _, worded := errors.AsType[*roots.Error](err); err != nil && !worded {
			t.Fatal(err)
		}
		if compiled.match(name); err == nil && !strings.ContainsAny(pattern, `!*?[{(\`) && !compiled.match(pattern) {
			t.Errorf("%q does not match itself", pattern)
		}

		if !utf8.ValidString(name) || len(name) > maxPatternBytes/4 {
			return
		}
		var escaped strings.Builder
		for _, char := range name {
			escaped.WriteString(`\` + string(char))
		}
		if compiled, err = compileGlobs([]string{escaped.String()}, false); err != nil || !compiled.match(name) || compiled.match(name+"x") {
			t.Errorf("%q does not match just %q: %v", escaped.String(), name, err)
		}
	})
}
