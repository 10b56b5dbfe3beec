package compat

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"cofferdam/internal/host/roots"
)

func TestGlobs(t *testing.T) {
	paths := []string{"a.js", ".b.js", "c.ts", "src", "src/d.js", "src/x/e.ts", "f01", "f2", "[id].tsx", "(1).txt", "é.md", "{x}"}
	// The answers are those of minimatch 10.
	for pattern, want := range map[string]string{
		"*.js":           "a.js .b.js",
		"**/*.js":        "a.js .b.js src/d.js",
		"**.js":          "a.js .b.js",
		"*.JS":           "",
		"d.js":           "",
		"src/**":         "src/d.js src/x/e.ts",
		"**/src/**":      "src/d.js src/x/e.ts",
		"src/**/*.ts":    "src/x/e.ts",
		"*/*":            "src/d.js",
		"?.{js,{ts,md}}": "a.js c.ts é.md",
		"{src/**,a.js}":  "a.js src/d.js src/x/e.ts",
		"f{01..03}":      "f01",
		"f{1..3}":        "f2",
		"{x}":            "{x}",
		"[a-cé].*":       "a.js c.ts é.md",
		"[!a].??":        "c.ts é.md",
		"f[[:digit:]]":   "f2",
		`\[id\].tsx`:     "[id].tsx",
		"[id*":           "[id].tsx",
		"(1).txt":        "(1).txt",
		"*.@(ts|md)":     "c.ts é.md",
		"f+(0|1)":        "f01",
		"f?(0)[12]":      "f01 f2",
		"!**/*.*":        "src f01 f2 {x}",
		"src[!a]d.js":    "",
		"":               "",
	} {
		compiled, err := compileGlobs([]string{pattern}, false)
		got := slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !compiled.match(path) })
		if err != nil || strings.Join(got, " ") != want {
			t.Errorf("%q matches %q, %v; want %q", pattern, got, err, want)
		}
	}
}

// A backtracking matcher would not finish these in a lifetime.
func TestHostileGlobs(t *testing.T) {
	for _, pattern := range []string{strings.Repeat("{a,a}", 100) + "b", strings.Repeat("*a", 100) + "b", strings.Repeat("+(a|aa)", 50) + "b"} {
		compiled, err := compileGlobs([]string{pattern}, false)
		if name := strings.Repeat("a", 100); err != nil || compiled.match(name+"c") || !compiled.match(name+"b") {
			t.Errorf("%.20s…: %v", pattern, err)
		}
	}
}

func TestUnusableGlobs(t *testing.T) {
	for _, patterns := range [][]string{
		{"!(a).js"}, {"[z-a]"}, {strings.Repeat("a", maxPatternBytes)}, make([]string, maxPatternBytes+1),
		{strings.Repeat("{1..999}", 100)}, slices.Repeat([]string{"{1..999}"}, 100),
	} {
		_, err := compileGlobs(patterns, false)
		if refusal := new(roots.Error); !errors.As(err, &refusal) || refusal.Kind != roots.Invalid {
			t.Errorf("%.20q: %v", patterns[0], err)
		}
	}
}
