package tools

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"cofferdam/auth"
	"cofferdam/internal/host/args"
	"cofferdam/internal/host/call"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/wire"
)

func fetchURLTool() call.Tool {
	return call.Tool{
		Name: "fetch_url", Title: "Fetch a URL", Scope: auth.FetchURL, Effect: call.Reads,
		Params: []args.Param{
			{Name: "url", Required: true, About: "An http or https URL. With a #fragment, the text starts at that place."},
			call.MaxLength,
			{Name: "start_index", Kind: args.Integer, About: "Characters to skip, to read on in a long document."},
			{Name: "raw", Kind: args.Flag, About: "Return the page's source rather than Markdown."},
			{Name: "find", About: aboutFind},
			pageParam(),
			renderParam(),
		},
		Describe:  describeFetchURL,
		OpenWorld: func(*policy.Grant) bool { return true },
		Run:       fetchURL,
	}
}

func fetchURL(ctx context.Context, h *call.Handle) (reply.Reply, error) {
	pattern, err := findArgument(h.Args)
	if err != nil {
		return reply.Reply{}, err
	}
	want := call.PageRequest{URL: h.Args.Text("url"), Raw: h.Args.Flag("raw"), Render: h.Args.Flag("render"), Start: h.Args.Integer("start_index"), Find: pattern}
	if want.PDFPage, err = pageArgument(h.Args); err != nil {
		return reply.Reply{}, err
	} else if want.PDFPage > 0 {
		want.Render = false // a PDF has no scripts to wait for
	}
	p, found, err := h.Web.Page(ctx, want)
	if err != nil {
		return reply.Reply{}, err
	}
	start, opening := want.Start, want.Start == 0 && pattern == ""
	if opening && p.Doc.Start != nil {
		start = max(*p.Doc.Start, 0)
	}
	r := presentPage(p, start)
	sayShell(&r, h, p)
	sayBlocked(&r, p)
	switch {
	case len(r.Parts) == 0:
	case pattern != "":
		presentFound(&r, found, resumeInPage)
	case !opening:
	case p.Doc.Start != nil:
		r.Say("This starts at %s.", "#"+p.Fragment)
	case p.Fragment != "" && (!p.Rendered || !strings.ContainsAny(p.Fragment[:1], "/!")): // those are an application's own pages
		r.Say("The fragment %s names no place in the text, so this is its start.", "#"+p.Fragment)
	}
	if opening && start == 0 && len(r.Parts) > 0 && utf8.RuneCountInString(p.Doc.Text) > h.Room.Most() {
		sayOutline(&r, p.Doc.Outline, "start_index", func(heading wire.Heading) int64 { return heading.Char })
	}
	return r, nil
}

func presentPage(p *call.Page, start int64) reply.Reply {
	format := formatOf(p.Doc)
	if p.Rendered && p.Doc.Format == "html" {
		format += ", rendered"
	}
	succeeded := p.Status >= http.StatusOK && p.Status < http.StatusMultipleChoices
	status := reply.Own(strconv.Itoa(p.Status))
	if text := http.StatusText(p.Status); text != "" {
		status += reply.Own(" " + text)
	}
	opening := reply.Linef("HTTP %s from %s (%s%s).", status, p.URL, reply.Count(p.Redirects, "redirect"), format)
	switch {
	case p.Redirects > 0:
	case format == "":
		opening = reply.Linef("HTTP %s from %s.", opening.Values[:2]...)
	default:
		opening = reply.Linef("HTTP %s from %s (%s).", status, p.URL, format[len(", "):])
	}

	r := presentDocument(p.Doc, opening)
	if r.Outcome == "" && p.Doc.Picture == nil {
		if p.Doc.Text == "" {
			r.Say("There is no text in the reply.")
		} else {
			r.Parts = []reply.Part{reply.TextFrom(p.Doc.Text, start)}
		}
	}
	if !succeeded && r.Limit == "" {
		r.Outcome = reply.Failed
	}
	if seconds, err := strconv.ParseUint(p.RetryAfter, 10, 31); err == nil && !succeeded {
		r.RetryAfter = time.Duration(seconds) * time.Second
		r.Say("Retry-After: %s.", reply.Count(int(seconds), "second"))
	} else if p.RetryAfter != "" && !succeeded {
		r.Say("Retry-After: %s.", p.RetryAfter)
	}
	return r
}
