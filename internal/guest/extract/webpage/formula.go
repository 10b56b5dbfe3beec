package webpage

import (
	"cmp"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"

	"cofferdam/internal/guest/extract/webpage/mathml"
)

const formulaLeftOut = "[formula left out]"

// formulaOf returns the one reading of an element that is a formula. Typesetters
// give each several times over: as glyphs placed by CSS, whose order means
// nothing, as MathML and as TeX. The reading is empty if another element has it.
func formulaOf(n *node) (reading string, is bool) {
	src := n.src
	switch {
	case n.tag == atom.Math:
		return readMathML(src), true
	case n.tag == atom.Script:
		return readMathScript(src), true
	case n.tag == atom.Img:
		alt := oneLine(n.attr("alt"))
		is = n.hasClass("math") || n.hasClass("latex") || n.hasClass("tex") || strings.Contains(n.class, "mwe-math")
		return dollars(strings.Trim(alt, "$"), false), is && alt != ""
	case src.Data == "mjx-container":
	case n.tag != atom.Span && n.tag != atom.Div:
		return "", false
	case strings.HasPrefix(n.class, "MathJax"):
		for next := nextElement(src); next != nil; next = nextElement(next) {
			if class, _ := lookup(next, "class"); isMathScript(next) {
				return "", true
			} else if !strings.HasPrefix(class, "MathJax") {
				break
			}
		}
		if n.hasClass("MathJax_Preview") {
			return "", false
		}
	case !strings.HasPrefix(n.class, "katex") && !strings.HasPrefix(n.class, "mwe-math-element") || n.hasClass("katex-error"):
		return "", false
	}

	tex, drawn := n.attr("aria-label"), false
	for c := range src.Descendants() {
		if c.DataAtom == atom.Math && c.Type == html.ElementNode {
			return readMathML(c), true
		}
		source, _ := lookup(c, "data-latex")
		alt, _ := lookup(c, "alt")
		tex, drawn = cmp.Or(tex, source, alt), drawn || c.Type == html.ElementNode
	}
	if tex != "" {
		return dollars(tex, false), true
	}
	return formulaLeftOut, drawn // or it is TeX that waits to be typeset
}

func nextElement(n *html.Node) *html.Node {
	for n = n.NextSibling; n != nil && n.Type != html.ElementNode; n = n.NextSibling {
		if n.Type == html.TextNode && strings.TrimSpace(n.Data) != "" {
			return nil
		}
	}
	return n
}

func isMathScript(n *html.Node) bool {
	kind, _ := lookup(n, "type")
	return n.DataAtom == atom.Script && strings.HasPrefix(kind, "math/")
}

func readMathScript(script *html.Node) string {
	kind, _ := lookup(script, "type")
	source := strings.NewReplacer("% <![CDATA[", "", "%]]>", "").Replace(rawText(script))
	if !strings.HasPrefix(kind, "math/mml") {
		return dollars(source, strings.Contains(kind, "display"))
	}
	for c := range parse([]byte(source)).Descendants() {
		if c.DataAtom == atom.Math {
			return readMathML(c)
		}
	}
	return formulaLeftOut
}

func readMathML(math *html.Node) string {
	display, _ := lookup(math, "display")
	return dollars(mathml.TeX(math), display == "block")
}

func dollars(tex string, display bool) string {
	switch tex = oneLine(tex); {
	case tex == "":
		return ""
	case display:
		return "$$" + tex + "$$"
	}
	return "$" + tex + "$"
}
