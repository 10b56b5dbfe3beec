package webpage

import (
	"strconv"

	"golang.org/x/net/html/atom"

	"cofferdam/internal/guest/extract/markdown"
)

const (
	// maxSpanned is the columns within which spans are honoured, so that a few
	// bytes of markup cannot ask for millions of cells.
	maxSpanned = 64
	// maxRepeated is the longest cell that is repeated in the rows that it spans.
	maxRepeated = 60
	// maxCell is more text than a cell of data has, when no header says otherwise.
	maxCell = 1500

	// These fill the places that a cell spans, which would otherwise read as having no value.
	sameAsLeft, sameAsAbove = "←", "↑"
)

// eachRow calls visit with the rows of table, and not those of tables inside it.
func eachRow(table *node, visit func(row *node)) {
	for c := table.first; c != nil; c = c.next {
		switch {
		case c.state != shown:
		case c.tag == atom.Tr:
			visit(c)
		case c.tag == atom.Thead || c.tag == atom.Tbody || c.tag == atom.Tfoot || c.tag == atom.Template:
			eachRow(c, visit)
		}
	}
}

func isCell(n *node) bool { return n.state == shown && (n.tag == atom.Td || n.tag == atom.Th) }

// isDataTable reports whether a measured table can be a Markdown table without
// crushing what it holds. Any other is converted as the blocks in its cells.
func isDataTable(table *node) bool {
	if table.role == "presentation" || table.role == "none" {
		return false
	}
	var rows, columns, longest int
	var headed bool
	eachRow(table, func(row *node) {
		cells := 0
		for c := row.first; c != nil; c = c.next {
			if isCell(c) {
				cells++
				headed = headed || c.tag == atom.Th
				longest = max(longest, c.text)
			}
		}
		rows, columns = rows+1, max(columns, cells)
	})
	switch {
	case columns < 2, table.has&hasTable != 0 && rows <= 2: // the latter sets tables side by side
		return false
	case headed && rows > 1:
		return table.has&(hasTable|hasH1) == 0 || longest < maxCell
	}
	return rows > 1 && table.has&(hasTable|hasCode|hasHeading) == 0 && longest < maxCell
}

func (r *renderer) table(n *node) {
	for c := n.first; c != nil; c = c.next {
		if c.tag == atom.Caption && c.state == shown {
			r.node(c)
		}
	}
	// above holds, for each column, a cell that reaches down from an earlier row.
	var above [maxSpanned]struct {
		text string
		rows int
	}
	var rows [][]string
	eachRow(n, func(row *node) {
		var cells []string
		passSpanned := func() {
			for len(cells) < maxSpanned && above[len(cells)].rows > 0 {
				above[len(cells)].rows--
				cells = append(cells, above[len(cells)].text)
			}
		}
		for c := row.first; c != nil; c = c.next {
			if !isCell(c) {
				continue
			}
			passSpanned()
			text := r.cell(c, n)
			for i := range spanOf(c, "colspan") {
				if column := len(cells); column < maxSpanned {
					above[column].text, above[column].rows = sameAsAbove, spanOf(c, "rowspan")-1
					if len(text) <= maxRepeated {
						above[column].text = text
					}
				} else if i > 0 {
					break
				}
				if cells = append(cells, text); text != "" {
					text = sameAsLeft
				}
			}
		}
		if len(cells) > 0 {
			passSpanned()
			rows = append(rows, cells)
		}
	})
	dropBareSpans(rows)
	r.out.lines(markdown.Table(rows))
}

// cell returns a cell on one line. Its row, or all that is around the table, may be struck.
func (r *renderer) cell(cell, table *node) string {
	isStruck := r.out.inside("~~")
	for n := cell; n != table && n != nil; n = n.parent {
		isStruck = isStruck || n.look&struck != 0
	}
	text := r.out.capture("<br>", func() {
		if isStruck {
			r.out.open("~~", "~~")
			defer r.out.close()
		}
		r.children(cell)
	})
	if text == "" {
		return iconIn(cell)
	}
	return text
}

// dropBareSpans empties the columns that only spans reach, so that they are left out.
func dropBareSpans(rows [][]string) {
	var used [maxSpanned]bool
	for _, row := range rows {
		for i, cell := range row[:min(len(row), maxSpanned)] {
			used[i] = used[i] || cell != "" && cell != sameAsLeft
		}
	}
	for _, row := range rows {
		for i := range min(len(row), maxSpanned) {
			if !used[i] {
				row[i] = ""
			}
		}
	}
}

func spanOf(cell *node, key string) int {
	value := cell.attr(key)
	if value == "" {
		return 1
	}
	n, _ := strconv.Atoi(value) // as in browsers, nonsense means one
	return max(n, 1)
}
