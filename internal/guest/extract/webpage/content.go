package webpage

import (
	"cmp"
	"slices"

	"golang.org/x/net/html/atom"
)

// article is the least prose that counts as an article, however much else the
// page has around it.
const article = 1000

// mainContent marks a page's clutter, and returns the element to convert and the
// menus and the like that were swept away. Losing content is worse than keeping a
// menu, so every doubt is settled by keeping more.
func mainContent(body *node, isArticle bool) (root *node, swept []*node) {
	whole := body.measure
	s := sweep{pageProse: whole.prose}
	s.children(body, place{})
	swept = slices.Concat(s.landmarks, s.suspects)

	// A forum is all "comments", and an index all "navigation".
	if body.prose*4 < whole.prose && (!isArticle || body.prose < article) {
		restore(body, s.suspects)
	}
	if body.prose < stub && body.text*4 < whole.text && whole.text-body.text > 2*stub && (body.has&hasMain == 0 || body.text < stub/4) {
		restore(body, swept)
		return body, nil
	}

	root = body
	if main := body.find(func(n *node) bool { return n.isMain() && holdsMost(n, body) }); main != nil {
		root = main
	}
	if only := root.find(func(n *node) bool { return n.tag == atom.Article && holdsNearlyAll(n, root) }); only != nil {
		return only, swept
	}
	if root != body {
		return root, swept
	}
	return densest(body, body), swept
}

// withLinks takes back the menus of a page that has little else, and returns the
// element to convert. On an index or a folder's listing, the links are the content.
func withLinks(body, root *node, swept []*node) *node {
	if root.prose > 0 || root.has&hasControl != 0 && root.text > 0 {
		return root
	}
	said := root.text
	root.find(func(n *node) bool {
		if isHeading(n) {
			said -= n.text
		}
		return false
	})
	if said <= 0 {
		root, said = body, 0
	}
	linked := 0
	swept = slices.DeleteFunc(swept, func(n *node) bool { return n.state == shown || !holds(root, n) })
	for _, n := range swept {
		linked += n.linked
	}
	if linked > said || said == 0 {
		restore(body, swept)
	}
	if said == 0 {
		root.each(nameBareLink)
		body.remeasure()
	}
	return root
}

// nameBareLink gives words to a link that shows only an icon.
func nameBareLink(n *node) {
	href := n.attr("href")
	if n.tag != atom.A || n.text > 0 || href == "" || href[0] == '#' {
		return
	}
	var alt string
	if picture := n.find(func(c *node) bool { return c.stand == standsForMedia }); picture != nil {
		alt = picture.attr("alt")
	}
	n.setText(cmp.Or(n.attr("aria-label"), alt, n.attr("title"), href))
}

func restore(body *node, nodes []*node) {
	for _, n := range nodes {
		n.state = shown
	}
	body.remeasure()
}

// holdsMost is the test of an element that the page itself calls its main part.
func holdsMost(n, page *node) bool {
	return n.text > 0 && n.prose*2 >= page.prose && (n.prose >= stub || n.text*2 >= page.text)
}

// holdsNearlyAll reports whether n can stand for page with nothing of note lost.
func holdsNearlyAll(n, page *node) bool {
	return n.prose*4 >= page.prose*3 && n.exhibits == page.exhibits && (n.prose >= article || n.text*3 >= page.text*2)
}

// densest returns the element at or under n with the most prose for the least
// else, among those that can stand for the page.
func densest(n, page *node) *node {
	for c := n.first; c != nil; c = c.next {
		if c.state != shown || c.has&hasBlock == 0 || !holdsNearlyAll(c, page) || !isContainer(c) {
			continue
		}
		// At most one child can hold three quarters.
		if inner := densest(c, page); inner.density() > n.density()+stub {
			return inner
		}
		break
	}
	return n
}

// density favours the element that has the headline, since the byline and the
// summary stand beside that.
func (n *node) density() int {
	score := 3*n.prose - (n.text - n.prose)
	if n.has&hasH1 != 0 {
		score += article / 2
	}
	return score
}

// isContainer reports whether n groups content, and is not itself a piece of it
// whose heading or siblings would be missed.
func isContainer(n *node) bool {
	switch n.tag {
	case atom.P, atom.Ul, atom.Ol, atom.Dl, atom.Blockquote:
		return false
	default:
		return !n.isData && !isPreformatted(n.tag)
	}
}
