package office

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// sheetColumns is the most that Excel allows.
const sheetColumns = 16384

// A workbook is what every sheet's cells refer to.
type workbook struct {
	strings sharedStrings
	formats []numberFormat
	// from1904 says that dates count from the epoch of old Macs.
	from1904 bool
}

// writeWorkbook writes each sheet as a heading and CSV. Unlike a Markdown table,
// that needs no header row and no look ahead for the widest one.
func writeWorkbook(f *File, w io.Writer) error {
	rels, err := f.relationships(f.main)
	if err != nil {
		return err
	}
	var book workbook
	if book.strings.x, err = f.open(rels.target("sharedStrings", "xl/sharedStrings.xml"), false); err != nil {
		return err
	}
	x, err := f.open(rels.target("styles", "xl/styles.xml"), false)
	if err != nil {
		return err
	}
	if book.formats, err = readNumberFormats(x); err != nil {
		return err
	}
	if x, err = f.open(f.main, true); err != nil {
		return err
	}
	out := &blockWriter{w: w}
	sheets := 0
	for e := range x.descendants() {
		if value := e.attr("date1904"); value != "" {
			book.from1904 = value == "1" || value == "true"
		}
		if e.name != "sheet" {
			continue
		}
		sheets++
		sheet, err := f.open(cmp.Or(rels.byID[e.relationship()], fmt.Sprintf("xl/worksheets/sheet%d.xml", sheets)), true)
		if err != nil {
			return err
		}
		heading := "## Sheet: " + e.attr("name")
		if cmp.Or(e.attr("state"), "visible") != "visible" {
			heading += " (hidden)"
		}
		if err := out.write(block{text: heading}); err != nil {
			return err
		}
		if err := book.writeSheet(w, sheet); err != nil {
			return err
		}
	}
	return x.err
}

// writeSheet writes the rows that hold anything, with one blank line for any gap.
func (b *workbook) writeSheet(w io.Writer, x *cursor) error {
	out := csv.NewWriter(w)
	var cells []string
	number, last := 0, 0
	for e := range x.descendants() {
		if e.name != "row" {
			continue
		}
		number++
		if given, err := strconv.Atoi(e.attr("r")); err == nil {
			number = given
		}
		if cells = b.row(x, cells[:0]); b.strings.err != nil {
			return b.strings.err
		}
		if len(cells) == 0 {
			continue
		}
		if last > 0 && number > last+1 {
			if err := out.Write(nil); err != nil {
				return err
			}
		}
		if err := out.Write(cells); err != nil {
			return err
		}
		last = number
	}
	out.Flush()
	return cmp.Or(out.Error(), x.err)
}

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
	var hasValue bool
	for e := range x.descendants() {
		switch e.name {
		case "v":
			value, hasValue = x.text(), true
		case "f":
			formula = x.text()
		case "is":
			value = richText(x)
		}
	}
	switch kind := c.attr("t"); {
	case value == "" && formula != "" && (kind != "str" || !hasValue):
		return "=" + formula // a library wrote the file, and nothing has calculated it
	case value == "":
		return ""
	case kind == "s":
		return b.strings.at(value)
	case kind == "b" && value == "0":
		return "FALSE"
	case kind == "b":
		return "TRUE"
	case kind != "" && kind != "n":
		return value
	}
	var format numberFormat
	if i, err := strconv.Atoi(cmp.Or(c.attr("s"), "0")); err == nil && i >= 0 && i < len(b.formats) {
		format = b.formats[i]
	}
	return format.show(value, b.from1904)
}

// richText returns a string item's text, without its formatting or phonetic guide.
func richText(x *cursor) string {
	var text strings.Builder
	for e := range x.descendants() {
		switch e.name {
		case "t":
			text.WriteString(x.text())
		case "rPh":
			x.skip()
		}
	}
	return strings.ReplaceAll(text.String(), "_x000D_", "") // how Excel stores the CR of a CRLF
}

// sharedStrings reads the string table only as far as cells have asked for.
// Strings are stored in order of first use, so the top of a sheet needs few.
type sharedStrings struct {
	x    *cursor
	read []string
	err  error
}

func (s *sharedStrings) at(index string) string {
	i, err := strconv.Atoi(strings.TrimSpace(index))
	if err == nil && i >= len(s.read) {
		for e := range s.x.descendants() {
			if e.name == "si" {
				if s.read = append(s.read, richText(s.x)); i < len(s.read) {
					break
				}
			}
		}
	}
	if err != nil || i < 0 || i >= len(s.read) {
		s.err = cmp.Or(s.x.err, fmt.Errorf("the file is damaged: a cell refers to string %q, which is missing", index))
		return ""
	}
	return s.read[i]
}
