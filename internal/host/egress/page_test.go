package egress

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"cofferdam/fixtures/standin"
	"cofferdam/internal/wire"
)

// A browser plays the guest of a page that is being rendered.
type browser struct {
	*call
	broker *PageBroker
}

func (c *call) load(url string, limit int64) browser {
	return browser{c, c.PageBroker(must(c.Fetch(c.t.Context(), url, limit)), limit)}
}

func (b browser) request(method, url string, header http.Header) reply {
	guest, host := net.Pipe()
	served := make(chan struct{})
	go func() {
		defer close(served)
		defer host.Close()
		b.broker.Serve(host)
	}()
	defer func() { guest.Close(); <-served }()
	wire.PageRequest{Method: method, URL: url, Header: header}.Send(guest)
	resp, err := http.ReadResponse(bufio.NewReader(guest), nil)
	if err != nil {
		return reply{err: err}
	}
	body, err := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, resp.Header, string(body), err}
}

func TestAPageIsHeldToTheRulesOfItsFetch(t *testing.T) {
	w := newWorld(t)
	w.site("api.test", apiAddr, standin.API())
	w.site("other.test", otherAddr, standin.API())
	w.site("wiki.corp", "10.0.0.7", standin.API())
	for _, tc := range []struct{ method, url, rule, cure string }{
		{"GET", "https://other.test/hello", ruleDefault, "other.test"},
		{"GET", "https://wiki.corp/hello", ruleDefault, "wiki.corp=10.0.0.0/8"},
		{"GET", "http://169.254.169.254/", ruleForbidden, ""},
		{"GET", "file:///etc/passwd", ruleURL, ""},
		{"POST", "https://api.test/", ruleRender, ""},
		{"CONNECT", "https://api.test/", ruleRender, ""},
	} {
		b := w.open(allow("api.test")).load("https://api.test/", 1<<20)
		dials := len(w.Dials())
		if got := b.request(tc.method, tc.url, nil); got.err == nil || len(w.Dials()) > dials {
			t.Errorf("%+v: got %+v", tc, got)
		}
		if blocked, _ := b.broker.Blocked(); len(blocked) != 1 || blocked[0].URL != tc.url {
			t.Errorf("%+v: named %v", tc, blocked)
		}
		b.wantDenied(tc.rule)
		if tc.cure == "" {
			continue
		}
		b = w.open(allow("api.test", tc.cure)).load("https://api.test/", 1<<20)
		if got := b.request(tc.method, tc.url, nil); !got.greets() || b.broker.Private() != strings.Contains(tc.cure, "=") || len(b.end().Destinations) != 2 {
			t.Errorf("%+v once allowed: got %+v", tc, got)
		}
	}
}

func TestAPageAndWhatItLoadsShareTheDownloadLimit(t *testing.T) {
	w := newWorld(t)
	w.site("api.test", apiAddr, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, strings.Repeat("x", 400)) }))
	b := w.open(allow("api.test")).load("https://api.test/", 1000)
	if got := b.request("GET", "https://api.test/a", nil); len(got.body) != 400 || got.err != nil {
		t.Errorf("got %+v", got)
	}
	if got := b.request("GET", "https://api.test/b", nil); got.err == nil {
		t.Errorf("got %+v", got)
	}
	if blocked, _ := b.broker.Blocked(); len(blocked) != 1 || !strings.Contains(blocked[0].Err.Error(), "limits.download") {
		t.Errorf("named %v", blocked)
	}
}

func TestASecretGoesOnlyWithTheRequestsOfItsOwnHostsPages(t *testing.T) {
	w := newWorld(t).withKey()
	api := w.site("api.test", apiAddr, standin.API())
	w.site("other.test", otherAddr, standin.API())
	policy := keyed("other.test")
	policy.Hosts = []HostRule{{Pattern: "api.test", Headers: map[string]string{"Authorization": "${KEY}"}}}
	for page, want := range map[string]string{"api.test/hello": key, "other.test/hello": "", "other.test/redirect?to=//api.test/hello": ""} {
		got := w.open(policy).load(page, 1<<20).request("GET", "https://api.test/hello", http.Header{"x-http-method-override": {"DELETE"}})
		if sent := api.Requests()[len(api.Requests())-1].Header; !got.greets() || sent.Get("Authorization") != want || api.Saw("DELETE") {
			t.Errorf("from %s the API got %v (%v)", page, sent, got.err)
		}
	}
}
