package extract

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"unicode/utf8"

	"cofferdam/internal/guest/extract/charset"
	"cofferdam/internal/guest/extract/search"
	"cofferdam/internal/guest/extract/webpage"
	"cofferdam/internal/wire"
)

// minOutlined is the length of text from which a reader may want its headings.
const minOutlined = 2000

// readResponse returns the text of an HTTP body.
func readResponse(ctx context.Context, job wire.Extract, remote wire.RemoteSource) (wire.Document, error) {
	body, short, err := readBody(job, remote)
	if err != nil {
		return wire.Document{}, err
	}
	if format := job.Page.Converted; format != "" {
		found, err := findIn(body, markupOfResponse(format, job), job)
		return wire.Document{Found: found}, err
	}
	var doc wire.Document
	if k := sniff(body); k.reader == asText && job.PDFPage == 0 {
		doc, err = readTextResponse(job, body)
	} else if doc, err = readBinary(ctx, job, memorySource(body), k); err == nil {
		err = navigate(&doc, []byte(doc.Text), job)
	}
	if short {
		doc.Notes = append(doc.Notes, "The compressed body ends early, so the end of the text is missing.")
	}
	return doc, err
}

func readBody(job wire.Extract, remote wire.RemoteSource) (body []byte, short bool, err error) {
	packed, err := (&source{RemoteSource: remote}).read(0, remote.Size())
	if err != nil {
		return nil, false, err
	}
	return unpack(packed, job.Page.ContentEncoding, cmp.Or(job.Page.MaxBytes, defaultMaxBody))
}

func readTextResponse(job wire.Extract, body []byte) (wire.Document, error) {
	doc, decoded, err := decodeResponse(job, body)
	if err != nil {
		return doc, err
	}
	if !job.Page.Raw && isHTML(job.Page.ContentType, decoded) {
		return convertPage(doc, decoded, job)
	}
	return withText(doc, decoded, job)
}

func decodeResponse(job wire.Extract, body []byte) (doc wire.Document, decoded []byte, err error) {
	c, bom, ok := charset.ForResponse(body, job.Page.ContentType)
	if !ok {
		return doc, nil, identify(body).refuse(int64(len(body)))
	}
	decoder := c.NewDecoder()
	decoded, _ = decoder.Decode(body[bom:], true)
	if len(decoded) > 1024 && charset.Garbled(decoded[:1024]) {
		return doc, nil, identify(body).refuse(int64(len(body)))
	}
	doc = wire.Document{Format: formatText, Encoding: c.Name, Guessed: c.Guessed}
	if c.Ambiguous {
		doc.Notes = append(doc.Notes, ambiguityNote(c))
	}
	if decoder.Damaged {
		doc.Notes = append(doc.Notes, damageNote(c))
	}
	return doc, decoded, nil
}

func convertPage(doc wire.Document, html []byte, job wire.Extract) (wire.Document, error) {
	fragment, _, _ := strings.Cut(job.Page.Fragment, ":~:")
	page := webpage.Convert(html, webpage.Options{URL: job.Page.URL, Fragment: fragment})
	doc.Format, doc.HiddenText, doc.Shell, doc.Notes = formatHTML, page.Hidden, page.Shell, append(doc.Notes, page.Notes...)
	if page.Start >= 0 {
		doc.Start = new(int64(utf8.RuneCount(page.Markdown[:page.Start])))
	}
	doc, err := withText(doc, page.Markdown, job)
	if err == nil && doc.Found != nil && doc.Found.Lines == 0 && job.Page.FindFrom == 0 {
		// "No match" must not be said of words that are in a caption or a sidebar.
		if doc.Found, err = findIn(webpage.Convert(html, webpage.Options{URL: job.Page.URL, Whole: true}).Markdown, search.Markdown, job); err == nil {
			doc.Found.Outside = doc.Found.Lines > 0
		}
	}
	return doc, err
}

func withText(doc wire.Document, text []byte, job wire.Extract) (wire.Document, error) {
	w := newWindow(job)
	w.add(text)
	doc.Text, doc.Cut = w.text.String(), w.cut
	err := navigate(&doc, text, job)
	return doc, err
}

// navigate adds the ways into a response's text: its outline, the fragment's place and the matches.
func navigate(doc *wire.Document, text []byte, job wire.Extract) (err error) {
	markup := markupOfResponse(doc.Format, job)
	if len(text) > minOutlined {
		doc.Outline = outline(text, markup)
	}
	if doc.Start == nil && job.Page.Fragment != "" {
		if at := placeOf(job.Page.Fragment, text, markup); at >= 0 {
			doc.Start = &at
		}
	}
	if job.Find != "" && doc.Picture == nil {
		doc.Found, err = findIn(text, markup, job)
	}
	return err
}

func markupOfResponse(format string, job wire.Extract) search.Markup {
	switch {
	case format != formatText:
		return markupOfFormat(format)
	case strings.HasPrefix(job.Page.ContentType, "text/markdown"):
		return search.Underlined
	}
	return markupOf(job.Name)
}

// isHTML believes a Content-Type that says something, except that JSON is often
// sent under the HTML type that is a web framework's default.
func isHTML(contentType string, body []byte) bool {
	mediaType, _, _ := strings.Cut(strings.ToLower(contentType), ";")
	start := bytes.TrimLeft(body[:min(len(body), 1024)], " \t\r\n")
	switch strings.TrimSpace(mediaType) {
	case "text/html", "application/xhtml+xml":
		if bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("[")) {
			return !json.Valid(body) && bytes.IndexByte(body, '<') >= 0
		}
		return bytes.IndexByte(body, '<') >= 0
	case "", "application/octet-stream", "unknown/unknown", "*/*":
		return strings.HasPrefix(http.DetectContentType(start), "text/html")
	}
	return false
}
