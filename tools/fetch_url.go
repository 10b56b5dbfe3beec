package tools

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/host/policy"
)

func fetchURLTool() tool {
	return tool{
		name: "fetch_url", title: "Fetch a URL", scope: auth.FetchURL, effect: reads,
		params: []param{
			{name: "url", required: true, about: "An http or https URL."},
			maxLengthParam,
			{name: "start_index", kind: kindInteger, about: "Characters to skip, to read on in a long document."},
			{name: "raw", kind: kindFlag, about: "Return the page's source rather than Markdown."},
		},
		describe:  describeFetchURL,
		openWorld: func(*policy.Grant) bool { return true },
		run:       fetchURL,
	}
}

func fetchURL(ctx context.Context, h *handle) (reply, error) {
	start := h.args.integer("start_index")
	p, err := h.web.page(ctx, h.args.text("url"), h.args.flag("raw"), start > 0)
	if err != nil {
		return reply{}, err
	}
	return presentPage(p, start), nil
}

func presentPage(p *page, start int64) reply {
	succeeded := p.status >= http.StatusOK && p.status < http.StatusMultipleChoices
	status := own(strconv.Itoa(p.status))
	if text := http.StatusText(p.status); text != "" {
		status += own(" " + text)
	}
	opening := line{"HTTP %s from %s (%s%s).", []any{status, p.url, count(p.redirects, "redirect"), formatOf(p.doc)}}
	switch format := formatOf(p.doc); {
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
