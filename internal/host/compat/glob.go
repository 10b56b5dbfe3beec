package compat

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cofferdam/internal/host/roots"
)

const (
	// maxPatternBytes, over all of one argument's patterns, bounds the time that
	// matching one path can take.
	maxPatternBytes = 4096
	// maxExpandedBytes does the same once number ranges have been written out.
	maxExpandedBytes = 64 << 10
	// maxRange is the most numbers that {1..n} may stand for.
	maxRange = 1000
)

// globs match paths as npm's minimatch does with dot files on. They become
// regular expressions because callers write them and the host runs them: a
// backtracking matcher takes exponential time on {a,a}{a,a}….
type globs []glob

type glob struct {
	expression *regexp.Regexp
	negated    bool
}

func (g globs) match(path string) bool {
	return slices.ContainsFunc(g, func(g glob) bool { return g.expression.MatchString(path) != g.negated })
}

// compileGlobs compiles patterns. With anyDepth, one that has no star matches in
// every folder, as directory_tree has it.
func compileGlobs(patterns []string, anyDepth bool) (globs, error) {
	var compiled globs
	budget, expanded := maxPatternBytes, 0
	for _, pattern := range patterns {
		if budget -= len(pattern) + 1; budget < 0 {
			return nil, badPattern("", fmt.Sprintf("the patterns are longer than %d bytes together; use fewer", maxPatternBytes))
		}
		body := strings.TrimLeft(pattern, "!")
		if strings.Contains(pattern, "!(") {
			return nil, badPattern(pattern, "`!(…)` is not supported; put what to leave out in excludePatterns")
		}
		negated := (len(pattern)-len(body))%2 == 1
		if anyDepth && !strings.Contains(body, "*") {
			body = "**/" + body
		}
		source := translate(body, true)
		if expanded += len(source); expanded > maxExpandedBytes {
			return nil, badPattern(pattern, "its ranges hold too many numbers; use `*` or `[0-9]`")
		}
		expression, err := regexp.Compile(`(?s)^` + source + `$`)
		if err != nil {
			return nil, badPattern(pattern, "it is not a glob pattern; write it like `**/*.{js,ts}`")
		}
		compiled = append(compiled, glob{expression, negated})
	}
	return compiled, nil
}

func badPattern(pattern, reason string) error {
	return &roots.Error{Kind: roots.Invalid, Path: pattern, Reason: reason}
}

// translate turns a glob into a regular expression. NameStart says that it begins
// at the start of a name, where alone ** is special. What is unbalanced is literal.
func translate(glob string, nameStart bool) string {
	var out strings.Builder
	for glob != "" {
		expression, used := translateFirst(glob, nameStart)
		out.WriteString(expression)
		nameStart, glob = glob[used-1] == '/', glob[used:]
	}
	return out.String()
}

func translateFirst(glob string, nameStart bool) (expression string, used int) {
	switch first := glob[0]; {
	case nameStart && glob == "**":
		return ".+", 2
	case nameStart && strings.HasPrefix(glob, "**/"):
		return "(?:[^/]+/)*", 3
	case first == '\\' && len(glob) > 1:
		return regexp.QuoteMeta(glob[1:2]), 2
	case first == '{':
		choices, length := splitGroup(glob, ',', '}')
		if len(choices) == 1 {
			choices = numberRange(choices[0])
		}
		if len(choices) > 0 {
			return alternatives(choices, nameStart), length
		}
	case first == '[':
		if class, length := translateClass(glob); length > 0 {
			return class, length
		}
	case strings.IndexByte("@?+*", first) >= 0 && strings.HasPrefix(glob[1:], "("):
		if choices, length := splitGroup(glob[1:], '|', ')'); length > 0 {
			return alternatives(choices, false) + strings.TrimPrefix(glob[:1], "@"), 1 + length
		}
	}
	switch glob[0] {
	case '*':
		return "[^/]*", 1
	case '?':
		return "[^/]", 1
	}
	return regexp.QuoteMeta(glob[:1]), 1
}

func alternatives(choices []string, nameStart bool) string {
	for i, choice := range choices {
		choices[i] = translate(choice, nameStart)
	}
	return "(?:" + strings.Join(choices, "|") + ")"
}

// splitGroup splits the bracketed group that glob starts with. Length is zero if
// the group is never closed.
func splitGroup(glob string, separator, closer byte) (choices []string, length int) {
	depth, start := 0, 1
	for i := 0; i < len(glob); i++ {
		switch glob[i] {
		case '\\':
			i++
		case glob[0]:
			depth++
		case separator:
			if depth == 1 {
				choices, start = append(choices, glob[start:i]), i+1
			}
		case closer:
			if depth--; depth == 0 {
				return append(choices, glob[start:i]), i + 1
			}
		}
	}
	return nil, 0
}

// numberRange expands "1..3" or "08..12", and returns nil for anything else.
func numberRange(text string) []string {
	from, to, _ := strings.Cut(text, "..")
	low, lowErr := strconv.ParseUint(from, 10, 32)
	high, highErr := strconv.ParseUint(to, 10, 32)
	low, high = min(low, high), max(low, high)
	if lowErr != nil || highErr != nil || high-low >= maxRange {
		return nil
	}
	width := 0
	if len(from) > 1 && from[0] == '0' || len(to) > 1 && to[0] == '0' {
		width = min(max(len(from), len(to)), 10)
	}
	var numbers []string
	for n := low; n <= high; n++ {
		numbers = append(numbers, fmt.Sprintf("%0*d", width, n))
	}
	return numbers
}

// translateClass translates the [class] that glob starts with. Length is zero if
// the class is never closed.
func translateClass(glob string) (class string, length int) {
	class, start := "[", 1
	if strings.HasPrefix(glob, "[!") || strings.HasPrefix(glob, "[^") {
		class, start = "[^/", 2
	}
	for i := start; i < len(glob) && glob[i] != '/'; i++ {
		switch end := strings.Index(glob[i:], ":]"); {
		case glob[i] == ']' && i > start:
			return class + "]", i + 1
		case strings.HasPrefix(glob[i:], "[:") && end > 0:
			class += glob[i : i+end+2]
			i += end + 1
		case glob[i] == '\\' && i+1 < len(glob):
			i++
			class += strings.ReplaceAll(regexp.QuoteMeta(glob[i:i+1]), "-", `\-`)
		case glob[i] == '-' && i == start:
			class += `\-`
		default:
			class += regexp.QuoteMeta(glob[i : i+1])
		}
	}
	return "", 0
}
