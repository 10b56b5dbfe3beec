package tools

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"unicode/utf8"

	"cofferdam/internal/host/neutralize"
)

// referenceFetchLength is the reference's default for max_length.
const referenceFetchLength = 5000

func compatFetchTool() tool {
	t := fetchURLTool()
	t.name, t.title, t.run = "fetch", "Fetch", compatFetch
	t.params = slices.DeleteFunc(t.params, func(p param) bool { return p.name == "find" || p.name == "render" })
	for i, p := range t.params {
		if p.name == "url" {
			t.params[i].about = "An http or https URL."
		}
		if p.name == maxLengthParam.name {
			t.params[i].about = fmt.Sprintf("The most characters of the page to return: %d unless given, and at most %d.", referenceFetchLength, maxLength)
		}
	}
	return t
}

// compatFetch is fetch_url, with the reference's words around the page.
func compatFetch(ctx context.Context, h *handle) (reply, error) {
	start, raw := h.args.integer("start_index"), h.args.flag("raw")
	p, _, err := h.web.page(ctx, pageRequest{url: h.args.text("url"), raw: raw, start: start})
	if err != nil {
		return reply{}, err
	}
	r := presentPage(p, start)
	sayShell(&r, h, p)
	if r.outcome != "" || p.doc.Picture != nil {
		return r, nil
	}

	before := fmt.Sprintf("Contents of %.1000s:\n", withPath(h.args.text("url")))
	if raw || p.doc.Format == "text" {
		before = fmt.Sprintf("Content type %.100s cannot be simplified to markdown, but here is the raw content:\n", p.contentType) + before
	}
	// The reference's last words name where the cut is, so that must be known first.
	space := neutralize.Cap{Chars: h.room.chars, JSON: messageBytes - 12*maxHeadBytes}
	if h.room.chars == 0 {
		space = neutralize.Cap{Chars: referenceFetchLength, Bytes: h.room.bytes - len(before) - headReserve}
	} else {
		r.room = room{bytes: messageBytes} // max_length counts only the page, and is applied here
	}
	content := textFrom(p.doc.Text, start)
	fitted := neutralize.Fit(content.text, h.links, space)
	var after string
	if e := content.extent(fitted); e.more {
		after = fmt.Sprintf("\n\n<error>Content truncated. Call the fetch tool with a start_index of %d to get more content.</error>", e.nextStartIndex)
	} else if content.text == "" {
		after = "<error>No more content available.</error>"
	}

	r.parts = []part{{text: before + fitted.Source + after, extent: func(shown neutralize.Block) extent {
		// Unusually many remarks can still crowd out some of the page.
		if chars := max(shown.Chars-utf8.RuneCountInString(before), 0); chars < fitted.Chars {
			return content.extent(neutralize.Block{Truncated: true, Chars: chars})
		}
		return content.extent(fitted)
	}}}
	return r, nil
}

// withPath gives a bare host the final slash that the reference shows.
func withPath(typed string) string {
	u, err := url.Parse(typed)
	if err != nil || u.Host == "" || u.Path != "" {
		return typed
	}
	u.Path = "/"
	return u.String()
}
