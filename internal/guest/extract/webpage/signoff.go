package webpage

import (
	"strings"

	"golang.org/x/net/html/atom"
)

// trimSignOff drops the credits, addresses and appeals among a story's last
// lines, and reports whether there were any.
func trimSignOff(body *node) bool {
	// A short line between two of those, such as a row of stars, does not end the search.
	budget, passed := body.text/3, 0
	var visit func(n *node) (done bool)
	visit = func(n *node) bool {
		c := n.first
		for c != nil && c.next != nil {
			c = c.next
		}
		for ; c != nil; c = c.previous {
			switch {
			case c.state != shown || c.text == 0:
			case c.isData || c.tag == atom.Blockquote:
				return true
			case c.holdsBlocks():
				if visit(c) {
					return true
				}
			case c.isBlock && c.text <= min(budget, 3*stub) && isSignOff(c):
				c.state, budget = clutter, budget-c.text
			default:
				if passed += c.text; passed > stub {
					return true
				}
			}
		}
		return false
	}
	visit(body)
	return budget < body.text/3
}

func isSignOff(n *node) bool {
	text := strings.TrimLeft(strings.ToLower(n.plainText()), "([*-–—_ ")
	if hasAnyPrefix(text, "“", `"`) { // somebody in the story says so
		return false
	}
	switch {
	case hasAnyPrefix(text, "reporting by ", "additional reporting ", "writing by ", "editing by ",
		"this entry was posted", "filed under", "tags:", "photo:", "photo by ", "photo credit", "image credit", "featured image", "like us on ", "got a tip", "have a tip"),
		containsAny(text, "contributed to this report", "contributed to this story", "contributed to this article", "contributed reporting",
			"can be reached at", "our newsletter", "follow him on", "follow her on", "follow us on", "follow him @", "follow her @", "in the comments below", "in the comment section", "in the comments section"):
		return true
	case hasAnyPrefix(text, "follow ", "email ", "e-mail ", "contact ", "reach ", "write to ", "you can follow ", "you can reach ", "connect with "):
		return containsAny(text, "twitter", "facebook", "instagram") || strings.Contains(text, "@") && containsAny(text, "reporter", "writer", "author", "editor")
	case n.linked > 0:
		return hasAnyPrefix(text, "subscribe", "sign up", "get access", "for more news", "for the latest", "stay up to date", "support our", "download our", "download the app") ||
			containsAny(text, "subscribe to our", "subscribe now", "subscribe today", "sign up for our", "sign up here", "subscribe here")
	}
	return false
}
