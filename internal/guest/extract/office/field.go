package office

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// maxFields bounds the nesting of fields, which is not that of their elements.
const maxFields = 32

// A field is an instruction, such as HYPERLINK, and the result that Word last showed for it.
type field struct {
	instruction         string
	form                *node
	inResult, hasResult bool
}

// fieldChar follows a field's start, middle or end, and returns any text to add.
func (p *prose) fieldChar(e element) string {
	n := p.x.tree(e)
	switch kind := e.attr("fldCharType"); {
	case kind == "begin" && len(p.fields) < maxFields:
		p.fields = append(p.fields, field{form: n.child("ffData")})
	case kind == "separate" && len(p.fields) > 0:
		p.fields[len(p.fields)-1].inResult = true
	case kind == "end":
		return p.closeField()
	}
	return ""
}

func (p *prose) instruct(text string) {
	if last := len(p.fields) - 1; last >= 0 && len(p.fields[last].instruction) < 4096 {
		p.fields[last].instruction += text
	}
}

// inField returns the marks that the open fields put around text, and whether it
// is shown at all: a field's result may be part of another's instruction.
func (p *prose) inField(text string) (marks [2]string, shown bool) {
	for i := range slices.Backward(p.fields) {
		f := &p.fields[i]
		if !f.inResult && i < len(p.fields)-1 {
			return marks, false
		}
		f.hasResult = f.hasResult || strings.TrimSpace(text) != ""
		switch name, rest := f.parse(); name {
		case "HYPERLINK":
			marks = cmp.Or(marks, linkTo(fieldTarget(rest)))
		case "FORMTEXT":
			marks = [2]string{"[field: ", "]"}
		}
	}
	return marks, true
}

func (f field) parse() (name, rest string) {
	name, rest, _ = strings.Cut(strings.TrimSpace(f.instruction), " ")
	return strings.ToUpper(name), strings.TrimSpace(rest)
}

// fieldTarget returns the address in `"url" \l "place"`, or nothing for a place in the document.
func fieldTarget(arguments string) string {
	if strings.HasPrefix(arguments, `\`) {
		return ""
	}
	target := firstArgument(arguments)
	if _, place, ok := strings.Cut(arguments, `\l `); ok {
		target += "#" + firstArgument(place)
	}
	return target
}

func firstArgument(s string) string {
	s, quoted := strings.CutPrefix(strings.TrimSpace(s), `"`)
	end := " "
	if quoted {
		end = `"`
	}
	s, _, _ = strings.Cut(s, end)
	return s
}

// closeField returns what stands for a field that Word draws without storing a result.
func (p *prose) closeField() string {
	if len(p.fields) == 0 {
		return ""
	}
	f := p.fields[len(p.fields)-1]
	if p.fields = p.fields[:len(p.fields)-1]; f.hasResult || len(p.fields) > 0 && !p.fields[len(p.fields)-1].inResult {
		return ""
	}
	if box := f.form.child("checkBox"); box != nil {
		return tick(cmp.Or(box.child("checked"), box.child("default")).set())
	}
	if list := f.form.child("ddList"); list != nil {
		chosen, _ := strconv.Atoi(cmp.Or(list.child("result"), list.child("default")).get("val")) // the first, if none is named
		if entries := slices.Collect(list.all("listEntry")); chosen >= 0 && chosen < len(entries) {
			return labelled("selected", entries[chosen].attr("val"))
		}
		return "[selected: nothing]"
	}
	switch name, rest := f.parse(); name {
	case "", "XE", "TC", "TA", "RD", "SET", "ASK", "PRIVATE", "ADDIN", "ADVANCE", "PAGE", "NUMPAGES", "HYPERLINK":
		return ""
	case "FORMTEXT":
		return "[empty field]"
	case "EQ":
		return labelled("formula in Word's EQ notation", rest)
	case "SYMBOL":
		code, err := strconv.ParseInt(firstArgument(rest), 0, 32)
		if _, font, ok := strings.Cut(rest, `\f`); ok && err == nil {
			return inFont(firstArgument(font), string(rune(code)))
		}
	}
	return labelled("field with no saved value", f.instruction)
}

// A control is a content control whose text would be misread without marks.
type control struct {
	scope scope
	marks [2]string
}

// openControl reads a content control's properties, and returns any text to add before it.
func (p *prose) openControl(e element) string {
	sdt := p.x.scope(1)
	properties := p.x.tree(e)
	switch box := properties.child("checkbox"); {
	case box != nil:
		// Its content is the box as a character, in a font that may be anything. Around
		// a cell or a paragraph, which have to be read, that character has to do.
		if p.x.within(p.inParagraph) {
			p.x.leave(sdt.depth)
			return tick(box.child("checked").set())
		}
	case properties.child("showingPlcHdr").set():
		p.control = control{sdt, [2]string{"[empty field, with the hint: ", "]"}}
	case properties.child("dropDownList") != nil, properties.child("comboBox") != nil:
		p.control = control{sdt, [2]string{"[selected: ", "]"}}
	}
	return ""
}

func (p *prose) controlMarks() [2]string {
	if p.x.within(p.control.scope) {
		return p.control.marks
	}
	return [2]string{}
}
