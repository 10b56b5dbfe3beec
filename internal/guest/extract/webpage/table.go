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
			text := r.out.capture("<br>", func() { r.children(c) })
			for i := range spanOf(c, "colspan") {
				if column := len(cells); column < maxSpanned {
					above[column].text, above[column].rows = "", spanOf(c, "rowspan")-1
					if len(text) <= maxRepeated {
						above[column].text = text
					}
				} else if i > 0 {
					break
				}
				cells, text = append(cells, text), ""
			}
		}
		if len(cells) > 0 {
			passSpanned()
			rows = append(rows, cells)
		}
	})
	r.out.lines(markdown.Table(rows))
}

func spanOf(cell *node, key string) int {
	value := cell.attr(key)
	if value == "" {
		return 1
	}
	n, _ := strconv.Atoi(value) // as in browsers, nonsense means one
	return max(n, 1)
}
