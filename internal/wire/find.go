package wire

import (
	"fmt"
	"regexp/syntax"
	"unicode"
)

const (
	// maxFind is longer than any pattern that a person or a model writes.
	maxFind = 1000
	// MaxFoundBytes keeps a Found, however it is escaped, within what a Result may hold.
	MaxFoundBytes = 36_000
	// MaxHeadings is the length of an outline.
	MaxHeadings = 24
)

// ParseFind reads Extract.Find: a regular expression in RE2's syntax, which
// matches in any letter case unless it has a capital. The host calls it only to
// refuse a bad one early.
func ParseFind(find string) (*syntax.Regexp, error) {
	if len(find) > maxFind {
		return nil, fmt.Errorf("it is longer than %d bytes", maxFind)
	}
	if hasCapital([]rune(find)) {
		return syntax.Parse(find, syntax.Perl)
	}
	return syntax.Parse(find, syntax.Perl|syntax.FoldCase)
}

// hasCapital passes over those that are syntax, as in \S, \p{Lu} and (?P<name>.
func hasCapital(find []rune) bool {
	for i := 0; i < len(find); i++ {
		switch rest := string(find[i:min(i+3, len(find))]); {
		case rest == `\p{` || rest == `\P{` || rest == `\x{`:
			for i < len(find) && find[i] != '}' {
				i++
			}
		case rest == "(?P" || len(rest) > 2 && (rest[:2] == `\p` || rest[:2] == `\P`):
			i += 2
		case len(rest) > 2 && rest[:2] == `\x`:
			i += 3
		case find[i] == '\\':
			i++
		case unicode.IsUpper(find[i]):
			return true
		}
	}
	return false
}

// A Place is where something starts. In a file, Char counts from the start of the
// Line. In the body of a response, it counts from the start of the text.
type Place struct {
	Line int64 `json:"line,omitempty"`
	Char int64 `json:"char,omitempty"`
}

// Found answers Extract.Find.
type Found struct {
	Passages []Passage `json:"passages,omitempty"`
	// Next is the first match for which there was no room.
	Next *Place `json:"next,omitempty"`
	// Lines counts the lines that match. Partial says that some were not looked at.
	Lines   int64 `json:"lines,omitempty"`
	Partial bool  `json:"partial,omitempty"`
	// Stopped is where the search was when its time ran out.
	Stopped *Place `json:"stopped,omitempty"`
	// Outside says that the passages are from what a page has around its main
	// content, and so have no place in its text.
	Outside bool `json:"outside,omitempty"`
	// Files counts those of a folder that were searched.
	Files int64 `json:"files,omitempty"`
}

// A Passage is matching lines with those around them.
type Passage struct {
	// Path is the file's, within the folder that is searched.
	Path    string `json:"path,omitempty"`
	Heading string `json:"heading,omitempty"`
	// Start is where Text begins, and Match where its first match does.
	Start Place  `json:"start"`
	Match Place  `json:"match"`
	Text  string `json:"text"`
}

// An Outline is the main headings of a long document.
type Outline struct {
	Headings []Heading `json:"headings"`
	// Of is how many there are of these levels, if Headings are only some.
	Of int `json:"of,omitempty"`
	// Partial says that the end of the document was not looked at.
	Partial bool `json:"partial,omitempty"`
}

// A Heading has a Place with both its line and its character, each counted from the start of the text.
type Heading struct {
	Place
	Level int    `json:"level"`
	Title string `json:"title"`
}
