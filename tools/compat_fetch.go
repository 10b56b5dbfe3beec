package tools

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"unicode/utf8"

	"cofferdam/internal/host/args"
	"cofferdam/internal/host/call"
	"cofferdam/internal/host/neutralize"
	"cofferdam/internal/host/reply"
)

// referenceFetchLength is the reference's default for max_length.
const referenceFetchLength = 5000

func compatFetchTool() call.Tool {
	t := fetchURLTool()
	t.Name, t.Title, t.Run = "fetch", "Fetch", compatFetch
	t.Params = slices.DeleteFunc(t.Params, func(p args.Param) bool { return p.Name == "find" || p.Name == "render" })
	for i, p := range t.Params {
		if p.Name == "url" {
			t.Params[i].About = "An http or https URL."
		}
		if p.Name == call.MaxLength.Name {
			t.Params[i].About = fmt.Sprintf("The most characters of the page to return: %d unless given, and at most %d.", referenceFetchLength, reply.MaxLength)
		}
	}
	return t
}

// compatFetch is fetch_url, with the reference's words around the page.
func compatFetch(ctx context.Context, h *call.Handle) (reply.Reply, error) {
	start, raw := h.Args.Integer("start_index"), h.Args.Flag("raw")
	p, _, err := h.Web.Page(ctx, call.PageRequest{URL: h.Args.Text("url"), Raw: raw, Start: start})
	if err != nil {
		return reply.Reply{}, err
	}
	r := presentPage(p, start)
	sayShell(&r, h, p)
	if r.Outcome != "" || p.Doc.Picture != nil {
		return r, nil
	}

	before := fmt.Sprintf("Contents of %.1000s:\n", withPath(h.Args.Text("url")))
	if raw || p.Doc.Format == "text" {
		before = fmt.Sprintf("Content type %.100s cannot be simplified to markdown, but here is the raw content:\n", p.ContentType) + before
	}
	// The reference's last words name where the cut is, so that must be known first.
	space := neutralize.Cap{Chars: h.Room.Chars, JSON: reply.MessageBytes - 12*reply.MaxHeadBytes}
	if h.Room.Chars == 0 {
		space = neutralize.Cap{Chars: referenceFetchLength, Bytes: h.Room.Bytes - len(before) - headReserve}
	} else {
		r.Room = reply.Room{Bytes: reply.MessageBytes}.Within(h.Room) // max_length counts only the page, and is applied here
	}
	content := reply.TextFrom(p.Doc.Text, start)
	fitted := neutralize.Fit(content.Text, h.Links, space)
	var after string
	if e := content.Extent(fitted); e.More {
		after = fmt.Sprintf("\n\n<error>Content truncated. Call the fetch tool with a start_index of %d to get more content.</error>", e.NextStartIndex)
	} else if content.Text == "" {
		after = "<error>No more content available.</error>"
	}

	r.Parts = []reply.Part{{Text: before + fitted.Source + after, Extent: func(shown neutralize.Block) reply.Extent {
		// Unusually many remarks can still crowd out some of the page.
		if chars := max(shown.Chars-utf8.RuneCountInString(before), 0); chars < fitted.Chars {
			return content.Extent(neutralize.Block{Truncated: true, Chars: chars})
		}
		return content.Extent(fitted)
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
