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

// An extent is how long a run is, and the element that holds all of it.
type extent struct {
	run
	prose  int
	holder *node
}

// eachPassage visits the elements at or under n that have paragraphs of their own.
func eachPassage(n *node, depth int, visit func(n *node, r run, prose int)) {
	own := n.prose
	for c := n.first; c != nil; c = c.next {
		switch {
		case c.state != shown || c.prose == 0:
		case c.tag == atom.Ul && c.linked*5 > c.text:
			own -= c.prose
		case c.holdsBlocks() && isContainer(c):
			own -= c.prose
			eachPassage(c, depth+1, visit)
		}
	}
	if own > 0 {
		visit(n, run{n.tag, cmp.Or(n.class, n.parent.classOrNone()), depth}, own)
	}
}

// longestRun also returns the length of all runs together.
func longestRun(root *node) (best *extent, all int) {
	runs := map[run]*extent{}
	eachPassage(root, 0, func(n *node, r run, prose int) {
		e := runs[r]
		if e == nil {
			e = &extent{run: r, holder: n}
			runs[r] = e
		}
		all, e.prose, e.holder = all+prose, e.prose+prose, commonAncestor(e.holder, n)
		if best == nil || e.prose > best.prose {
			best = e
		}
	})
	return best, all
}

// reclaim takes back what was left out for its name, but holds more of the longest
// run: a layout may call each of its rows a "widget" or a "sidebar-grid".
func reclaim(root *node) (changed bool) {
	best, _ := longestRun(root)
	if best == nil || best.class == "" || best.prose < 2*stub {
		return false
	}
	var visit func(n *node, depth int)
	visit = func(n *node, depth int) {
		for c := n.first; c != nil && depth <= best.depth; c = c.next {
			switch {
			case c.state == shown:
				visit(c, depth+1)
			case c.state == clutter && c.prose >= stub && c.linked*2 < c.text && !isTeaser(c) && !isCommentary(c):
				more := 0
				eachPassage(c, depth, func(_ *node, r run, prose int) {
					if r == best.run {
						more += prose
					}
				})
				if more*3 > c.text*2 && c.find(isClosingHeading) == nil {
					c.state, changed = shown, true
				}
			}
		}
	}
	visit(root, 1)
	return changed
}

// storyBody returns the element that holds the longest run of paragraphs.
func storyBody(root, headline *node) *node {
	best, all := longestRun(root)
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
