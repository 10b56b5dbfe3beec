package writes

import (
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"
)

// The ways in which an edit fails. Their texts are for the caller.
var (
	ErrNoMatch = errors.New("its oldText is not in the file, even with the white space around each line ignored; read the file and copy the lines exactly")
	ErrLegacy  = errors.New("the file is not in a Unicode encoding, so only ASCII can be matched or put in it; " +
		"keep other characters out of oldText and newText, or change the file with run_code and apply_changes")
)

// lines is the text as a reader is shown it, with every line ending in LF.
func (t Text) lines() string {
	if lineEnd(t.text) == "\r" {
		return strings.ReplaceAll(t.text, "\r", "\n")
	}
	return strings.ReplaceAll(t.text, "\r\n", "\n")
}

// offset turns a place in lines into one in text.
func (t Text) offset(inLines int) (at int) {
	for range inLines {
		if strings.HasPrefix(t.text[at:], "\r\n") {
			at++
		}
		at++
	}
	return at
}

// Edit replaces the first of the places where old is, and counts them. If there
// is none, it looks for the same lines with other white space around them. No
// byte outside that place changes, and new lines end as their neighbours do.
func (t Text) Edit(old, replacement string) (_ Text, places int, _ error) {
	if t.legacy && !isASCII(old+replacement) {
		return t, 0, ErrLegacy
	}
	old, replacement = strings.ReplaceAll(old, "\r\n", "\n"), strings.ReplaceAll(replacement, "\r\n", "\n")
	lines := t.lines()
	from, places := t.find(lines, old)
	to := from + len(old)
	if places == 0 {
		var found string
		if from, found, places = findLoosely(lines, old); places == 0 {
			return t, 0, ErrNoMatch
		}
		to, replacement = from+len(found), reindent(replacement, old, found)
	}
	from, to = t.offset(from), t.offset(to)
	end := lineEnd(t.text)
	if next := strings.IndexByte(t.text[to:], '\n'); next >= 0 {
		end = lineEnd(t.text[from : to+next+1])
	}
	t.text = t.text[:from] + strings.ReplaceAll(replacement, "\n", end) + t.text[to:]
	return t, places, nil
}

func (t Text) find(lines, old string) (first, places int) {
	if old == "" {
		return 0, 1
	}
	for at := 0; ; at += len(old) {
		next := strings.Index(lines[at:], old)
		if next < 0 {
			return first, places
		}
		// In Shift JIS and its kin, such a byte may be the second half of a character.
		if at += next; t.legacy && at > 0 && lines[at-1] >= utf8.RuneSelf && old[0] >= '0' {
			continue
		}
		if places++; places == 1 {
			first = at
		}
	}
}

// findLoosely returns the first run of whole lines that are old's, but for white
// space at their ends.
func findLoosely(lines, old string) (from int, found string, places int) {
	trimmed := func(text string) string {
		each := strings.Split(text, "\n")
		for i := range each {
			each[i] = strings.TrimSpace(each[i])
		}
		return "\n" + strings.Join(each, "\n") + "\n"
	}
	body, whole := strings.CutSuffix(old, "\n")
	haystack, needle := trimmed(lines), trimmed(body)
	at := strings.Index(haystack, needle)
	if at < 0 || strings.TrimSpace(old) == "" {
		return 0, "", 0
	}
	each, first := strings.SplitAfter(lines, "\n"), strings.Count(haystack[:at], "\n")
	found = strings.Join(each[first:first+strings.Count(body, "\n")+1], "")
	if !whole {
		found = strings.TrimSuffix(found, "\n")
	}
	return len(strings.Join(each[:first], "")), found, 1 + strings.Count(haystack[at+len(needle)-1:], needle)
}

// reindent moves each line of replacement as the nearest indent of old had to
// move to match what was found.
func reindent(replacement, old, found string) string {
	indent := func(line string) string { return line[:len(line)-len(strings.TrimLeft(line, " \t"))] }
	oldLines, foundLines, lines := strings.Split(old, "\n"), strings.Split(found, "\n"), strings.Split(replacement, "\n")
	for i, line := range lines {
		best := -1
		for j, other := range oldLines[:min(len(oldLines), len(foundLines))] {
			if strings.TrimSpace(other) == "" || !strings.HasPrefix(line, indent(other)) {
				continue
			}
			// Among equals, the line in the same place wins.
			if best < 0 || len(indent(other)) > len(indent(oldLines[best])) || len(indent(other)) == len(indent(oldLines[best])) && j <= i {
				best = j
			}
		}
		if best >= 0 && strings.TrimSpace(line) != "" {
			lines[i] = indent(foundLines[best]) + line[len(indent(oldLines[best])):]
		}
	}
	return strings.Join(lines, "\n")
}

var bareRange = regexp.MustCompile(`([-+]\d+) `)

// Patch is the diff in the layout of the reference filesystem server.
func Patch(path string, before, after Text) string {
	const contextLines = 4
	var out strings.Builder
	out.WriteString("Index: " + path + "\n" + strings.Repeat("=", 67) + "\n--- " + path + "\toriginal\n+++ " + path + "\tmodified\n")
	for line := range unified(before.lines(), after.lines(), contextLines) {
		if strings.HasPrefix(line, "@@") {
			line = bareRange.ReplaceAllString(line, "$1,1 ")
		}
		out.WriteString(line)
	}
	return out.String()
}
