package office

import (
	"strings"

	"cofferdam/internal/guest/extract/markdown"
)

const (
	// maxColumns is the most that Word allows a table.
	maxColumns = 63
	// These fill the places that a cell spans, which would otherwise read as having no value.
	sameAsLeft, sameAsAbove = "←", "↑"
	// maxRepeated is the longest text that is repeated in each row that it spans.
	maxRepeated = 60
)

func (p *prose) table() string { return tableOf(p.rows()) }

func tableOf(rows [][]string) string { return strings.Join(markdown.Table(rows), "\n") }

func (p *prose) rows() (rows [][]string) {
	var above []string
	for e := range p.x.descendants() {
		if e.name == "tr" {
			above = p.row(above)
			rows = append(rows, above)
		}
	}
	return rows
}

func (p *prose) row(above []string) (cells []string) {
	depth := p.x.depth
	for e := range p.x.descendants() {
		switch e.name {
		case "gridBefore":
			cells = append(cells, make([]string, min(max(e.number("val"), 0), maxColumns))...)
		case "del": // of the whole row
			p.file.note(noteTracked)
			p.x.leave(depth)
			return nil
		case "sdtPr":
			p.openControl(e)
		case "tc":
			cells = p.cell(e, cells, above)
		default:
			p.skipUnseen(e)
		}
	}
	return cells
}

// cell appends a cell, and the places that it spans, to cells.
func (p *prose) cell(tc element, cells, above []string) []string {
	fromAbove, fromLeft, width := tc.flag("vMerge"), tc.flag("hMerge"), 1
	var texts []string
	p.shapes.list = slideList{}
	for e := range p.x.descendants() {
		switch e.name {
		case "gridSpan":
			width = min(e.number("val"), maxColumns)
		case "vMerge":
			fromAbove = e.attr("val") != "restart"
		case "hMerge":
			fromLeft = e.attr("val") != "restart"
		case "tbl":
			for _, row := range p.rows() {
				texts = append(texts, strings.Join(row, "; "))
			}
		default:
			if b := p.block(e); b.text != "" {
				texts = append(texts, strings.ReplaceAll(b.text, "\n", "<br>"))
			}
		}
	}
	text := strings.Join(texts, "<br>")
	switch {
	case text != "":
	case fromLeft:
		text = spanned(cells)
	case fromAbove:
		text = repeated(above, len(cells))
	}
	return withCell(cells, text, width)
}

// repeated returns what fills a place that a cell of the row above spans.
func repeated(above []string, column int) string {
	switch {
	case column >= len(above):
		return ""
	case len(above[column]) > maxRepeated:
		return sameAsAbove
	}
	return above[column]
}

// withCell appends a cell that takes width places.
func withCell(cells []string, text string, width int) []string {
	for cells = append(cells, text); width > 1; width-- {
		cells = append(cells, spanned(cells))
	}
	return cells
}

// spanned returns what fills the next place, which the last of cells spans.
func spanned(cells []string) string {
	if len(cells) == 0 || cells[len(cells)-1] == "" {
		return ""
	}
	return sameAsLeft
}
