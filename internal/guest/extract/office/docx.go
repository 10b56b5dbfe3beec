package office

import (
	"io"
	"strings"
)

// writeDocument writes a docx file as Markdown: its body with tracked changes
// accepted, then its notes and comments, then its page headers and footers.
func writeDocument(f *File, w io.Writer) error {
	style := &styling{}
	body, err := f.prose(f.main, style)
	if err != nil {
		return err
	}
	for kind, read := range map[string]func(*cursor) error{"styles": style.readStyles, "numbering": style.readLists} {
		x, err := f.open(body.rels.target(kind, "word/"+kind+".xml"), false)
		if err != nil {
			return err
		}
		if err := read(x); err != nil {
			return err
		}
	}
	out := &blockWriter{w: w}
	if err := out.writeAll(body); err != nil {
		return err
	}
	margins := map[string]bool{"": true}
	for _, rel := range body.rels.all {
		switch rel.kind {
		case "footnotes", "endnotes", "comments":
			err = f.writeNotes(out, rel, style)
		case "header", "footer":
			err = f.writeMargin(out, rel, style, margins)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *File) prose(part string, style *styling) (*prose, error) {
	rels, err := f.relationships(part)
	if err != nil {
		return nil, err
	}
	x, err := f.open(part, true)
	return &prose{file: f, x: x, rels: rels, style: style}, err
}

// inserted returns the text of a part that Word converts when it opens the file.
func (f *File) inserted(part string) string {
	if f.Inserted == nil {
		return "[embedded document left out]"
	}
	file, err := f.read(part)
	var text string
	if err == nil {
		text, err = f.Inserted(file)
	}
	if err != nil {
		return labelled("embedded document left out", err.Error())
	}
	return strings.TrimSpace(text)
}

func (f *File) writeNotes(out *blockWriter, rel relationship, style *styling) error {
	p, err := f.prose(rel.target, style)
	if err != nil {
		return err
	}
	for e := range p.x.descendants() {
		if e.name != strings.TrimSuffix(rel.kind, "s") {
			continue
		}
		text := strings.TrimSpace(p.joined(" "))
		if text == "" {
			continue
		}
		if author := e.attr("author"); author != "" {
			text = author + ": " + text
		}
		if err := out.write(block{text: noteMark(e.name, e) + ": " + text}); err != nil {
			return err
		}
	}
	return p.x.err
}

// writeMargin writes a page header or footer, unless its text has been seen.
func (f *File) writeMargin(out *blockWriter, rel relationship, style *styling, seen map[string]bool) error {
	p, err := f.prose(rel.target, style)
	if err != nil {
		return err
	}
	text := strings.TrimSpace(p.joined(" "))
	if p.x.err != nil || seen[text] {
		return p.x.err
	}
	seen[text] = true
	return out.write(block{text: "[page " + rel.kind + ": " + text + "]"})
}

// A blockWriter puts a blank line between blocks, but not between list items.
type blockWriter struct {
	w    io.Writer
	last block
}

func (o *blockWriter) write(b block) error {
	text := b.text + "\n"
	if o.last.text != "" && (!o.last.isItem || !b.isItem) {
		text = "\n" + text
	}
	o.last = b
	_, err := io.WriteString(o.w, text)
	return err
}

// writeTexts writes each text that is not empty as a block.
func (o *blockWriter) writeTexts(texts ...string) error {
	for _, text := range texts {
		if text == "" {
			continue
		}
		if err := o.write(block{text: text}); err != nil {
			return err
		}
	}
	return nil
}

func (o *blockWriter) writeAll(p *prose) error {
	for b := range p.blocks() {
		if err := o.write(b); err != nil {
			return err
		}
	}
	return p.x.err
}
