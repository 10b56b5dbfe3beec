// Package webpage turns HTML into the Markdown of its main content. It trusts
// nothing in the page, runs no script and fetches nothing.
//
// It parses once, and then makes a few linear passes with no regular expressions,
// because under emulation every millisecond here costs the caller fifteen.
package webpage

import (
	"bytes"
	"fmt"
	"strings"

	"golang.org/x/net/html/atom"
)

const (
	// maxTags bounds the tree, which takes some 400 bytes a tag, to a box's memory.
	maxTags = 500_000
	// hiddenSample is how much hidden text is kept for the injection scan.
	hiddenSample = 8 << 10
	// stub is the length of text up to which a page is taken for a placeholder.
	stub = 200
)

// A Page is a converted page.
type Page struct {
	Markdown []byte
	// Notes are remarks for the reader.
	Notes []string
	// Hidden is the start of the text that the page hid from view.
	Hidden string
}

// Convert converts a page in UTF-8 that was served from pageURL.
func Convert(source []byte, pageURL string) Page {
	var page Page
	if kept := firstTags(source); len(kept) < len(source) {
		page.Notes = append(page.Notes, fmt.Sprintf("The page has over %d tags, and only those are converted.", maxTags))
		source = kept
	}
	doc := newDocument(parse(source))
	if doc.revealArticle() {
		page.Notes = append(page.Notes, "The article was in a hidden block, which a script would have shown; it is included.")
	}
	root := mainContent(doc.body)

	r := renderer{links: newResolver(pageURL, doc.base, 64<<10+4*len(source))}
	r.out.buf = make([]byte, 0, root.text*5/4+256)
	r.titles(doc, root)
	r.node(root)
	if root.text < stub {
		page.Notes = append(page.Notes, r.placeholder(doc, root)...)
	}
	page.Markdown, page.Hidden = r.out.finish(), doc.hiddenText()
	return page
}

func firstTags(source []byte) []byte {
	if len(source) <= maxTags || bytes.Count(source, []byte{'<'}) <= maxTags {
		return source
	}
	end := 0
	for range maxTags {
		end += bytes.IndexByte(source[end:], '<') + 1
	}
	return source[:end-1]
}

// titles writes the page's title and its headline, unless the content has them.
func (r *renderer) titles(doc *document, root *node) {
	var opening string
	if h := root.find(isHeading); h != nil {
		opening = strings.TrimRight(h.plainText(), " ¶#§")
	}
	if doc.title != "" && doc.title != opening {
		r.heading(1, func() { r.out.text(doc.title) })
	}
	if root.has&hasH1 != 0 {
		return
	}
	if h := doc.body.find(func(n *node) bool { return n.tag == atom.H1 }); h != nil && !strings.Contains(doc.title, h.plainText()) {
		r.node(h)
	}
}

// placeholder adds what else is known of a page with next to no text, and
// returns notes on why there is so little.
func (r *renderer) placeholder(doc *document, root *node) []string {
	if target := r.links.resolve(doc.refresh); target != "" {
		r.out.block()
		r.out.open("[", "]("+target+")")
		r.out.text("Continue to the next page")
		r.out.close()
		return []string{"The page sends browsers on to another address, which is linked below."}
	}
	if doc.scripted && (root.text == 0 || root.prose == 0 && root.has&hasHeading == 0) {
		r.out.block()
		r.out.text(doc.description)
		return []string{"The page has little or no text of its own. It may fill itself in with JavaScript, which is not run."}
	}
	if root.text == 0 {
		return []string{"The page has no visible text."}
	}
	return nil
}
