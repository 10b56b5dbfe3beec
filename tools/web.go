package tools

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/wire"
)

// webAccess is a tool's way to pages. Hosts, approvals, the download limit and
// the record are settled behind it.
type webAccess interface {
	// page returns the matches too, if the request has a pattern.
	page(ctx context.Context, want pageRequest) (*page, *wire.Found, error)
}

type callWeb struct{ *call }

// A pageRequest is what a tool wants of a URL.
type pageRequest struct {
	url         string
	raw, render bool
	// start is where the caller reads on, or searches on for find.
	start int64
	find  string
}

// A page is a reply from the network, converted. Calls share it, so it never changes.
type page struct {
	url         string
	fragment    string
	redirects   int
	status      int
	retryAfter  string
	contentType string
	private     bool
	doc         wire.Document
	// blocked is the requests of a rendered page that got no reply.
	rendered    bool
	blocked     []egress.Blocked
	moreBlocked int
}

func (p *page) size() int { return len(p.url) + len(p.doc.Text) + len(p.doc.HiddenText) }

// job is how to convert the page's body.
func (p *page) job(want pageRequest) wire.Extract {
	job := wire.Extract{Find: want.find, Page: &wire.Page{URL: p.url, ContentType: p.contentType, Fragment: p.fragment, Raw: want.raw, FindFrom: want.start}}
	if u, err := url.Parse(p.url); err == nil {
		job.Name = path.Base(u.Path)
	}
	return job
}

// page fetches and converts a URL. A caller that is reading on gets the page that
// it began with, while that is held; any other gets a fresh one.
func (c callWeb) page(ctx context.Context, want pageRequest) (*page, *wire.Found, error) {
	key := pageKey{identity: c.req.Caller.Identity(), grant: c.grant.NetworkKey(), url: want.url, raw: want.raw, render: want.render}
	if p := c.pipeline.pages.get(key); p != nil && want.start > 0 {
		found, err := c.readOn(ctx, p, want)
		return p, found, err
	}

	network := c.openForFetch(ctx)
	got, err := c.download(ctx, network, want.url)
	if err != nil {
		return nil, nil, err
	}
	p := &page{
		url: got.URL, fragment: got.Fragment, redirects: len(got.Visited) - 1, status: got.Status,
		retryAfter: got.Header.Get("Retry-After"), contentType: got.Header.Get("Content-Type"), private: got.Private, rendered: want.render,
	}
	if got.Body.Size() > 0 {
		job := p.job(want)
		job.Page.ContentEncoding, job.Page.MaxBytes = got.Header.Get("Content-Encoding"), int64(c.grant.Limits.Download)
		if want.render {
			err = c.render(ctx, network, got, p, job)
		} else {
			p.doc, err = c.convertOne(ctx, job, got.Body)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	found := p.doc.Found
	if p.doc.Found = nil; p.doc.Text == "" {
		c.pipeline.pages.put(key, nil)
	} else {
		c.pipeline.pages.put(key, p)
	}
	return p, found, nil
}

// readOn does for a page that is held what fetching it would have done.
func (c callWeb) readOn(ctx context.Context, p *page, want pageRequest) (*wire.Found, error) {
	if p.private {
		if err := c.gate.ReadPrivate(ctx); err != nil {
			return nil, err
		}
	}
	if want.find == "" {
		return nil, nil
	}
	job := p.job(want)
	job.Page.Converted = cmp.Or(p.doc.Format, "text")
	doc, err := c.convertOne(ctx, job, strings.NewReader(p.doc.Text))
	return doc.Found, err
}

func (c callWeb) convertOne(ctx context.Context, job wire.Extract, source wire.Source) (wire.Document, error) {
	docs, err := callBoxes(c).extract(ctx, []wire.Extract{job}, []wire.Source{source})
	if err != nil {
		return wire.Document{}, err
	}
	return docs[0], nil
}

// A fetchNetwork is the network under the rules for fetching.
type fetchNetwork struct {
	*egress.Call
	// asked is the question about the first host that a person could allow.
	asked atomic.Pointer[question]
}

func (c callWeb) openForFetch(ctx context.Context) *fetchNetwork {
	n := &fetchNetwork{}
	n.Call = c.openNetwork(ctx, func(visit egress.Visit) policy.Decision {
		d := c.gate.Fetch(ctx, visit.Host, visit.Unlisted)
		if d.Verdict == policy.AskFirst {
			n.asked.CompareAndSwap(nil, c.hostQuestion(d, visit.URL))
		}
		return d
	})
	return n
}

func (c callWeb) download(ctx context.Context, broker *fetchNetwork, typed string) (*egress.Page, error) {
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

	asked := broker.asked.Load()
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
