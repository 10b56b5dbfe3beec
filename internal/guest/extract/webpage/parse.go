package webpage

import (
	"bytes"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// maxDepth is how deep parseLoosely nests. It keeps every recursion here shallow.
const maxDepth = 256

func parse(source []byte) *html.Node {
	// As a browser without scripts, so that <noscript> holds elements and not markup.
	scriptless := html.ParseOptionEnableScripting(false)
	if shorter, cuts := withoutLongScripts(source); cuts > 0 {
		// The parser is the judge of whether each cut was really in a script.
		if root, err := html.ParseWithOptions(shorter, scriptless); err == nil && countCuts(root) == cuts {
			return root
		}
	}
	root, err := html.ParseWithOptions(bytes.NewReader(source), scriptless)
	if err != nil {
		return parseLoosely(source)
	}
	return root
}

// parseLoosely builds a tree for a page that the standard parser refuses for its
// depth, which an old page reaches just by never closing its <font> tags. Past
// maxDepth an element becomes a sibling of the one before, as in browsers.
func parseLoosely(source []byte) *html.Node {
	root := &html.Node{Type: html.DocumentNode}
	open := []*html.Node{root}
	for z := html.NewTokenizer(bytes.NewReader(source)); z.Next() != html.ErrorToken; {
		switch t := z.Token(); t.Type {
		case html.TextToken:
			open[len(open)-1].AppendChild(&html.Node{Type: html.TextNode, Data: t.Data})
		case html.StartTagToken, html.SelfClosingTagToken:
			if len(open) > maxDepth {
				open = open[:maxDepth]
			}
			n := &html.Node{Type: html.ElementNode, Data: t.Data, DataAtom: t.DataAtom, Attr: t.Attr}
			open[len(open)-1].AppendChild(n)
			if t.Type == html.StartTagToken && !isVoid(t.DataAtom) {
				open = append(open, n)
			}
		case html.EndTagToken:
			for i := len(open) - 1; i > 0; i-- {
				if open[i].Data == t.Data {
					open = open[:i]
					break
				}
			}
		default:
		}
	}
	return root
}

func isVoid(tag atom.Atom) bool {
	switch tag {
	case atom.Area, atom.Base, atom.Br, atom.Col, atom.Embed, atom.Frame, atom.Hr, atom.Img, atom.Input,
		atom.Link, atom.Meta, atom.Param, atom.Source, atom.Track, atom.Wbr:
		return true
	default:
		return false
	}
}
