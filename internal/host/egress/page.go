package egress

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"cofferdam/internal/base/units"
	"cofferdam/internal/host/egress/hosts"
	"cofferdam/internal/wire"
)

const (
	// maxPageRequests is several times what a heavy page makes.
	maxPageRequests = 500
	// pagePatience ends a request that a server keeps open, which would hold the page's clock.
	pagePatience = 10 * time.Second
	// maxBlocked is how many blocked requests are kept by name.
	maxBlocked = 50
)

// A PageBroker makes the requests of a page that is being rendered. Each is judged
// as a fetch is, and may only read. It does not keep a page from putting what it
// has read into the URL of a request that the rules allow.
type PageBroker struct {
	call  *Call
	page  *Page
	limit int64

	requests, received atomic.Int64
	// robots makes requests to one site wait for its robots.txt, and not each fetch it.
	robots sync.Map

	mu      sync.Mutex
	blocked []Blocked
	more    int
}

// Blocked is a request of the page that got no reply. Both fields are untrusted.
type Blocked struct {
	URL string
	// Err is a *Denial, or else a failure.
	Err error
}

// PageBroker returns the broker for a fetched page. The page and all that it loads may have limit bytes together.
func (c *Call) PageBroker(page *Page, limit int64) *PageBroker {
	b := &PageBroker{call: c, page: page, limit: limit}
	b.received.Store(page.Body.Size())
	return b
}

// Header returns what a browser needs of the page's own reply. The cookies of the
// redirects before it are for the server alone.
func (b *PageBroker) Header() http.Header {
	header := http.Header{}
	for _, pair := range b.page.earlierCookies {
		header.Add("Set-Cookie", pair+"; Path=/; HttpOnly")
	}
	for _, name := range []string{"Set-Cookie", "Content-Security-Policy", "Referrer-Policy"} {
		header[name] = append(header[name], b.page.Header[name]...)
	}
	return header
}

// Blocked returns the first requests that got no reply, and the count of the rest.
func (b *PageBroker) Blocked() ([]Blocked, int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.blocked), b.more
}

// Private says that a private or secret-bearing host has replied, to the page or to one of its requests.
func (b *PageBroker) Private() bool { return b.call.readPrivate.Load() }

// Serve serves one connection from the guest, for wire.Call.Network.
func (b *PageBroker) Serve(conn net.Conn) {
	defer b.call.watch(conn)()
	guest := bufio.NewReader(conn)
	opening, err := wire.ReadNetRequest(guest)
	if err != nil {
		return
	}
	if opening.Kind != wire.NetPage {
		// Only something that has got out of the browser asks in the ways that code does.
		t := hosts.Target{Host: opening.Host, Port: opening.Port}
		b.call.record.refuse(t, deny(t, ruleRender, "a page may make HTTP requests only", "no flag allows that"))
		_ = wire.NetReply{}.Send(conn) // a guest that has gone needs no answer
		return
	}
	asked, err := wire.ReadPageRequest(guest)
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(b.call.ctx, pagePatience)
	defer cancel()
	resp, err := b.send(ctx, asked)
	if err == nil {
		err = b.pass(resp, conn)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("it did not finish within %v", pagePatience)
	}
	if err != nil && b.call.ctx.Err() == nil {
		b.block(asked.URL, err)
	}
}

func (b *PageBroker) send(ctx context.Context, asked wire.PageRequest) (*http.Response, error) {
	c := b.call
	u, t, err := parseURL(asked.URL)
	if err != nil {
		return nil, c.refuseURL(err)
	}
	x := c.newGet(u, t)
	for name, values := range asked.Header {
		if name = http.CanonicalHeaderKey(name); !slices.Contains([]string{"User-Agent", "Accept-Encoding", "Host", "Content-Length"}, name) {
			x.header[name] = values
		}
	}
	// A secret goes only where it went with the page itself.
	x.method, x.anonymous = asked.Method, b.page.anonymous || origin(u) != b.page.origin
	if denial := b.judge(x); denial != nil {
		c.record.request(x, denial)
		return nil, denial
	}
	site, _ := b.robots.LoadOrStore(origin(u), new(sync.Mutex))
	turn, _ := site.(*sync.Mutex)
	turn.Lock()
	err = c.clear(ctx, x)
	turn.Unlock()
	if err != nil {
		return nil, err
	}
	return c.send(ctx, x)
}

// judge applies what holds for a page beyond the call's rules.
func (b *PageBroker) judge(x *request) *Denial {
	switch {
	case b.requests.Add(1) > maxPageRequests:
		return deny(x.target, ruleRender, fmt.Sprintf("a page may make %d requests", maxPageRequests), "")
	case x.target.Class() == hosts.Forbidden:
		return denyForbidden(x.target, "it is")
	case x.method == http.MethodConnect:
		return deny(x.target, ruleRender, "a page may open no WebSocket", "no flag allows that")
	case x.method != http.MethodGet && x.method != http.MethodHead:
		return deny(x.target, ruleRender, fmt.Sprintf("fetch_url only reads, so a page may not %.10s", x.method), "no flag allows that")
	case b.received.Load() >= b.limit:
		return b.denySize(x.target.String())
	}
	for name := range x.header {
		// These would make a GET something else.
		if slices.Contains(overrides, http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))) {
			delete(x.header, name)
		}
	}
	return nil
}

func (b *PageBroker) denySize(target string) *Denial {
	return &Denial{Target: target, Rule: ruleRender, Reason: "a page and what it loads may have " + units.Size(b.limit).String() + " together", Cure: "raise limits.download"}
}

// pass writes a reply in chunks, so that the guest can tell one that was cut off.
func (b *PageBroker) pass(resp *http.Response, guest io.Writer) error {
	defer resp.Body.Close()
	body := &pageBody{broker: b, resp: resp}
	out := bufio.NewWriterSize(guest, 32<<10)
	err := (&http.Response{
		StatusCode: resp.StatusCode, ProtoMajor: 1, ProtoMinor: 1, Header: resp.Header, Request: resp.Request,
		Body: io.NopCloser(body), ContentLength: -1, TransferEncoding: []string{"chunked"},
	}).Write(out)
	if err == nil {
		_ = out.Flush() // a page may lose interest in a request
	}
	return body.err
}

// A pageBody charges a reply to the page's limit, and keeps the error that ended it.
type pageBody struct {
	broker *PageBroker
	resp   *http.Response
	err    error
}

func (p *pageBody) Read(buffer []byte) (int, error) {
	n, err := p.resp.Body.Read(buffer)
	if p.broker.received.Add(int64(n)) > p.broker.limit {
		n, err = 0, p.broker.denySize(p.resp.Request.URL.Host)
	}
	if !errors.Is(err, io.EOF) {
		p.err = err
	}
	return n, err
}

func (b *PageBroker) block(address string, err error) {
	address = b.call.record.text(address)
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case slices.ContainsFunc(b.blocked, func(known Blocked) bool { return known.URL == address }):
	case len(b.blocked) < maxBlocked:
		b.blocked = append(b.blocked, Blocked{address, err})
	default:
		b.more++
	}
}

func origin(u *url.URL) string { return u.Scheme + "://" + u.Host }
