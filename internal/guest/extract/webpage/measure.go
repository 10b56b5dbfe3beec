package webpage

import (
	"strings"

	"golang.org/x/net/html/atom"
)

// paragraph is the least text, outside links, that makes a block prose. Lengths
// are in bytes, which suits scripts that say more in a character.
const paragraph = 50

// A measure sums up what is shown under a node.
type measure struct {
	// text is all of it, and linked the part in links.
	text, linked int
	// prose is the part in paragraphs, code blocks and tables of data.
	prose int
	// exhibits counts the code blocks and tables of data.
	exhibits int
	// loose and looseLinked are text that no block under the node has claimed.
	loose, looseLinked int
	has                feature
}

// A feature is a kind of element, at or under a node.
type feature uint16

const (
	hasBlock feature = 1 << iota
	hasHeading
	hasH1
	hasMain
	hasArticle
	hasTable
	hasCode
	hasImage
	hasFormula
	hasControl
)

// remeasure brings the measures at and under n up to date. Nodes that are not
// shown are measured too, but add nothing to their parents.
func (n *node) remeasure() {
	if n.isText {
		return
	}
	for c := n.first; c != nil; c = c.next {
		if !c.isText {
			c.remeasure()
		}
	}
	n.sum()
}

func (n *node) measureText() {
	n.text = len(strings.TrimSpace(n.src.Data))
	n.loose = n.text
}

// sum brings an element's measure up to date, given that its children's are.
func (n *node) sum() {
	var m measure
	for c := n.first; c != nil; c = c.next {
		if c.state == shown {
			m.text += c.text
			m.linked += c.linked
			m.prose += c.prose
			m.exhibits += c.exhibits
			m.loose += c.loose
			m.looseLinked += c.looseLinked
			m.has |= c.has
		}
	}
	n.measure = m
	switch {
	case n.stand == standsForControl: // a menu of countries is not prose
		n.text, n.loose = min(n.text, 1), 0
		n.has |= hasControl
	case n.tag == atom.A && n.attr("href") != "":
		n.linked, n.looseLinked, n.prose = n.text, n.loose, 0
	case isPreformatted(n.tag):
		n.prose, n.linked, n.exhibits = n.text, 0, 1
		n.has |= hasCode
	case n.tag == atom.Table:
		if n.isData = isDataTable(n); n.isData && n.linked*2 < n.text {
			n.prose, n.exhibits = n.text, n.exhibits+1
		}
		n.has |= hasTable
	case n.stand == standsForMedia:
		n.has |= hasImage
	case n.stand == standsForFormula:
		n.has |= hasFormula
	case n.tag == atom.H1:
		n.has |= hasHeading | hasH1
	case isHeading(n):
		n.has |= hasHeading
	case n.isBlock || n.state != shown:
		if n.loose-n.looseLinked >= paragraph && n.looseLinked*3 < n.loose*2 {
			n.prose += n.loose
		}
	}
	if n.isBlock {
		n.loose, n.looseLinked = 0, 0
		n.has |= hasBlock
	}
	if n.isMain() {
		n.has |= hasMain
	} else if n.tag == atom.Article {
		n.has |= hasArticle
	}
}

func (n *node) isMain() bool { return n.tag == atom.Main || n.role == "main" }
