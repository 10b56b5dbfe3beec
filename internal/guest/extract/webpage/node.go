package webpage

import (
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// A node is an element or a piece of text, with what has been worked out about it.
type node struct {
	src                           *html.Node
	parent, first, next, previous *node
	class, id, role               string
	tag                           atom.Atom
	isText, isBlock               bool
	// isData marks a table of data, as opposed to one that lays out the page.
	isData bool
	state  state
	look   look
	stand  stand
	measure
}

// A state says whether a node is converted, and if not, why.
type state uint8

const (
	shown state = iota
	// hidden is text that a person would not see.
	hidden
	// inert is never text to a browser that runs scripts: <noscript> and <template>.
	inert
	// clutter is visible, but no part of the content.
	clutter
	// opened is a tab's panel, until all have their labels.
	opened
)

// A stand says what a node's only child, a text written here, stands for.
type stand uint8

const (
	standsForFormula stand = iota + 1
	standsForControl
	// standsForMedia is a picture, a frame or a player.
	standsForMedia
	standsForTab
)

// setText replaces all that is under n.
func (n *node) setText(text string) {
	made := &struct {
		node
		source html.Node
	}{source: html.Node{Type: html.TextNode, Data: text}}
	made.src, made.parent, made.isText = &made.source, n, true
	made.measureText()
	n.first = &made.node
}

// nextClass splits the first name off a list of classes. They are too short for strings.Cut to pay.
func nextClass(classes string) (class, rest string) {
	for i := range len(classes) {
		if classes[i] == ' ' {
			return classes[:i], classes[i+1:]
		}
	}
	return classes, ""
}

func (n *node) hasClass(name string) bool {
	if !strings.Contains(n.class, name) {
		return false
	}
	for class := range strings.FieldsSeq(n.class) {
		if class == name {
			return true
		}
	}
	return false
}

// each visits every element under n, whatever its state.
func (n *node) each(visit func(*node)) {
	for c := n.first; c != nil; c = c.next {
		if !c.isText {
			visit(c)
			c.each(visit)
		}
	}
}

func (n *node) attr(key string) string {
	value, _ := lookup(n.src, key)
	return value
}

func lookup(n *html.Node, key string) (string, bool) {
	for i := range n.Attr {
		if n.Attr[i].Key == key {
			return n.Attr[i].Val, true
		}
	}
	return "", false
}

// find returns the first element at or under n that is shown and matches.
func (n *node) find(match func(*node) bool) *node {
	if !n.isText && match(n) {
		return n
	}
	for c := n.first; c != nil; c = c.next {
		if c.state == shown {
			if found := c.find(match); found != nil {
				return found
			}
		}
	}
	return nil
}

// appendText appends the text under n as it stands, with its line breaks.
func (n *node) appendText(b []byte) []byte {
	for c := n.first; c != nil; c = c.next {
		switch {
		case c.state != shown:
		case c.isText:
			b = append(b, c.src.Data...)
		case c.tag == atom.Br:
			b = append(b, '\n')
		case c.stand == standsForControl && n.tag == atom.Pre: // a switch between two listings
		case c.isBlock:
			b = endLine(c.appendMarked(endLine(b)))
		case c.look&apart != 0 && c.tag != atom.Span:
			// Highlighters make up elements for tokens, so a space is added only within a word.
			b = partWords(b, c.leadingText(1))
			b = partWords(c.appendMarked(b), c.followingText())
		default:
			b = c.appendMarked(b)
		}
	}
	return b
}

// appendMarked is appendText with the marks that n's own look calls for.
func (n *node) appendMarked(b []byte) []byte {
	if n.look == 0 {
		return n.appendText(b)
	}
	opening, closing := n.scriptMarks()
	if n.look&struck != 0 && n.text > 0 {
		opening, closing = "~~"+opening, closing+"~~"
	}
	return append(n.appendText(append(b, opening...)), closing...)
}

func partWords(b []byte, next string) []byte {
	isWord := func(c byte) bool { return isLetter(c) || isDigit(c) }
	if len(b) > 0 && next != "" && isWord(b[len(b)-1]) && isWord(next[0]) {
		return append(b, ' ')
	}
	return b
}

func endLine(b []byte) []byte {
	if len(b) > 0 && b[len(b)-1] != '\n' {
		return append(b, '\n')
	}
	return b
}

// plainText returns the text under n on one line.
func (n *node) plainText() string {
	if c := n.first; c != nil && c.isText && c.next == nil {
		return oneLine(c.src.Data)
	}
	return oneLine(string(n.appendText(nil)))
}

func oneLine(s string) string {
	for i := range len(s) {
		if c := s[i]; c == '\n' || c == '\t' || c == '\r' || i > 0 && (c == ' ' && s[i-1] == ' ' || c == 0xa0 && s[i-1] == 0xc2) {
			return strings.Join(strings.Fields(s), " ")
		}
	}
	return strings.TrimSpace(s)
}

func isHeading(n *node) bool { return headingLevel(n.tag) > 0 }

func headingLevel(tag atom.Atom) int {
	switch tag {
	case atom.H1, atom.H2, atom.H3, atom.H4, atom.H5, atom.H6:
		return int(tag.String()[1] - '0')
	default:
		return 0
	}
}

func isBlock(tag atom.Atom) bool {
	switch tag {
	case atom.Address, atom.Article, atom.Aside, atom.Blockquote, atom.Body, atom.Caption, atom.Center,
		atom.Dd, atom.Details, atom.Dialog, atom.Dir, atom.Div, atom.Dl, atom.Dt, atom.Fieldset,
		atom.Figcaption, atom.Figure, atom.Footer, atom.Form, atom.Frame, atom.Search, atom.H1, atom.H2, atom.H3, atom.H4,
		atom.H5, atom.H6, atom.Header, atom.Hgroup, atom.Hr, atom.Legend, atom.Li, atom.Listing, atom.Main,
		atom.Menu, atom.Nav, atom.Ol, atom.P, atom.Plaintext, atom.Pre, atom.Section, atom.Summary,
		atom.Table, atom.Tbody, atom.Td, atom.Tfoot, atom.Th, atom.Thead, atom.Tr, atom.Ul, atom.Xmp:
		return true
	default:
		return false
	}
}

func isPreformatted(tag atom.Atom) bool {
	return tag == atom.Pre || tag == atom.Listing || tag == atom.Xmp || tag == atom.Plaintext
}

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }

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
