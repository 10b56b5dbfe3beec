package office

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/url"
	"path"
	"strings"

	"golang.org/x/net/html"

	"cofferdam/internal/guest/extract/charset"
	"cofferdam/internal/guest/extract/webpage"
)

// writeBook writes the chapters of an EPUB in their order. Each is a web page.
func writeBook(f *File, w io.Writer) error {
	container, err := f.tree("META-INF/container.xml", true)
	if err != nil {
		return err
	}
	name := container.find("rootfile").get("full-path")
	book, err := f.tree(name, true)
	if err != nil {
		return err
	}
	encryption, err := f.tree("META-INF/encryption.xml", false)
	if err != nil {
		return err
	}
	locked, chapters := map[string]bool{}, map[string]string{}
	for reference := range encryption.all("CipherReference") {
		locked[partAt("", reference.attr("URI"))] = true
	}
	for item := range book.all("item") {
		chapters[item.attr("id")] = partAt(path.Dir(name), item.attr("href"))
	}
	var authors []string
	for creator := range book.all("creator") {
		authors = append(authors, creator.text())
	}
	out := &blockWriter{w: w}
	if err := out.writeTexts(labelled("book", book.find("title").text()+enclose(strings.Join(authors, ", "), [2]string{", by ", ""}))); err != nil {
		return err
	}
	for item := range book.all("itemref") {
		part := chapters[item.attr("idref")]
		if locked[part] {
			return errors.New("the book is encrypted (DRM); use a copy that is not")
		}
		source, err := f.read(part)
		if err != nil {
			return err
		}
		text := "[image]"
		if c, bom, ok := charset.ForResponse(source, "application/xhtml+xml"); ok {
			decoded, _ := c.NewDecoder().Decode(source[bom:], true)
			page := webpage.Convert(asHTML(decoded), webpage.Options{Whole: true})
			if text = string(bytes.TrimSpace(page.Markdown)); page.Hidden != "" {
				f.note(noteHidden)
			}
		}
		if err := out.writeTexts(text); err != nil {
			return err
		}
	}
	return nil
}

func partAt(folder, href string) string {
	unescaped, _ := url.PathUnescape(href) // some leave a percent sign bare
	return path.Join(folder, cmp.Or(unescaped, href))
}

// asHTML gives an end tag to each <a/> or <script/> of XHTML, which HTML would
// take to be open. It drops the title, which repeats the book's or is a file's name.
func asHTML(xhtml []byte) []byte {
	out := make([]byte, 0, len(xhtml))
	inHead := false
	for z := html.NewTokenizer(bytes.NewReader(xhtml)); ; {
		kind := z.Next()
		if kind == html.ErrorToken {
			return out
		}
		start := len(out)
		out = append(out, z.Raw()...)
		switch name, _ := z.TagName(); {
		case string(name) == "head":
			inHead = kind == html.StartTagToken
		case kind == html.SelfClosingTagToken && string(name) != "br":
			z.NextIsNotRawText()
			out = append(append(append(out[:len(out)-len("/>")], "></"...), name...), '>')
		case inHead && kind == html.StartTagToken && string(name) == "title":
			z.Next()
			out = append(out[:start], "<title>"...)
			if bytes.HasPrefix(z.Raw(), []byte("</")) {
				out = append(out, z.Raw()...)
			}
		}
	}
}
