package office

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// row appends a row's values to cells, up to the last that is not empty.
func (b *workbook) row(x *cursor, cells []string) []string {
	column := 0
	for e := range x.descendants() {
		if e.name != "c" {
			continue
		}
		column = max(column+1, columnNumber(e.attr("r")))
		if value := b.cell(x, e); value != "" && column <= sheetColumns {
			cells = append(append(cells, make([]string, column-1-len(cells))...), value)
		}
	}
	return cells
}

// columnNumber returns 28 for "AB12".
func columnNumber(reference string) int {
	n := 0
	for _, c := range []byte(reference[:min(len(reference), len("XFD"))]) {
		if c < 'A' || c > 'Z' {
			break
		}
		n = n*26 + int(c-'A') + 1
	}
	return n
}

func (b *workbook) cell(x *cursor, c element) string {
	var value, formula string
	var inline richText
	var hasValue, hasFormula bool
	for e := range x.descendants() {
		switch e.name {
		case "v":
			value, hasValue = x.text(), true
		case "f":
			formula, hasFormula = x.text(), true
		case "is":
			inline = readRichText(x)
		}
	}
	var style cellStyle
	if i := c.number("s"); i >= 0 && i < len(b.styles) {
		style = b.styles[i]
	}
	switch kind := c.attr("t"); {
	// A library that cannot calculate saves no value, or a zero.
	case hasFormula && (value == "" && (kind != "str" || !hasValue) || value == "0" && b.stale):
		b.file.note(noteUncalculated)
		return "=" + cmp.Or(formula, "[the formula of an earlier cell, filled on]")
	case inline != nil:
		return style.number.showText(inline.in(style.font))
	case value == "":
		return ""
	case kind == "s":
		return style.number.showText(b.strings.at(value).in(style.font))
	case kind == "e" && c.attr("vm") != "":
		return "[picture or linked data left out]"
	case kind == "b" && value == "0":
		value = "FALSE"
	case kind == "b":
		value = "TRUE"
	case kind == "str":
		value = style.font.letters(unescape(value))
	case kind == "" || kind == "n":
		value = style.number.show(value, b.from1904)
	}
	if address, ok := strings.CutPrefix(formula, `HYPERLINK("`); ok {
		if address, rest, _ := strings.Cut(address, `"`); strings.HasPrefix(rest, ",") {
			value = enclose(value, linkTo(address))
		}
	}
	if style.font.struck == on {
		return enclose(value, [2]string{"~~", "~~"})
	}
	return value
}

// richText is a string item, without its phonetic guide.
type richText []textRun

type textRun struct {
	text string
	// format is nil where the cell's font applies.
	format *runFormat
}

func readRichText(x *cursor) (runs richText) {
	var format *runFormat
	for e := range x.descendants() {
		switch e.name {
		case "r":
			format = nil
		case "rPr":
			format = new(readRunFormat(x, e))
		case "t":
			runs = append(runs, textRun{unescape(x.text()), format})
		case "rPh":
			x.skip()
		}
	}
	return runs
}

func (runs richText) in(font runFormat) string {
	if len(runs) == 1 && runs[0].format == nil && font.look() == (look{}) {
		return font.letters(runs[0].text)
	}
	var l line
	for _, run := range runs {
		format := cmp.Or(run.format, &font)
		l.add(format.letters(run.text), format.look())
	}
	return l.String()
}

// unescape undoes Excel's way to store a character that XML would lose, and drops the CR of a CRLF.
func unescape(s string) string {
	const size = len("_x000D_")
	if !strings.Contains(s, "_x") {
		return s
	}
	var out strings.Builder
	for s != "" {
		if len(s) >= size && s[:2] == "_x" && s[size-1] == '_' {
			if code, err := strconv.ParseUint(s[2:size-1], 16, 16); err == nil {
				if s = s[size:]; code != '\r' {
					out.WriteRune(rune(code))
				}
				continue
			}
		}
		out.WriteByte(s[0])
		s = s[1:]
	}
	return out.String()
}

// sharedStrings reads the string table only as far as cells have asked for.
// Strings are stored in order of first use, so the top of a sheet needs few.
type sharedStrings struct {
	x    *cursor
	read []richText
	err  error
}

func (s *sharedStrings) at(index string) richText {
	i, err := strconv.Atoi(strings.TrimSpace(index))
	if err == nil && i >= len(s.read) {
		for e := range s.x.descendants() {
			if e.name == "si" {
				if s.read = append(s.read, readRichText(s.x)); i < len(s.read) {
					break
				}
			}
		}
	}
	if err != nil || i < 0 || i >= len(s.read) {
		s.err = cmp.Or(s.x.err, fmt.Errorf("the file is damaged: a cell refers to string %q, which is missing", index))
		return nil
	}
	return s.read[i]
}
