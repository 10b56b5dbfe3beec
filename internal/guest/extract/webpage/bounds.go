package webpage

import "golang.org/x/net/html/atom"

// bounds returns the element under root that the page itself gives as the story's
// limits, or else root. Other stories and small print outside it may be longer.
func bounds(root, headline *node) *node {
	for n := headline; n != nil && n != root && holds(root, n); n = n.parent {
		if n.tag == atom.Article && (n.prose >= article || n.prose*4 >= root.prose && n.find(isLongBody) != nil) {
			root = n
			break
		}
	}
	var named *node
	several := false
	var visit func(n *node)
	visit = func(n *node) {
		for c := n.first; c != nil; c = c.next {
			switch {
			case c.state != shown || c.prose < paragraph:
			case isNamedBody(c):
				several, named = named != nil, c
			default:
				visit(c)
			}
		}
	}
	visit(root)
	if named == nil || several || named.prose < 2*stub || named.prose*3 < root.prose {
		return root
	}
	return named
}

func isLongBody(n *node) bool { return n.prose >= 2*stub && isNamedBody(n) }

// isNamedBody knows the names that are given to a story's text and to nothing more.
func isNamedBody(n *node) bool {
	if n.attr("itemprop") == "articleBody" {
		return true
	}
	is, of := false, false
	visit := func(word []byte) {
		switch string(word) {
		case "article", "entry", "post", "story":
			of = true
		case "articlebody", "storybody", "postbody", "articletext", "storytext":
			is = true
		case "body", "content", "text":
			is, of = is || of, false
		default:
			of = false
		}
	}
	eachWord(n.class, visit)
	of = false
	eachWord(n.id, visit)
	return is
}
