// Package ignore says what git would ignore, from the text of the files that hold
// its rules. It opens nothing, and does not trust the text. It knows neither the
// user's global rules nor which files are tracked.
package ignore

import (
	"slices"

	"github.com/git-pkgs/gitignore"
)

// MaxBytes is for all the rules that hold in one folder, and bounds the time that a
// path can take. Rules past it are not applied, so less is ignored.
const MaxBytes = 64 << 10

// Read returns the text of a folder's own rules. Repository says that it has a
// .git, and read gives a file by its path from the folder, or nil.
func Read(repository bool, read func(name string) []byte) []byte {
	if repository {
		return slices.Concat(read(".git/info/exclude"), []byte("\n"), read(".gitignore"))
	}
	return read(".gitignore")
}

type text struct {
	dir   string
	rules []byte
}

// Rules are those that hold in one folder. They are immutable, and the zero value
// ignores nothing.
type Rules struct {
	texts   []text
	bytes   int
	matcher *gitignore.Matcher
}

// In returns the rules for what is in a folder, given the text of its own. Those
// from above do not reach into a repository. Paths are relative, and the top is ".".
func (r Rules) In(dir string, repository bool, rules []byte) Rules {
	if repository {
		r = Rules{}
	}
	if dir == "." {
		dir = ""
	}
	if len(rules) == 0 || r.bytes+len(rules) > MaxBytes {
		return r
	}
	// A Matcher cannot be copied, and one for each file would miss a folder that a
	// deeper file takes back.
	r = Rules{append(slices.Clip(r.texts), text{dir, rules}), r.bytes + len(rules), gitignore.New("")}
	for _, text := range r.texts {
		r.matcher.AddPatterns(text.rules, text.dir)
	}
	return r
}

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
