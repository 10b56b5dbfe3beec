package tools

import (
	"strings"

	"cofferdam/internal/host/reply"
	"cofferdam/internal/wire"
)

// maxTitle keeps an outline to a fifth of the usual result.
const maxTitle = 60

// sayOutline names a document's main headings, each with the value of argument that starts there.
func sayOutline(r *reply.Reply, outline *wire.Outline, argument reply.Own, place func(wire.Heading) int64) {
	if outline == nil || len(outline.Headings) == 0 {
		return
	}
	headings := outline.Headings[:min(len(outline.Headings), wire.MaxHeadings)]
	opening := reply.Own("Main headings")
	if outline.Of > len(headings) {
		opening = reply.Ownf("%d of its %d main headings", len(headings), outline.Of)
	}
	if outline.Partial {
		opening += ", as far as it was read"
	}
	values := []any{opening, argument}
	for _, heading := range headings {
		title := heading.Title
		// It is cut between words, since half a secret would not be scrubbed.
		if cut := strings.LastIndexAny(title[:min(len(title), maxTitle)], " (,"); len(title) > maxTitle && cut > 0 {
			title = title[:cut] + "…"
		}
		values = append(values, title, place(heading))
		r.Hidden += "\n" + title // only what is in a part, or here, is scanned for injection
	}
	r.Say("%s, each with its %s: %s %d"+strings.Repeat("; %s %d", len(headings)-1)+".", values...)
}
