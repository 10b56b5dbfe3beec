package webpage

import (
	"strings"

	"golang.org/x/net/html/atom"
)

// plainPage is the count of elements below which a page has no furniture to clear away.
const plainPage = 50

// A story is a news article or a post: a run of like paragraphs, set among
// photographs, teasers and appeals that a manual does not have.
type story struct {
	body, headline *node
	// lead is the paragraphs between those two.
	lead []*node
	// tables stand elsewhere on the page, and are written after the body.
	tables []*node
	// pictures counts those that were left out of the body.
	pictures int
	site     string
}

// findStory returns nil unless the page calls itself an article or has a byline,
// and reads like one. It marks what in the story is not part of it.
func (d *document) findStory(root *node, site string) *story {
	if root.has&hasFormula != 0 || root.prose < stub || d.isOther || d.elements < plainPage {
		return nil
	}
	if !d.isArticle && (d.sells || !d.readsAsStory(root)) {
		return nil
	}
	var aside []*node
	if !findFields(root, &aside) {
		return nil
	}
	for _, n := range aside {
		n.state = clutter
	}
	s := &story{site: site, headline: d.headline(root)}
	if s.headline != nil && !holds(root, s.headline) && isAllComments(root) {
		// They outweighed the story, and were taken for the page's content.
		if wider := commonAncestor(root, s.headline); wider.state == shown && wider.has&(hasCode|hasFormula) == 0 {
			root = wider
		}
	}
	after := afterword{headline: s.headline, begun: !holds(root, s.headline)}
	whole := root.prose
	if after.setAside(root); len(after.found)+len(aside) > 0 {
		root.remeasure()
	}
	s.setAside(root, root.prose, &aside)
	root.remeasure()
	// A page of teasers is an index, whatever it calls itself.
	if reclaim(root) {
		root.remeasure()
	}
	limits := bounds(root, s.headline)
	if s.body = storyBody(limits, s.headline); s.body == nil || s.body.prose < article && s.body.prose*4 < whole && limits == root && (s.body == root || !s.body.isWholeStory(s.headline)) || isThread(s.body, aside) {
		restore(root, append(aside, after.found...))
		return nil
	}
	s.findLead(root)
	if s.body != root {
		s.findTables(root)
	}
	for _, n := range aside {
		if holds(s.body, n) && n.has&hasImage != 0 {
			s.pictures++
		}
	}
	s.trim(s.body)
	s.body.remeasure()
	if trimSignOff(s.body, d.author) {
		s.body.remeasure()
	}
	trimEdge(s.body, true)
	trimEdge(s.body, false)
	s.body.remeasure()
	trimEnds(s.body)
	return s
}

// isThread reports whether a body is posts by several people, whose names then matter.
func isThread(body *node, aside []*node) bool {
	const people = 3
	names := map[string]bool{}
	for _, n := range aside {
		if strings.Contains(strings.ToLower(n.class), "author") && n.text < stub && holds(body, n) {
			names[n.plainText()] = true
		}
	}
	return len(names) > people
}

// headline returns the heading that has the most in common with the page's title.
func (d *document) headline(root *node) *node {
	var best *node
	most, title := 0, strings.ToLower(d.title)
	d.body.each(func(n *node) {
		if n.tag != atom.H1 && n.tag != atom.H2 && n.tag != atom.H3 || n.text == 0 || n.state == hidden {
			return
		}
		shared := 0
		for word := range strings.FieldsSeq(strings.ToLower(n.plainText())) {
			if len(word) > 3 && strings.Contains(title, word) {
				shared += len(word)
			}
		}
		if n.tag == atom.H1 {
			if holds(root, n) {
				shared += 8
			}
		} else if shared*2 < len(title) || n.tag == atom.H3 && best != nil {
			return
		}
		if shared > most {
			best, most = n, shared
		}
	})
	return best
}

// setAside marks what its name or its shape gives away, wherever it stands.
func (s *story) setAside(n *node, pageProse int, aside *[]*node) {
	teasers := holdsTeasers(n)
	for c := n.first; c != nil; c = c.next {
		switch {
		case c.isText || c.state != shown || c.isData || c.tag == atom.Blockquote:
		case c.exhibits == 0 && (teasers && isTeaser(c) && !s.describesSource(c) || isFurniture(c, pageProse)):
			c.state, *aside = clutter, append(*aside, c)
		case c.tag != atom.P || c.has&hasImage != 0:
			s.setAside(c, pageProse, aside)
		}
	}
}

func (n *node) classOrNone() string {
	if n == nil {
		return ""
	}
	return n.class
}

func (n *node) holdsBlocks() bool {
	for c := n.first; c != nil; c = c.next {
		if c.state == shown && c.has&hasBlock != 0 {
			return true
		}
	}
	return false
}

func holds(outer, inner *node) bool {
	_, inside := inner.depthUnder(outer)
	return inside
}

func commonAncestor(a, b *node) *node {
	da, _ := a.depthUnder(nil)
	db, _ := b.depthUnder(nil)
	for a != b {
		if da > db {
			a, da = a.parent, da-1
		} else {
			b, db = b.parent, db-1
		}
	}
	return a
}
