package office

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"golang.org/x/net/html"

	"cofferdam/internal/guest/extract/webpage/mathml"
)

// openText reads the text of OpenDocument files.
type openText struct {
	file  *File
	x     *cursor
	style styling
	// hiddenStyles are those of hidden sheets and slides.
	hiddenStyles map[string]bool
	lists        openLists
	inTable      bool
	// notes and margins follow a text's body.
	notes, margins []string
}

// openContent reads the styles, and stops at the start of the body.
func (f *File) openContent() (*openText, error) {
	o := &openText{file: f, hiddenStyles: map[string]bool{}, lists: newOpenLists()}
	o.style = styling{styles: map[string]paragraphFormat{}, runs: map[string]runFormat{}}
	for _, part := range []string{"styles.xml", "content.xml"} {
		var err error
		if o.x, err = f.open(part, part == "content.xml"); err != nil {
			return nil, err
		}
		for e := range o.x.descendants() {
			if e.name == "body" {
				break
			}
			switch kind, _, _ := strings.Cut(e.name, "-"); {
			case e.name == "style":
				o.readStyle(o.x.tree(e))
			case e.name == "list-style", e.name == "outline-style":
				o.lists.readStyle(o.x.tree(e))
			case (kind == "header" || kind == "footer") && f.Format == "odt":
				o.readMargin(kind, e)
			}
		}
		if o.x.err != nil {
			return nil, o.x.err
		}
	}
	return o, nil
}

func (o *openText) readStyle(n *node) {
	name, text := n.attr("name"), n.child("text-properties")
	f := runFormat{font: strings.Trim(cmp.Or(text.get("font-family"), text.get("font-name")), "'")}
	if line := cmp.Or(text.get("text-line-through-style"), text.get("text-line-through-type")); line != "" {
		f.struck = onOrOff(line != "none")
	}
	if display := text.get("display"); display != "" {
		f.hidden = onOrOff(display == "none")
	}
	if position, _, _ := strings.Cut(text.get("text-position"), " "); position != "" {
		f.script = cmp.Or(map[string]string{"super": "^", "sub": "_"}[position], scriptBy(int(parseFloat(strings.TrimSuffix(position, "%"))), 5))
	}
	paragraph := paragraphFormat{style: n.attr("parent-style-name")}
	if slices.ContainsFunc(n.attrs, func(a xml.Attr) bool { return a.Name.Local == "list-style-name" }) {
		paragraph.list = cmp.Or(n.attr("list-style-name"), noList)
	}
	o.style.runs[name], o.style.styles[name] = f, paragraph
	o.hiddenStyles[name] = n.child("table-properties").get("display") == "false" || n.child("drawing-page-properties").get("visibility") == "hidden"
}

func (o *openText) formatOf(e element, outer runFormat) runFormat {
	return o.style.completeRun(runFormat{style: e.attr("style-name")}, "").over(outer)
}

// inline adds the content of the current element to l.
func (o *openText) inline(l *line, format runFormat, around [2]string) {
	if format.hidden == on {
		o.file.note(noteHidden)
		o.x.skip()
		return
	}
	k := format.look()
	k.around = around
	for e, text := range o.x.content() {
		switch e.name {
		case "":
			l.add(format.letters(collapsed(string(text))), k)
		case "span":
			o.inline(l, o.formatOf(e, format), around)
		case "a":
			o.inline(l, format, linkTo(e.attr("href")))
		case "s":
			l.add(strings.Repeat(" ", min(max(e.number("c"), 1), 80)), k)
		case "tab":
			l.add("\t", k)
		case "line-break":
			l.add("\n", k)
		case "page-number", "number": // the second is a copy of a list's label
			o.x.skip()
		case "soft-page-break", "bookmark", "bookmark-start", "bookmark-end", "annotation-end", "change", "change-start", "change-end",
			"reference-mark", "reference-mark-start", "reference-mark-end", "toc-mark", "toc-mark-start", "toc-mark-end",
			"alphabetical-index-mark", "alphabetical-index-mark-start", "alphabetical-index-mark-end", "fieldmark-start", "fieldmark-end":
			// These take no room, and may stand inside a word.
		case "sequence", "sequence-ref", "bookmark-ref", "reference-ref", "note-ref", "date", "time", "meta", "text-input",
			"variable-get", "variable-set", "user-field-get", "user-defined", "page-count", "ruby", "ruby-base":
			if e.attr("display") == "none" {
				o.x.skip()
			}
		case "ruby-text":
			l.add("("+o.x.text()+")", k)
		case "hidden-text", "hidden-paragraph":
			o.inline(l, runFormat{hidden: onOrOff(e.attr("is-hidden") != "false")}.over(format), around)
		case "fieldmark":
			l.addApart(fieldMark(o.x.tree(e)), look{})
		case "note":
			l.add(o.note(), look{})
		case "annotation":
			l.addApart(o.joined(e, " "), look{})
		case "frame", "custom-shape", "g", "rect", "ellipse":
			l.addApart(o.joined(e, "\n"), look{})
		default: // a field of another kind
			l.separate()
			o.inline(l, format, around)
			l.separate()
		}
	}
}

// collapsed makes one space of each run of white space, as the format says.
func collapsed(text string) string {
	if !strings.ContainsAny(text, "\n\t") && !strings.Contains(text, "  ") {
		return text
	}
	inner := strings.Join(strings.FieldsFunc("."+text+".", func(r rune) bool { return r == ' ' || r == '\n' || r == '\t' }), " ")
	return inner[1 : len(inner)-1]
}

