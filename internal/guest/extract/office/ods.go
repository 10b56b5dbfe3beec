package office

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"
)

func writeOpenSheets(f *File, w io.Writer) error {
	o, err := f.openContent()
	if err != nil {
		return err
	}
	out := &blockWriter{w: w}
	for e := range o.x.descendants() {
		switch e.name {
		case "tracked-changes", "content-validations", "dde-links":
			o.x.skip()
		case "table":
			if err := out.writeTexts(sheetHeading(e.attr("name"), o.hiddenStyles[e.attr("style-name")])); err != nil {
				return err
			}
			if err := o.writeSheet(out); err != nil {
				return err
			}
		}
	}
	return o.x.err
}

// An openSheet is a sheet that is being read.
type openSheet struct {
	*grid
	// columnStyles apply to the cells that name no style.
	columnStyles []string
	objects      []string
}

func isHidden(e element) bool { return cmp.Or(e.attr("visibility"), "visible") != "visible" }

func (o *openText) writeSheet(out *blockWriter) error {
	sheet := &openSheet{grid: newGrid(out.w)}
	number := 1
	for e := range o.x.descendants() {
		switch e.name {
		case "table-column":
			first := len(sheet.columnStyles) + 1
			for range min(max(e.number("number-columns-repeated"), 1), sheetColumns-first+1) {
				sheet.columnStyles = append(sheet.columnStyles, e.attr("default-cell-style-name"))
			}
			if isHidden(e) && len(sheet.columnStyles) < sheetColumns {
				if err := sheet.hideColumns(first, len(sheet.columnStyles)); err != nil {
					return err
				}
			}
		case "table-row":
			cells, times := o.row(sheet, number), max(e.number("number-rows-repeated"), 1)
			for i := 0; i < min(times, maxPoints) && len(cells) > 0; i++ {
				if err := sheet.row(number+i, cells, isHidden(e)); err != nil {
					return err
				}
			}
			number += times
		case "shapes", "forms":
			sheet.objects = append(sheet.objects, o.joined(e, "\n"))
		}
	}
	if err := cmp.Or(o.x.err, sheet.finish(out)); err != nil {
		return err
	}
	return out.writeTexts(sheet.objects...)
}

// row returns a row's values, up to the last that is not empty. Sheet is nil for any other table.
func (o *openText) row(sheet *openSheet, number int) (cells []string) {
	column := 0
	for e := range o.x.descendants() {
		format := o.formatOf(e, runFormat{})
		if sheet != nil && e.attr("style-name") == "" && column < len(sheet.columnStyles) {
			format = o.style.completeRun(runFormat{style: sheet.columnStyles[column]}, "")
		}
		name := func(right, down int) string {
			return columnName(min(column+right, sheetColumns)) + strconv.Itoa(number+down-1)
		}
		var texts []string
		for c := range o.x.descendants() {
			switch {
			case c.name == "p" || sheet == nil && c.name != "g":
				for _, b := range o.blocksOf(c, listPlace{}, format) {
					texts = append(texts, b.text)
				}
			case sheet == nil: // a chart's note of where its data came from
				o.x.skip()
			case c.name == "annotation":
				sheet.remarks = append(sheet.remarks, strings.Replace(o.joined(c, " "), "comment", "comment on "+name(1, 1), 1))
			default:
				sheet.objects = append(sheet.objects, o.joined(c, "\n"))
			}
		}
		right, down := max(e.number("number-columns-spanned"), 1), max(e.number("number-rows-spanned"), 1)
		if sheet != nil && right+down > 2 {
			sheet.merged = append(sheet.merged, name(1, 1)+":"+name(right, down))
		}
		value := strings.Join(texts, "\n")
		if e.attr("value-type") != "string" && (value == "" || o.file.Format != "odt") {
			value = o.value(e, value, format)
		}
		if value == "" && sheet == nil && e.name == "covered-table-cell" {
			value = "[merged]"
		}
		times := min(max(e.number("number-columns-repeated"), 1), sheetColumns-column)
		for i := 0; i < times && value != ""; i++ {
			cells = append(append(cells, make([]string, column+i-len(cells))...), value)
		}
		column += times
	}
	return cells
}

// value gives a cell's stored value as an xlsx file's is given.
func (o *openText) value(cell element, shown string, format runFormat) string {
	stored, plain := cell.attr("value"), strings.Trim(shown, "~")
	value := significant(parseFloat(stored))
	switch cell.attr("value-type") {
	case "float":
		isUnit := func(r rune) bool { return unicode.IsLetter(r) && r != 'E' || unicode.IsSymbol(r) && r != '+' }
		switch {
		case strings.HasPrefix(plain, "#"), strings.HasPrefix(plain, "Err:"), strings.TrimLeft(plain, "0") == value:
			value = plain
		case strings.ContainsFunc(plain, isUnit) && strings.TrimFunc(plain, func(r rune) bool { return !unicode.IsDigit(r) && r != '-' }) == value:
			value = plain
		case strings.ContainsFunc(plain, isUnit):
			value += " (shown as " + plain + ")"
		}
	case "percentage":
		value = significant(parseFloat(stored)*100) + "%"
	case "currency":
		value += " " + cmp.Or(cell.attr("currency"), strings.Trim(plain, "0123456789.,-() \u00a0"))
	case "date":
		value = strings.Replace(strings.TrimSuffix(cell.attr("date-value"), "T00:00:00"), "T", " ", 1)
	case "time":
		d, err := time.ParseDuration(strings.ToLower(strings.Replace(cell.attr("time-value"), "PT", "", 1)))
		if value = plain; err == nil && d >= 0 {
			d = d.Round(time.Second)
			value = fmt.Sprintf("%02d:%02d:%02d", d/time.Hour, d/time.Minute%60, d/time.Second%60)
		}
	case "boolean":
		value = strings.ToUpper(cell.attr("boolean-value"))
	default:
		if _, formula, ok := strings.Cut(cell.attr("formula"), "="); ok && shown == "" && o.x.started == o.x.open[o.x.depth+1] {
			o.file.note(noteUncalculated) // it has not even an empty paragraph for a result
			return "=" + formula
		}
		return shown
	}
	if format.struck == on {
		return "~~" + value + "~~"
	}
	return value
}
