package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/egress/hosts"
	"cofferdam/internal/wire"
)

const maxRedirects = 10

// A Page is a reply of any status. All of it is untrusted.
type Page struct {
	// URL is the last one of the redirects, and Visited all of them in order.
	URL     string
	Visited []string
	// Fragment is the one that was typed, unless a redirect gave another. It is decoded, and was not sent.
	Fragment string
	Status   int
	Header   http.Header
	// Body is still in its Content-Encoding. It lasts until the call is closed.
	Body wire.Source
	// Private says that a private or secret-bearing host replied on the way.
	Private bool

	// What the page's own requests start from, if it is rendered.
	origin         string
	anonymous      bool
	earlierCookies []string
}

// Fetch gets a URL as it was typed, and reads at most limit bytes of its body.
// Each redirect is judged as the first request was. Cookies last for these
// redirects, and no longer.
//
// The error is a *Denial, a *TooLargeError, the context's, one that wraps
// ErrBadURL, or else a network failure. Its text is for the caller, but untrusted.
func (c *Call) Fetch(ctx context.Context, typed string, limit int64) (*Page, error) {
	u, t, err := parseTyped(typed)
	if err != nil {
		return nil, c.refuseURL(err)
	}
	page := &Page{Fragment: fragmentOf(typed, "")}
	anonymous := false
	var cookies jar
	for {
		x := c.newGet(u, t)
		x.anonymous = anonymous
		sent := cookies.add(x)
		resp, err := c.visit(ctx, x)
		if err != nil {
			return nil, page.locate(err)
		}
		cookies.keep(x, resp)
		page.URL, page.Private = u.String(), page.Private || x.private
		page.Visited = append(page.Visited, page.URL)
		if !isRedirect(resp) {
			page.Status, page.Header = resp.StatusCode, resp.Header
			page.origin, page.anonymous, page.earlierCookies = origin(u), anonymous, sent
			if page.Body, err = c.readBody(resp, limit); err != nil {
				return nil, err
			}
			return page, nil
		}
		_ = resp.Body.Close()
		if len(page.Visited) > maxRedirects {
			return nil, fmt.Errorf("gave up after %d redirects", maxRedirects)
		}
		from := t
		page.Fragment = fragmentOf(resp.Header.Get("Location"), page.Fragment)
		if u, t, err = followRedirect(u, resp); err != nil {
			return nil, page.locate(c.refuseURL(err))
		}
		// Once another host has chosen the URL, no secret goes with it.
		upgrade := from.Host == t.Host && from.Port == hosts.HTTP && t.Port == hosts.HTTPS
		anonymous = anonymous || (from != t && !upgrade)
	}
}

func (c *Call) newGet(u *url.URL, t hosts.Target) *request {
	return &request{use: forFetch, method: http.MethodGet, url: u, target: t, header: http.Header{
		"User-Agent":      {c.egress.config.UserAgent},
		"Accept":          {"text/html, text/markdown, application/xhtml+xml, */*;q=0.8"},
		"Accept-Encoding": {"gzip, br, zstd"},
	}}
}

// visit makes one hop, for which its host is looked up afresh.
func (c *Call) visit(ctx context.Context, x *request) (*http.Response, error) {
	c.forget(x.target)
	if err := c.clear(ctx, x); err != nil {
		return nil, err
	}
	return c.send(ctx, x)
}

// clear asks the rules and then robots.txt, and puts a refusal on record.
func (c *Call) clear(ctx context.Context, x *request) error {
	if denial := c.admit(x); denial != nil {
		c.record.request(x, denial)
		return denial
	}
	if !c.egress.config.IgnoreRobots {
		if err := c.obeyRobots(ctx, x); err != nil {
			c.record.request(x, err)
			return err
		}
	}
	return nil
}

func isRedirect(resp *http.Response) bool {
	switch resp.StatusCode {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return resp.Header.Get("Location") != ""
	}
	return false
}

func followRedirect(from *url.URL, resp *http.Response) (*url.URL, hosts.Target, error) {
	u, err := from.Parse(resp.Header.Get("Location"))
	if err != nil {
		return nil, hosts.Target{}, errors.New("the server redirected to something that is not a URL")
	}
	u, t, err := parseURL(u.String())
	if errors.Is(err, ErrBadURL) {
		// The fault is the server's, not the caller's.
		err = errors.New("the server's redirect is " + err.Error())
	}
	return u, t, err
}

// refuseURL puts a URL that was denied for its form on record.
func (c *Call) refuseURL(err error) error {
	if denial, ok := errors.AsType[*Denial](err); ok {
		c.record.refuse(hosts.Target{Host: denial.Target}, denial)
	}
	return err
}

// locate says that a denial came after a redirect, since the caller did not ask
// for the host that it names.
func (p *Page) locate(err error) error {
	if denial, ok := errors.AsType[*Denial](err); ok && len(p.Visited) > 0 {
		located := *denial
		located.Target = "the redirect to " + denial.Target
		return &located
	}
	return err
}

func (c *Call) readBody(resp *http.Response, limit int64) (wire.Source, error) {
	defer resp.Body.Close()
	tooLarge := &TooLargeError{units.Size(limit)}
	if resp.ContentLength > limit {
		return nil, tooLarge
	}
	body, err := c.spool(io.LimitReader(resp.Body, limit+1), resp.ContentLength)
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading the reply: %w", err)
	case body.Size() > limit:
		return nil, tooLarge
	}
	return body, nil
}
