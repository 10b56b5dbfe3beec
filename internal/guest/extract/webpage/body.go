package webpage

import (
	"cmp"
	"slices"

	"golang.org/x/net/html/atom"
)

// A run is the paragraphs whose parents look alike and stand equally deep.
type run struct {
	tag   atom.Atom
	class string
	depth int
}

// storyBody returns the element that holds the longest run of paragraphs.
func storyBody(root, headline *node) *node {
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
		// So short a run could be anything.
		body := best.holder
		for body != root && !body.isWholeStory(headline) {
			body = body.parent
		}
		return body
	}
	// Where much lies outside the run, the page is not so simple, and more is kept.
	body := best.holder
	for body != root && (body.prose*3 < all*2 || goesOnAfter(body)) && !body.isWholeStory(headline) {
		body = body.parent
	}
	return body
}

// isWholeStory reports whether n, which holds the longest run, also shows where the story ends.
func (n *node) isWholeStory(headline *node) bool {
	if !holds(n, headline) {
		return false
	}
	if n.tag == atom.Article || n.hasClass("hentry") {
		return true
	}
	for c := n.next; c != nil; c = c.next {
		if c.state == shown && c.prose > 0 && (c.tag == atom.P || c.tag == n.tag && c.class == n.class) {
			return false
		}
	}
	return n.prose >= 2*article
}

// findTables gathers the tables outside the body, each with its heading or its
// few words. They may be the story's, though the rest of what is around them is not.
func (s *story) findTables(n *node) {
	var before *node
	for c := n.first; c != nil; c = c.next {
		if c.state != shown || c.text == 0 {
			continue
		}
		switch {
		case c == s.body || c.exhibits == 0 || slices.Contains(s.lead, c):
		case holds(c, s.body) || !c.isData && !isPlainExhibit(c):
			s.findTables(c)
		case before != nil && before != s.headline && isHeading(before) && !slices.Contains(s.lead, before):
			s.tables = append(s.tables, before, c)
		default:
			s.tables = append(s.tables, c)
		}
		before = c
	}
}

func isPlainExhibit(n *node) bool {
	table := n.find(func(c *node) bool { return c.isData })
	return table != nil && n.has&hasH1 == 0 && n.text-table.text < stub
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
			case c.state != shown || c.isData || isPhotograph(c),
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
