package webpage

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/html/atom"

	"cofferdam/internal/guest/extract/markdown"
)

// A look is what an element's tag or style does to the meaning of its text.
type look uint8

const (
	struck look = 1 << iota
	raised
	lowered
	// apart is a box of its own, whose text does not run into its neighbours'.
	apart
	// spreads lays each child out apart, as flex and grid do.
	spreads
	// keepsLines shows the line ends of the source.
	keepsLines
)

// lookOfTag takes any element that is not known to be part of a word for a box.
func lookOfTag(tag atom.Atom) look {
	switch tag {
	case atom.S, atom.Del, atom.Strike:
		return struck
	case atom.Sup:
		return raised
	case atom.Sub:
		return lowered
	case atom.A, atom.Abbr, atom.Acronym, atom.B, atom.Bdi, atom.Bdo, atom.Big, atom.Blink, atom.Br, atom.Cite, atom.Code,
		atom.Data, atom.Dfn, atom.Em, atom.Font, atom.I, atom.Ins, atom.Kbd, atom.Mark, atom.Nobr, atom.Q, atom.Rb, atom.Rt,
		atom.Rtc, atom.Ruby, atom.Samp, atom.Small, atom.Span, atom.Strong, atom.Time, atom.Tt, atom.U, atom.Var, atom.Wbr:
		return 0
	default:
		return apart
	}
}

// lookOfClass knows the names that mean the same in every popular framework,
// whose style sheets are linked and so not read.
func lookOfClass(class string) look {
	switch class {
	case "line-through", "text-decoration-line-through", "strike", "strikethrough", "strike-through", "strikeout", "struck",
		"a-text-strike", "text-strike", "text-strikethrough", "crossed-out", "old-price", "price-old", "price--old", "oldprice",
		"oldPrice", "old_price", "was-price", "price-was", "price--was", "compare-at-price", "price--compare":
		return struck
	case "sup", "superscript", "align-super":
		return raised
	case "subscript", "align-sub":
		return lowered
	case "block", "inline-block", "d-block", "d-inline-block", "badge", "sr-only", "visually-hidden":
		return apart
	case "flex", "inline-flex", "grid", "d-flex", "d-inline-flex", "d-grid":
		return apart | spreads
	case "whitespace-pre", "whitespace-pre-wrap", "whitespace-pre-line":
		return keepsLines
	}
	return 0
}

func (s style) look() (l look) {
	var offset look
	relative := false
	for _, d := range s {
		switch value := d.value; d.property {
		case "text-decoration", "text-decoration-line":
			if strings.Contains(value, "line-through") {
				l |= struck
			}
		case "vertical-align", "font-variant-position":
			if value == "super" {
				l |= raised
			} else if value == "sub" {
				l |= lowered
			} else if n, ok := number(value); ok && n != 0 {
				l |= apart
			}
		case "position":
			relative = value == "relative"
		case "top", "bottom":
			// Word processors export raised text so, and so is mere alignment.
			if n, ok := number(value); ok && n != 0 {
				offset = apart
			}
		case "display":
			if strings.HasSuffix(value, "flex") || strings.HasSuffix(value, "grid") {
				l |= apart | spreads
			} else if strings.HasSuffix(value, "block") || strings.HasPrefix(value, "table") || value == "list-item" {
				l |= apart
			}
		case "float":
			if value == "right" { // one on the left is often the first letter of a word
				l |= apart
			}
		case "white-space":
			if strings.HasPrefix(value, "pre") || value == "break-spaces" {
				l |= keepsLines
			}
		}
	}
	if relative {
		l |= offset
	}
	return l
}

// scriptMarks returns what goes around raised or lowered text, so that
// 10<sup>3</sup> does not become 103.
func (n *node) scriptMarks() (opening, closing string) {
	if n.look&(raised|lowered) == 0 || n.has&hasBlock != 0 || n.text == 0 {
		return "", ""
	}
	// The nested marks of plainText would be worked out again at every level.
	text, sign := oneLine(n.leadingText(maxScript)), "^"
	if n.look&raised == 0 {
		sign = "_"
	}
	switch {
	case text == "" || n.isFractionPart():
		return "", ""
	case sign == "_":
	case text[0] == '[' && (n.linked > 0 || n.parent.tag == atom.A || strings.Trim(text, "[]0123456789, ") == ""), strings.Trim(text, "®™©℠°*†‡§′″↩") == "":
		return "", ""
	case n.isFootnoteMark():
		return "[^", "]"
	case isOrdinalEnding(text) && n.followsDigit():
		return "", ""
	}
	return markdown.Script(sign, text, n.followingText())
}

// maxScript is enough of a raised or lowered text to choose its marks by.
const maxScript = 32

func isOrdinalEnding(text string) bool {
	switch strings.ToLower(text) {
	case "st", "nd", "rd", "th", "er", "re", "ère", "ème", "eme", "º", "ª":
		return true
	}
	return false
}

func (n *node) isFootnoteMark() bool {
	link := n.parent
	if link.tag != atom.A || link.text != n.text {
		link = n.find(func(c *node) bool { return c.tag == atom.A && c.text == n.text })
	}
	return link != nil && (strings.HasPrefix(link.attr("href"), "#") || link.attr("epub:type") == "noteref")
}

// isFractionPart recognises both numbers of <sup>1</sup>/<sub>4</sub>.
func (n *node) isFractionPart() bool {
	top := n
	if n.look&lowered != 0 && n.previous != nil {
		top = n.previous.previous
	}
	if top == nil || top.look&raised == 0 || top.next == nil || top.next.next == nil {
		return false
	}
	slash, bottom := strings.TrimSpace(top.next.leadingText(maxScript)), top.next.next
	return (slash == "/" || slash == "⁄") && bottom.look&lowered != 0 &&
		strings.Trim(top.leadingText(maxScript)+bottom.leadingText(maxScript), "0123456789") == ""
}

func (n *node) followsDigit() bool {
	last, _ := utf8.DecodeLastRuneInString(n.previous.trailingText())
	return unicode.IsDigit(last)
}

// splitsNumber reports whether n and the element before it are styled as two
// things, though no space parts their digits: an old and a new price, say.
func (n *node) splitsNumber() bool {
	p := n.previous
	if p == nil || p.isText || p.state != shown || p.class == n.class || p.look != 0 || n.look != 0 || !n.followsDigit() {
		return false
	}
	first, _ := utf8.DecodeRuneInString(n.leadingText(1))
	return unicode.IsDigit(first) || unicode.Is(unicode.Sc, first)
}

// leadingText returns the start of the text at or under n: at least size bytes, if it has them.
func (n *node) leadingText(size int) string {
	if n.isText {
		return n.src.Data
	}
	var text string
	for c := n.first; c != nil && len(text) < size; c = c.next {
		if c.state == shown {
			text += c.leadingText(size - len(text))
		}
	}
	return text
}

// trailingText returns the last piece of text at or under n, which may be nil.
func (n *node) trailingText() string {
	for n != nil && !n.isText {
		var last *node
		for c := n.first; c != nil; c = c.next {
			if c.state == shown {
				last = c
			}
		}
		n = last
	}
	if n == nil {
		return ""
	}
	return n.src.Data
}

// followingText returns the start of what comes straight after n on its line.
func (n *node) followingText() string {
	for ; n != nil && !n.isBlock; n = n.parent {
		for c := n.next; c != nil; c = c.next {
			if c.isBlock || c.tag == atom.Br || c.look&(raised|lowered) != 0 {
				return ""
			}
			if text := c.leadingText(2); c.state == shown && text != "" {
				return text
			}
		}
	}
	return ""
}
