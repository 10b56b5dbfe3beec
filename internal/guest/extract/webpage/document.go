package webpage

import (
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// A document is a page's tree, less everything that is never text, and what its
// head says.
type document struct {
	body                              *node
	title, description, base, refresh string
	scripted                          bool
	// unseen is every element that is hidden or inert.
	unseen []*node

	sheet stylesheet
	// spare is allocated nodes not yet used.
	spare []node
}

func newDocument(root *html.Node) *document {
	d := &document{}
	d.readHead(root)
	d.body = &node{src: root, isBlock: true}
	d.addChildren(d.body)
	d.body.remeasure()
	return d
}

// readHead gathers titles, addresses and styles, wherever in the page they stand.
func (d *document) readHead(n *html.Node) {
	for c := n.FirstChild; c != nil; c = c.NextSibling {
		if c.Type != html.ElementNode {
			continue
		}
		switch c.DataAtom {
		case atom.Title:
			if d.title == "" && c.FirstChild != nil {
				d.title = oneLine(c.FirstChild.Data)
			}
		case atom.Base:
			if d.base == "" {
				d.base, _ = lookup(c, "href")
			}
		case atom.Meta:
			d.readMeta(c)
		case atom.Script:
			d.scripted = true
		case atom.Style:
			if media, _ := lookup(c, "media"); c.FirstChild != nil && (media == "" || media == "all" || media == "screen") {
				d.sheet.read(c.FirstChild.Data)
			}
		case atom.Svg, atom.Noscript, atom.Template:
		default:
			d.readHead(c)
		}
	}
}

func (d *document) readMeta(n *html.Node) {
	content, _ := lookup(n, "content")
	if name, _ := lookup(n, "name"); strings.EqualFold(name, "description") {
		d.description = content
	} else if header, _ := lookup(n, "http-equiv"); strings.EqualFold(header, "refresh") {
		_, target, _ := strings.Cut(content, "=")
		d.refresh = strings.Trim(target, `'" `)
	}
}

func (d *document) addChildren(parent *node) {
	link := &parent.first
	for c := parent.src.FirstChild; c != nil; c = c.NextSibling {
		if c.Type != html.TextNode && (c.Type != html.ElementNode || neverText(c.DataAtom)) {
			continue
		}
		if len(d.spare) == 0 {
			d.spare = make([]node, 256)
		}
		n := &d.spare[0]
		d.spare = d.spare[1:]
		n.src, n.parent, n.isText = c, parent, c.Type == html.TextNode
		*link, link = n, &n.next
		if n.isText {
			continue
		}
		n.tag, n.isBlock = c.DataAtom, isBlock(c.DataAtom)
		if n.state = d.readAttributes(n); n.state == hidden || n.state == inert {
			d.unseen = append(d.unseen, n)
		}
		d.addChildren(n)
	}
}

func neverText(tag atom.Atom) bool {
	switch tag {
	case atom.Script, atom.Style, atom.Title, atom.Meta, atom.Link, atom.Svg, atom.Canvas, atom.Iframe,
		atom.Noframes, atom.Noembed, atom.Audio, atom.Video, atom.Select, atom.Datalist, atom.Textarea, atom.Rp:
		return true
	default:
		return false
	}
}

// readAttributes fills in n's names, and returns the state that they give it.
func (d *document) readAttributes(n *node) state {
	concealed := false
	for i := range n.src.Attr {
		switch a := &n.src.Attr[i]; a.Key {
		case "class":
			n.class = a.Val
		case "id":
			n.id = a.Val
		case "role":
			n.role = a.Val
		case "hidden":
			concealed = concealed || a.Val != "until-found"
		case "aria-hidden":
			// The picture of a formula is marked so, and its alt text is the formula.
			concealed = concealed || a.Val == "true" && n.tag != atom.Img
		case "style":
			concealed = concealed || hides(a.Val, n.src.FirstChild == n.src.LastChild && isTextNode(n.src.FirstChild))
		}
	}
	switch n.tag {
	case atom.Html, atom.Body:
		return shown // pages hide these until a script has loaded
	case atom.Noscript:
		return inert
	case atom.Template:
		if n.attr("shadowrootmode") == "" {
			return inert
		}
	case atom.Dialog:
		if _, open := lookup(n.src, "open"); !open {
			return hidden
		}
	default:
	}
	if concealed || d.sheet.hides(n) {
		return hidden
	}
	return shown
}

func isTextNode(n *html.Node) bool { return n != nil && n.Type == html.TextNode }
