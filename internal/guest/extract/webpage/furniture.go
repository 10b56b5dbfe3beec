package webpage

import (
	"fmt"
	"strings"

	"golang.org/x/net/html/atom"
)

// What a class or an ID says that an element of a story's page is.
const (
	unnamed = iota
	byline
	// photograph is one with its caption, or a gallery of them.
	photograph
	promotion
)

func roleOfNames(names string) int {
	role := unnamed
	eachWord(names, func(word []byte) {
		switch string(word) {
		case "byline", "author", "authors", "bio", "dateline", "timestamp", "date", "published", "meta", "postmeta", "metadata", "contributor",
			"postmetadata", "authorbox", "saboxplugin", "autor", "auteur", "datum", "fecha":
			role = max(role, byline)
		case "caption", "credit", "credits", "gallery", "slideshow", "carousel", "slider":
			role = max(role, photograph)
		case "related", "relatedposts", "recommended", "recirc", "promo", "share", "sharing", "subscribe", "subscription", "signup", "ad", "ads",
			"adv", "advertising", "sponsor", "trending", "popular", "tags", "cta", "print", "comment", "copyright", "donate", "newsletter",
			"readmore", "breadcrumb", "nocontent", "pagination", "sidebar", "footer", "rating", "ratings", "follow", "werbung", "anzeige", "publicidad", "publicite", "paywall",
			"affiliate", "popup", "poll", "jwplayer", "outbrain", "recommendations", "donation":
			role = promotion
		}
	})
	return role
}

// isFurniture reports whether n's name says that it is not the story's own text.
func isFurniture(n *node, pageProse int) bool {
	if !n.isBlock && n.has&(hasBlock|hasImage) == 0 && isInSentence(n) {
		return false
	}
	if n.tag == atom.Form && n.prose < stub || n.tag == atom.Footer && n.prose == 0 {
		return true
	}
	if n.isBlock && n.text < paragraph && !isHeading(n) && containsAny(n.class, "visually-hidden", "visuallyhidden", "sr-only", "screen-reader") {
		return true
	}
	role := roleOfNames(n.class)
	if !n.isAnchor() {
		role = max(role, roleOfNames(n.id))
	}
	switch role {
	case unnamed:
		return false
	case photograph:
		return (n.prose*3 < pageProse || pageProse-n.prose >= article) && !isChart(n.figure())
	}
	// The text's own wrapper may be named for its author, or for the buttons beside it.
	isText := n.prose*3 >= pageProse || n.prose >= article && n.linked*8 < n.text
	return !isText && n.find(isQuotation) == nil
}

// findFields gathers what only looks like code: the field of a small form, and
// the markup offered for embedding a player. It returns false at any real code.
func findFields(n *node, fields *[]*node) bool {
	if n.has&hasCode == 0 || n.state != shown {
		return true
	}
	if n.tag == atom.Form && n.prose < stub || n.src.DataAtom == atom.Textarea && strings.Contains(n.leadingText(stub), "<iframe") {
		*fields = append(*fields, n)
		return true
	}
	for c := n.first; c != nil; c = c.next {
		if !findFields(c, fields) {
			return false
		}
	}
	return !isPreformatted(n.tag)
}

func isInSentence(n *node) bool {
	return n.previous != nil && n.previous.isText && n.previous.text > 0 || n.next != nil && n.next.isText && n.next.text > 0
}

// figure returns the element that holds a caption and its picture.
func (n *node) figure() *node {
	if n.has&hasImage == 0 && n.parent.text < 2*n.text {
		return n.parent
	}
	return n
}

// isPhotograph reports whether n is a picture, alone or with a caption, that only illustrates.
func isPhotograph(n *node) bool {
	switch {
	case n.stand == standsForMedia:
		return (n.tag == atom.Img || n.tag == atom.Svg) && !isInSentence(n) && !isChart(n)
	case n.tag == atom.Figcaption:
		return n.parent.find(isQuotation) == nil && n.parent.exhibits == 0 && !isChart(n.parent)
	case n.tag == atom.Figure:
		return n.has&hasImage != 0 && n.find(isQuotation) == nil && n.text < article && !isChart(n)
	case n.tag == atom.Div && n.has&(hasImage|hasHeading) == hasImage && n.text > 0 && n.text < 2*stub:
		// A figure in all but name: one picture first, and text that is no paragraph.
		first := n.find(func(c *node) bool {
			return c.stand == standsForMedia || c.first != nil && c.first.isText && c.first.text > 0
		})
		return first != nil && first.tag == atom.Img && !isInSentence(first) && !isChart(n) &&
			n.find(func(c *node) bool {
				return isQuotation(c) || c.tag == atom.P && c.prose > 0 && !isNamedPicture(n) || c.tag == atom.Li
			}) == nil
	}
	return false
}

