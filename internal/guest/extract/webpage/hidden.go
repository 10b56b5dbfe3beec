package webpage

import (
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// sentence is the least text that can say something, as opposed to naming it.
const sentence = 24

// revealArticle shows hidden content that is the page itself, on its way to being
// moved into place by a script, and reports whether there was any. Hidden text
// beside visible content stays hidden.
func (d *document) revealArticle() bool {
	streamed := d.placeStreamed()
	if streamed {
		d.body.remeasure()
	}
	if d.body.prose >= stub {
		return streamed
	}
	var best *node
	for _, n := range d.unseen {
		if n.state != shown && n.prose >= stub && (best == nil || n.prose > best.prose) {
			best = n
		}
	}
	if best == nil || best.prose < 4*d.body.prose || !best.looksLikeArticle(d.body) {
		return streamed
	}
	for n := best; n != nil; n = n.parent {
		n.state = shown
	}
	d.body.remeasure()
	return true
}

// looksLikeArticle tells a page's content from a hidden remark on a short page.
func (n *node) looksLikeArticle(body *node) bool {
	if n.tag == atom.Article || n.has&(hasArticle|hasMain|hasH1) != 0 {
		return true
	}
	return body.prose == 0 && (n.prose >= 5*stub && n.has&hasBlock != 0 || body.text == 0)
}

// placeStreamed does what React's streaming scripts do: each <div hidden id="S:n">
// takes the place of the <template id="B:n"> or "P:n" and the fallback after it.
func (d *document) placeStreamed() bool {
	var slots map[string]*node
	placed := false
	for _, n := range d.unseen {
		prefix, number, ok := strings.Cut(n.id, ":")
		switch {
		case !ok:
		case n.tag == atom.Template && (prefix == "B" || prefix == "P"):
			if slots == nil {
				slots = map[string]*node{}
			}
			slots[number] = n
		case prefix == "S" && slots[number] != nil && n.first != nil:
			slot := slots[number]
			delete(slots, number)
			if depth, inside := slot.depthUnder(n); inside || depth > maxDepth {
				continue
			}
			slot.dropFallback()
			slot.first, slot.state, n.first = n.first, shown, nil
			for c := slot.first; c != nil; c = c.next {
				c.parent = slot
			}
			placed = placed || n.text > 0
		}
	}
	return placed
}

// depthUnder returns n's depth, and whether other is among its ancestors.
func (n *node) depthUnder(other *node) (depth int, inside bool) {
	for ; n != nil && n != other; n = n.parent {
		depth++
	}
	return depth, n != nil
}

// dropFallback removes the "Loading…" after a slot. It ends at the comment "/$",
// and without one it is taken to be whatever follows, if that is short.
func (n *node) dropFallback() {
	if n.id[0] != 'B' {
		return
	}
	c := n.next
	for src := n.src.NextSibling; src != nil && c != nil; src = src.NextSibling {
		if src.Data == "/$" || src == c.src && (c.text >= stub || c.state != shown) {
			break
		}
		if src == c.src {
			c = c.next
		}
	}
	n.next = c
}

// hiddenText returns the start of what stayed hidden. A label or two is left
// out, so that menus do not use up the room.
func (d *document) hiddenText() string {
	var b []byte
	for _, n := range d.unseen {
		if len(b) >= hiddenSample {
			break
		}
		if n.state == hidden && n.text-n.linked >= sentence {
			b = append(append(b, n.plainText()...), '\n')
		}
	}
	return strings.ToValidUTF8(string(b[:min(len(b), hiddenSample)]), "")
}

// isSign reports whether an element that is kept from screen readers is a tick,
// a price or the like, which everyone else sees and nothing beside it repeats.
func (n *node) isSign() bool {
	if n.tag == atom.Img { // the picture of a formula is marked so, and its alt text is the formula
		return true
	}
	c := n.src.FirstChild
	if !isTextNode(c) || c.NextSibling != nil || len(c.Data) >= sentence || strings.Contains(n.class, "icon") || strings.Contains(n.class, "symbol") {
		return false
	}
	for _, beside := range [...]*html.Node{n.src.PrevSibling, nextElement(n.src)} {
		if beside != nil && beside.Type == html.TextNode && strings.TrimSpace(beside.Data) == "" {
			beside = beside.PrevSibling
		}
		if beside == nil {
			continue
		}
		class, _ := lookup(beside, "class")
		for _, spoken := range [...]string{"sr-only", "visually", "offscreen", "screen-reader"} {
			if strings.Contains(class, spoken) {
				return false
			}
		}
	}
	return true
}
