package extract

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"cofferdam/internal/guest/extract/charset"
	"cofferdam/internal/guest/extract/webpage"
	"cofferdam/internal/wire"
)

// readResponse returns the text of an HTTP body.
func readResponse(ctx context.Context, job wire.Extract, remote wire.RemoteSource) (wire.Document, error) {
	packed, err := (&source{RemoteSource: remote}).read(0, remote.Size())
	if err != nil {
		return wire.Document{}, err
	}
	body, short, err := unpack(packed, job.Page.ContentEncoding, cmp.Or(job.Page.MaxBytes, defaultMaxBody))
	if err != nil {
		return wire.Document{}, err
	}
	var doc wire.Document
	if k := sniff(body); k.reader == asText {
		doc, err = readTextResponse(job, body)
	} else {
		doc, err = readBinary(ctx, job, memorySource(body), k)
	}
	if short {
		doc.Notes = append(doc.Notes, "The compressed body ends early, so the end of the text is missing.")
	}
	return doc, err
}

func readTextResponse(job wire.Extract, body []byte) (wire.Document, error) {
	c, bom, ok := charset.ForResponse(body, job.Page.ContentType)
	if !ok {
		return wire.Document{}, identify(body).refuse(int64(len(body)))
	}
	decoder := c.NewDecoder()
	decoded, _ := decoder.Decode(body[bom:], true)
	if len(decoded) > 1024 && charset.Garbled(decoded[:1024]) {
		return wire.Document{}, identify(body).refuse(int64(len(body)))
	}
	doc := wire.Document{Format: formatText, Encoding: c.Name, Guessed: c.Guessed}
	if decoder.Damaged {
		doc.Notes = append(doc.Notes, damageNote(c))
	}
	if !job.Page.Raw && isHTML(job.Page.ContentType, decoded) {
		page := webpage.Convert(decoded, job.Page.URL)
		doc.Format, doc.HiddenText, doc.Notes = formatHTML, page.Hidden, append(doc.Notes, page.Notes...)
		decoded = page.Markdown
	}
	w := newWindow(job)
	w.add(decoded)
	doc.Text, doc.Cut = w.text.String(), w.cut
	return doc, nil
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
