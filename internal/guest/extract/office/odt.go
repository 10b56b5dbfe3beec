package office

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
)

// writeOpenText writes an odt file as Markdown: its body with tracked changes
// accepted, then its notes, then its page headers and footers.
func writeOpenText(f *File, w io.Writer) error {
	o, err := f.openContent()
	if err != nil {
		return err
	}
	out := &blockWriter{w: w}
	for e := range o.x.descendants() {
		if e.name == "text" { // it holds all the rest, which is written as it comes
			continue
		}
		for _, b := range o.blocksOf(e, listPlace{}, runFormat{}) {
			if err := out.write(b); err != nil {
				return err
			}
		}
	}
	return cmp.Or(o.x.err, out.writeTexts(slices.Concat(o.notes, o.margins)...))
}

// heading numbers a heading by the document's outline, unless a list or its style sees to that.
func (o *openText) heading(e element, text string, in listPlace) []block {
	level := min(max(e.number("outline-level"), 1), listLevels)
	var label string
	if in.depth == 0 && !e.flag("is-list-header") && o.style.complete(paragraphFormat{style: e.attr("style-name")}).list != noList {
		label = o.lists.outline.next(level-1, e.attr("start-value"))
	}
	if text = oneLine(text); text == "" {
		return nil
	}
	return []block{{text: strings.Repeat("#", min(level, 6)) + " " + label + text}}
}

// note keeps the footnote or endnote that has just started, and returns its mark.
func (o *openText) note() string {
	at := len(o.notes)
	mark := fmt.Sprintf("[^%d]", at+1)
	o.notes = append(o.notes, "")
	for e := range o.x.descendants() {
		if e.name == "note-body" {
			text := o.joined(e, " ")
			o.notes[at] = mark + ": " + strings.TrimSpace(text)
		}
	}
	return mark
}

func (o *openText) readMargin(kind string, e element) {
	text := enclose(o.joined(e, " "), [2]string{"[page " + kind + ": ", "]"})
	if text = strings.TrimSpace(text); e.attr("display") != "false" && !slices.Contains(o.margins, text) {
		o.margins = append(o.margins, text)
	}
}

// fieldMark gives the state of a Word form's tick or list, as LibreOffice keeps it.
func fieldMark(n *node) string {
	var entries []string
	values := map[string]string{}
	for p := range n.all("param") {
		if values[p.attr("name")] = p.attr("value"); p.attr("name") == "Dropdown_ListEntry" {
			entries = append(entries, p.attr("value"))
		}
	}
	if strings.HasSuffix(n.attr("type"), "CHECKBOX") {
		return tick(values["Checkbox_Checked"] == "true")
	} else if chosen := int(parseFloat(values["Dropdown_Selected"])); chosen >= 0 && chosen < len(entries) {
		return labelled("selected", entries[chosen])
	}
	return ""
}
