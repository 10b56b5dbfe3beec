package office

import (
	"cmp"
	"fmt"
	"io"
)

// sheetColumns is the most that Excel allows.
const sheetColumns = 16384

const noteUncalculated = "Some formulas were never calculated, so they are shown in place of their values."

// A workbook is what every sheet's cells refer to.
type workbook struct {
	file    *File
	strings sharedStrings
	styles  []cellStyle
	// from1904 says that dates count from the epoch of old Macs.
	from1904 bool
	// stale says that the saved values are to be calculated again on opening.
	stale bool
	// strikes says that a conditional format can strike a cell out.
	strikes bool
}

type cellStyle struct {
	number numberFormat
	font   runFormat
}

// writeWorkbook writes each sheet as a heading and CSV. Unlike a Markdown table,
// that needs no header row and no look ahead for the widest one.
func writeWorkbook(f *File, w io.Writer) error {
	rels, err := f.relationships(f.main)
	if err != nil {
		return err
	}
	main, err := f.tree(f.main, true)
	if err != nil {
		return err
	}
	book := workbook{file: f}
	if book.strings.x, err = f.open(rels.target("sharedStrings", "xl/sharedStrings.xml"), false); err != nil {
		return err
	}
	if err := book.readStyles(rels.target("styles", "xl/styles.xml")); err != nil {
		return err
	}
	for properties := range main.all("workbookPr") {
		book.from1904 = book.from1904 || properties.flag("date1904")
	}
	for properties := range main.all("calcPr") {
		book.stale = properties.flag("fullCalcOnLoad")
	}
	out := &blockWriter{w: w}
	sheets := 0
	for e := range main.all("sheet") {
		sheets++
		p, err := f.prose(cmp.Or(rels.byID[e.relationship()], fmt.Sprintf("xl/worksheets/sheet%d.xml", sheets)), &styling{})
		if err != nil {
			return err
		}
		if err := out.writeTexts(sheetHeading(e.attr("name"), cmp.Or(e.attr("state"), "visible") != "visible")); err != nil {
			return err
		}
		if err := book.writeSheet(out, p); err != nil {
			return err
		}
	}
	return nil
}

func (b *workbook) readStyles(part string) error {
	x, err := b.file.open(part, false)
	if err != nil {
		return err
	}
	custom := map[string]string{}
	var fonts []runFormat
	for e := range x.descendants() {
		switch e.name {
		case "numFmt":
			custom[e.attr("numFmtId")] = e.attr("formatCode")
		case "font":
			fonts = append(fonts, readRunFormat(x, e))
		case "dxfs":
			for strike := range x.tree(e).all("strike") {
				b.strikes = b.strikes || strike.on()
			}
		case "cellXfs":
			for xf := range x.tree(e).all("xf") {
				code, ok := custom[xf.attr("numFmtId")]
				if !ok {
					code = builtInFormat(xf.attr("numFmtId"))
				}
				style := cellStyle{number: parseNumberFormat(code)}
				if i := xf.number("fontId"); i >= 0 && i < len(fonts) {
					style.font = fonts[i]
				}
				b.styles = append(b.styles, style)
			}
		}
	}
	return x.err
}
