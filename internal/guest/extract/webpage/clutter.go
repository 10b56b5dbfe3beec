package webpage

import (
	"strings"

	"golang.org/x/net/html/atom"
)

// A sweep marks the parts of a page that are not its content.
type sweep struct {
	pageProse int
	// landmarks said by their tag or role what they are. suspects are only named so.
	landmarks, suspects []*node
}

// A place is what surrounds a node.
type place struct {
	inContent bool // under <main> or <article>
	inExhibit bool // in code or a table of data, where a "comment" is content
	inCode    bool
	inLine    bool // in a heading or a paragraph
}

// children reports whether it marked anything under n, whose measure it keeps up to date.
func (s *sweep) children(n *node, at place) (changed bool) {
	at.inContent = at.inContent || n.isMain() || n.tag == atom.Article
	at.inCode = at.inCode || n.tag == atom.Code || isPreformatted(n.tag)
	at.inExhibit = at.inExhibit || at.inCode || n.isData
	at.inLine = at.inLine || n.tag == atom.P || n.tag == atom.Summary || isHeading(n)
	for c := n.first; c != nil; c = c.next {
		if c.isText || c.state != shown {
			continue
		}
		switch {
		case isOrnament(c, at):
			c.state = clutter
		case at.inExhibit || at.inLine || c.has&hasMain != 0 || c.prose*2 > s.pageProse:
		case isLandmark(c, at):
			c.state, s.landmarks = clutter, append(s.landmarks, c)
		case isSuspect(c, at):
			c.state, s.suspects = clutter, append(s.suspects, c)
		}
		if c.state != shown {
			c.sum()
			changed = true
		} else if s.children(c, at) {
			changed = true
		}
	}
	if changed {
		n.sum()
	}
	return changed
}

// isOrnament reports whether n is a control or a marking that means nothing as text.
func isOrnament(n *node, at place) bool {
	if n.tag == atom.Button {
		copies := strings.Contains(strings.ToLower(n.class), "copy") || n.text < sentence && strings.HasPrefix(strings.ToLower(n.plainText()), "cop")
		return copies || at.inCode || n.text == 0 && n.role == "" && !at.inExhibit
	}
	if n.tag == atom.A && n.text <= len("🔗") && strings.Contains(n.attr("href"), "#") {
		switch n.plainText() {
		case "¶", "#", "§", "🔗", "\u200b":
			return true
		}
	}
	if len(n.class) < len("lnt") { // as are most of a highlighter's
		return false
	}
	for rest := n.class; rest != ""; {
		var class string
		class, rest = nextClass(rest)
		switch class {
		case "linenos", "lineno", "linenodiv", "line-numbers-rows", "lnt", "gutter", "blob-num":
			return strings.Trim(n.plainText(), "0123456789 ") == ""
		case "headerlink", "mw-editsection", "skip-link", "mw-jump-link":
			return true
		}
	}
	return false
}

// isPlainButton tells a button that does something from one that is a heading or a tick.
func (n *node) isPlainButton() bool {
	return n.has&hasBlock == 0 && !isHeading(n.parent) && n.attr("aria-expanded") == "" && (n.role == "" || n.role == "button")
}

func isLandmark(n *node, at place) bool {
	switch n.role {
	case "navigation", "banner", "contentinfo", "search", "menu", "menubar", "toolbar", "dialog", "alertdialog":
		return true
	case "complementary":
		return !at.inContent || n.linked*2 > n.text
	}
	switch n.tag {
	case atom.Nav:
		return true
	case atom.Aside, atom.Footer:
		// Within the content these are notes, warnings and sources, unless they are all links.
		return n.exhibits == 0 && !strings.Contains(n.class, "note") && (!at.inContent || n.linked*2 > n.text)
	case atom.Header:
		return !at.inContent && n.linked*2 > n.text
	default:
		return false
	}
}

// isSuspect reports whether n's class or ID, and what it holds, suggest clutter.
func isSuspect(n *node, at place) bool {
	if n.has&hasBlock == 0 && n.linked*2 < n.text || n.has&hasH1 != 0 && n.linked*2 < n.text || isHeading(n) {
		return false
	}
	worst := suspicion(n.class)
	if !n.isAnchor() {
		worst = max(worst, suspicion(n.id))
	}
	switch worst {
	case likely:
		switch {
		case n.exhibits > 0 || n.prose >= article || at.inContent && n.prose >= stub:
			return false
		case n.linked*3 > n.text:
			return true
		case n.find(isQuotation) != nil: // an embedded post
			return false
		default: // a picture with a caption is often called a "widget" or a "modal"
			return n.has&hasImage == 0 && (n.prose == 0 || !at.inContent)
		}
	case certain:
		return n.exhibits == 0 || !at.inContent && n.has&hasCode == 0
	default:
		return false
	}
}

// isAnchor reports whether n's ID is there to be linked to. Manuals make those
// from their headings and terms, which may well be "Cookie" or "Comments".
func (n *node) isAnchor() bool {
	switch n.tag {
	case atom.Div:
		return strings.Contains(n.class, "sect") || opensWithHeading(n) && n.linked*2 < n.text && n.id != "comments" && n.id != "respond"
	case atom.Section:
		return opensWithHeading(n)
	case atom.Ul, atom.Ol, atom.Form, atom.Header, atom.Footer, atom.Aside, atom.Td:
		return false
	default:
		return true
	}
}

func opensWithHeading(n *node) bool {
	for c := n.first; c != nil; c = c.next {
		if c.text > 0 {
			return isHeading(c) || opensWithHeading(c)
		}
	}
	return false
}

// How strongly a name suggests clutter.
const (
	innocent = iota
	// likely words also name parts of articles, so the contents must agree.
	likely
	certain
)

// suspicion judges the words in a class or ID.
func suspicion(names string) int {
	worst, builder := innocent, false
	eachWord(names, func(word []byte) {
		switch string(word) {
		case "elementor": // a page builder, to which every paragraph is a widget
			builder = true
		case "widget":
			if !builder {
				worst = max(worst, likely)
			}
		case "comments", "disqus", "commentlist", "respond", "cookie", "consent", "gdpr", "newsletter", "breadcrumb",
			"breadcrumbs", "advert", "advertisement", "outbrain", "taboola", "sharedaddy", "navbox", "navheader",
			"navfooter", "sphinxsidebar", "catlinks", "printfooter":
			worst = certain
		case "nav", "navbar", "navigation", "menu", "sidebar", "footer", "masthead", "banner", "toolbar", "pagination",
			"pager", "share", "sharing", "social", "related", "recommended", "recommendations", "promo", "ad", "ads",
			"sponsor", "sponsored", "subscribe", "subscription", "signup", "login", "popup", "modal", "comment",
			"trending", "popular", "tags", "rail", "skip", "teaser":
			worst = max(worst, likely)
		}
	})
	return worst
}

// eachWord visits the words in names, in lower case. They end at anything but a
// letter, and at the humps of camel case.
func eachWord(names string, visit func(word []byte)) {
	var word [16]byte
	for i := 0; i < len(names); {
		n := 0
		for ; i < len(names) && isLetter(names[i]) && (n == 0 || names[i] >= 'a' || names[i-1] < 'a'); i, n = i+1, n+1 {
			word[min(n, len(word)-1)] = names[i] | 0x20
		}
		switch string(word[:min(n, len(word))]) {
		case "":
			i++
		case "has", "with", "no", "tag", "category":
			// The rest of this name describes the page, as in "has-sidebar".
			for i < len(names) && names[i] != ' ' {
				i++
			}
		default:
			visit(word[:min(n, len(word))])
		}
	}
}
