package office

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"
)

func sheetHeading(name string, hidden bool) string {
	if hidden {
		name += " (hidden)"
	}
	return "## Sheet: " + name
}

// A grid writes the rows of a sheet that hold anything, with one blank line for
// any gap, and then what was remarked about its cells.
type grid struct {
	csv *csv.Writer
	// ranges are the first and last number of each series of rows written.
	ranges          [][2]int
	merged, remarks []string
}

func newGrid(w io.Writer) *grid { return &grid{csv: csv.NewWriter(w)} }

// hideColumns comes before the rows, so that it is seen with the first of them.
func (g *grid) hideColumns(first, last int) error {
	columns := columnName(first)
	if last > first {
		columns += "-" + columnName(last)
	}
	return g.csv.Write([]string{labelled("hidden columns", columns)})
}

func (g *grid) row(number int, cells []string, hidden bool) error {
	if len(cells) == 0 {
		return nil
	}
	if last := len(g.ranges) - 1; last >= 0 && number <= g.ranges[last][1]+1 {
		g.ranges[last][1] = number
	} else if g.ranges = append(g.ranges, [2]int{number, number}); last >= 0 {
		if err := g.csv.Write(nil); err != nil {
			return err
		}
	}
	if hidden {
		cells = append(cells, "[hidden row]")
	}
	return g.csv.Write(cells)
}

func (g *grid) remark(kind, cell, text string) {
	g.remarks = append(g.remarks, labelled(kind+" "+cell, text))
}

// finish gives the rows' numbers where the remarks could not be placed by counting lines.
func (g *grid) finish(out *blockWriter) error {
	if g.csv.Flush(); g.csv.Error() != nil {
		return g.csv.Error()
	}
	var lines []string
	if len(g.merged)+len(g.remarks) > 0 && len(g.ranges) > 0 && (len(g.ranges) > 1 || g.ranges[0][0] > 1) {
		var ranges []string
		for _, r := range g.ranges {
			ranges = append(ranges, strings.TrimSuffix(fmt.Sprintf("%d-%d", r[0], r[1]), "-"+strconv.Itoa(r[0])))
		}
		lines = append(lines, labelled("the rows above", strings.Join(ranges, ", ")))
	}
	if len(g.merged) > 0 {
		lines = append(lines, labelled("merged cells", strings.Join(g.merged, ", ")))
	}
	return out.writeTexts(strings.Join(append(lines, g.remarks...), "\n"))
}

// columnName returns "AB" for 28.
func columnName(n int) (name string) {
	for ; n > 0; n = (n - 1) / 26 {
		name = string(rune('A'+(n-1)%26)) + name
	}
	return name
}

func (b *workbook) writeSheet(out *blockWriter, sheet *prose) error {
	g, x := newGrid(out.w), sheet.x
	var cells []string
	number := 0
	for e := range x.descendants() {
		var err error
		switch e.name {
		case "col":
			// Hiding all that is right of the data only tidies the window.
			if e.flag("hidden") && e.number("max") < sheetColumns {
				err = g.hideColumns(e.number("min"), e.number("max"))
			}
		case "row":
			number = cmp.Or(e.number("r"), number+1)
			cells = b.row(x, cells[:0])
			err = cmp.Or(b.strings.err, g.row(number, cells, e.flag("hidden")))
		case "mergeCell":
			g.merged = append(g.merged, e.attr("ref"))
		case "hyperlink":
			if address := sheet.rels.addresses[e.relationship()]; address != "" {
				g.remark("link in", e.attr("ref"), address)
			}
		case "conditionalFormatting":
			if b.strikes {
				b.file.note("A conditional format may strike out some cells, and that is not shown.")
			}
		case "oleObject":
			g.remarks = append(g.remarks, embedded(e.attr("progId")))
		case "control":
			err = b.control(g, sheet, x.tree(e))
		case "oddHeader", "oddFooter":
			if text := marginText(x.text()); text != "" {
				g.remark("page", strings.ToLower(e.name[len("odd"):]), text)
			}
		case "Fallback", "extLst":
			x.skip()
		}
		if err != nil {
			return err
		}
	}
	if err := cmp.Or(x.err, b.comments(g, sheet.rels.target("comments", ""))); err != nil {
		return err
	}
	if err := g.finish(out); err != nil {
		return err
	}
	part := sheet.rels.target("drawing", "")
	if b.file.parts[partKey(part)] == nil {
		return nil
	}
	drawing, err := b.file.prose(part, &styling{})
	if err != nil {
		return err
	}
	return out.writeAll(drawing)
}

// comments also covers threaded ones, of which Excel keeps a copy here.
func (b *workbook) comments(g *grid, part string) error {
	x, err := b.file.open(part, false)
	if err != nil {
		return err
	}
	for e := range x.descendants() {
		if e.name == "comment" {
			g.remark("comment on", e.attr("ref"), readRichText(x).in(runFormat{}))
		}
	}
	return x.err
}

// control remarks on a tick box or other control that floats over the cells.
func (b *workbook) control(g *grid, sheet *prose, control *node) error {
	from := control.find("from")
	cell := columnName(min(int(parseFloat(from.child("col").text())), sheetColumns)+1) + strconv.Itoa(int(parseFloat(from.child("row").text()))+1)
	text := control.attr("name")
	if part := sheet.rels.byID[control.relationship()]; strings.Contains(part, "ctrlProp") {
		root, err := b.file.tree(part, false)
		if err != nil {
			return err
		}
		properties := root.find("formControlPr")
		if kind := properties.get("objectType"); kind == "CheckBox" || kind == "Radio" {
			text = tick(properties.get("checked") == "Checked") + " " + cmp.Or(control.child("controlPr").get("altText"), text)
		}
	}
	g.remark("control at", cell, text)
	return nil
}

// marginText drops the codes of a page header: fonts, sizes, colours, and fields such as the page's number.
func marginText(s string) string {
	var out strings.Builder
	for {
		text, code, ok := strings.Cut(s, "&")
		out.WriteString(text)
		switch {
		case !ok || code == "":
			return oneLine(strings.TrimSuffix(oneLine(out.String()), "Page"))
		case code[0] == '&':
			out.WriteByte('&')
			s = code[1:]
		case code[0] == '"':
			_, s, _ = strings.Cut(code[1:], `"`)
		case code[0] == 'K':
			s = strings.ToValidUTF8(code[min(len("Krrggbb"), len(code)):], "")
		case code[0] >= 'A' && code[0] <= 'Z':
			out.WriteByte(' ')
			s = code[1:]
		default:
			s = strings.TrimLeft(code, "0123456789")
		}
	}
}