// isNamedPicture reports whether n's class speaks of a picture, and not of text beside one.
func isNamedPicture(n *node) bool {
	picture, text := false, false
	eachWord(n.class, func(word []byte) {
		switch string(word) {
		case "image", "img", "photo", "picture", "pic", "figure", "foto", "bild":
			picture = true
		case "text", "content", "box", "card":
			text = true
		}
	})
	return picture && !text
}

func isQuotation(n *node) bool { return n.tag == atom.Blockquote }

// isChart goes by what the caption or the alt text calls the picture.
func isChart(n *node) bool {
	said := n.leadingText(stub)
	if picture := n.find(func(c *node) bool { return c.stand == standsForMedia }); picture != nil {
		mark, _ := embeddedOf(picture)
		said += " " + mark
	}
	is := false
	eachWord(said, func(word []byte) {
		switch string(word) {
		case "fig", "figure", "chart", "graph", "diagram", "plot", "infographic", "equation", "formula", "drawing":
			is = true
		}
	})
	return is
}

// leadsElsewhere reports whether a block is little but links to the site's other
// pages. Links to other sites are the story's sources.
func (s *story) leadsElsewhere(n *node) bool {
	if n.linked == 0 || n.tag == atom.Li || n.tag == atom.Blockquote || isHeading(n) || n.text-n.linked > max(sentence/2, n.text/5) {
		return false
	}
	return !s.citesSource(n)
}

func (s *story) citesSource(n *node) bool {
	return n.find(func(c *node) bool {
		href := c.attr("href")
		return c.tag == atom.A && c.text > 0 && strings.Contains(href, "//") && !strings.Contains(href, s.site) && !isShouted(c)
	}) != nil
}

// isPointer reports whether a line is a label and the title of another of the
// site's pages, as in "Read this too: …", whatever the language.
func (s *story) isPointer(n *node) bool {
	if n.linked < sentence || n.text-n.linked > sentence+sentence/4 || n.text == n.linked || n.tag == atom.Li || n.holdsBlocks() {
		return false
	}
	label := strings.IndexAny(oneLine(n.leadingText(2*sentence)), ":|»►▶")
	return label >= 0 && label <= n.text-n.linked+2 && !s.citesSource(n)
}

func isShouted(n *node) bool {
	text := n.plainText()
	return strings.Count(text, " ") > 2 && text == strings.ToUpper(text) && text != strings.ToLower(text)
}

// isAppeal reports whether a block is a site's stock phrase.
func isAppeal(n *node) bool {
	if n.text == 0 || n.text > stub {
		return false
	}
	text := strings.ToLower(strings.TrimLeft(oneLine(n.leadingText(2*sentence)), "([-–— "))
	switch strings.TrimRight(text, ":.-–— ") {
	case "advertisement", "advert", "ad", "sponsored", "comments", "share", "share this", "close", "related", "read more", "loading":
		return n.text < sentence
	}
	for _, opening := range [...]string{"related:", "read more", "read also", "also read", "read next", "read:", "see also:", "more:", "watch:",
		"subscribe to", "sign up", "click here", "follow us", "follow me"} {
		if strings.HasPrefix(text, opening) {
			return n.linked > 0
		}
	}
	var shown, of int
	if n.text < sentence && strings.HasPrefix(text, "image ") {
		_, err := fmt.Sscanf(text, "image %d of %d", &shown, &of)
		return err == nil
	}
	return strings.HasPrefix(text, "story continues") || strings.HasPrefix(text, "article continues")
}

// isPrompt reports whether n is a box that asks the reader for an address, a vote or consent.
func isPrompt(n *node) bool {
	if n.has&hasControl == 0 || n.text > 4*stub || n.tag != atom.Div && n.tag != atom.Section && n.tag != atom.Aside && n.tag != atom.Form || n.find(isQuotation) != nil {
		return false
	}
	return n.find(func(c *node) bool {
		kind := c.attr("type")
		return c.tag == atom.Input && (kind == "email" || kind == "tel" || kind == "password")
	}) != nil
}
