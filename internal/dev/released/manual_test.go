//go:build compat

package released

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A manual is the released user docs: the README, and the pages that are not about the code.
type manual struct {
	text  string
	words map[string]bool
}

func readManual(source string) (manual, error) {
	m := manual{words: map[string]bool{}}
	pages, err := filepath.Glob(source + "/docs/*.md")
	if err != nil {
		return m, err
	}
	for _, page := range append(pages, source+"/README.md") {
		if name := filepath.Base(page); name != "architecture.md" && name != "CONTRIBUTING.md" {
			text, err := os.ReadFile(page)
			if err != nil {
				return m, err
			}
			m.text += string(text)
		}
	}
	for _, code := range matches("(?s)```.*?```|`[^`\n]+`", m.text) {
		for _, word := range matches(`[\w-]+`, code) {
			m.words[word] = true
		}
	}
	return m, nil
}

// shows reports whether a name is written as code somewhere.
func (m manual) shows(name string) bool { return m.words[name] }

// section returns a released page from one heading to the next of its level.
func section(t *testing.T, page, heading string) string {
	t.Helper()
	_, rest, found := strings.Cut(read(t, old.source+"/docs/"+page), "\n"+heading+"\n")
	if !found {
		t.Fatalf("%s has no heading %q", page, heading)
	}
	level, _, _ := strings.Cut(heading, " ")
	rest, _, _ = strings.Cut(rest, "\n"+level+" ")
	return rest
}

// matches returns the last group of each match, sorted and without repeats.
func matches(pattern, text string) []string {
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[len(match)-1])
	}
	slices.Sort(found)
	return slices.Compact(found)
}

// shownOf tells which of the manual's words are names of one kind, by how the
// released source declares those.
func shownOf(t *testing.T, declaration string) []string {
	t.Helper()
	var source strings.Builder
	check(t, filepath.WalkDir(old.source, func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
			source.WriteString(read(t, path))
		}
		return err
	}))
	return slices.DeleteFunc(matches(declaration, source.String()), func(name string) bool { return !docs.shows(name) })
}
