package tools

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"cofferdam/auth"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/wire"
)

func fetchURLTool() tool {
	return tool{
		name: "fetch_url", title: "Fetch a URL", scope: auth.FetchURL, effect: reads,
		params: []param{
			{name: "url", required: true, about: "An http or https URL. With a #fragment, the text starts at that place."},
			maxLengthParam,
			{name: "start_index", kind: kindInteger, about: "Characters to skip, to read on in a long document."},
			{name: "raw", kind: kindFlag, about: "Return the page's source rather than Markdown."},
			{name: "find", about: aboutFind},
			renderParam(),
		},
		describe:  describeFetchURL,
		openWorld: func(*policy.Grant) bool { return true },
		run:       fetchURL,
	}
}

func fetchURL(ctx context.Context, h *handle) (reply, error) {
	pattern, err := findArgument(h.args)
	if err != nil {
		return reply{}, err
	}
	want := pageRequest{url: h.args.text("url"), raw: h.args.flag("raw"), render: h.args.flag("render"), start: h.args.integer("start_index"), find: pattern}
	p, found, err := h.web.page(ctx, want)
	if err != nil {
		return reply{}, err
	}
	start, opening := want.start, want.start == 0 && pattern == ""
	if opening && p.doc.Start != nil {
		start = max(*p.doc.Start, 0)
	}
	r := presentPage(p, start)
	sayShell(&r, h, p)
	sayBlocked(&r, p)
	switch {
	case len(r.parts) == 0:
	case pattern != "":
		presentFound(&r, found, resumeInPage)
	case !opening:
	case p.doc.Start != nil:
		r.say("This starts at %s.", "#"+p.fragment)
	case p.fragment != "" && (!p.rendered || !strings.ContainsAny(p.fragment[:1], "/!")): // those are an application's own pages
		r.say("The fragment %s names no place in the text, so this is its start.", "#"+p.fragment)
	}
	if opening && start == 0 && len(r.parts) > 0 && utf8.RuneCountInString(p.doc.Text) > h.room.most() {
		sayOutline(&r, p.doc.Outline, "start_index", func(heading wire.Heading) int64 { return heading.Char })
	}
	return r, nil
}

func presentPage(p *page, start int64) reply {
	format := formatOf(p.doc)
	if p.rendered && p.doc.Format == "html" {
		format += ", rendered"
	}
	succeeded := p.status >= http.StatusOK && p.status < http.StatusMultipleChoices
	status := own(strconv.Itoa(p.status))
	if text := http.StatusText(p.status); text != "" {
		status += own(" " + text)
	}
	opening := line{"HTTP %s from %s (%s%s).", []any{status, p.url, count(p.redirects, "redirect"), format}}
	switch {
	case p.redirects > 0:
	case format == "":
		opening = line{"HTTP %s from %s.", opening.values[:2]}
	default:
		opening = line{"HTTP %s from %s (%s).", []any{status, p.url, format[len(", "):]}}
	}

	r := presentDocument(p.doc, opening)
	if r.outcome == "" && p.doc.Picture == nil {
		if p.doc.Text == "" {
			r.say("There is no text in the reply.")
		} else {
			r.parts = []part{textFrom(p.doc.Text, start)}
		}
	}
	if !succeeded && r.limit == "" {
		r.outcome = Failed
	}
	if seconds, err := strconv.ParseUint(p.retryAfter, 10, 31); err == nil && !succeeded {
		r.retryAfter = time.Duration(seconds) * time.Second
		r.say("Retry-After: %s.", count(int(seconds), "second"))
	} else if p.retryAfter != "" && !succeeded {
		r.say("Retry-After: %s.", p.retryAfter)
	}
	return r
}
