package charset

import (
	"bytes"
	"strings"

	"golang.org/x/net/html"
)

// metaBytes is how far a <meta> is looked for. The standard's first scan stops
// at 1,024 bytes, but browsers start again when they meet a later one.
const metaBytes = 256 << 10

// ForResponse finds the charset of an HTTP body in a browser's order: byte order
// mark, Content-Type, the document's own declaration, a guess. It also returns
// the length of the mark, and false if the body is not text.
//
// It departs from browsers where they would show garbage: for two labels that
// servers attach by default, UTF-8 and Latin-1, the bytes have the last word.
func ForResponse(body []byte, contentType string) (c Charset, bom int, ok bool) {
	if c, bom = FromBOM(body); bom > 0 {
		return c, bom, true
	}
	labelled, hasLabel := Lookup(parameter(contentType, "charset"))
	if hasLabel && labelled.Name != UTF8 && labelled.Name != "windows-1252" {
		return labelled, 0, true
	}
	c, ok = Detect(body)
	switch {
	case !ok:
		return Charset{}, 0, false
	case !c.Known():
		c = Default()
		if hasLabel {
			c = labelled
		}
	case hasLabel && labelled.Name != UTF8 && c.Name != UTF8 && len(c.Unit(' ')) == 1:
		c = labelled
	}
	return c, 0, true
}

// declared returns the legacy charset that a document names for itself: in an
// XML declaration, a <meta> element or a script's coding comment. The caller has
// seen that it is not UTF-8 and not UTF-16, whatever it says.
func declared(b []byte) (Charset, bool) {
	b = bytes.TrimLeft(b[:min(len(b), metaBytes)], " \t\r\n")
	var label string
	switch {
	case bytes.HasPrefix(b, []byte("#")):
		lines := bytes.SplitN(b, []byte("\n"), 3)
		label = parameter(string(bytes.Join(lines[:min(len(lines), 2)], []byte(" "))), "coding")
	case bytes.HasPrefix(b, []byte("<?xml")):
		prolog, _, _ := bytes.Cut(b, []byte(">"))
		if label = parameter(string(prolog), "encoding"); label == "" {
			label = metaCharset(b)
		}
	case bytes.HasPrefix(b, []byte("<")):
		label = metaCharset(b)
	}
	c, ok := Lookup(label)
	return c, ok && c.Name != UTF8 && len(c.Unit(' ')) == 1
}

func metaCharset(b []byte) string {
	z := html.NewTokenizer(bytes.NewReader(b))
	for z.Next() != html.ErrorToken {
		name, more := z.TagName()
		if string(name) != "meta" {
			continue
		}
		var content string
		var isContentType bool
		for more {
			var key, value []byte
			switch key, value, more = z.TagAttr(); string(key) {
			case "charset":
				return string(value)
			case "content":
				content = string(value)
			case "http-equiv":
				isContentType = bytes.EqualFold(value, []byte("content-type"))
			}
		}
		if label := parameter(content, "charset"); isContentType && label != "" {
			return label
		}
	}
	return ""
}

// parameter returns the value in `name=value`, `name="value"` or `name: value`.
// It is more forgiving than mime.ParseMediaType, as browsers are.
func parameter(s, name string) string {
	_, s, _ = strings.Cut(strings.ToLower(s), name)
	s = strings.TrimLeft(s, " \t=:\"'")
	if end := strings.IndexAny(s, " \t\r\n;,\"'?"); end >= 0 {
		return s[:end]
	}
	return s
}
