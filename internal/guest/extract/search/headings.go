package search

import (
	"bytes"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"cofferdam/internal/wire"
)

// A Markup is how a text marks its headings.
type Markup int

// The markups.
const (
	Plain Markup = iota
	// Markdown has them after # signs.
	Markdown
	// Underlined is Markdown as people write it, or reStructuredText.
	Underlined
	// Pages has only the marks between a PDF's pages.
	Pages
)

// maxTitle is the most bytes of a heading that are passed on.
const maxTitle = 120

// A headingReader is given each line in turn.
type headingReader struct {
	markup Markup
	// fence is what opened the block of code that the reader is in.
	fence string
	// previous is the last line, if it could be a title.
	previous []byte
	// paragraph counts the lines since a blank one or a rule.
	paragraph int
}

// read returns the heading that a line is, or that it underlines.
func (h *headingReader) read(line []byte) (level int, title string, underlined bool) {
	line = bytes.TrimRight(line, " \t\r")
	if h.markup == Pages {
		if bytes.HasPrefix(line, []byte("--- Page ")) {
			return 1, titleOf(bytes.Trim(line, "- ")), false
		}
		return 0, "", false
	}
	trimmed := bytes.TrimLeft(line, " >")
	run := 0
	for run < len(trimmed) && trimmed[run] == trimmed[0] {
		run++
	}
	alone := h.paragraph == 1
	h.paragraph++
	switch isRule := run >= 3 && run == len(line); {
	case run == 0:
		h.paragraph = 0
	case h.fence != "":
		if bytes.HasPrefix(trimmed, []byte(h.fence)) && run == len(trimmed) {
			h.fence = ""
		}
	case h.markup == Underlined && isRule && alone && strings.IndexByte(underlines, line[0]) >= 0 && (line[0] != '~' || run >= len(h.previous)):
		h.paragraph = 0
		return 1 + strings.IndexByte(underlines, line[0]), titleOf(h.previous), true
	case run >= 3 && (trimmed[0] == '`' || trimmed[0] == '~') && bytes.IndexByte(trimmed[run:], trimmed[0]) < 0:
		h.fence = string(trimmed[:run])
	case isRule && line[0] == '=':
		h.paragraph = 0
	case line[0] == '#' && run <= 6 && run < len(line) && line[run] == ' ':
		h.paragraph = 0
		return run, titleOf(line[run:]), false
	case h.markup == Underlined:
		h.previous = append(h.previous[:0], line[:min(len(line), 2*maxTitle)]...)
	}
	return 0, "", false
}

// underlines are in the order of their usual levels.
const underlines = "=-~^"

func titleOf(line []byte) string {
	return clip(bytes.TrimSpace(unmarked(line[:min(len(line), 8*maxTitle)])), maxTitle)
}

// Headings returns all those of a text, with their places.
func Headings(text []byte, markup Markup) (all []wire.Heading) {
	if markup == Plain {
		return nil
	}
	h := headingReader{markup: markup}
	var number, chars int64
	at, before, counted := 0, 0, 0
	for line := range bytes.Lines(text) {
		number++
		if level, title, underlined := h.read(bytes.TrimSuffix(line, []byte("\n"))); title != "" {
			start, first := at, number
			if underlined {
				start, first = before, number-1
			}
			chars, counted = chars+int64(utf8.RuneCount(text[counted:start])), start
			all = append(all, wire.Heading{Level: level, Title: title, Place: wire.Place{Line: first, Char: chars}})
		}
		before, at = at, at+len(line)
	}
	return all
}

// Main returns the top levels of headings, as many as fit in wire.MaxHeadings. If
// the first level that divides the text has more, they are evenly spaced ones of
// those, and of says how many it has.
func Main(all []wire.Heading) (main []wire.Heading, of int) {
	const titles = 3 // so few headings name a text, and do not divide it
	for level := 1; level <= 6; level++ {
		deeper := slices.DeleteFunc(slices.Clone(all), func(h wire.Heading) bool { return h.Level > level })
		if len(deeper) <= wire.MaxHeadings {
			main = deeper
			continue
		}
		if len(main) > titles {
			break
		}
		main = nil
		for i := range wire.MaxHeadings {
			main = append(main, deeper[i*len(deeper)/wire.MaxHeadings])
		}
		return main, len(deeper)
	}
	return main, len(main)
}

// Slug is a heading as sites write it in a fragment, less the hyphens, on which they differ.
func Slug(title string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, title)
}
