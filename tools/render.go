package tools

import (
	"context"
	"errors"
	"slices"
	"strings"

	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/wire"
)

const (
	cureNoBrowser own = "The operator can build an image with a browser (cofferdam image build --with browser), and fetch_url then takes render."
	// maxBlockedLines is how many reasons for blocking a page's requests are given in full.
	maxBlockedLines = 6
)

func renderParam() param {
	return param{
		name: "render", kind: kindFlag, withheld: cureNoBrowser,
		about: "Run the page's scripts in a browser first. It is slower, so use it for a page that comes back empty or unfinished.",
		offered: func(p *Pipeline, grant *policy.Grant) bool {
			return p.config.HasBrowser != nil && p.config.HasBrowser(grant.Image)
		},
	}
}

// render has a box run a fetched page, whose requests go through the network that fetched it.
func (c callWeb) render(ctx context.Context, n *fetchNetwork, got *egress.Page, p *page, job wire.Extract) error {
	broker := n.PageBroker(got, job.Page.MaxBytes)
	job.Page.Render = &wire.Render{Header: broker.Header()}
	docs, err := callBoxes(c).convert(ctx, "rendering", []wire.Extract{job}, []wire.Source{got.Body}, broker.Serve)
	if err != nil {
		return err
	}
	p.doc, p.private = docs[0], broker.Private()
	p.blocked, p.moreBlocked = broker.Blocked()
	// Most pages call on many hosts that they can do without, so a person is asked only if this one could not.
	if asked := n.asked.Load(); asked != nil && (p.doc.Shell || p.doc.Text == "") && c.req.CanAsk {
		return asked
	}
	return nil
}

// sayBlocked names the requests of a page that got no reply, one for each reason.
func sayBlocked(r *reply, p *page) {
	var reasons, unnamed []string
	asks := false
	for _, b := range p.blocked {
		denial, denied := errors.AsType[*egress.Denial](b.Err)
		asks = asks || denied && denial.Ask
		switch reason := b.Err.Error(); {
		case slices.Contains(reasons, reason) || len(reasons) == maxBlockedLines:
			address, _, _ := strings.Cut(b.URL, "?")
			unnamed = append(unnamed, address)
		case denied:
			reasons = append(reasons, reason)
			r.say("Blocked: the page's request for %s. %s.", b.URL, b.Err)
		default:
			reasons = append(reasons, reason)
			r.say("Failed: the page's request for %s: %s.", b.URL, b.Err)
		}
	}
	sayNames(r, "Also blocked or failed", unnamed)
	if p.moreBlocked > 0 {
		r.say("%s got no reply either; the audit record has them.", count(p.moreBlocked, "further request"))
	}
	if asks {
		r.say("To have the user asked about such a host, fetch one of its URLs, and then render again.")
	}
}

// sayShell says what can be done about a page that waits for its scripts.
func sayShell(r *reply, h *handle, p *page) {
	const shell = "The page seems to fill itself in with JavaScript, which was not run: it needs render. %s"
	switch {
	case !p.doc.Shell:
	case p.rendered:
		r.say("The page's scripts were run, but it still seems to be waiting for something.")
	case h.canRender():
		r.say(shell, own("Call fetch_url with render: true."))
	default:
		r.say(shell, cureNoBrowser)
	}
}
