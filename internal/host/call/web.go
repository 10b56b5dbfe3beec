package call

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"cofferdam/internal/host/egress"
	"cofferdam/internal/host/kept"
	"cofferdam/internal/host/policy"
	"cofferdam/internal/host/questions"
	"cofferdam/internal/host/reply"
	"cofferdam/internal/wire"
)

// Web is a tool's way to pages. Hosts, approvals, the download limit and the record
// are settled behind it.
type Web struct {
	call  *call
	boxes *Boxes
}

// A PageRequest is what a tool wants of a URL.
type PageRequest struct {
	URL         string
	Raw, Render bool
	// Start is where the caller reads on, or searches on for Find.
	Start int64
	Find  string
	// PDFPage asks for that page of a PDF as a picture.
	PDFPage int64
}

// A Page is a reply from the network, converted. Calls share it, so it never changes.
type Page struct {
	URL         string
	Fragment    string
	Redirects   int
	Status      int
	RetryAfter  string
	ContentType string
	Doc         wire.Document
	// Blocked is the requests of a rendered page that got no reply.
	Rendered    bool
	Blocked     []egress.Blocked
	MoreBlocked int
}

func (p *Page) size() int64 { return int64(len(p.URL) + len(p.Doc.Text) + len(p.Doc.HiddenText)) }

// job is how to convert the page's body.
func (p *Page) job(want PageRequest) wire.Extract {
	job := wire.Extract{Find: want.Find, PDFPage: want.PDFPage, Page: &wire.Page{URL: p.URL, ContentType: p.ContentType, Fragment: p.Fragment, Raw: want.Raw, FindFrom: want.Start}}
	if u, err := url.Parse(p.URL); err == nil {
		job.Name = path.Base(u.Path)
	}
	return job
}

// Page fetches and converts a URL, and returns the matches too if the request has a
// pattern. A caller that is reading on gets the page that it began with, while that is
// kept and its token's to have; any other gets a fresh one.
func (w Web) Page(ctx context.Context, want PageRequest) (*Page, *wire.Found, error) {
	c, id := w.call, fmt.Sprint(want.Raw, want.Render, want.PDFPage, " ", want.URL)
	if want.Start > 0 {
		switch record, err := c.have(ctx, kept.Page, id); {
		case err == nil:
			p, _ := record.Value.(*Page)
			found, err := w.searchOn(ctx, p, want)
			return p, found, err
		case !errors.Is(err, kept.ErrMissing) && !errors.As(err, new(*kept.LackingError)):
			return nil, nil, err
		}
	}

	network := w.openNetwork(ctx)
	got, err := w.download(ctx, network, want.URL)
	if err != nil {
		return nil, nil, err
	}
	p := &Page{
		URL: got.URL, Fragment: got.Fragment, Redirects: len(got.Visited) - 1, Status: got.Status,
		RetryAfter: got.Header.Get("Retry-After"), ContentType: got.Header.Get("Content-Type"), Rendered: want.Render,
	}
	if got.Body.Size() > 0 {
		job := p.job(want)
		job.Page.ContentEncoding, job.Page.MaxBytes = got.Header.Get("Content-Encoding"), int64(c.grant.Limits.Download)
		if want.Render {
			err = w.render(ctx, network, got, p, job)
		} else {
			p.Doc, err = w.convert(ctx, job, got.Body)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	found, key := p.Doc.Found, kept.KeyOf(c.req.Caller, kept.Page, id)
	if p.Doc.Found = nil; p.Doc.Text == "" || p.size() > kept.Page.PerOwner.Bytes {
		c.pipeline.kept.Drop(key)
	} else {
		c.leave(leftover{Record: kept.Record{Key: key, Size: p.size(), Value: p}})
	}
	return p, found, nil
}

// searchOn looks for the request's pattern, if it has one, in a page that is kept.
func (w Web) searchOn(ctx context.Context, p *Page, want PageRequest) (*wire.Found, error) {
	if want.Find == "" {
		return nil, nil
	}
	job := p.job(want)
	job.Page.Converted = cmp.Or(p.Doc.Format, "text")
	doc, err := w.convert(ctx, job, strings.NewReader(p.Doc.Text))
	return doc.Found, err
}

func (w Web) convert(ctx context.Context, job wire.Extract, source wire.Source) (wire.Document, error) {
	docs, err := w.boxes.Extract(ctx, []wire.Extract{job}, []wire.Source{source})
	if err != nil {
		return wire.Document{}, err
	}
	return docs[0], nil
}

// render has a box run a fetched page, whose requests go through the network that fetched it.
func (w Web) render(ctx context.Context, n *fetchNetwork, got *egress.Page, p *Page, job wire.Extract) error {
	broker := n.PageBroker(got, job.Page.MaxBytes)
	job.Page.Render = &wire.Render{Header: broker.Header()}
	docs, err := w.boxes.convert(ctx, "rendering", []wire.Extract{job}, []wire.Source{got.Body}, broker.Serve)
	if err != nil {
		return err
	}
	p.Doc = docs[0]
	p.Blocked, p.MoreBlocked = broker.Blocked()
	// Most pages call on many hosts that they can do without, so a person is asked only if this one could not.
	if asked := n.asked.Load(); asked != nil && (p.Doc.Shell || p.Doc.Text == "") {
		return asked
	}
	return nil
}

// A fetchNetwork is the network under the rules for fetching.
type fetchNetwork struct {
	*egress.Call
	// asked is the question about the first host that a person could allow.
	asked atomic.Pointer[question]
}

func (w Web) openNetwork(ctx context.Context) *fetchNetwork {
	c, n := w.call, &fetchNetwork{}
	n.Call = c.openNetwork(ctx, forFetch, func(visit egress.Visit) policy.Decision {
		d, err := c.consult(ctx, c.gate.Fetch(ctx, visit.Host, visit.Unlisted))
		if err != nil {
			c.pipeline.config.Log.Error("a person's answer could not be read", "call_id", c.record.CallID, "error", err)
			return policy.Decision{Rule: d.Rule, Reason: "the server cannot tell whether a person has allowed this host", Cure: "try again"}
		}
		if d.Verdict == policy.AskFirst {
			n.asked.CompareAndSwap(nil, &question{d, func() questions.Sheet { return c.hostSheet(d.Question, visit.URL) }})
		}
		return d
	})
	return n
}

func (w Web) download(ctx context.Context, broker *fetchNetwork, typed string) (*egress.Page, error) {
	c := w.call
	_, done := c.announce("downloading")
	defer done()
	timed, cancel := context.WithTimeout(ctx, time.Duration(c.grant.Timeout))
	defer cancel()
	began := time.Now()
	got, err := broker.Fetch(timed, typed, int64(c.grant.Limits.Download))
	w.boxes.downloading = time.Since(began)
	c.spent("network", w.boxes.downloading)
	for _, note := range broker.Report().Notes {
		c.remark("Network: %s", reply.Sentence(note))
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
		return nil, reply.Refuse(reply.Invalid, "The argument url is %s.", err)
	case errors.As(err, new(*egress.TooLargeError)):
		return nil, &reply.Refusal{Reply: reply.AtLimit(wire.LimitDownload, c.grant.Profile, 0)}
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case timed.Err() != nil:
		r := reply.Refuse(reply.Limit, "Stopped at the time limit of %v: the download had not finished by that deadline.", c.grant.Timeout)
		r.Limit = wire.LimitTime
		r.Say("Try again later, or fetch something smaller. The operator can raise --timeout.")
		return nil, r
	}
	return nil, reply.Refuse(reply.Failed, "Could not fetch %s: %s.", typed, err)
}
