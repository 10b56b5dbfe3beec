package office

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"cofferdam/internal/guest/extract/markdown"
)

// A runFormat is what changes the meaning of a run of text. A field is empty
// where the run leaves it to its style.
type runFormat struct {
	style          string
	script         string // "^", "_" or off
	struck, twice  string // on or off
	hidden         string
	font, symbols  string // symbols is the font of private characters alone
	relationshipID string
}

const on, off = "on", "off"

func onOrOff(is bool) string {
	if is {
		return on
	}
	return off
}

// scriptBy takes an offset from the baseline. A slight one only corrects the alignment.
func scriptBy(offset, slight int) string {
	switch {
	case offset > slight:
		return "^"
	case offset < -slight:
		return "_"
	}
	return off
}

// readRunFormat reads the run properties of Word, of slides, or of a cell's font.
func readRunFormat(x *cursor, rPr element) runFormat { return runFormatOf(x.tree(rPr)) }

func runFormatOf(rPr *node) (f runFormat) {
	if rPr == nil {
		return f
	}
	if strike := rPr.attr("strike"); strike != "" {
		f.struck = onOrOff(strike != "noStrike")
	}
	if percent, is := strings.CutSuffix(rPr.attr("baseline"), "%"); percent != "" {
		thousandths := rPr.number("baseline")
		if is {
			thousandths = int(1000 * parseFloat(percent))
		}
		f.script = scriptBy(thousandths, 5000)
	}
	for _, c := range rPr.children {
		switch c.name {
		case "rStyle":
			f.style = c.attr("val")
		case "vertAlign":
			f.script = cmp.Or(map[string]string{"superscript": "^", "subscript": "_"}[c.attr("val")], off)
		case "position":
			if script := scriptBy(c.number("val"), 3); script != off { // in half points
				f.script = script
			}
		case "strike":
			f.struck = onOrOff(c.on())
		case "dstrike":
			f.twice = onOrOff(c.on())
		case "vanish":
			f.hidden = onOrOff(c.on())
		case "rFonts":
			f.font = cmp.Or(c.attr("ascii"), c.attr("hAnsi"), c.attr("asciiTheme"))
		case "rFont", "name":
			f.font = c.attr("val")
		case "latin":
			f.font = c.attr("typeface")
		case "sym":
			f.symbols = c.attr("typeface")
		case "hlinkClick":
			f.relationshipID = c.relationship()
		}
	}
	return f
}

// over fills in from base what f leaves open.
func (f runFormat) over(base runFormat) runFormat {
	f.script, f.hidden, f.font = cmp.Or(f.script, base.script), cmp.Or(f.hidden, base.hidden), cmp.Or(f.font, base.font)
	f.struck, f.twice = cmp.Or(f.struck, base.struck), cmp.Or(f.twice, base.twice)
	return f
}

func (f runFormat) look() look {
	l := look{struck: f.struck == on || f.twice == on}
	if f.script != off {
		l.script = f.script
	}
	return l
}

// letters returns what a run's text shows in its font.
func (f runFormat) letters(text string) string {
	if f.symbols != "" {
		text = privateInFont(f.symbols, text)
	}
	return inFont(f.font, text)
}

// A look is the marks that go around a piece of text.
type look struct {
	// around is for a link or a form's field.
	around [2]string
	struck bool
	script string
}

func linkTo(target string) [2]string {
	if target == "" {
		return [2]string{}
	}
	return [2]string{"[", "](" + markdown.Destination(target) + ")"}
}

type span struct {
	look
	text []byte
	// apart says that the text must not touch the text before it.
	apart bool
}

// A line collects a paragraph. Editors split runs anywhere, even inside a number,
// so marks are chosen only once all of it is known.
type line struct {
	spans []span
	apart bool
}

func (l *line) add(text string, k look) {
	if text == "" {
		return
	}
	if last := len(l.spans) - 1; last >= 0 && l.spans[last].look == k && !l.apart {
		l.spans[last].text = append(l.spans[last].text, text...)
		return
	}
	l.spans, l.apart = append(l.spans, span{k, []byte(text), l.apart}), false
}

// separate keeps the text so far from running into what comes next.
func (l *line) separate() { l.apart = true }

func (l *line) addApart(text string, k look) {
	l.separate()
	l.add(text, k)
	l.separate()
}

func (l *line) String() string {
	if len(l.spans) == 1 && l.spans[0].look == (look{}) {
		return string(l.spans[0].text)
	}
	spans := slices.Clone(l.spans)
	for i := range spans {
		if s := &spans[i]; s.script != "" {
			s.text = []byte(enclose(string(s.text), scriptMarks(l.spans, i)))
		}
	}
	spans = join(spans, func(k look) look { return look{around: k.around, struck: k.struck} }, func(k look) [2]string {
		if k.struck {
			return [2]string{"~~", "~~"}
		}
		return [2]string{}
	})
	spans = join(spans, func(k look) look { return look{around: k.around} }, func(k look) [2]string { return k.around })
	spans = join(spans, func(look) look { return look{} }, func(look) [2]string { return [2]string{} })
	if len(spans) == 0 {
		return ""
	}
	return string(spans[0].text)
}

// join makes one span of each series that is alike in what keep keeps, and puts its marks around it.
func join(spans []span, keep func(look) look, marks func(look) [2]string) (joined []span) {
	for i := 0; i < len(spans); {
		whole := span{look: keep(spans[i].look), apart: spans[i].apart}
		for ; i < len(spans) && keep(spans[i].look) == whole.look; i++ {
			s := spans[i]
			if s.apart && len(whole.text) > 0 && !isSpace(whole.text[len(whole.text)-1]) && !isSpace(s.text[0]) {
				whole.text = append(whole.text, ' ')
			}
			whole.text = append(whole.text, s.text...)
		}
		whole.text = []byte(enclose(string(whole.text), marks(whole.look)))
		joined = append(joined, whole)
	}
	return joined
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\n' }

// enclose puts marks around text, inside any space at its ends.
func enclose(text string, marks [2]string) string {
	if marks == ([2]string{}) {
		return text
	}
	rest := strings.TrimLeftFunc(text, unicode.IsSpace)
	core := strings.TrimRightFunc(rest, unicode.IsSpace)
	if core == "" {
		return text
	}
	return text[:len(text)-len(rest)] + marks[0] + core + marks[1] + rest[len(core):]
}

// scriptMarks leaves alone what reads the same on the line: 1st, and the sign ®.
func scriptMarks(spans []span, i int) [2]string {
	whole := string(spans[i].text)
	text := strings.TrimSpace(whole)
	afterDigit := i > 0 && unicode.IsDigit(rune(spans[i-1].text[len(spans[i-1].text)-1]))
	if spans[i].script == "^" && (strings.Trim(text, "®™©℠°*†‡§′″") == "" ||
		afterDigit && slices.Contains(strings.Fields("st nd rd th er re ère ème º ª"), text)) {
		return [2]string{}
	}
	var next string
	if i+1 < len(spans) && strings.HasSuffix(whole, text) && spans[i+1].script == "" {
		next = string(spans[i+1].text[:min(len(spans[i+1].text), 8)])
	}
	opening, closing := markdown.Script(spans[i].script, text, next)
	return [2]string{opening, closing}
}

// labelled is the mark for a thing that is not text, and says what it can of it.
func labelled(kind, label string) string {
	if label = oneLine(label); label == "" {
		return "[" + kind + "]"
	}
	return "[" + kind + ": " + label + "]"
}

func tick(checked bool) string {
	if checked {
		return "[x]"
	}
	return "[ ]"
}
