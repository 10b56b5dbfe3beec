package webpage

import (
	"cmp"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// A document is a page's tree, less everything that is never text, and what its
// head says.
type document struct {
	body                                          *node
	title, shortTitle, description, base, refresh string
	scripted                                      bool
	// The page's metadata says that it is an article; that it is a manual, a recipe
	// or the like; that it offers a product; and when and by whom it was published.
	isArticle, isOther, sells bool
	// isDated says that the metadata or the address is such as a news site's, and
	// hasSlug that the address is made of a headline.
	isDated, hasSlug  bool
	elements          int
	published, author string
	// unseen is every element that is hidden or inert.
	unseen []*node
	// tabs and folds are the controls that show something on a click.
	tabs, folds []*node

	sheet stylesheet
	// spare is allocated nodes not yet used.
	spare []node
}

func newDocument(root *html.Node) *document {
	d := &document{}
	d.readHead(root)
	d.body = &node{src: root, isBlock: true}
	d.addChildren(d.body)
	d.body.sum()
	return d
}

// readHead gathers titles, addresses and styles, wherever in the page they stand.
func (d *document) readHead(n *html.Node) {
	for c := n.FirstChild; c != nil; c = c.NextSibling {
		if c.Type != html.ElementNode {
			continue
		}
		switch c.DataAtom {
		case atom.Title:
			if d.title == "" && c.FirstChild != nil {
				d.title = oneLine(c.FirstChild.Data)
			}
		case atom.Base:
			if d.base == "" {
				d.base, _ = lookup(c, "href")
			}
		case atom.Meta:
			d.readMeta(c)
		case atom.Script:
			kind, _ := lookup(c, "type")
			d.scripted = d.scripted || kind == "" || kind == "module" || strings.Contains(kind, "script")
			if kind == "application/ld+json" {
				d.readLinkedData(rawText(c))
			}
		case atom.Style:
			if media, _ := lookup(c, "media"); c.FirstChild != nil && (media == "" || media == "all" || media == "screen") {
				d.sheet.read(c.FirstChild.Data)
			}
		case atom.Svg, atom.Noscript, atom.Template:
		default:
			d.readHead(c)
		}
	}
}

func (d *document) readMeta(n *html.Node) {
	get := func(key string) string { value, _ := lookup(n, key); return value }
	switch content := get("content"); strings.ToLower(cmp.Or(get("property"), get("name"), get("itemprop"), get("http-equiv"))) {
	case "description":
		d.description = content
	case "refresh":
		_, target, _ := strings.Cut(content, "=")
		d.refresh = strings.Trim(target, `'" `)
	case "og:type":
		d.isArticle = d.isArticle || strings.EqualFold(content, "article")
		d.isOther = d.isOther || strings.HasPrefix(content, "product")
	case "article:published_time", "datepublished":
		d.isArticle, d.published = true, cmp.Or(d.published, content)
	case "pubdate", "publishdate", "publish-date", "publish_date", "og:pubdate", "parsely-pub-date", "sailthru.date", "dc.date.issued",
		"article:author", "article:section", "article:publisher", "news_keywords":
		d.isDated = true
	case "og:title":
		d.shortTitle = oneLine(content)
	case "price", "product:price:amount":
		d.sells = true
	case "author":
		d.author = oneLine(content)
	case "generator":
		for _, maker := range [...]string{"docu", "mkdocs", "sphinx", "docbook", "asciidoc", "antora", "vitepress", "vuepress", "gitbook", "starlight", "mintlify", "mediawiki", "discourse", "pandoc"} {
			d.isOther = d.isOther || strings.Contains(strings.ToLower(content), maker)
		}
	}
}

// readLinkedData looks for the few words of schema.org that matter here, without parsing.
func (d *document) readLinkedData(json string) {
	d.isArticle = d.isArticle || strings.Contains(json, `Article"`) || strings.Contains(json, `"BlogPosting"`)
	d.sells = d.sells || strings.Contains(json, `"Offer"`)
	for _, kind := range [...]string{`"TechArticle"`, `"APIReference"`, `"QAPage"`, `"DiscussionForumPosting"`, `"Recipe"`, `"LiveBlogPosting"`} {
		d.isOther = d.isOther || strings.Contains(json, kind)
	}
	if _, rest, found := strings.Cut(json, `"datePublished"`); found {
		d.published = cmp.Or(d.published, strings.TrimLeft(rest, `: "`))
	}
}

func (d *document) addChildren(parent *node) {
	var last *node
	for c := parent.src.FirstChild; c != nil; c = c.NextSibling {
		if c.Type != html.TextNode && (c.Type != html.ElementNode || neverText(c)) {
			continue
		}
		if len(d.spare) == 0 {
			d.spare = make([]node, min(32+d.elements, 256))
		}
		n := &d.spare[0]
		d.spare = d.spare[1:]
		n.src, n.parent, n.previous, n.isText = c, parent, last, c.Type == html.TextNode
		if last == nil {
			parent.first = n
		} else {
			last.next = n
		}
		if last = n; n.isText {
			n.measureText()
			continue
		}
		d.elements++
		n.tag, n.isBlock, n.look = c.DataAtom, isBlock(c.DataAtom), lookOfTag(c.DataAtom)
		if n.tag == 0 && strings.HasSuffix(c.Data, ":math") {
			n.tag = atom.Math
		}
		if n.state = d.readAttributes(n); n.state == hidden || n.state == inert {
			d.unseen = append(d.unseen, n)
		}
		d.fill(n)
		n.sum()
	}
}

func neverText(n *html.Node) bool {
	switch n.DataAtom {
	case atom.Script:
		return !isMathScript(n)
	case atom.Style, atom.Title, atom.Meta, atom.Link, atom.Base, atom.Noframes, atom.Noembed, atom.Datalist, atom.Rp, atom.Param:
		return true
	default:
		return false
	}
}

// fill gives n its children, or the text that stands for what it shows.
func (d *document) fill(n *node) {
	standFor := func(kind stand, text string) {
		n.stand = kind
		n.setText(text)
	}
	if reading, is := formulaOf(n); is {
		n.look &^= apart
		standFor(standsForFormula, reading)
		return
	}
	switch n.tag {
	case atom.Input, atom.Select, atom.Progress, atom.Meter:
		standFor(standsForControl, controlOf(n))
	case atom.Textarea:
		if text := strings.TrimSpace(rawText(n.src)); !strings.Contains(text, "\n") {
			standFor(standsForControl, field(n, oneLine(text)))
			break
		}
		n.tag, n.isBlock = atom.Pre, true
		d.addChildren(n)
	case atom.Img, atom.Svg, atom.Area, atom.Canvas, atom.Audio, atom.Video, atom.Iframe, atom.Frame, atom.Embed:
		n.stand = standsForMedia // its mark is worked out only if it is converted
	default:
		d.addChildren(n)
		if n.first == nil && n.tag == atom.Time {
			n.setText(n.attr("datetime"))
		} else if n.first == nil && n.tag == atom.Data {
			n.setText(n.attr("value"))
		}
	}
}

// readAttributes fills in n's names, and returns the state that they give it.
func (d *document) readAttributes(n *node) state {
	concealed, unspoken, toggles := false, false, ""
	for i := range n.src.Attr {
		switch a := &n.src.Attr[i]; a.Key {
		case "class":
			n.class = a.Val
		case "id":
			n.id = a.Val
		case "role":
			n.role = a.Val
		case "hidden":
			concealed = concealed || a.Val != "until-found"
		case "aria-hidden":
			unspoken = a.Val == "true"
		case "aria-controls":
			toggles = cmp.Or(toggles, "fold")
		case "data-toggle", "data-bs-toggle":
			toggles = a.Val
		case "itemprop":
			d.isDated = d.isDated || a.Val == "articleBody" || a.Val == "datePublished"
		case "epub:type":
			// A book leaves it to its style sheet to raise a footnote's mark.
			if a.Val == "noteref" && n.tag == atom.A && n.parent.look&raised == 0 && isTextNode(n.src.FirstChild) {
				n.look |= raised
			}
		case "data-a-strike":
			n.look |= struck
		case "style":
			inline := parseStyle(a.Val)
			concealed = concealed || inline.hides(n.src.FirstChild == n.src.LastChild && isTextNode(n.src.FirstChild))
			n.look |= inline.look()
		}
	}
	n.look |= d.sheet.lookOf(n)
	d.noteTab(n, toggles)
	switch n.tag {
	case atom.Html, atom.Body:
		return shown // pages hide these until a script has loaded
	case atom.Noscript:
		return inert
	case atom.Template:
		if n.attr("shadowrootmode") == "" {
			return inert
		}
	case atom.Dialog:
		if _, open := lookup(n.src, "open"); !open {
			return hidden
		}
	default:
	}
	if concealed || unspoken && !n.isSign() || d.sheet.hides(n) {
		return hidden
	}
	return shown
}

func isTextNode(n *html.Node) bool { return n != nil && n.Type == html.TextNode }
