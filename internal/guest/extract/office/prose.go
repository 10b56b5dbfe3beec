package office

import (
	"cmp"
	"iter"
	"strings"
)

const (
	noteTracked = "The file has tracked changes. They are shown as accepted, so deleted text is left out."
	noteHidden  = "Text or shapes that the file hides from view are left out."
)

// prose reads paragraphs and tables, which documents and slides spell alike.
type prose struct {
	file  *File
	x     *cursor
	rels  relationships
	style *styling

	// fields are those that are open. One may run over many paragraphs.
	fields []field
	// control is the latest content control that marks its text.
	control control
	shapes  shapes
	// inParagraph is the latest paragraph.
	inParagraph scope
}

// A block is a paragraph or table as Markdown.
type block struct {
	text   string
	isItem bool
}

// blocks yields the blocks inside the current element that have any text.
func (p *prose) blocks() iter.Seq[block] {
	return func(yield func(block) bool) {
		for e := range p.x.descendants() {
			if b := p.block(e); b.text != "" && !yield(b) {
				return
			}
		}
	}
}

// block reads e if it is a block. Otherwise its descendants come next.
func (p *prose) block(e element) block {
	switch e.name {
	case "p":
		return p.paragraph()
	case "tbl":
		return block{text: p.table()}
	case "oMath", "oMathPara":
		return block{text: formula(p.x.tree(e))}
	case "sdtPr":
		return block{text: p.openControl(e)}
	case "altChunk":
		return block{text: p.file.inserted(p.rels.byID[e.relationship()])}
	case "t": // in something unknown, outside any paragraph
		return block{text: strings.TrimSpace(p.x.text())}
	}
	if p.skipUnseen(e) {
		return block{}
	}
	return block{text: p.object(e)}
}

// skipUnseen passes over what is stored but not shown: tracked deletions, former
// formatting, the second copy of a drawing, and a slide's own number.
func (p *prose) skipUnseen(e element) bool {
	switch {
	case e.name == "del", e.name == "moveFrom":
		p.file.note(noteTracked)
	case e.name == "Fallback", strings.HasSuffix(e.name, "PrChange"), e.name == "fld" && e.attr("type") == "slidenum":
	default:
		return false
	}
	p.x.skip()
	return true
}

// joined returns the blocks inside the current element on one line.
func (p *prose) joined(sep string) string {
	var texts []string
	for b := range p.blocks() {
		texts = append(texts, strings.ReplaceAll(b.text, "\n", sep))
	}
	return strings.Join(texts, sep)
}

// A paragraph is one that is being read.
type paragraph struct {
	line
	format paragraphFormat
}

func (p *prose) paragraph() block {
	var para paragraph
	p.inParagraph = p.x.scope(0)
	p.runs(&para, runFormat{}, [2]string{}, false)
	text := strings.TrimRight(para.String(), " \t\n")
	format := p.style.complete(para.format)
	label, indent := p.style.label(format) // Word numbers an empty item too
	if strings.TrimSpace(text) == "" {
		return block{}
	}
	if p.shapes.onSlide {
		p.shapes.remember(text)
	}
	if label == "" && format.list == "" {
		label, indent = p.shapes.list.label(format)
	}
	if format.heading > 0 {
		return block{text: strings.Repeat("#", min(format.heading, 6)) + " " + label + oneLine(text)}
	}
	return block{text: indent + label + text, isItem: label != ""}
}

// runs adds the content of the current element to para. Bare text counts only
// inside an element that is unknown.
func (p *prose) runs(para *paragraph, format runFormat, around [2]string, unknown bool) {
	add := func(text string, isMark bool) {
		if format.hidden == on {
			if strings.TrimSpace(text) != "" {
				p.file.note(noteHidden)
			}
			return
		}
		k := format.look()
		if isMark {
			k.script = ""
		}
		fieldMarks, shown := p.inField(text)
		if k.around = cmp.Or(linkTo(p.rels.addresses[format.relationshipID]), around, fieldMarks, p.controlMarks()); shown {
			para.add(text, k)
		}
	}
	for e, bare := range p.x.content() {
		switch e.name {
		case "":
			if unknown {
				add(oneLine(string(bare)), false)
			}
		case "pPr":
			para.format = readParagraphFormat(p.x, e)
		case "rPr":
			format = p.style.completeRun(readRunFormat(p.x, e), para.format.style)
		case "r", "fld":
			if !p.skipUnseen(e) {
				p.runs(para, p.style.completeRun(runFormat{}, para.format.style), around, false)
			}
		case "t":
			add(format.letters(p.x.text()), false)
		case "sym", "symEx":
			add(symbolOf(e), false)
		case "tab", "ptab":
			add("\t", true)
		case "br", "cr":
			p.x.skip()
			add("\n", true)
		case "noBreakHyphen":
			add("-", false)
		case "footnoteReference", "endnoteReference", "commentReference":
			add(noteMark(strings.TrimSuffix(e.name, "Reference"), e), true)
		case "oMath", "oMathPara":
			add(formula(p.x.tree(e)), true)
		case "hyperlink":
			target := p.rels.addresses[e.relationship()]
			if anchor := e.attr("anchor"); anchor != "" && target != "" {
				target += "#" + anchor
			}
			p.runs(para, format, cmp.Or(linkTo(target), around), false)
		case "rt": // a reading, printed above the word that follows it
			var reading paragraph
			p.runs(&reading, format, around, false)
			add("("+reading.String()+")", true)
		case "fldChar":
			add(p.fieldChar(e), true)
		case "instrText":
			p.instruct(p.x.text())
		case "fldSimple":
			p.fields = append(p.fields, field{instruction: e.attr("instr"), inResult: true})
			p.runs(para, format, around, false)
			add(p.closeField(), true)
		case "sdtPr":
			add(p.openControl(e), true)
		case "drawing", "pict", "object", "txbxContent", "contentPart", "subDoc":
			para.separate()
			add(p.drawing(e), true)
			para.separate()
		case "ins", "moveTo":
			p.file.note(noteTracked)
		case "sdt", "sdtContent", "smartTag", "customXml", "dir", "bdo", "ruby", "rubyBase", "AlternateContent", "Choice", "m":
			// These only hold other content.
		case "bookmarkStart", "bookmarkEnd", "commentRangeStart", "commentRangeEnd", "permStart", "permEnd", "proofErr",
			"lastRenderedPageBreak", "softHyphen", "footnoteRef", "endnoteRef", "annotationRef", "separator", "continuationSeparator":
			// These take no room, and may stand inside a word.
		default:
			if strings.HasSuffix(e.name, "Pr") || strings.HasSuffix(e.name, "RangeStart") || strings.HasSuffix(e.name, "RangeEnd") {
				p.x.skip()
			} else if !p.skipUnseen(e) {
				para.separate()
				p.runs(para, format, around, true)
				para.separate()
			}
		}
		if unknown {
			para.separate()
		}
	}
}

// noteMark names a footnote, endnote or comment, in the text and where it is listed.
func noteMark(kind string, e element) string { return "[^" + kind + "-" + e.attr("id") + "]" }
