package webpage

import (
	"strings"

	"golang.org/x/net/html/atom"
)

// isTeaser reports whether n is a link to another page with a few words about it.
func isTeaser(n *node) bool {
	if n.isText || n.state != shown || n.linked < sentence || n.text > 3*stub || n.tag == atom.P || n.tag == atom.Blockquote {
		return false
	}
	if isHeading(n) && headsProse(n) {
		return false
	}
	return n.find(isLinkedHeading) != nil ||
		n.has&hasImage != 0 && n.has&hasBlock != 0 && (n.linked*2 > n.text || n.tag == atom.Li || n.tag == atom.Article)
}

// isLinkedHeading does not count a heading that links to itself.
func isLinkedHeading(n *node) bool {
	return isHeading(n) && n.linked*2 > n.text && n.find(func(c *node) bool { return c.tag == atom.A && strings.HasPrefix(c.attr("href"), "#") }) == nil
}

// headsProse reports whether more than a teaser's few words stand under a heading.
func headsProse(heading *node) bool {
	prose := 0
	for c := heading.next; c != nil && !isHeading(c) && prose < stub; c = c.next {
		prose += c.prose
	}
	return prose >= stub
}

func countTeasers(n *node) (count int) {
	if n.linked < 3*sentence {
		return 0
	}
	for c := n.first; c != nil; c = c.next {
		if isTeaser(c) {
			count++
		}
	}
	return count
}

// holdsTeasers tells a row of teasers from the entries of a "ten best" article,
// which also have linked headings, but are not all short.
func holdsTeasers(n *node) bool {
	count := countTeasers(n)
	if count < 3 {
		return false
	}
	var first *node
	for first = n.first; !isTeaser(first); first = first.next {
	}
	entries := 0
	for c := n.first; c != nil; c = c.next {
		if c.state == shown && c.tag == first.tag && firstClass(c) == firstClass(first) && c.prose >= stub && c.has&(hasHeading|hasImage) != 0 && !isTeaser(c) {
			entries++
		}
	}
	return entries < 2 || entries*8 < count
}

func firstClass(n *node) string {
	class, _ := nextClass(n.class)
	return class
}

// describesSource reports whether what looks like a teaser is about something on
// another site, as in a list of products, and stands among the story's paragraphs.
func (s *story) describesSource(n *node) bool {
	if n.text-n.linked < 2*paragraph || n.linked*3 >= n.text || n.find(s.isOwnLink) != nil {
		return false
	}
	const wrappers = 4
	for up, outer := 0, n.parent; up < wrappers && outer != nil; up, outer = up+1, outer.parent {
		if hasParagraphs(outer) {
			return true
		}
	}
	return false
}

func (s *story) isOwnLink(n *node) bool {
	href := n.attr("href")
	return n.tag == atom.A && n.text > 0 && href != "" && href[0] != '#' && (!strings.Contains(href, "//") || strings.Contains(href, s.site))
}

// isLoneTeaser knows a box among the paragraphs that is headed by the title of another of the site's pages.
func (s *story) isLoneTeaser(n *node) bool {
	if n.tag == atom.Li || n.linked < sentence || n.text > 2*stub || !n.holdsBlocks() || n.find(isQuotation) != nil || !hasParagraphs(n.parent) {
		return false
	}
	return n.find(func(c *node) bool {
		return c.linked >= sentence && (isLinkedHeading(c) || c.tag == atom.A && c.has&hasHeading != 0) && c.find(s.isOwnLink) != nil
	}) != nil
}

// isListOfTeasers knows a list whose every item ends in the title of another of the site's pages.
func (s *story) isListOfTeasers(n *node) bool {
	if n.tag != atom.Ul || n.linked*2 < n.text || s.citesSource(n) {
		return false
	}
	for item := n.first; item != nil; item = item.next {
		if item.text == 0 {
			continue
		}
		last := item
		for last != nil && last.tag != atom.A {
			last = last.lastWithText()
		}
		if last == nil || last.linked < sentence || !s.isOwnLink(last) {
			return false
		}
	}
	return true
}

func (n *node) lastWithText() (last *node) {
	for c := n.first; c != nil; c = c.next {
		if c.state == shown && c.text > 0 {
			last = c
		}
	}
	return last
}
