package extract

import (
	"bytes"
	"strconv"
	"strings"
	"unicode/utf8"

	"cofferdam/internal/guest/extract/search"
)

// placeOf returns the character at which a fragment starts in converted text, or
// -1. It knows a quoted text (#:~:text=), a PDF's page (#page=3), a line (#L12,
// #line=11) and a heading's words.
func placeOf(fragment string, text []byte, markup search.Markup) int64 {
	fragment, quoted, _ := strings.Cut(fragment, ":~:text=")
	quoted, _, _ = strings.Cut(quoted, "&")
	for words := range strings.SplitSeq(quoted, ",") {
		if words == "" || strings.HasSuffix(words, "-") { // what comes before the quotation
			continue
		}
		if at := bytes.Index(text, []byte(words)); at >= 0 {
			return int64(utf8.RuneCount(text[:bytes.LastIndexByte(text[:at], '\n')+1]))
		}
		break
	}
	fragment, _, _ = strings.Cut(fragment, "&")
	if slug := search.Slug(fragment); slug != "" {
		for _, heading := range search.Headings(text, markup) {
			if search.Slug(heading.Title) == slug {
				return heading.Char
			}
		}
	}
	if line := lineOf(fragment); line > 0 && (markup == search.Plain || markup == search.Underlined) {
		if at, skipped := skipTerminators(text, []byte{'\n'}, line-1); skipped == line-1 && at < len(text) {
			return int64(utf8.RuneCount(text[:at]))
		}
	}
	return -1
}

// lineOf reads GitHub's form, which counts from 1, and RFC 5147's, which counts from 0.
func lineOf(fragment string) int64 {
	for prefix, first := range map[string]int64{"L": 1, "line=": 0} {
		if rest, ok := strings.CutPrefix(fragment, prefix); ok {
			if n, err := strconv.ParseInt(rest[:strings.IndexAny(rest+",", ",-;C")], 10, 32); err == nil {
				return n + 1 - first
			}
		}
	}
	return 0
}
