package tools

import (
	"errors"
	"slices"
	"strings"

	"cofferdam/internal/host/args"
	"cofferdam/internal/host/call"
	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/reply"
)

const (
	cureNoBrowser reply.Own = "The operator can build an image with a browser (cofferdam image build --with browser), and fetch_url then takes render."
	// maxBlockedLines is how many reasons for blocking a page's requests are given in full.
	maxBlockedLines = 6
)

func renderParam() args.Param {
	return args.Param{
		Name: "render", Kind: args.Flag, Withheld: cureNoBrowser,
		About: "Run the page's scripts in a browser first. It is slower, so use it for a page that comes back empty or unfinished.",
		Needs: call.Browser,
	}
}

// sayBlocked names the requests of a page that got no reply, one for each reason.
func sayBlocked(r *reply.Reply, p *call.Page) {
	var reasons, unnamed []string
	asks := false
	for _, b := range p.Blocked {
		denial, denied := errors.AsType[*egress.Denial](b.Err)
		asks = asks || denied && denial.Ask
		switch reason := b.Err.Error(); {
		case slices.Contains(reasons, reason) || len(reasons) == maxBlockedLines:
			address, _, _ := strings.Cut(b.URL, "?")
			unnamed = append(unnamed, address)
		case denied:
			reasons = append(reasons, reason)
			r.Say("Blocked: the page's request for %s. %s.", b.URL, b.Err)
		default:
			reasons = append(reasons, reason)
			r.Say("Failed: the page's request for %s: %s.", b.URL, b.Err)
		}
	}
	sayNames(r, "Also blocked or failed", unnamed)
	if p.MoreBlocked > 0 {
		r.Say("%s got no reply either; the audit record has them.", reply.Count(p.MoreBlocked, "further request"))
	}
	if asks {
		r.Say("To have the user asked about such a host, fetch one of its URLs, and then render again.")
	}
}

// sayShell says what can be done about a page that waits for its scripts.
func sayShell(r *reply.Reply, h *call.Handle, p *call.Page) {
	const shell = "The page seems to fill itself in with JavaScript, which was not run: it needs render. %s"
	switch {
	case !p.Doc.Shell:
	case p.Rendered:
		r.Say("The page's scripts were run, but it still seems to be waiting for something.")
	case h.Has(call.Browser):
		r.Say(shell, reply.Own("Call fetch_url with render: true."))
	default:
		r.Say(shell, cureNoBrowser)
	}
}
