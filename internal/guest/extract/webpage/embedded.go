package webpage

import (
	"cmp"
	"path"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// iconSize is the width or height, in pixels, up to which a nameless picture is decoration.
const iconSize = 48

// embeddedOf returns the mark that stands for a picture, a frame or a player,
// and the address of what it holds. One that only decorates has no mark.
func embeddedOf(n *node) (mark, address string) {
	name := oneLine(cmp.Or(n.attr("aria-label"), n.attr("title")))
	switch n.tag {
	case atom.Img:
		alt, described := lookup(n.src, "alt")
		if name = cmp.Or(oneLine(alt), name); name == "" && (described || n.isSmall()) {
			return "", ""
		}
		return labelled("image", name), ""
	case atom.Svg:
		return drawingOf(n, name), ""
	case atom.Area:
		return labelled("area", cmp.Or(oneLine(n.attr("alt")), name)), n.attr("href")
	case atom.Canvas:
		return labelled("canvas", cmp.Or(name, oneLine(rawText(n.src)))), ""
	case atom.Audio, atom.Video:
		address = n.attr("src")
		for c := range n.src.ChildNodes() {
			if src, _ := lookup(c, "src"); c.DataAtom == atom.Source {
				address = cmp.Or(address, src)
			}
		}
		return labelled(n.src.Data, name), address
	case atom.Iframe, atom.Frame:
		address = cmp.Or(n.attr("data-src"), n.attr("src"))
		if inline := n.attr("srcdoc"); n.isSmall() || inline == "" && (address == "" || strings.HasPrefix(address, "about:")) {
			return "", ""
		}
		return labelled("frame", name), address
	default:
		return labelled("embedded", cmp.Or(name, oneLine(n.attr("type")))), cmp.Or(n.attr("data"), n.attr("src"))
	}
}

func (n *node) isSmall() bool {
	for _, key := range [...]string{"width", "height"} {
		value := n.attr(key)
		if size, ok := number(value); ok && size <= iconSize && !strings.HasSuffix(value, "%") {
			return true
		}
	}
	return false
}

// drawingOf gives an SVG's labels one by one, since only their places say how they belong together.
func drawingOf(n *node, name string) string {
	var labels []string
	var visit func(*html.Node)
	visit = func(parent *html.Node) {
		for c := parent.FirstChild; c != nil; c = c.NextSibling {
			if c.Type != html.ElementNode || isUndrawn(c) {
				continue
			}
			switch c.Data {
			case "defs", "symbol", "style", "script", "metadata", "desc", "path":
			case "title":
				if parent == n.src {
					name = cmp.Or(name, oneLine(rawText(c)))
					break
				}
				fallthrough
			case "text", "foreignObject":
				if label := oneLine(rawText(c)); label != "" {
					labels = append(labels, label)
				}
			default:
				visit(c)
			}
		}
	}
	visit(n.src)
	width, _ := number(n.attr("width"))
	switch {
	case len(labels) > 0 && name != "":
		return "[drawing: " + name + ", with the text: " + strings.Join(labels, "; ") + "]"
	case len(labels) > 0:
		return "[drawing with the text: " + strings.Join(labels, "; ") + "]"
	case name != "" || width > 2*iconSize && !n.isSmall() && !strings.HasSuffix(n.attr("width"), "%"):
		return labelled("image", name)
	}
	return ""
}

func isUndrawn(n *html.Node) bool {
	for _, a := range n.Attr {
		if a.Key == "style" && parseStyle(a.Val).hides(true) || (a.Key == "display" || a.Key == "visibility" || a.Key == "opacity" || a.Key == "font-size") && parseStyle(a.Key+":"+a.Val).hides(true) {
			return true
		}
	}
	return false
}

// rawText returns the text under an element of the parser's tree, each element's apart from the next.
func rawText(n *html.Node) string {
	if c := n.FirstChild; c != nil && c.NextSibling == nil && c.Type == html.TextNode {
		return c.Data
	}
	var b strings.Builder
	for c := n.FirstChild; c != nil; c = c.NextSibling {
		shift, _ := lookup(c, "baseline-shift")
		switch {
		case c.Type == html.TextNode:
			b.WriteString(c.Data)
		case c.Type != html.ElementNode || c.Data == "script" || c.Data == "style" || isUndrawn(c):
		case shift == "super" || c.Data == "sup":
			b.WriteString("^(" + rawText(c) + ")")
		case shift == "sub" || c.Data == "sub":
			b.WriteString("_(" + rawText(c) + ")")
		default:
			b.WriteString(" " + rawText(c) + " ")
		}
	}
	return b.String()
}

// iconIn names the graphic in a cell that has no text, where a tick or a cross
// is the value. All that there is to go by may be a class or a file's name.
func iconIn(cell *node) string {
	if name := oneLine(cmp.Or(cell.attr("aria-label"), cell.attr("title"))); name != "" {
		return labelled("icon", name)
	}
	found := ""
	for c := range cell.src.Descendants() {
		get := func(key string) string { value, _ := lookup(c, key); return value }
		if c.Type != html.ElementNode || isUndrawn(c) {
			continue
		}
		name := cmp.Or(get("aria-label"), get("title"), get("data-icon"))
		if c.Data == "use" {
			_, name, _ = strings.Cut(get("href"), "#")
		} else if src := get("src"); c.DataAtom == atom.Img && !strings.HasPrefix(src, "data:") {
			name = cmp.Or(name, path.Base(src))
		}
		for class := range strings.FieldsSeq(get("class")) {
			switch family, rest, _ := strings.Cut(class, "-"); family {
			case "fa", "bi", "icon", "glyphicon", "mdi", "lucide", "octicon", "feather", "ti", "ri":
				name = strings.TrimSpace(name + " " + rest)
			}
		}
		if name = oneLine(name); strings.Contains(name, "spacer") || strings.Contains(name, "blank") {
			continue
		} else if name != "" && len(name) <= maxRepeated {
			return labelled("icon", name)
		} else if c.DataAtom == atom.Svg {
			found = "[icon]"
		}
	}
	return found
}
