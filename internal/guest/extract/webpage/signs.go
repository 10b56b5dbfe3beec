package webpage

import (
	"slices"
	"strings"

	"golang.org/x/net/html/atom"
)

// plainPage is the count of elements below which a page has no furniture to clear away.
const plainPage = 50

// seemsArticle reports whether a page may be left to Readability, which would
// lose too much of a manual, a shop or a forum.
func (d *document) seemsArticle(root *node) bool {
	if root.has&hasFormula != 0 || root.prose < stub || d.isOther || d.elements < plainPage || holdsCode(root) {
		return false
	}
	return d.isArticle || !d.sells && d.readsAsStory(root)
}

// holdsCode does not count the field of a small form, or the markup offered for embedding a player.
func holdsCode(n *node) bool {
	if n.has&hasCode == 0 || n.state != shown || n.tag == atom.Form && n.prose < stub ||
		n.src.DataAtom == atom.Textarea && strings.Contains(n.leadingText(stub), "<iframe") {
		return false
	}
	for c := n.first; c != nil; c = c.next {
		if holdsCode(c) {
			return true
		}
	}
	return isPreformatted(n.tag)
}

// readAddress notes what a page's address says that it is.
func (d *document) readAddress(address string) {
	path, _, _ := strings.Cut(strings.ToLower(address), "?")
	d.isDated, d.hasSlug = d.isDated || isNewsAddress(path), hasSlug(path)
	d.isOther = d.isOther || containsAny(path, "//forum.", "//forums.", "/forum/", "/forums/", "/threads/", "/viewtopic", "/showthread", "/showtopic", "/questions/")
}

// readsAsStory looks for two signs of an article on a page that does not call itself one.
func (d *document) readsAsStory(root *node) bool {
	signed := root.find(isByline) != nil
	if signed && (d.isDated || d.hasSlug) {
		return true
	}
	return (signed || d.isDated) && d.body.find(isStoryText) != nil
}

func isByline(n *node) bool {
	return n.text < stub && (n.tag == atom.Time || n.tag == atom.A && n.attr("rel") == "author" ||
		n.class != "" && containsAny(strings.ToLower(n.class), "byline", "author", "dateline", "published"))
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// isNewsAddress reports whether an address files its page under news, or under a year and a month.
func isNewsAddress(address string) bool {
	_, dated, _ := strings.Cut(address, "/20")
	return len(dated) > len("20/01/") && isDigit(dated[0]) && isDigit(dated[1]) && dated[2] == '/' && isDigit(dated[3]) ||
		containsAny(address, "/news/", "/story/", "/stories/", "/blog/", "/article/", "/articles/", "/posts/", "/press-release")
}

// hasSlug reports whether a part of an address is a headline's words, joined by hyphens.
func hasSlug(path string) bool {
	const hyphens = 5
	for part := range strings.SplitSeq(path, "/") {
		if strings.Count(part, "-") >= hyphens {
			return true
		}
	}
	return false
}

// isStoryText knows the names that publishing systems give to an article's text.
func isStoryText(n *node) bool {
	if n.prose < 2*stub {
		return false
	}
	names := strings.ToLower(n.class + " " + n.id + " " + n.attr("itemprop"))
	return n.tag == atom.Article || strings.Contains(names, "article") || strings.Contains(names, "entry") ||
		strings.Contains(names, "story") || strings.Contains(names, "post-") || strings.Contains(names, "news")
}
