package webpage

import (
	"strings"

	"golang.org/x/net/html/atom"
)

// trimSignOff drops the credits, addresses and appeals among a story's last
// lines, and reports whether there were any.
func trimSignOff(body *node, author string) bool {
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
			case c.holdsBlocks() && c.text <= min(budget, 5*stub) && isClosingBox(c, author):
				c.state, budget = clutter, budget-c.text
			case c.holdsBlocks():
				if visit(c) {
					return true
				}
			case c.isBlock && c.text <= min(budget, 3*stub) && isSignOff(c, author):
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

// isClosingBox reports whether n, which follows the story's paragraphs and does not
// look like what is before it, is about the writer or asks for money.
func isClosingBox(n *node, author string) bool {
	before := n.previous
	for before != nil && (before.prose == 0 || before.state != shown) {
		before = before.previous
	}
	if !isContainer(n) || n.exhibits > 0 || before == nil || before.tag == n.tag && before.class == n.class || n.find(isQuotation) != nil {
		return false
	}
	if first := n.find(func(c *node) bool { return c.prose > 0 && !c.holdsBlocks() }); first != nil && isSignOff(first, author) {
		return true
	}
	return n.find(func(c *node) bool {
		return (c.tag == atom.A || c.tag == atom.Button) && c.text > 0 && c.text < paragraph && !isInSentence(c) &&
			hasAnyPrefix(strings.ToLower(c.plainText()), "donate", "subscribe", "sign up", "support us", "become a member", "log in", "read full bio", "see full bio")
	}) != nil
}

func isSignOff(n *node, author string) bool {
	text := strings.TrimLeft(strings.ToLower(n.plainText()), "([*-–—_ ")
	if hasAnyPrefix(text, "“", `"`) { // somebody in the story says so
		return false
	}
	switch {
	case isBiography(text, author), hasAnyPrefix(text, "reporting by ", "additional reporting ", "writing by ", "editing by ",
		"this entry was posted", "filed under", "tags:", "photo:", "photo by ", "photo credit", "image credit", "featured image", "like us on ", "got a tip", "have a tip",
		"got a story", "do you have a story", "have a news tip", "send tips", "share this", "thanks for reading", "thank you for reading"),
		containsAny(text, "contributed to this report", "contributed to this story", "contributed to this article", "contributed reporting",
			"can be reached at", "our newsletter", "follow him on", "follow her on", "follow us on", "follow him @", "follow her @", "in the comments below", "in the comment section", "in the comments section",
			"let us know in the comments", "may earn a commission", "small commission", "affiliate links", "to your inbox", "in your inbox"):
		return true
	case hasAnyPrefix(text, "follow ", "email ", "e-mail ", "contact ", "reach ", "write to ", "you can follow ", "you can reach ", "connect with "):
		return containsAny(text, "twitter", "facebook", "instagram") || n.linked > 0 && strings.Contains(text, "coverage") || strings.Contains(text, "@") && containsAny(text, "reporter", "writer", "author", "editor")
	case n.linked > 0:
		return hasAnyPrefix(text, "subscribe", "sign up", "get access", "for more news", "for the latest", "stay up to date", "support our", "download our", "download the app") ||
			containsAny(text, "subscribe to our", "subscribe now", "subscribe today", "sign up for our", "sign up here", "subscribe here", "click here")
	}
	return false
}

// isBiography knows "Ann Lee is a staff writer at…", in lower case.
func isBiography(text, author string) bool {
	name, rest, found := strings.Cut(text, " is ")
	if found && name == strings.ToLower(author) && strings.Contains(name, " ") {
		return true
	}
	if words := strings.Count(name, " ") + 1; !found || words < 2 || words > 4 || hasAnyPrefix(name, "the ", "a ", "his ", "her ") || !hasAnyPrefix(rest, "a ", "an ", "the ") {
		return false
	}
	return containsAny(rest[:min(len(rest), paragraph)], "writer", "reporter", "journalist", " editor", "correspondent", "columnist", "contributor")
}
