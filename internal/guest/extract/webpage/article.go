package webpage

import (
	"cmp"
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
	// pictures counts those that were left out of the body.
	pictures int
	site     string
}

// findStory returns nil unless the page calls itself an article or has a byline,
// and reads like one. It marks what in the story is not part of it.
func (d *document) findStory(root *node, site string) *story {
	if root.has&(hasCode|hasFormula) != 0 || root.prose < stub || d.isOther || d.elements < plainPage {
		return nil
	}
	if !d.isArticle && (d.sells || root.find(isByline) == nil || d.body.find(isStoryText) == nil) {
		return nil
	}
	s := &story{site: site, headline: d.headline(root)}
	var aside []*node
	whole := root.prose
	setAside(root, whole, &aside)
	root.remeasure()
	// A page of teasers is an index, whatever it calls itself.
	if s.body = storyBody(root); s.body == nil || s.body.prose < article && s.body.prose*4 < whole || isThread(s.body, aside) {
		restore(root, aside)
		return nil
	}
	s.findLead(root)
	for _, n := range aside {
		if holds(s.body, n) && n.has&hasImage != 0 {
			s.pictures++
		}
	}
	s.trim(s.body)
	s.body.remeasure()
	trimEdge(s.body, true)
	trimEdge(s.body, false)
	s.body.remeasure()
	trimEnds(s.body)
	return s
}

func isByline(n *node) bool {
	return n.text < stub && (n.tag == atom.Time || n.class != "" && roleOfNames(n.class) == byline)
}

// isStoryText knows the names that publishing systems give to an article's text.
func isStoryText(n *node) bool {
	if n.prose < 2*stub {
		return false
	}
	names := strings.ToLower(n.class + " " + n.id + " " + n.attr("itemprop"))
	return n.tag == atom.Article || strings.Contains(names, "article") || strings.Contains(names, "entry") ||
		strings.Contains(names, "story") || strings.Contains(names, "post-") || strings.Contains(names, "news")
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
		if n.tag != atom.H1 && n.tag != atom.H2 || n.text == 0 || n.state == hidden {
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
		} else if shared*2 < len(title) {
			return
		}
		if shared > most {
			best, most = n, shared
		}
	})
	return best
}

// setAside marks what its name or its shape gives away, wherever it stands.
func setAside(n *node, pageProse int, aside *[]*node) {
	teasers := countTeasers(n) >= 3
	for c := n.first; c != nil; c = c.next {
		switch {
		case c.isText || c.state != shown || c.isData || c.tag == atom.Blockquote:
		case c.exhibits == 0 && (teasers && isTeaser(c) || isFurniture(c, pageProse)):
			c.state, *aside = clutter, append(*aside, c)
		case c.tag != atom.P || c.has&hasImage != 0:
			setAside(c, pageProse, aside)
		}
	}
}

// A run is the paragraphs whose parents look alike and stand equally deep.
type run struct {
	tag   atom.Atom
	class string
	depth int
}

// storyBody returns the element that holds the longest run of paragraphs.
func storyBody(root *node) *node {
	type extent struct {
		prose  int
		holder *node
	}
	runs := map[run]*extent{}
	var best *extent
	all := 0
	var visit func(n *node, depth int)
	visit = func(n *node, depth int) {
		own := n.prose
		for c := n.first; c != nil; c = c.next {
			switch {
			case c.state != shown || c.prose == 0:
			case c.tag == atom.Ul && c.linked*5 > c.text:
				own -= c.prose
			case c.holdsBlocks() && isContainer(c):
				own -= c.prose
				visit(c, depth+1)
			}
		}
		if own <= 0 {
			return
		}
		all += own
		key := run{n.tag, cmp.Or(n.class, n.parent.classOrNone()), depth}
		e := runs[key]
		if e == nil {
			e = &extent{holder: n}
			runs[key] = e
		}
		e.prose, e.holder = e.prose+own, commonAncestor(e.holder, n)
		if best == nil || e.prose > best.prose {
			best = e
		}
	}
	visit(root, 0)
	if best == nil || best.prose < stub {
		return nil
	}
	if best.prose < 2*stub {
		return root // so short a run could be anything
	}
	// Where much lies outside the run, the page is not so simple, and more is kept.
	body := best.holder
	for body != root && (body.prose*3 < all*2 || body.exhibits < root.exhibits || goesOnAfter(body)) {
		body = body.parent
	}
	return body
}

// goesOnAfter reports whether more of the text follows what seemed to be its body.
func goesOnAfter(body *node) bool {
	for n := body; n.parent != nil; n = n.parent {
		for c := n.next; c != nil; c = c.next {
			if c.state == shown && c.linked*4 < c.text && (c.prose >= 3*stub || c.prose > 0 && (c.tag == atom.P || c.tag == n.tag && c.class == n.class)) {
				return true
			}
		}
		if n.parent.prose > n.prose {
			break
		}
	}
	return false
}

// findLead gathers the summary and the opening, which often stand apart. If there
// is more than that, the body is widened to take it in.
func (s *story) findLead(root *node) {
	past, prose := !holds(root, s.headline), 0
	var visit func(n *node) (arrived bool)
	visit = func(n *node) bool {
		for c := n.first; c != nil; c = c.next {
			switch {
			case c == s.body:
				return true
			case c == s.headline:
			case c.state != shown || isPhotograph(c),
				c.has&hasImage != 0 && c.text < 2*stub && c.has&hasHeading == 0 && c.tag != atom.P && !holds(c, s.body):
			case c.holdsBlocks():
				if visit(c) {
					return true
				}
			case past && (c.prose > 0 || isHeading(c)) && c.text >= 2*paragraph && c.linked*2 < c.text:
				s.lead, prose = append(s.lead, c), prose+c.text
			}
			past = past || holds(c, s.headline)
		}
		return false
	}
	if s.body == root || !visit(root) {
		s.lead = nil
	} else if prose > 2*stub {
		s.body, s.lead = commonAncestor(s.body, s.lead[0]), nil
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
