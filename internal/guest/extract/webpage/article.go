package webpage

import (
	"slices"
	"strconv"
	"strings"

	readability "codeberg.org/readeck/go-readability/v2"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// maxWeight bounds what Readability is given. It reads an element's whole text
// again at every level, so each node weighs its size times its depth. A heavier
// page is converted like one that is no article.
const maxWeight = 8 << 20

// A story is a news article or a post: a run of paragraphs, set among
// photographs, teasers and appeals that a manual does not have.
type story struct {
	body, headline *node
	// tables stand elsewhere in the main content, and are written after the body.
	tables []*node
}

// findStory returns nil unless the page is an article. It marks as clutter what
// Readability leaves out. That sees only a copy of what is shown, and its own
// output is not used, for it drops the fields, frames and styles that carry meaning.
func (d *document) findStory(root *node) *story {
	if !d.seemsArticle(root) {
		return nil
	}
	kept := readable(d.body)
	s := &story{headline: d.headline(root)}
	prose := 0
	for n := range kept {
		if n.text > 0 {
			if prose += n.text; s.body == nil {
				s.body = n.parent
			} else if !holds(s.body, n) {
				s.body = commonAncestor(s.body, n)
			}
		}
	}
	// So little is one part of a split text, or one teaser on an index.
	if prose < stub || prose*3 < root.prose || isThread(s.body) {
		return nil
	}
	for n := s.body; n != nil; n = n.parent {
		if n.isData {
			s.body = n
		}
	}
	s.prune(s.body, kept)
	s.body.remeasure()
	s.findTables(root)
	return s
}

// readable returns the texts under body that Readability keeps.
func readable(body *node) map[*node]bool {
	const mark = "leaf"
	var leaves []*node
	weight := 0
	var mirror func(n *node, into *html.Node, depth int)
	mirror = func(n *node, into *html.Node, depth int) {
		for c := n.first; c != nil && weight <= maxWeight; c = c.next {
			if c.state != shown || c.tag == atom.Figure && isPhotograph(c) {
				continue
			}
			twin := &html.Node{Type: c.src.Type, DataAtom: c.src.DataAtom, Data: c.src.Data}
			for _, a := range c.src.Attr {
				// The rest would have it judge again what is hidden, and resolve addresses.
				if slices.Contains([]string{"class", "id", "role", "rel", "itemprop", "href", "colspan", "rowspan"}, a.Key) {
					twin.Attr = append(twin.Attr, a)
				}
			}
			if c.isText {
				twin.Attr, leaves = append(twin.Attr, html.Attribute{Key: mark, Val: strconv.Itoa(len(leaves))}), append(leaves, c)
			}
			weight += (len(twin.Data) + 32) * depth
			into.AppendChild(twin)
			mirror(c, twin, depth+1)
		}
	}
	page := &html.Node{Type: html.DocumentNode}
	if mirror(body, page, 1); weight > maxWeight {
		return nil
	}
	parser := readability.NewParser()
	parser.KeepClasses = true
	found, err := parser.ParseAndMutate(page, nil)
	if err != nil || found.Node == nil {
		return nil
	}
	kept := map[*node]bool{}
	for twin := range found.Node.Descendants() {
		if value, marked := lookup(twin, mark); marked {
			i, _ := strconv.Atoi(value) // written above
			kept[leaves[i]] = true
		}
	}
	return kept
}

// prune marks the blocks under n of which nothing was kept, and reports whether
// anything was. A line is kept or dropped whole, and so is a chart or a table of data.
func (s *story) prune(n *node, kept map[*node]bool) (some bool) {
	if n.isText {
		return kept[n] && n.text > 0
	} else if n.stand == standsForMedia {
		return !isPhotograph(n)
	}
	var unwanted []*node
	for c := n.first; c != nil; c = c.next {
		switch {
		case c.state != shown:
		case c == s.headline:
			c.state = clutter // it is written first, wherever it stands
		case c.isData && c.exhibits > 0, c.tag == atom.Figure && c.has&hasImage != 0 && !isPhotograph(c), s.prune(c, kept):
			some = true
		case c.has&hasBlock != 0 || n.has&hasBlock != 0 && !c.isText && !isInSentence(c):
			unwanted = append(unwanted, c)
		}
	}
	for _, c := range unwanted {
		if some {
			c.state = clutter
		}
	}
	return some
}

// isPhotograph reports whether n is a picture or a figure that only illustrates, by what it is called.
func isPhotograph(n *node) bool {
	if n.tag != atom.Img && n.tag != atom.Svg && n.tag != atom.Figure || n.exhibits > 0 || n.text >= article || n.find(isQuotation) != nil {
		return false
	}
	picture := n.find(func(c *node) bool { return c.stand == standsForMedia })
	if picture == nil {
		return false
	}
	chart := false
	eachWord(n.plainText()+" "+picture.attr("alt"), func(word []byte) {
		chart = chart || slices.Contains([]string{"fig", "figure", "chart", "graph", "diagram", "plot", "infographic"}, string(word))
	})
	return !chart
}

func isQuotation(n *node) bool { return n.tag == atom.Blockquote }

func isInSentence(n *node) bool {
	return n.previous != nil && n.previous.isText && n.previous.text > 0 || n.next != nil && n.next.isText && n.next.text > 0
}

// findTables gathers the tables outside the body, which may well be the story's.
func (s *story) findTables(n *node) {
	for c := n.first; c != nil && n != s.body; c = c.next {
		switch {
		case c.state != shown || c.exhibits == 0 || holds(s.body, c):
		case c.isData && !holds(c, s.body):
			s.tables = append(s.tables, c)
		case holds(c, s.body) || suspicion(c.class) == innocent:
			s.findTables(c)
		}
	}
}

// isThread reports whether a body is posts by several people, whose names then matter.
func isThread(body *node) bool {
	const people = 3
	names := map[string]bool{}
	return body.find(func(n *node) bool {
		if n.text < stub && strings.Contains(strings.ToLower(n.class), "author") && n.find(func(c *node) bool { return c != n && c.class != "" && c.text > 0 }) == nil {
			names[n.plainText()] = true
		}
		return len(names) > people
	}) != nil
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
