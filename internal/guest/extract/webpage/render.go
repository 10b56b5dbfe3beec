package webpage

import (
	"strconv"
	"strings"

	"golang.org/x/net/html/atom"
)

// A renderer writes a tree as Markdown.
type renderer struct {
	out   writer
	links resolver
}

func (r *renderer) children(n *node) {
	for c := n.first; c != nil; c = c.next {
		if c.isText {
			r.out.text(c.src.Data)
		} else if c.state == shown {
			r.node(c)
		}
	}
}

func (r *renderer) node(n *node) {
	if n.isBlock {
		r.block(n)
		return
	}
	switch n.tag {
	case atom.A:
		r.link(n)
	case atom.B, atom.Strong:
		r.span(n, "**", "**")
	case atom.I, atom.Em:
		r.span(n, "*", "*")
	case atom.S, atom.Del, atom.Strike:
		r.span(n, "~~", "~~")
	case atom.Q:
		r.span(n, "“", "”")
	case atom.Rt:
		r.span(n, "(", ")")
	case atom.Sup:
		r.superscript(n)
	case atom.Code, atom.Kbd, atom.Samp, atom.Tt:
		r.inlineCode(n)
	case atom.Br:
		r.out.owe(min(r.out.breaks+1, 2))
	case atom.Img:
		if alt := oneLine(n.attr("alt")); alt != "" {
			r.out.word("[image: " + alt + "]")
		}
	case atom.Input:
		r.checkbox(n)
	case atom.Math:
		r.math(n)
	default:
		r.children(n)
	}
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
	case n.tag == atom.Frame:
		if target := r.links.resolve(n.attr("src")); target != "" {
			r.out.lines([]string{"[frame](" + target + ")"})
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

func (r *renderer) list(n *node) {
	if n.parent.tag == atom.Li {
		r.out.line()
	} else {
		r.out.block()
	}
	number := 1
	if start := n.attr("start"); start != "" {
		if given, err := strconv.Atoi(start); err == nil {
			number = given
		}
	}
	for c := n.first; c != nil; c = c.next {
		switch {
		case c.isText:
			r.out.text(c.src.Data)
		case c.state != shown:
		case c.tag == atom.Li && n.tag == atom.Ol:
			r.item(c, strconv.Itoa(number)+". ")
			number++
		default:
			r.node(c)
		}
	}
	if n.parent.tag != atom.Li {
		r.out.block()
	}
}

func (r *renderer) item(n *node, marker string) {
	const spaces = "        "
	r.out.line()
	before := len(r.out.buf)
	r.out.indent(marker, spaces[:min(len(marker), len(spaces))])
	r.children(n)
	r.out.line()
	r.out.outdent()
	if len(r.out.buf) > before {
		r.out.breaks = 1
	}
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

// superscript keeps 10<sup>3</sup> from becoming 103. Footnote marks and the
// endings of ordinals need no sign.
func (r *renderer) superscript(n *node) {
	text := n.plainText()
	switch {
	case text == "" || text[0] == '[' || n.linked > 0 && !isDigit(text[0]) || !strings.ContainsAny(text, "0123456789+-") && len(text) > 1:
		r.children(n)
	case strings.ContainsAny(text[1:], " +-"):
		r.span(n, "^(", ")")
	default:
		r.span(n, "^", "")
	}
}

func (r *renderer) checkbox(n *node) {
	if n.attr("type") != "checkbox" || n.parent.tag != atom.Li {
		return
	}
	box := "[ ]"
	if _, checked := lookup(n.src, "checked"); checked {
		box = "[x]"
	}
	r.out.word(box)
	r.out.space = true
}

// math writes a formula as its TeX source, where the page gives that.
func (r *renderer) math(n *node) {
	tex := oneLine(n.attr("alttext"))
	if source := n.find(func(c *node) bool { return c.tag == atom.Annotation }); source != nil {
		tex = source.plainText()
	}
	if tex == "" {
		r.children(n)
	} else {
		r.out.word("$" + tex + "$")
	}
}
