package egress

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"cofferdam/internal/base/seam"
	"cofferdam/internal/host/egress/hosts"
)

// hopByHop headers describe one connection, and are not passed along.
var hopByHop = []string{
	"Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection",
	"Te", "Trailer", "Transfer-Encoding", "Upgrade", "Http2-Settings", "Expect",
}

// overrides make some servers act on a method or path other than the request's.
var overrides = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "X-Original-Url", "X-Rewrite-Url"}

// reroutes make some front ends pick a site other than the one in Host.
var reroutes = []string{"X-Forwarded-Host", "X-Host", "X-Original-Host", "Forwarded"}

// A request is one HTTP request, and what becomes of it.
type request struct {
	use    purpose
	method string
	url    *url.URL
	target hosts.Target
	header http.Header
	// body is nil if there is none; length is -1 if it is unknown.
	body   io.Reader
	length int64
	// anonymous requests get no secret.
	anonymous bool
	// robots marks the server's own request, which the caller is not charged for.
	robots bool

	// What send learns.
	allowed allowance
	rule    *rule
	address string
	secrets []string
	private bool
	status  int
	meter   meter
	held    *heldBody
}

// send is the one way out. It judges a request, resolves and checks its host,
// adds secrets, and returns the reply, scrubbed and metered. Whatever happens is
// on record once send fails or the reply's body is closed.
//
// An error is a *Denial, the context's error, or a failure whose text is scrubbed.
func (c *Call) send(ctx context.Context, x *request) (*http.Response, error) {
	resp, err := c.carry(ctx, x)
	if err != nil {
		x.held.release()
		err = c.explain(ctx, err)
		c.record.request(x, err)
		return nil, err
	}
	resp.Body = &recordedBody{
		ReadCloser: resp.Body,
		explain:    func(err error) error { return c.explain(ctx, err) },
		done: func(err error) {
			x.held.release()
			c.record.request(x, err)
		},
	}
	return resp, nil
}

// admit applies the rules that need no lookup.
func (c *Call) admit(x *request) *Denial {
	var denial *Denial
	if x.allowed, denial = c.reach(x.use, x.target, x.url.String()); denial != nil {
		return denial
	}
	if x.rule, denial = x.allowed.permit(x.target, x.method, x.url); denial != nil {
		return denial
	}
	if x.body != nil && len(x.rule.methods) > 0 && (x.method == http.MethodGet || x.method == http.MethodHead) {
		return x.rule.deny(x.target, "a "+x.method+" request may not have a body", "send it without one")
	}
	return nil
}

func (c *Call) carry(ctx context.Context, x *request) (*http.Response, error) {
	if denial := c.admit(x); denial != nil {
		return nil, denial
	}
	x.tidyHeader()
	if denial := c.startMeter(x); denial != nil {
		return nil, denial
	}
	w := way{proxy: c.egress.proxies.choose(x.url.Scheme, x.target)}
	var err error
	if w.route, err = c.route(ctx, x.target, x.allowed, w.proxy != nil); err != nil {
		return nil, err
	}
	if denial := x.allowed.besideMirror(x.rule, w.route); denial != nil {
		return nil, denial
	}
	if err := c.askFirst(x); err != nil {
		return nil, err
	}
	if err := c.addSecrets(ctx, x); err != nil {
		return nil, err
	}
	bearsSecret := c.egress.vault.Bears(ctx, x.target.Host)
	if bearsSecret {
		askForScrubbable(x.header)
	}

	req := (&http.Request{Method: x.method, URL: x.url, Host: x.url.Host, Header: x.header}).WithContext(ctx)
	if x.body != nil {
		req.Body, req.ContentLength = io.NopCloser(&upload{c, x}), x.length
	}
	resp, err := c.roundTrip(req, w)
	x.address = c.lastDialled(x.target)
	if err != nil {
		return nil, err
	}
	x.status, x.private = resp.StatusCode, w.route.private || bearsSecret
	if err := c.receive(x, resp, bearsSecret); err != nil {
		_ = resp.Body.Close()
		return nil, err
	}
	return resp, nil
}

// receive makes a reply fit to pass on.
func (c *Call) receive(x *request, resp *http.Response, bearsSecret bool) error {
	if resp.StatusCode < http.StatusOK {
		return deny(x.target, ruleNotHTTP, "the server switched to another protocol", "")
	}
	if x.private && !x.robots {
		if err := c.notePrivate(x.target.Host); err != nil {
			return err
		}
	}
	dropHopByHop(resp.Header)
	var body io.Reader = resp.Body
	if bearsSecret && !seam.Off("scrubbing") {
		var err error
		if body, err = c.scrubReply(x, resp); err != nil {
			return err
		}
	}
	if x.method != http.MethodHead {
		if denial := x.meter.fits(usage{received: resp.ContentLength}); denial != nil {
			return denial
		}
	}
	resp.Body = struct {
		io.Reader
		io.Closer
	}{&download{body, &x.meter}, resp.Body}
	return nil
}

func (x *request) tidyHeader() {
	dropHopByHop(x.header)
	drop := reroutes
	if len(x.rule.methods)+len(x.rule.paths) > 0 {
		drop = slices.Concat(reroutes, overrides)
	}
	x.dropHeaders(drop...)
	if _, set := x.header["User-Agent"]; !set {
		x.header["User-Agent"] = nil // or net/http would add its own
	}
}

func (x *request) dropHeaders(drop ...string) {
	for name := range x.header {
		// CGI and its heirs read an underscore as a hyphen.
		if slices.Contains(drop, http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))) {
			delete(x.header, name)
		}
	}
}

func dropHopByHop(header http.Header) {
	for _, list := range header["Connection"] {
		for name := range strings.SplitSeq(list, ",") {
			header.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range hopByHop {
		delete(header, name)
	}
}

// explain returns what may be shown of an error. A malformed reply is quoted in
// net/http's errors, so their text is scrubbed.
func (c *Call) explain(ctx context.Context, err error) error {
	if denial, ok := errors.AsType[*Denial](err); ok {
		return denial
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if c.ctx.Err() != nil {
		return c.ctx.Err()
	}
	return errors.New(c.egress.Scrub(err.Error()))
}

// A recordedBody puts its request on record when it is closed.
type recordedBody struct {
	io.ReadCloser
	explain func(error) error
	done    func(error)
	err     error
}

func (b *recordedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && err != io.EOF {
		b.err = b.explain(err)
		return n, b.err
	}
	return n, err
}

func (b *recordedBody) Close() error {
	b.done(b.err)
	return b.ReadCloser.Close()
}
