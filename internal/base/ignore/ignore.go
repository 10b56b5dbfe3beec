// Package ignore says what git would ignore, from the text of the files that hold
// its rules. It opens nothing, and does not trust the text. It knows neither the
// user's global rules nor which files are tracked.
package ignore

import (
	"slices"

	"github.com/git-pkgs/gitignore"
)

// MaxBytes, over all the rules that hold in one folder, bounds the time that a
// path can take. Rules past it are not applied, so less is ignored.
const MaxBytes = 64 << 10

// Files returns the paths, under a folder, of the files that hold its rules, the
// weakest first. Repository says that the folder has a .git.
func Files(repository bool) []string {
	if repository {
		return []string{".git/info/exclude", ".gitignore"}
	}
	return []string{".gitignore"}
}

// A Text is rules in the form of a .gitignore, and the folder that they are for.
type Text struct {
	// Dir is relative and clean, as paths are. The top is ".".
	Dir   string
	Rules []byte
}

// Rules are those that hold in one folder. They are immutable, and the zero value
// ignores nothing.
type Rules struct {
	texts   []Text
	bytes   int
	matcher *gitignore.Matcher
}

// With returns r and more rules, which take precedence.
func (r Rules) With(dir string, rules []byte) Rules {
	if len(rules) == 0 || r.bytes+len(rules) > MaxBytes {
		return r
	}
	// A Matcher cannot be copied, and one for each file would miss a folder that a
	// deeper file takes back.
	r = Rules{append(slices.Clip(r.texts), Text{dir, rules}), r.bytes + len(rules), gitignore.New("")}
	for _, text := range r.texts {
		if text.Dir == "." {
			text.Dir = ""
		}
		r.matcher.AddPatterns(text.Rules, text.Dir)
	}
	return r
}

// Texts returns what the rules were made of, the weakest first.
func (r Rules) Texts() []Text { return r.texts }

// Match reports whether a path, or a folder above it, is ignored.
func (r Rules) Match(path string, isDir bool) bool {
	return r.matcher != nil && path != "." && r.matcher.MatchPath(path, isDir)
}

// Invalid returns the first rule that is not a pattern.
func (r Rules) Invalid() (rule string, found bool) {
	if r.matcher == nil || len(r.matcher.Errors()) == 0 {
		return "", false
	}
	return r.matcher.Errors()[0].Pattern, true
}
