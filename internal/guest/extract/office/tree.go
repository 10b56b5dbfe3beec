package office

import (
	"encoding/xml"
	"iter"
	"strings"
)

// A node is an element that was read whole, because it is small and its parts
// are needed out of order. Its methods take nil for an element that is missing.
type node struct {
	element
	children []*node
	// data is the text directly inside it.
	data []byte
}

// tree reads the rest of e, which has just started.
func (x *cursor) tree(e element) *node {
	n := &node{element: e}
	depth := x.depth
	for token := x.next(depth); token != nil; token = x.next(depth) {
		switch token := token.(type) {
		case xml.StartElement:
			n.children = append(n.children, x.tree(element{token.Name.Local, token.Attr}))
		case xml.CharData:
			n.data = append(n.data, token...)
		}
	}
	return n
}

func (n *node) child(name string) *node {
	if n != nil {
		for _, c := range n.children {
			if c.name == name {
				return c
			}
		}
	}
	return nil
}

// all yields the outermost descendants of this name.
func (n *node) all(name string) iter.Seq[*node] {
	return func(yield func(*node) bool) { n.visit(name, yield) }
}

func (n *node) visit(name string, yield func(*node) bool) bool {
	if n == nil {
		return true
	}
	for _, c := range n.children {
		if c.name == name && !yield(c) || c.name != name && !c.visit(name, yield) {
			return false
		}
	}
	return true
}

func (n *node) find(name string) *node {
	for found := range n.all(name) {
		return found
	}
	return nil
}

func (n *node) get(attribute string) string {
	if n == nil {
		return ""
	}
	return n.attr(attribute)
}

// set reports whether a property is there, and not switched off.
func (n *node) set() bool { return n != nil && n.on() }

func (n *node) text() string {
	if n == nil {
		return ""
	}
	return string(n.data)
}

func oneLine(s string) string { return strings.Join(strings.Fields(s), " ") }
