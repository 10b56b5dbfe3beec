package webpage

import (
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// A node is an element or a piece of text, with what has been worked out about it.
type node struct {
	src                 *html.Node
	parent, first, next *node
	class, id, role     string
	tag                 atom.Atom
	isText, isBlock     bool
	// isData marks a table of data, as opposed to one that lays out the page.
	isData bool
	state  state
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
)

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
		case c.isBlock, c.tag == atom.Code && c.follows(atom.Code) && strings.Contains(c.class, "language-"):
			b = endLine(c.appendText(endLine(b)))
		default:
			b = c.appendText(b)
		}
	}
	return b
}

// follows reports whether n comes straight after an element with this tag.
func (n *node) follows(tag atom.Atom) bool {
	return n.src.PrevSibling != nil && n.src.PrevSibling.DataAtom == tag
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
	if strings.ContainsAny(s, "\n\t\r") || strings.Contains(s, "  ") || strings.Contains(s, "\u00a0") {
		return strings.Join(strings.Fields(s), " ")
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
		atom.Figcaption, atom.Figure, atom.Footer, atom.Form, atom.Frame, atom.H1, atom.H2, atom.H3, atom.H4,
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
