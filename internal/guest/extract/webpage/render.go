package webpage

import (
	"slices"
	"strings"
	"unicode"

	"golang.org/x/net/html/atom"
)

// A renderer writes a tree as Markdown.
type renderer struct {
	out   writer
	links resolver
	// keepsLines is set under an element whose style shows its line ends.
	keepsLines bool
}

func (r *renderer) children(n *node) {
	for c := n.first; c != nil; c = c.next {
		r.child(c)
	}
}

func (r *renderer) child(n *node) {
	switch {
	case n.isText:
		r.text(n.src.Data)
	case n.state == shown:
		r.node(n)
	case n.state == clutter && n.isBlock:
		r.out.block()
	case n.state == clutter, n.stand == standsForMedia:
		r.out.gap = true
	}
}

func (r *renderer) text(s string) {
	for r.keepsLines {
		line, rest, found := strings.Cut(s, "\n")
		if !found {
			break
		}
		r.out.text(line)
		r.out.owe(min(r.out.breaks+1, 2))
		s = rest
	}
	r.out.text(s)
}

// node writes an element inside the marks that its look calls for.
func (r *renderer) node(n *node) {
	if n.look&struck != 0 {
		r.out.open("~~", "~~")
		defer r.out.close()
	}
	if n.look&keepsLines != 0 && !r.keepsLines {
		r.keepsLines = true
		defer func() { r.keepsLines = false }()
	}
	if n.isBlock && n.stand == 0 {
		r.block(n)
		return
	}
	standsApart := n.look&apart != 0 || n.parent.look&spreads != 0
	if n.look&(raised|lowered) != 0 {
		if opening, closing := n.scriptMarks(); opening != "" {
			r.out.nest(opening, closing)
			defer r.out.close()
			standsApart = false
		} else if n.look&raised != 0 && n.isFractionPart() {
			r.out.gap = true // from a whole number before it
		}
	}
	r.out.gap = r.out.gap || standsApart || n.splitsNumber()
	if n.stand != 0 {
		r.standIn(n)
	} else {
		r.inline(n)
	}
	r.out.gap = r.out.gap || standsApart
}

func (r *renderer) inline(n *node) {
	r.roleState(n)
	switch n.tag {
	case atom.A:
		r.link(n)
	case atom.B, atom.Strong:
		r.span(n, "**", "**")
	case atom.I, atom.Em:
		r.span(n, "*", "*")
	case atom.Mark:
		r.span(n, "==", "==")
	case atom.Q:
		r.span(n, "“", "”")
	case atom.Rt:
		r.span(n, "(", ")")
	case atom.Code, atom.Kbd, atom.Samp, atom.Tt:
		r.inlineCode(n)
	case atom.Br:
		r.out.owe(min(r.out.breaks+1, 2))
	case atom.Button:
		if n.isPlainButton() {
			r.span(n, "[button: ", "]")
		} else {
			r.children(n)
		}
	case atom.Object:
		r.media(n)
		r.children(n)
	case atom.Bdo:
		r.overridden(n)
	default:
		r.children(n)
	}
}

// standIn writes the text that was made for an element.
func (r *renderer) standIn(n *node) {
	switch {
	case n.stand == standsForMedia:
		r.media(n)
	case n.first.src.Data == "":
	case n.stand == standsForTab:
		r.out.block()
		r.span(n, "**", "**")
		r.out.block()
	case n.isBlock:
		r.out.block()
		r.out.word(n.first.src.Data)
		r.out.block()
	default:
		r.out.word(n.first.src.Data)
	}
}

func (r *renderer) media(n *node) {
	mark, address := embeddedOf(n)
	if mark == "" {
		return
	}
	if target := r.links.resolve(address); target != "" {
		mark += "(" + target + ")"
	}
	if n.isBlock {
		r.out.block()
	}
	r.out.word(mark)
	r.out.gap = true
}

// roleState writes what an element that acts as a control or a picture shows.
func (r *renderer) roleState(n *node) {
	if n.role == "" {
		return
	}
	state := controlOf(n)
	if name := oneLine(n.attr("aria-label")); n.role == "img" && name != "" && n.has&hasImage == 0 {
		state = labelled("image", name)
	}
	if state != "" {
		r.out.gap = true
		r.out.word(state)
		r.out.gap = true
	}
}

// overridden writes text that is drawn backwards as it is seen.
func (r *renderer) overridden(n *node) {
	text := []rune(n.plainText())
	if n.attr("dir") != "rtl" || slices.ContainsFunc(text, func(c rune) bool { return c > unicode.MaxLatin1 }) {
		r.children(n)
		return
	}
	slices.Reverse(text)
	r.out.text(string(text))
}

func (r *renderer) block(n *node) {
	switch level := headingLevel(n.tag); {
	case level > 0:
		r.heading(level, func() { r.children(n) })
	case isPreformatted(n.tag):
		r.codeBlock(n)
	case n.isData && r.out.flat == "":
		r.table(n)
	case n.tag == atom.Ul || n.tag == atom.Ol || n.tag == atom.Menu || n.tag == atom.Dir:
		r.list(n)
	case n.tag == atom.Li:
		r.item(n, "- ")
	case n.tag == atom.Blockquote:
		r.out.block()
		r.out.indent("> ", "> ")
		r.children(n)
		r.out.outdent()
		r.out.block()
	case n.tag == atom.Hr:
		if r.out.flat == "" && r.out.midLine {
			r.out.lines([]string{"---"})
		}
	case n.tag == atom.Td || n.tag == atom.Th:
		// The cells of a layout table stand side by side, unless they hold blocks.
		r.out.space = true
		r.children(n)
		r.out.space = true
	case n.tag == atom.Tr:
		r.out.line()
		r.children(n)
		r.out.line()
	default:
		r.out.block()
		r.roleState(n)
		r.children(n)
		r.out.block()
	}
}

func (r *renderer) heading(level int, write func()) {
	text := r.out.capture(" ", write)
	if text == "" {
		return
	}
	r.out.block()
	if r.out.flat == "" {
		r.out.settle()
		r.out.buf = append(r.out.buf, "###### "[6-level:]...)
	}
	r.out.word(text)
	r.out.block()
}

func (r *renderer) span(n *node, opening, closing string) {
	r.out.open(opening, closing)
	r.children(n)
	r.out.close()
}

func (r *renderer) link(n *node) {
	if target := r.links.resolve(n.attr("href")); target != "" {
		r.span(n, "[", "]("+target+")")
	} else {
		r.children(n)
	}
}