// joined returns e, which has just started, on one line.
func (o *openText) joined(e element, separator string) string {
	var texts []string
	for _, b := range o.blocksOf(e, listPlace{}, runFormat{}) {
		texts = append(texts, strings.ReplaceAll(b.text, "\n", separator))
	}
	return strings.Join(texts, separator)
}

// blocksOf reads e, which has just started.
func (o *openText) blocksOf(e element, in listPlace, format runFormat) (blocks []block) {
	one := func(text string) []block {
		if strings.TrimSpace(text) == "" {
			return nil
		}
		return []block{{text: text}}
	}
	switch e.name {
	case "p", "h":
		var l line
		o.inline(&l, o.formatOf(e, format), [2]string{})
		if e.name == "h" && o.file.Format == "odt" {
			return o.heading(e, l.String(), in)
		}
		return one(l.String())
	case "list":
		return o.list(e, in, format)
	case "section":
		if e.attr("display") == "none" || e.flag("is-hidden") {
			o.file.note(noteHidden)
			o.x.skip()
			return nil
		}
	case "tracked-changes":
		if o.x.tree(e).find("changed-region") != nil {
			o.file.note(noteTracked)
		}
		return nil
	case "table":
		return one(o.table())
	case "object":
		o.x.skip()
		return one(o.object(path.Clean(e.attr("href"))))
	case "object-ole", "plugin":
		o.x.skip()
		return one(embedded(e.attr("mime-type")))
	case "title", "desc":
		return one(enclose(oneLine(o.x.text()), [2]string{"[description: ", "]"}))
	case "forms":
		return one(formControls(o.x.tree(e)))
	}
	if strings.HasSuffix(e.name, "-source") { // how an index is to be made
		o.x.skip()
		return nil
	}
	for c := range o.x.descendants() {
		if c.name == "image" && e.name == "frame" {
			if o.x.skip(); len(blocks) == 0 { // after something else, it is only that thing's preview
				blocks = one("[image]")
			}
			continue
		}
		blocks = append(blocks, o.blocksOf(c, in, format)...)
	}
	if label := map[string]string{"annotation": "[comment: ", "notes": "Notes: "}[e.name]; label != "" && len(blocks) > 0 {
		if blocks[0].text = label + blocks[0].text; e.name == "annotation" {
			blocks[len(blocks)-1].text += "]"
		}
	}
	return blocks
}

// table writes one that is inside another as a docx's is: a line for each row.
func (o *openText) table() string {
	const maxRepeats = 100
	inner := o.inTable
	o.inTable = true
	var rows [][]string
	for e := range o.x.descendants() {
		if e.name == "table-row" {
			cells := o.row(nil, 0)
			for i := range cells {
				cells[i] = strings.ReplaceAll(cells[i], "\n", "<br>")
			}
			if rows = append(rows, cells); !inner { // repeats of repeats would multiply
				rows = append(rows, slices.Repeat([][]string{cells}, min(max(e.number("number-rows-repeated")-1, 0), maxRepeats))...)
			}
		}
	}
	if o.inTable = inner; !inner {
		return tableOf(rows)
	}
	lines := make([]string, len(rows))
	for i, row := range rows {
		lines[i] = strings.Join(row, "; ")
	}
	return strings.Join(lines, "\n")
}

// object returns a formula or a chart, each of which is a document in a folder.
func (o *openText) object(folder string) string {
	source, err := o.file.read(folder + "/content.xml")
	if err != nil {
		return embedded("")
	}
	inner := &openText{file: o.file, lists: newOpenLists(), x: newCursor(folder, bytes.NewReader(source))}
	var titles []string
	for e := range inner.x.descendants() {
		switch e.name {
		case "math":
			return openFormula(source)
		case "text", "spreadsheet", "presentation":
			return embedded(e.name)
		case "automatic-styles":
			inner.x.skip()
		case "p":
			titles = append(titles, inner.joined(e, " "))
		case "table":
			return labelled("chart", strings.Join(titles, "; ")) + "\n\n" + inner.table()
		}
	}
	return embedded("")
}

func openFormula(source []byte) string {
	if root, err := html.Parse(bytes.NewReader(source)); err == nil {
		for n := range root.Descendants() {
			if n.Type == html.ElementNode && n.Data == "math" {
				return enclose(oneLine(mathml.TeX(n)), [2]string{"$", "$"})
			}
		}
	}
	return "[formula left out]"
}

// formControls lists a form's values, which are kept apart from the places where they are drawn.
func formControls(forms *node) string {
	var controls []string
	for form := range forms.all("form") {
		for _, c := range form.children {
			name := cmp.Or(c.attr("label"), c.attr("name"))
			switch c.name {
			case "properties", "event-listeners", "hidden":
			case "checkbox", "radio":
				controls = append(controls, tick(c.attr("current-state") == "checked" || c.flag("current-selected"))+" "+name)
			default:
				controls = append(controls, labelled("field "+name, cmp.Or(c.attr("current-value"), c.attr("value"), "no value is given here")))
			}
		}
	}
	return strings.Join(controls, "\n")
}

func writeOpenSlides(f *File, w io.Writer) error {
	o, err := f.openContent()
	if err != nil {
		return err
	}
	out, number := &blockWriter{w: w}, 0
	for e := range o.x.descendants() {
		if e.name != "page" {
			continue
		}
		number++
		heading := block{text: fmt.Sprintf("## Slide %d", number)}
		if o.hiddenStyles[e.attr("style-name")] {
			heading.text += " (hidden)"
		}
		for _, b := range append([]block{heading}, o.blocksOf(e, listPlace{}, runFormat{})...) {
			if err := out.write(b); err != nil {
				return err
			}
		}
	}
	return o.x.err
}
