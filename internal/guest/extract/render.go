package extract

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"cofferdam/internal/guest/extract/browser"
	"cofferdam/internal/wire"
)

// A Box is what rendering needs of the agent.
type Box struct {
	Start browser.Starter
	// Dial opens a connection to the host, for one request of the page.
	Dial func() (net.Conn, error)
}

// Rendered is Document for a response that, if it is a web page, has its scripts run first.
func Rendered(ctx context.Context, job wire.Extract, remote wire.RemoteSource, box Box) wire.Document {
	body, _, err := readBody(job, remote)
	if err != nil {
		return refusal(err)
	}
	doc, html, err := decodeResponse(job, body)
	if err != nil || sniff(body).reader != asText || !isHTML(job.Page.ContentType, html) {
		doc = Document(ctx, job, remote)
		doc.Notes = append(doc.Notes, "It is not a web page, so there was nothing to render.")
		return doc
	}
	page, err := box.render(ctx, job, html)
	if errors.Is(err, errOverTime) {
		return refusal(limitError{wire.LimitTime, errors.New("the browser did not get through the page in time; " +
			"fetch it without render, or the operator can raise --timeout")})
	} else if err != nil {
		return refusal(fmt.Errorf("the page could not be rendered: %w", err))
	}

	doc.Notes = append(doc.Notes, page.Notes...)
	shown := *job.Page
	job.Page = &shown
	if at, _, _ := strings.Cut(page.URL, "#"); at != shown.URL && strings.HasPrefix(at, "http") {
		doc.Notes, shown.URL = append(doc.Notes, "The page's scripts went on to "+at), at
	}
	if shown.Raw {
		doc, err = withText(doc, []byte(page.HTML), job)
	} else {
		doc, err = convertPage(doc, []byte(page.HTML), job)
	}
	if err != nil {
		return refusal(err)
	}
	return doc
}

func (b Box) render(ctx context.Context, job wire.Extract, html []byte) (browser.Page, error) {
	// The budget is two thirds of the call's time. Reading the page out gets a little more.
	settling, cancel := withBudget(ctx, job.Budget)
	defer cancel()
	ctx, cancel = withBudget(ctx, job.Budget*4/3)
	defer cancel()

	first := browser.Reply{Status: http.StatusOK, Header: http.Header{}, Body: html}
	for name, values := range job.Page.Render.Header {
		first.Header[name] = values
	}
	first.Header.Set("Content-Type", "text/html; charset=utf-8")
	address := job.Page.URL
	if job.Page.Fragment != "" { // to many an application, that is the page's name
		address += (&url.URL{Fragment: job.Page.Fragment}).String()
	}
	fetch := func(ctx context.Context, method, url string, header http.Header) (browser.Reply, error) {
		return b.fetch(ctx, wire.PageRequest{Method: method, URL: url, Header: header}, cmp.Or(job.Page.MaxBytes, defaultMaxBody))
	}
	return browser.Render(ctx, settling, b.Start, fetch, address, first)
}

// fetch has the host make a request.
func (b Box) fetch(ctx context.Context, request wire.PageRequest, limit int64) (browser.Reply, error) {
	conn, err := b.Dial()
	if err != nil {
		return browser.Reply{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.SetDeadline(time.Unix(1, 0)) })()
	if err := request.Send(conn); err != nil {
		return browser.Reply{}, err
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: request.Method})
	if err != nil {
		return browser.Reply{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err == nil {
		body, _, err = unpack(body, resp.Header.Get("Content-Encoding"), limit)
	}
	resp.Header.Del("Content-Encoding")
	resp.Header.Del("Content-Length")
	return browser.Reply{Status: resp.StatusCode, Header: resp.Header, Body: body}, err
}
