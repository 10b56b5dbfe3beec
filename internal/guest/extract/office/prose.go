package office

import (
	"iter"
	"strconv"
	"strings"

	"cofferdam/internal/guest/extract/markdown"
)

// maxColumns is the most that Word allows a table.
const maxColumns = 63

// prose reads paragraphs and tables, which documents and slides spell alike.
type prose struct {
	x     *cursor
	rels  relationships
	style *styling
}

// A block is a paragraph or table as Markdown.
type block struct {
	text   string
	isItem bool
}

// blocks yields the blocks inside the current element that have any text.
func (p prose) blocks() iter.Seq[block] {
	return func(yield func(block) bool) {
		for e := range p.x.descendants() {
			var b block
			switch e.name {
			case "p":
				b = p.paragraph()
			case "tbl":
				b.text = p.table()
			default:
				p.skipUnseen(e)
			}
			if b.text != "" && !yield(b) {
				return
			}
		}
	}
}

// skipUnseen passes over what is stored but not shown: tracked deletions, former
// formatting, the second copy of a drawing, and a slide's own number.
func (p prose) skipUnseen(e element) {
	switch e.name {
	case "del", "moveFrom", "pPrChange", "rPrChange", "Fallback", "tabs", "tabLst":
		p.x.skip()
	case "fld":
		if e.attr("type") == "slidenum" {
			p.x.skip()
		}
	}
}

// joined returns the blocks inside the current element on one line.
func (p prose) joined(sep string) string {
	var texts []string
	for b := range p.blocks() {
		texts = append(texts, strings.ReplaceAll(b.text, "\n", sep))
	}
	return strings.Join(texts, sep)
}

func (p prose) paragraph() block {
	var format paragraphFormat
	text := strings.TrimRight(p.runs(&format), " \t\n")
	if strings.TrimSpace(text) == "" {
		return block{}
	}
	format = p.style.complete(format)
	label, indent := p.style.label(format)
	if format.heading > 0 {
		return block{text: strings.Repeat("#", min(format.heading, 6)) + " " + label + strings.Join(strings.Fields(text), " ")}
	}
	return block{text: indent + label + text, isItem: label != ""}
}

// runs returns the text inside the current element, and notes in format what it
// meets of the paragraph's properties.
func (p prose) runs(format *paragraphFormat) string {
	var text strings.Builder
	depth := p.x.depth
	for e := range p.x.descendants() {
		switch e.name {
		case "pPr":
			*format = readParagraphFormat(p.x)
		case "r":
			text.WriteString(p.runs(format))
		case "vanish":
			if e.on() { // the whole run is hidden
				p.x.leave(depth)
			}
		case "hyperlink":
			target, label := p.rels.byID[e.relationship()], p.runs(format)
			if target != "" && label != "" {
				label = "[" + label + "](" + markdown.Destination(target) + ")"
			}
			text.WriteString(label)
		case "txbxContent":
			text.WriteString(" " + p.joined("\n") + " ")
		default:
			text.WriteString(p.inline(e))
		}
	}
	return text.String()
}

func (p prose) inline(e element) string {
	switch e.name {
	case "t":
		return p.x.text()
	case "tab", "ptab":
		return "\t"
	case "br", "cr":
		return "\n"
	case "noBreakHyphen":
		return "-"
	case "footnoteReference", "endnoteReference", "commentReference":
		return noteMark(strings.TrimSuffix(e.name, "Reference"), e)
	case "docPr":
		if alt := e.attr("descr"); alt != "" {
			return "[image: " + strings.Join(strings.Fields(alt), " ") + "]"
		}
	}
	p.skipUnseen(e)
	return ""
}

// noteMark names a footnote, endnote or comment, in the text and where it is listed.
func noteMark(kind string, e element) string { return "[^" + kind + "-" + e.attr("id") + "]" }

func (p prose) table() string {
	var rows [][]string
	for e := range p.x.descendants() {
		if e.name == "tr" {
			rows = append(rows, p.row())
		}
	}
	return strings.Join(markdown.Table(rows), "\n")
}

func (p prose) row() (cells []string) {
	pad := func(e element, less int) {
		n, _ := strconv.Atoi(e.attr("val")) // nonsense pads nothing
		cells = append(cells, make([]string, max(min(n, maxColumns)-less, 0))...)
	}
	for e := range p.x.descendants() {
		switch e.name {
		case "gridBefore":
			pad(e, 0)
		case "tc":
			at := len(cells)
			cells = append(cells, "")
			var texts []string
			for e := range p.x.descendants() {
				switch e.name {
				case "gridSpan":
					pad(e, 1)
				case "p":
					if b := p.paragraph(); b.text != "" {
						texts = append(texts, strings.ReplaceAll(b.text, "\n", "<br>"))
					}
				case "tr": // of a table within the table
					texts = append(texts, strings.Join(p.row(), ", "))
				}
			}
			cells[at] = strings.Join(texts, "<br>")
		}
	}
	return cells
}
