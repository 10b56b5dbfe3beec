package webpage

import (
	"net/url"
	"strings"

	"cofferdam/internal/guest/extract/markdown"
)

// A resolver makes links absolute.
type resolver struct {
	base *url.URL
	// origin and folder are base up to its host, and up to its last slash.
	origin, folder string
	// room is the bytes left for addresses, so that a long base cannot be
	// multiplied by many short links.
	room int
}

func newResolver(pageURL, baseHref string, room int) resolver {
	base, err := url.Parse(pageURL)
	if err != nil {
		return resolver{}
	}
	if given, err := base.Parse(strings.TrimSpace(baseHref)); err == nil && (given.Scheme == "http" || given.Scheme == "https") {
		base = given
	}
	return resolver{
		base:   base,
		room:   room,
		origin: base.Scheme + "://" + base.Host,
		folder: base.ResolveReference(&url.URL{Path: "./"}).String(),
	}
}

// resolve returns href as an absolute address, or "" if it leads to a place on
// this page or to nothing that can be fetched or written to.
func (r *resolver) resolve(href string) string {
	href = strings.TrimSpace(href)
	if strings.ContainsAny(href, "\n\t\r") {
		href = strings.NewReplacer("\n", "", "\t", "", "\r", "").Replace(href)
	}
	// Most links are plain enough to need no parsing.
	plain := !strings.Contains(href, "./") && !strings.HasSuffix(href, ".")
	switch {
	case href == "" || href[0] == '#' || r.room <= 0:
		return ""
	case strings.HasPrefix(href, "https://") || strings.HasPrefix(href, "http://"):
	case strings.HasPrefix(href, "//"):
		href = r.base.Scheme + ":" + href
	case plain && href[0] == '/':
		href = r.origin + href
	case plain && isLetter(href[0]) && !strings.Contains(href, ":"):
		href = r.folder + href
	default:
		u, err := r.base.Parse(href)
		if err != nil || u.Scheme != "http" && u.Scheme != "https" && u.Scheme != "mailto" && u.Scheme != "ftp" {
			return ""
		}
		href = u.String()
	}
	r.room -= len(href)
	return markdown.Destination(href)
}
