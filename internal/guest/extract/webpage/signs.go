package webpage

import (
	"strings"

	"golang.org/x/net/html/atom"
)

// readAddress notes what a page's address says that it is.
func (d *document) readAddress(address string) {
	path, _, _ := strings.Cut(strings.ToLower(address), "?")
	d.isDated, d.hasSlug = d.isDated || isNewsAddress(path), hasSlug(path)
	d.isOther = d.isOther || containsAny(path, "//forum.", "//forums.", "/forum/", "/forums/", "/threads/", "/viewtopic", "/showthread", "/showtopic", "/questions/")
}

// readsAsStory looks for two signs of an article on a page that does not call itself one.
func (d *document) readsAsStory(root *node) bool {
	signed := root.find(isByline) != nil
	if (d.isDated || d.hasSlug) && (signed || opensWithDate(root)) {
		return true
	}
	return (signed || d.isDated) && d.body.find(isStoryText) != nil
}

// opensWithDate reports whether a date comes before the first long paragraph.
func opensWithDate(root *node) bool {
	first := root.find(func(n *node) bool { return n.isBlock && (n.prose >= stub && !n.holdsBlocks() || isDate(n)) })
	return first != nil && first.prose < stub
}

func isByline(n *node) bool {
	return n.text < stub && (n.tag == atom.Time || n.class != "" && roleOfNames(n.class) == byline || n.tag == atom.A && n.attr("rel") == "author")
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
