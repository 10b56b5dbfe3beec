package webpage

import (
	"slices"
	"strings"

	"golang.org/x/net/html/atom"
)

// An afterword finds what follows a story's text. Its place gives it away, so it
// may be longer than the story, which furniture elsewhere may not.
type afterword struct {
	headline *node
	// begun says that the headline is behind, and read counts the prose since then.
	begun bool
	read  int
	found []*node
}

// setAside marks readers' comments, side columns and further reading under n.
func (a *afterword) setAside(n *node) {
	for c := n.first; c != nil; c = c.next {
		switch {
		case c.isText:
			if a.begun && c.text >= paragraph {
				a.read += c.text
			}
		case !a.begun:
			if c == a.headline || c.state != shown && holds(c, a.headline) {
				a.begun = true
			} else if c.state == shown && c.has&hasHeading != 0 {
				a.setAside(c)
			}
		case c.state != shown || c.text == 0:
		case a.read >= 2*stub && (isHeading(c) || isCaptionLine(c)) && isClosingHeading(c):
			a.dropSection(c)
		case c.tag == atom.P || c.tag == atom.Blockquote || c.isData:
			a.read += c.prose
		case a.read >= stub && a.isNamed(c):
			a.drop(c)
		case c.has&hasBlock != 0 && a.read < article && isCommentary(c):
			a.read += c.prose
		case c.tag != atom.A && !isHeading(c):
			a.setAside(c)
		}
	}
}

func (a *afterword) drop(n *node) {
	n.state, a.found = clutter, append(a.found, n)
}

func (a *afterword) isNamed(n *node) bool {
	if n.has&hasBlock == 0 {
		return false
	}
	comments, column := namesOfAfterword(n)
	// The text's own wrapper may be named for what is beside it, but it is longer than what comes before.
	if comments && (n.exhibits == 0 && a.headline != nil || a.read >= article) && (n.prose < a.read || holdsComments(n)) {
		return true
	}
	return column && a.headline != nil && a.read >= 2*stub && n.prose < a.read && !hasParagraphs(n.parent) &&
		(n.exhibits == 0 || a.read >= article && n.parent.tag != atom.Article) && n.find(isQuotation) == nil
}

func namesOfAfterword(n *node) (comments, column bool) {
	visit := func(word []byte) {
		switch string(word) {
		case "comment", "comments", "commentlist", "commentform", "kommentar", "kommentare", "commentaires", "comentarios", "commenti":
			comments = true
		case "sidebar", "rail", "secondary":
			column = true
		}
	}
	eachWord(n.class, visit)
	if n.id != "" && (!n.isAnchor() || n.id == "comments") {
		eachWord(n.id, visit)
	}
	return comments, column || (n.tag == atom.Footer || n.tag == atom.Aside) && !strings.Contains(n.class, "note")
}

// isCommentary knows comments that no story precedes, such as those on a match, which are then the text.
func isCommentary(n *node) bool {
	comments, _ := namesOfAfterword(n)
	return comments
}

func isAllComments(root *node) bool {
	for n := root; n != nil && n.prose*3 <= root.prose*4; n = n.parent {
		if isCommentary(n) {
			return holdsComments(root)
		}
	}
	return root.find(func(n *node) bool { return n.prose*4 >= root.prose*3 && isCommentary(n) }) != nil && holdsComments(root)
}

// holdsComments reports whether several texts under n are each named a comment.
func holdsComments(n *node) bool {
	var first *node
	return n.find(func(c *node) bool {
		if c == n || c.prose == 0 || !isCommentary(c) {
			return false
		}
		if first == nil || holds(first, c) {
			first = c
		}
		return first != c
	}) != nil
}

// hasParagraphs reports whether n is itself a part of the text, where a "sidebar" is a box of facts.
func hasParagraphs(n *node) bool {
	for c := n.first; c != nil; c = c.next {
		if c.tag == atom.P && c.prose > 0 || c.isText && c.text >= paragraph {
			return true
		}
	}
	return false
}

// dropSection drops a heading with what it heads. One that stands among the
// story's paragraphs heads only the links and teasers that come next, and stays if none do.
func (a *afterword) dropSection(heading *node) {
	for heading.parent.text == heading.text {
		heading = heading.parent
	}
	if box := heading.parent; opensWith(box, heading) && box.exhibits == 0 && box.prose < a.read && (box.linked*8 > box.text || box.prose < 3*stub) {
		a.drop(box)
		return
	}
	before := len(a.found)
	for c := heading.next; c != nil; c = c.next {
		if c.state != shown || c.text == 0 {
			continue
		}
		if c.exhibits > 0 || c.prose >= article && c.linked*4 < c.text || c.linked*2 < c.text && !isTeaser(c) && countTeasers(c) == 0 {
			break
		}
		a.drop(c)
	}
	if len(a.found) > before {
		a.drop(heading)
	}
}

// isCaptionLine reports whether n may be a heading in all but its tag. A bare
// "Read more" is not: it often unfolds the rest of the text.
func isCaptionLine(n *node) bool {
	return (n.tag == atom.P || n.tag == atom.Div) && n.text <= paragraph && n.linked == 0 && !n.holdsBlocks() &&
		(n.text != len("read more") || !strings.EqualFold(n.plainText(), "read more"))
}

func opensWith(n, child *node) bool {
	c := n.first
	for c != child && (c.state != shown || c.text == 0) {
		c = c.next
	}
	return c == child
}

func isClosingHeading(n *node) bool {
	if n.text == 0 || n.text > paragraph {
		return false
	}
	text := strings.Trim(strings.ToLower(n.plainText()), "0123456789:.…! ")
	switch text {
	case "related", "comments", "comment", "responses", "recommended", "trending", "trending now", "tags", "share", "newsletter", "read more", "read next",
		"up next", "kommentare", "commentaires", "comentarios":
		return true
	}
	return hasAnyPrefix(text, "related articles", "related stories", "related posts", "related news", "related content", "related coverage",
		"related video", "more from ", "more stories", "more news", "more on this", "you may also", "you might also", "you may like",
		"you might like", "recommended for", "recommended stories", "most read", "most popular", "popular posts", "latest news", "latest stories",
		"latest articles", "recent posts", "top stories", "don't miss", "don’t miss", "about the author", "leave a reply", "leave a comment",
		"share this", "like this", "ähnliche ", "verwandte ", "mehr zum thema", "das könnte ", "auch interessant", "über den autor",
		"sur le même sujet", "à lire aussi", "lire aussi", "te puede interesar", "noticias relacionadas", "leia também", "leggi anche")
}

func hasAnyPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}
