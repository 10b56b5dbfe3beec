package webpage

import (
	"strings"

	"golang.org/x/net/html/atom"
)

// trim marks what stands between the paragraphs of the body.
func (s *story) trim(n *node) {
	for c := n.first; c != nil; c = c.next {
		switch {
		case c.isText || c.state != shown || c.isData:
		case c == s.headline, isHeading(c) && s.headline != nil && c.text == s.headline.text && c.plainText() == s.headline.plainText(), c.tag == atom.Button && c.isPlainButton():
			c.state = clutter
		case c.tag == atom.Figure && isChart(c):
		case c.exhibits > 0 || c.prose*2 > s.body.prose:
			s.trim(c)
		case isPhotograph(c):
			c.state = clutter
			s.pictures++
		case c.isBlock && n.tag != atom.Blockquote && (s.leadsElsewhere(c) || s.isPointer(c) || s.isLoneTeaser(c) || s.isListOfTeasers(c) || isPrompt(c) || isAppeal(c)):
			c.state = clutter
			if c.tag != atom.P {
				dropHeadingBefore(c)
			}
		default:
			s.trim(c)
		}
	}
}

func dropHeadingBefore(n *node) {
	before, after := n.previous, n.next
	for before != nil && before.text == 0 {
		before = before.previous
	}
	for after != nil && (after.text == 0 || after.state != shown) {
		after = after.next
	}
	if before != nil && isHeading(before) && (after == nil || isHeading(after)) {
		before.state = clutter
	}
}

// trimEnds drops the headings that nothing follows any more.
func trimEnds(n *node) {
	for last := n.lastWithText(); last != nil; last = last.previous {
		switch {
		case last.state != shown || last.text == 0:
		case isHeading(last):
			last.state = clutter
		default:
			if last.has&hasHeading != 0 {
				trimEnds(last)
			}
			return
		}
	}
}

// trimEdge drops the boxes of labels and links before the first paragraph, or after the last.
func trimEdge(n *node, leading bool) {
	var edge *node
	for c := n.first; c != nil && (edge == nil || !leading); c = c.next {
		if c.state == shown && (c.prose > 0 || c.loose >= paragraph) {
			edge = c
		}
	}
	if edge == nil {
		return
	}
	for c := edge.beside(leading); c != nil; c = c.beside(leading) {
		// One that looks like the paragraph is a short paragraph.
		if c.state == shown && c.isBlock && c.text > 0 && (c.tag != edge.tag || c.class != edge.class) && isLabel(c) ||
			leading && c.state == shown && c.isBlock && (isDateline(c) || isDate(c)) {
			c.state = clutter
		}
	}
	if edge.holdsBlocks() && isContainer(edge) {
		trimEdge(edge, leading)
	}
}

func (n *node) beside(before bool) *node {
	if before {
		return n.previous
	}
	return n.next
}

// isDateline knows the line that says who wrote a story, or when.
func isDateline(n *node) bool {
	if n.text == 0 || n.text > 2*paragraph || isHeading(n) || n.has&hasTable != 0 || n.tag == atom.Ul || n.tag == atom.Li || isQuotation(n) {
		return false
	}
	text := n.plainText()
	return hasAnyPrefix(text, "By ", "Written by ", "Posted by ", "Posted on ", "Published ", "Published:", "Updated ", "Updated:", "Last updated") &&
		!strings.HasSuffix(text, ":") && (!strings.HasSuffix(text, ".") || strings.HasSuffix(text, ".m."))
}

// isDate knows, in any language, a short line that is no sentence and has a day and a year.
func isDate(n *node) bool {
	if n.text < len("1 May 2020") || n.text > paragraph+sentence || isHeading(n) || n.holdsBlocks() || n.tag == atom.Li || n.tag == atom.Td || isQuotation(n) {
		return false
	}
	text := n.plainText()
	day, year := false, false
	for number := range strings.FieldsFuncSeq(text, func(r rune) bool { return r < '0' || r > '9' }) {
		day, year = day || len(number) <= 2, year || len(number) == 4 && strings.HasPrefix(number, "20")
	}
	return day && year && !strings.ContainsAny(text[len(text)-1:], ".:?!")
}

func isLabel(n *node) bool {
	switch n.tag {
	case atom.Div, atom.Section, atom.Header, atom.Aside:
		return n.has&hasTable == 0 && (n.linked*2 > n.text || n.text < 2*paragraph && n.has&hasHeading == 0) &&
			n.find(func(c *node) bool { return isQuotation(c) || c.stand == standsForControl || c.tag == atom.Figure }) == nil
	default:
		return false
	}
}
