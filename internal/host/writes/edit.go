package writes

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// maxPlaces is how many of an oldText's matches a refusal names.
const maxPlaces = 10

// The ways in which an edit fails. Their words are for the caller.
var (
	errNoMatch = errors.New("its oldText is not in the file, even with the white space around each line ignored; read the file and copy the lines exactly")
	errEmpty   = errors.New("its oldText is empty, and so names no place; to insert, give a line next to the place, and repeat it in newText")
	errHalf    = errors.New("its oldText may begin in the middle of a character, in the file's encoding; begin it at the start of a word or a line")
	errIndent  = errors.New("its oldText is not indented as the file is, and how to indent newText is not clear; " +
		"copy whole lines into oldText, each with the file's own spaces or tabs, and indent newText in the same way")
)

// Edit replaces old, which must be in exactly one place. If it is in none, the
// same lines with other white space around them will do, and replacement is
// indented to fit. No byte outside that place changes. An error holds none of
// the file's text but the name of its encoding.
func (t Text) Edit(old, replacement string) (Text, error) {
	if t.legacy && !isASCII(old+replacement) {
		return t, errLegacy
	}
	usual := lineEnd(t.text)
	old, replacement = withFeeds(old, usual), withFeeds(replacement, usual)
	if t.marked {
		old, replacement = strings.TrimPrefix(old, byteOrderMark), strings.TrimPrefix(replacement, byteOrderMark)
	}
	lines := t.lines()
	if old == "" && lines != "" {
		return t, errEmpty
	}
	at, found, err := locate(lines, old, replacement)
	if err != nil {
		return t, err
	}
	if t.legacy && midCharacter(lines, at) {
		return t, errHalf
	}
	if found != old {
		if replacement, err = reindent(replacement, old, found); err != nil {
			return t, err
		}
	}
	edited := t.splice(at, found, replacement)
	if err := edited.agrees(t, replacement); err != nil {
		return t, err
	}
	return edited, nil
}

// midCharacter is for Shift JIS and its kin, where an ASCII byte may be the second
// half of a character, and for ISO-2022, where an escape makes every one a half.
func midCharacter(lines string, at int) bool {
	if at == 0 || at == len(lines) {
		return false
	}
	escape := strings.LastIndexByte(lines[:at], '\x1b')
	return lines[at-1] >= utf8.RuneSelf && lines[at] >= '0' || escape >= 0 && lines[escape+1] == '$'
}

// locate returns the one passage that old stands for. If that is not old itself,
// it starts a line, and differs only in the white space around its lines.
func locate(lines, old, replacement string) (at int, found string, err error) {
	exact := places(lines, old)
	if len(exact) > 1 {
		return 0, "", several("", lines, exact)
	} else if len(exact) == 0 {
		return locateLoosely(lines, old)
	}
	at = exact[0]
	// A match that starts inside a line's indentation has not shown that the caller
	// knows how deep the line is.
	missed := lines[strings.LastIndexByte(lines[:at], '\n')+1 : at]
	if missed == "" || !isBlank(missed) || isBlank(firstLines(old, 1)) {
		return at, old, nil
	}
	switch _, rest, _ := strings.Cut(replacement, "\n"); {
	case replacement == "" && strings.HasSuffix(old, "\n"):
		// The line goes, and must not leave its indentation to the next.
	case isBlank(rest):
		return at, old, nil
	case indent(old) != "":
		if _, _, err := locateLoosely(lines, old); err != nil && !errors.Is(err, errNoMatch) {
			return 0, "", err
		}
	case hasTheFilesDepths(replacement, old, missed):
		return at, old, nil
	default:
		return 0, "", errIndent
	}
	return at - len(missed), missed + old, nil
}

// places returns where part is in text, overlapping or not, up to one more than maxPlaces.
func places(text, part string) (found []int) {
	for at := 0; at <= len(text) && len(found) <= maxPlaces; at++ {
		next := strings.Index(text[at:], part)
		if next < 0 {
			break
		}
		at += next
		found = append(found, at)
	}
	return found
}

func several(how, text string, places []int) error {
	count := strconv.Itoa(len(places))
	if len(places) > maxPlaces {
		count, places = fmt.Sprint("more than ", maxPlaces), places[:maxPlaces]
	}
	var numbers []string
	for _, at := range places {
		numbers = append(numbers, strconv.Itoa(1+strings.Count(text[:at], "\n")))
	}
	where := "on line "
	if numbers = slices.Compact(numbers); len(numbers) > 1 {
		where = "on lines "
	}
	return fmt.Errorf("%sits oldText is in %s places, %s; add the text around the one that is meant, and give each other one an edit of its own",
		how, count, where+strings.Join(numbers, ", "))
}

// locateLoosely finds the run of whole lines that are old's, but for white space at their ends.
func locateLoosely(lines, old string) (at int, found string, err error) {
	if isBlank(old) {
		return 0, "", errNoMatch
	}
	trimmed := func(text string) string {
		var out strings.Builder
		for line := range strings.Lines(text) {
			out.WriteByte('\n')
			out.WriteString(strings.Trim(line, " \t\n"))
		}
		return out.String() + "\n"
	}
	haystack := trimmed(lines)
	matches := places(haystack, trimmed(old))
	if len(matches) == 0 {
		return 0, "", errNoMatch
	} else if len(matches) > 1 {
		return 0, "", several("with the white space around each line ignored, ", haystack, matches)
	}
	at = len(firstLines(lines, strings.Count(haystack[:matches[0]], "\n")))
	found = firstLines(lines[at:], countLines(old))
	if !strings.HasSuffix(old, "\n") {
		found = strings.TrimSuffix(found, "\n")
	}
	return at, found, nil
}
