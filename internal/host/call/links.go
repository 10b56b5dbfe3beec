package call

import (
	"mime"
	"net/url"
	"path"
	"strconv"
	"strings"

	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/outdir"
	"cofferdam/internal/host/reply"
)

const (
	linkScheme, linkHost, logHost = "cofferdam", "out", "log"
	// A result's links are few and short enough to leave its message room.
	maxLinks, maxLinkBytes = 200, 64 << 10

	bytesMIME, textMIME = "application/octet-stream", "text/plain"
)

// A target is where a link leads. Offset is -1 for a link that has none.
type target struct {
	kind         *kept.Kind
	callID, path string
	offset       int64
}

func parseLink(uri string) (at target, ok bool) {
	parsed, err := url.Parse(uri)
	if err != nil || parsed.Scheme != linkScheme {
		return at, false
	}
	if at.kind = map[string]*kept.Kind{linkHost: kept.Output, logHost: kept.Log}[parsed.Host]; at.kind == nil {
		return at, false
	}
	if at.offset = -1; parsed.RawQuery != "" {
		number, ok := strings.CutPrefix(parsed.RawQuery, "offset=")
		if at.offset, err = strconv.ParseInt(number, 10, 64); !ok || err != nil || at.offset < 0 {
			return at, false
		}
	}
	at.callID, at.path, _ = strings.Cut(strings.TrimPrefix(parsed.Path, "/"), "/")
	return at, true
}

// IsLink tells a link to what a call left from a path on the host.
func IsLink(text string) bool { return strings.HasPrefix(text, linkScheme+"://") }

// LinkedTo is Tool.Concerns for a link.
func LinkedTo(uri string) (kind *kept.Kind, callID string) {
	at, _ := parseLink(uri)
	return at.kind, at.callID
}

// linksTo adds links to as many of one call's files as a message has room for.
func linksTo(links []reply.Link, callID string, files []outdir.File) []reply.Link {
	room := maxLinkBytes
	for _, link := range links {
		room -= len(link.URI) + len(link.Name)
	}
	for _, file := range files {
		link := reply.Link{URI: uriOf(callID, file), Name: file.Path, MIME: mimeOf(file), Size: file.Size}
		if room -= len(link.URI) + len(link.Name); room < 0 || len(links) == maxLinks {
			break
		}
		links = append(links, link)
	}
	return links
}

func uriOf(callID string, file outdir.File) string {
	var uri strings.Builder
	uri.WriteString(linkScheme + "://" + linkHost + "/" + callID)
	for name := range strings.SplitSeq(file.Path, "/") {
		// Stricter than a path needs, so that the link also survives in Markdown.
		uri.WriteString("/" + strings.ReplaceAll(url.QueryEscape(name), "+", "%20"))
	}
	return uri.String()
}

// mimeOf goes by the name, unless that promises text and the file is none. A
// client would show such bytes, which nothing has neutralized.
func mimeOf(file outdir.File) string {
	byName, _, _ := strings.Cut(mime.TypeByExtension(path.Ext(file.Path)), ";")
	textual := strings.HasPrefix(byName, "text/") || strings.HasSuffix(byName, "json") || strings.HasSuffix(byName, "xml")
	switch {
	case byName != "" && file.Text == textual:
		return byName
	case file.Text:
		return textMIME
	}
	return bytesMIME
}
