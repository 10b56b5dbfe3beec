// Package webpage turns HTML into the Markdown of its main content. It trusts
// nothing in the page, runs no script and fetches nothing.
//
// It parses once, and then makes a few linear passes, because under emulation every
// millisecond here costs the caller fifteen. Only an article costs more.
package webpage

import (
	"bytes"
	"fmt"
	"strings"
	"time"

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
	// Shell says that the page seems to wait for its scripts to fill it in.
	Shell bool
	// Start is the offset in Markdown of the line that the fragment names, or -1.
	Start int
}

// Options say how to convert a page.
type Options struct {
	// URL is where the page was served from.
	URL string
	// Fragment names a place that is wanted, even if it is not in the main content.
	Fragment string
	// Whole keeps all that a reader would see, menus included.
	Whole bool
}

// Convert converts a page in UTF-8.
func Convert(source []byte, o Options) Page {
	var page Page
	if kept := firstTags(source); len(kept) < len(source) {
		page.Notes = append(page.Notes, fmt.Sprintf("The page has over %d tags, and only those are converted.", maxTags))
		source = kept
	}
	doc := newDocument(parse(source))
	if doc.revealArticle() {
		page.Notes = append(page.Notes, "The article was in a hidden block, which a script would have shown; it is included.")
	}
	doc.openTabs()
	doc.readAddress(o.URL)
	r := renderer{links: newResolver(o.URL, doc.base, 64<<10+4*len(source))}
	root := doc.body
	var swept []*node
	if !o.Whole {
		root, swept = mainContent(doc.body, doc.isArticle && !doc.isOther)
	}
	page.Shell, page.Hidden = doc.refresh == "" && doc.isShell(root), doc.hiddenText()
	root = withLinks(doc.body, root, swept)
	r.out.buf = make([]byte, 0, root.text*5/4+256)

	var s *story
	if !o.Whole {
		s = doc.findStory(root)
	}
	if s != nil {
		root = s.body
	}
	target := doc.target(o.Fragment)
	if target != nil {
		root = doc.include(target, root)
	}
	if s != nil && root == s.body {
		r.headline(doc, s)
		page.Notes = append(page.Notes, storyNote(doc))
	} else {
		r.titles(doc, root)
	}
	if target != nil {
		setPin(target, root)
	}
	r.node(root)
	if s != nil && root == s.body {
		for _, table := range s.tables {
			r.node(table)
		}
	}
	if root.text < stub {
		page.Notes = append(page.Notes, r.placeholder(doc, root, page.Shell)...)
	}
	page.Markdown, page.Start = takePin(r.out.finish())
	if page.Start < 0 && target != nil && target.tag == atom.H1 && target.state != hidden {
		page.Start = 0 // it was written with the title
	}
	return page
}

// headline writes a story's title.
func (r *renderer) headline(doc *document, s *story) {
	title := doc.title
	if s.headline != nil {
		title = s.headline.plainText()
	} else if len(doc.shortTitle) >= sentence && strings.Contains(title, doc.shortTitle) {
		title = doc.shortTitle // without the site's name
	}
	r.heading(1, func() { r.out.text(title) })
}

// storyNote gives what the byline would have, and says what else is left out.
func storyNote(doc *document) string {
	note := "This is the text of an article"
	if doc.author != "" && len(doc.author) < stub && !strings.Contains(doc.author, "//") {
		note += " by " + doc.author
	}
	day := doc.published[:min(len(doc.published), len(time.DateOnly))]
	if _, err := time.Parse(time.DateOnly, day); err == nil {
		note += ", published on " + day
	}
	return note + ". Left out are its byline and photographs, and any links to other stories, comments and boxes around it; find looks there too if the text has no match."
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
func (r *renderer) placeholder(doc *document, root *node, shell bool) []string {
	if target := r.links.resolve(doc.refresh); target != "" {
		r.out.block()
		r.out.open("[", "]("+target+")")
		r.out.text("Continue to the next page")
		r.out.close()
		return []string{"The page sends browsers on to another address, which is linked below."}
	}
	if shell {
		r.out.block()
		r.out.text(doc.description)
		return nil
	}
	if root.text == 0 && root.has&hasImage == 0 {
		return []string{"The page has no visible text."}
	}
	return nil
}
