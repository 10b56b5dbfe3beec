package office

import (
	_ "embed" // for the template
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
)

// WvTemplate has wvWare print an old Word file as WriteWv reads it.
//
//go:embed wv.xml
var WvTemplate []byte

// What the template puts around each of its marks.
const markStart, markEnd = "\ufdd0", "\ufdd1"

// WriteWv writes what wvWare has printed as the Markdown that a docx file gives,
// and returns notes on how that differs from the file.
func WriteWv(w io.Writer, printed string) (notes []string, err error) {
	if !strings.Contains(printed, markStart+"end"+markEnd) {
		return nil, errors.New("no text could be read from this doc file; save it as docx or PDF")
	}
	d := oldDocument{out: blockWriter{w: w}}
	if !strings.Contains(printed, markStart+"paragraph") {
		d.file.note("This file's formatting could not be read, so struck, deleted, hidden, raised and lowered text is not marked.")
	}
	for piece := range strings.SplitSeq(markEnd+strings.ToValidUTF8(printed, "\ufffd"), markStart) {
		mark, text, _ := strings.Cut(piece, markEnd)
		if err = d.follow(strings.Fields(mark)); err != nil {
			break
		}
		d.add(strings.Map(wordCode, text))
	}
	return d.file.Notes, err
}

// wordCode gives what a control character stands for in Word's text.
func wordCode(r rune) rune {
	switch {
	case r >= ' ':
		return r
	case r == '\v', r == '\r', r == '\f', r == '\x0e': // the ends of lines, paragraphs, pages and columns
		return '\n'
	case r == '\t', r == '\a': // the second ends a cell
		return '\t'
	case r == '\x1e': // the hyphen that never breaks
		return '-'
	}
	return -1
}

// An oldDocument is a doc file that is being written.
type oldDocument struct {
	file File
	out  blockWriter

	// The paragraph so far.
	line          line
	format        runFormat
	link          [2]string
	heading       int
	label, indent string
	deleted       bool

	lists []oldList
	// rows are those of the table that is open.
	rows [][]string
	// cell has the paragraphs of the cell that is open, which takes width places.
	cell      []string
	width     int
	fromAbove bool
}

// An oldList is one level of the lists that are open.
type oldList struct {
	numbered       bool
	latest, format string
}

func (d *oldDocument) follow(mark []string) error {
	mark = append(mark, "", "", "")
	number, _ := strconv.Atoi(mark[1]) // not every mark has one
	switch mark[0] {
	case "run":
		d.startRun(mark[1:])
	case "list":
		d.lists = append(d.lists, oldList{numbered: mark[1] != ""})
	case "/list":
		d.lists = d.lists[:max(len(d.lists)-1, 0)]
	case "item":
		d.startItem(number, mark[2])
	case "comment":
		d.line.addApart("[comment]", look{})
	case "paragraph":
		d.heading = min(headingByName(mark[1]+mark[2]), 6)
	case "/paragraph":
		return d.endParagraph()
	case "row":
		d.endCell()
		d.rows = append(d.rows, nil)
	case "cell":
		if d.endCell(); len(d.rows) > 0 {
			d.width, d.fromAbove = min(max(number, 1), maxColumns), mark[2] == "0"
		}
	case "/table", "end":
		err := d.endParagraph()
		d.endCell()
		table := tableOf(d.rows)
		if d.rows = nil; err != nil {
			return err
		}
		return d.out.writeTexts(table)
	}
	return nil
}

func (d *oldDocument) startRun(traits []string) {
	has := func(trait string) bool { return slices.Contains(traits, trait) }
	d.format, d.deleted = runFormat{struck: onOrOff(has("struck")), hidden: onOrOff(has("hidden"))}, has("deleted")
	for _, script := range [...]string{"^", "_"} {
		if has(script) {
			d.format.script = script
		}
	}
	if d.deleted || has("inserted") {
		d.file.note(noteTracked)
	}
}

// add takes text, in which wvWare prints links as HTML whatever the template says.
func (d *oldDocument) add(text string) {
	if tag, ok := strings.CutPrefix(text, `<a href="`); ok {
		address, rest, _ := strings.Cut(tag, `"`)
		if _, text, _ = strings.Cut(rest, ">"); !strings.HasPrefix(address, "#") && !strings.HasPrefix(address, `\`) {
			d.link = linkTo(address)
		}
	}
	text, rest, linkEnds := strings.Cut(text, "</a>")
	switch {
	case d.deleted:
	case d.format.hidden != on:
		k := d.format.look()
		k.around = d.link
		d.line.add(privateInFont("", text), k)
	case strings.TrimSpace(text) != "":
		d.file.note(noteHidden)
	}
	if linkEnds {
		d.link = [2]string{}
		d.line.add(strings.ReplaceAll(rest, "</a>", ""), d.format.look())
	}
}

// startItem makes up a label, since wvWare gives only the count and the kind of
// numeral. Digits under digits are taken to read as 2.1.
func (d *oldDocument) startItem(count int, format string) {
	if len(d.lists) == 0 {
		return
	}
	depth := min(len(d.lists), listLevels) - 1
	own := &d.lists[depth]
	d.label, d.indent = "- ", strings.Repeat("   ", depth)
	if own.format, own.latest = format, numeral(count, format)+"."; format == "" && !own.numbered {
		return
	}
	if depth > 0 && format == "decimal" && d.lists[depth-1].format == format {
		own.latest = d.lists[depth-1].latest + own.latest
	}
	d.label = own.latest + " "
}

func (d *oldDocument) endParagraph() error {
	text, label, indent := strings.TrimSpace(d.line.String()), d.label, d.indent
	d.line, d.link, d.label, d.indent = line{}, [2]string{}, "", ""
	switch {
	case text == "":
		return nil
	case d.width > 0:
		d.cell = append(d.cell, label+strings.ReplaceAll(text, "\n", "<br>"))
		return nil
	case d.heading > 0:
		return d.out.write(block{text: strings.Repeat("#", d.heading) + " " + strings.TrimPrefix(label, "- ") + oneLine(text)})
	}
	return d.out.write(block{text: indent + label + text, isItem: label != ""})
}

func (d *oldDocument) endCell() {
	if d.width == 0 {
		return
	}
	last, text := len(d.rows)-1, strings.Join(d.cell, "<br>")
	if text == "" && d.fromAbove && last > 0 {
		text = repeated(d.rows[last-1], len(d.rows[last]))
	}
	d.rows[last] = withCell(d.rows[last], text, d.width)
	d.cell, d.width = nil, 0
}
