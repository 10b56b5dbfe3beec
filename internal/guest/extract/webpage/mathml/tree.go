package mathml

import (
	"strings"

	"golang.org/x/net/html"
)

// name is an element's, without the prefix that XHTML gives it.
func name(n *html.Node) string {
	if n.Type != html.ElementNode {
		return ""
	}
	return n.Data[strings.IndexByte(n.Data, ':')+1:]
}

func attr(n *html.Node, key, otherwise string) string {
	for _, a := range n.Attr {
		if a.Key == key {
			return a.Val
		}
	}
	return otherwise
}

// children leaves out comments and white space.
func children(n *html.Node) (list []*html.Node) {
	for c := range n.ChildNodes() {
		if c.Type == html.ElementNode && name(c) != "script" && name(c) != "style" || c.Type == html.TextNode && strings.TrimSpace(c.Data) != "" {
			list = append(list, c)
		}
	}
	return list
}

func rawText(n *html.Node) string {
	var b strings.Builder
	for c := range n.Descendants() {
		if c.Type == html.TextNode && name(c.Parent) != "script" && name(c.Parent) != "style" {
			b.WriteString(c.Data)
		}
	}
	return b.String()
}

func text(n *html.Node) string { return strings.TrimSpace(rawText(n)) }
