package tools

import (
	"context"
	"errors"
	"net/url"
	"path"
	"time"

	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/wire"
)

// webAccess is a tool's way to pages. Hosts, approvals, the download limit and
// the record are settled behind it.
type webAccess interface {
	page(ctx context.Context, typed string, raw, readingOn bool) (*page, error)
}

type callWeb struct{ *call }

// A page is a reply from the network, converted. Calls share it, so it never changes.
type page struct {
	url         string
	redirects   int
	status      int
	retryAfter  string
	contentType string
	private     bool
	doc         wire.Document
}

func (p *page) size() int { return len(p.url) + len(p.doc.Text) + len(p.doc.HiddenText) }

// page fetches and converts a URL. A caller that is reading on gets the page that
// it began with, while that is held; any other gets a fresh one.
func (c callWeb) page(ctx context.Context, typed string, raw, readingOn bool) (*page, error) {
	key := pageKey{identity: c.req.Caller.Identity(), grant: c.grant.NetworkKey(), url: typed, raw: raw}
	if p := c.pipeline.pages.get(key); p != nil && readingOn {
		if p.private {
			return p, c.gate.ReadPrivate(ctx)
		}
		return p, nil
	}

	got, err := c.download(ctx, typed)
	if err != nil {
		return nil, err
	}
	p := &page{url: got.URL, redirects: len(got.Visited) - 1, status: got.Status, retryAfter: got.Header.Get("Retry-After"), private: got.Private}
	p.contentType = got.Header.Get("Content-Type")
	if got.Body.Size() > 0 {
		job := wire.Extract{Page: &wire.Page{
			URL: got.URL, ContentType: p.contentType, ContentEncoding: got.Header.Get("Content-Encoding"),
			Raw: raw, MaxBytes: int64(c.grant.Limits.Download),
		}}
		if u, err := url.Parse(got.URL); err == nil {
			job.Name = path.Base(u.Path)
		}
		docs, err := callBoxes(c).extract(ctx, []wire.Extract{job}, []wire.Source{got.Body})
		if err != nil {
			return nil, err
		}
		p.doc = docs[0]
	}
	if p.doc.Text == "" {
		c.pipeline.pages.put(key, nil)
	} else {
		c.pipeline.pages.put(key, p)
	}
	return p, nil
}

func (c callWeb) download(ctx context.Context, typed string) (*egress.Page, error) {
	var asked *question
	broker := c.openNetwork(ctx, func(visit egress.Visit) policy.Decision {
		d := c.gate.Fetch(ctx, visit.Host, visit.Unlisted)
		if d.Verdict == policy.AskFirst {
			asked = c.hostQuestion(d, visit.URL)
		}
		return d
	})
	_, done := c.announce("downloading")
	defer done()
	timed, cancel := context.WithTimeout(ctx, time.Duration(c.grant.Timeout))
	defer cancel()
	began := time.Now()
	got, err := broker.Fetch(timed, typed, int64(c.grant.Limits.Download))
	c.downloading = time.Since(began)
	c.spent("network", c.downloading)
	for _, note := range broker.Report().Notes {
		c.remarks = append(c.remarks, line{"Network: %s", []any{sentence(note)}})
	}

	denied, isDenial := errors.AsType[*egress.Denial](err)
	switch {
	case err == nil:
		return got, nil
	case isDenial && denied.Ask && asked != nil:
		return nil, asked
	case isDenial:
		return nil, denied
	case errors.Is(err, egress.ErrBadURL):
		return nil, refuse(Invalid, "The argument url is %s.", err)
	case errors.As(err, new(*egress.TooLargeError)):
		return nil, &refusal{limitReply(wire.LimitDownload, c.grant, 0)}
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case timed.Err() != nil:
		r := refuse(Limit, "Stopped at the time limit of %v: the download had not finished by that deadline.", c.grant.Timeout)
		r.limit = wire.LimitTime
		r.say("Try again later, or fetch something smaller. The operator can raise --timeout.")
		return nil, r
	}
	return nil, refuse(Failed, "Could not fetch %s: %s.", typed, err)
}
