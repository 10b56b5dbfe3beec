// Package denylist matches paths against the patterns that keep files out of a box.
// The host judges its files by them, and the guest the paths in a repository's history.
package denylist

import (
	"path"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/text/unicode/norm"

	"cofferdam/internal/base/seam"
)

// A Pattern matches a folded, absolute path.
type Pattern struct {
	// Text is as the operator wrote it.
	Text string
	Glob string
	// Last is the glob of the last name, and Start and End what that spells out.
	// They rule out most paths cheaply.
	Last, Start, End string
}

// NewPattern takes a valid, absolute glob.
func NewPattern(text, glob string) Pattern {
	const special = `*?[]\`
	p := Pattern{Text: text, Glob: Fold(glob), Last: "*"}
	if last := path.Base(p.Glob); !strings.Contains(glob, "{") { // alternatives may hold slashes
		p.Last, p.Start, p.End = last, last, last[strings.LastIndexAny(last, special)+1:]
		if i := strings.IndexAny(last, special); i >= 0 {
			p.Start = last[:i]
		}
	}
	return p
}

// Match returns the text of the first pattern that matches.
func Match(patterns []Pattern, folded string) (text string, ok bool) {
	name := path.Base(folded)
	for i := range patterns {
		p := &patterns[i]
		if !strings.HasPrefix(name, p.Start) || !strings.HasSuffix(name, p.End) || !doublestar.MatchUnvalidated(p.Last, name) {
			continue
		}
		if doublestar.MatchUnvalidated(p.Glob, folded) {
			return p.Text, true
		}
	}
	return "", false
}

// Lists are all the patterns. Harmless makes exceptions to BuiltIn, and Allow to Deny as well.
type Lists struct {
	BuiltIn, Harmless, Deny, Allow []Pattern
}

// A Verdict is what the lists say of a path. The zero value is that none applies,
// and its folder's verdict then holds.
type Verdict struct {
	DeniedBy string
	Excepted bool
}

// Judge looks at a folded path itself, and not at its folders.
func (l *Lists) Judge(folded string) Verdict {
	if _, ok := Match(l.Allow, folded); ok {
		return Verdict{Excepted: true}
	}
	if text, ok := Match(l.Deny, folded); ok {
		return Verdict{DeniedBy: text}
	}
	if text, ok := Match(l.BuiltIn, folded); ok {
		if _, harmless := Match(l.Harmless, folded); !harmless && !seam.Off("deny-list") {
			return Verdict{DeniedBy: text}
		}
	}
	return Verdict{}
}

// Fold maps together the names that some file system takes for the same: those
// that differ in letter case, in Unicode form, or by final dots and spaces.
func Fold(p string) string {
	if strings.ContainsFunc(p, func(r rune) bool { return r >= utf8.RuneSelf }) {
		p = strings.ToUpper(norm.NFC.String(p))
	}
	names := strings.Split(strings.ToLower(p), "/")
	for i, name := range names {
		if trimmed := strings.TrimRight(name, ". "); trimmed != "" {
			names[i] = trimmed
		}
	}
	return strings.Join(names, "/")
}
