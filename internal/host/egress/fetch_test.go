package egress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"cofferdam/fixtures/standin"
)

func TestURLsAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]string{
		" example.com ":                      "https://example.com/",
		"//example.com/a":                    "https://example.com/a",
		"example.com/a?next=http://b.test/":  "https://example.com/a?next=http://b.test/",
		"example.com:80/a":                   "http://example.com/a",
		"example.com:8443":                   "https://example.com:8443/",
		"localhost:3000/a":                   "http://localhost:3000/a",
		"HTTP://Bücher.Example.:80/ä b?ö #c": "http://xn--bcher-kva.example/%C3%A4%20b?%C3%B6%20",
		"http://[::1]:8080":                  "http://[::1]:8080/",
	} {
		if u, _, err := parseTyped(typed); err != nil || u.String() != want {
			t.Errorf("%q: got %v, %v; want %s", typed, u, err, want)
		}
	}
}

func TestURLsThatAreRefusedForTheirForm(t *testing.T) {
	w := newWorld(t)
	for _, url := range []string{
		"file:///etc/passwd", "ftp://api.test/", "gopher://api.test/", "javascript:alert(1)", "data:text/plain,a",
		"http://user:password@api.test/", "https://api.test@other.test/",
		"http://2130706433/", "http://0x7f.1/", "http://0177.0.0.1/", "127.1:80", "http://１２７.0.0.1/", "http://[fe80::1%25lo]/",
	} {
		c := w.open(allow("*", "127.0.0.1:80"))
		if err := c.fetch(url).err; err == nil || strings.Contains(err.Error(), "password") {
			t.Errorf("%s: %v", url, err)
		}
		c.wantDenied(ruleURL)
	}
	for _, url := range []string{"", "not a url", "http://", "/path", "http://a b/", "http://a:99999/", `http://api.test\@other.test/`, "http://a/" + strings.Repeat("a", maxURL)} {
		if err := w.open(allow("*")).fetch(url).err; !errors.Is(err, ErrBadURL) {
			t.Errorf("%.40q: %v", url, err)
		}
	}
	if len(w.Lookups())+len(w.Dials()) > 0 {
		t.Errorf("looked up %v and dialled %v", w.Lookups(), w.Dials())
	}
}

func TestEachRedirectIsJudged(t *testing.T) {
	w := newWorld(t)
	w.site("api.test", apiAddr, standin.API())
	other := w.site("other.test", otherAddr, standin.API())
	metadata := w.at("169.254.169.254:80", standin.API())
	for to, rule := range map[string]string{
		"https://other.test/hello":     ruleDefault,
		"//other.test/hello":           ruleDefault,
		"http://169.254.169.254/hello": ruleForbidden,
		"http://0xa9fea9fe/hello":      ruleURL,
		"file:///etc/passwd":           ruleURL,
	} {
		c := w.open(allow("api.test"))
		if err := c.fetch("api.test/redirect?to=" + to).err; err == nil || !strings.Contains(err.Error(), "redirect") {
			t.Errorf("%s: %v", to, err)
		}
		c.wantDenied(rule)
	}
	if other.Connections()+metadata.Connections() > 0 {
		t.Error("a denied redirect was followed")
	}
	page, err := w.open(allow("api.test", "other.test")).Fetch(t.Context(), "api.test/redirect?to=//other.test/hello", 100)
	if err != nil || page.URL != "https://other.test/hello" || len(page.Visited) != 2 || page.Private {
		t.Errorf("once allowed: %+v, %v", page, err)
	}
}

func TestTenRedirectsAndNoMore(t *testing.T) {
	w := newWorld(t)
	w.site("api.test", apiAddr, http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if left, _ := strconv.Atoi(r.URL.Path[1:]); left > 0 {
			http.Redirect(rw, r, strconv.Itoa(left-1), http.StatusTemporaryRedirect)
		}
	}))
	c := w.open(allow("api.test"))
	if ten, eleven := c.fetch("api.test/10"), c.fetch("api.test/11"); ten.status != http.StatusOK || eleven.err == nil {
		t.Errorf("ten: %+v; eleven: %+v", ten, eleven)
	}
}

func TestDownloadsStopAtTheCapOrTheDeadline(t *testing.T) {
	const limit = 3 * maxInMemory
	w := newWorld(t)
	t.Setenv("TMPDIR", t.TempDir())
	w.site("api.test", apiAddr, standin.API())
	w.site("stream.test", otherAddr, http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		n, _ := strconv.Atoi(r.URL.Path[1:])
		io.WriteString(rw, strings.Repeat("x", n))
		http.NewResponseController(rw).Flush()
		if r.URL.RawQuery == "stall" {
			<-r.Context().Done()
		}
	}))
	c := w.open(allow("*"))
	for _, base := range []string{"api.test/bytes/", "stream.test/"} {
		for _, size := range []int64{0, maxInMemory, maxInMemory + 1, limit} {
			page, err := c.Fetch(t.Context(), fmt.Sprint(base, size), limit)
			if err != nil || string(must(io.ReadAll(io.NewSectionReader(page.Body, 0, limit)))) != strings.Repeat("x", int(size)) {
				t.Errorf("%s%d: %v", base, size, err)
			}
		}
		if _, err := c.Fetch(t.Context(), fmt.Sprint(base, limit+1), limit); !errors.As(err, new(*TooLargeError)) {
			t.Errorf("%s past the cap: %v", base, err)
		}
	}
	if left := must(os.ReadDir(os.TempDir())); len(left) > 0 {
		t.Errorf("downloads have names on disk: %v", left)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := c.Fetch(ctx, "stream.test/1?stall", limit); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a stalled body: %v", err)
	}
}

func TestRobots(t *testing.T) {
	const forbidding = "User-agent: *\nDisallow: /hello\n\nUser-agent: friend\nAllow: /\n"
	text := func(rw http.ResponseWriter, _ *http.Request) { io.WriteString(rw, forbidding) }
	status := func(code int) http.HandlerFunc {
		return func(rw http.ResponseWriter, _ *http.Request) { http.Error(rw, forbidding, code) }
	}
	for name, tc := range map[string]struct {
		robots  http.Handler
		change  func(*Config)
		allowed bool
	}{
		"forbidden":             {robots: http.HandlerFunc(text)},
		"ignored":               {http.HandlerFunc(text), func(c *Config) { c.IgnoreRobots = true }, true},
		"another agent":         {http.HandlerFunc(text), func(c *Config) { c.UserAgent = "Friend/1" }, true},
		"missing":               {robots: status(404), allowed: true},
		"behind a login":        {robots: status(403), allowed: true},
		"server error":          {robots: status(503)},
		"moved":                 {robots: http.RedirectHandler("/rules", http.StatusFound)},
		"moved for ever":        {robots: http.RedirectHandler("/robots.txt", http.StatusFound), allowed: true},
		"moved out of reach":    {robots: http.RedirectHandler("https://other.test/rules", http.StatusFound), allowed: true},
		"moved to the metadata": {robots: http.RedirectHandler("http://169.254.169.254/rules", http.StatusFound), allowed: true},
	} {
		w := newWorld(t)
		if w.config.IgnoreRobots = false; tc.change != nil {
			tc.change(&w.config)
		}
		mux := http.NewServeMux()
		mux.Handle("/", standin.API())
		mux.Handle("/robots.txt", tc.robots)
		mux.HandleFunc("/rules", text)
		site := w.site("api.test", apiAddr, mux)
		c := w.open(allow("api.test"))
		// The page is judged even when a redirect leads to it.
		if r := c.fetch("api.test/redirect?to=/hello"); r.greets() != tc.allowed {
			t.Errorf("%s: %+v", name, r)
		}
		if !tc.allowed {
			c.wantDenied(ruleRobots, "--ignore-robots-txt")
		}
		if last := site.Requests()[len(site.Requests())-1]; (last.URI == "/hello") != tc.allowed || w.Dials()[len(w.Dials())-1] != apiAddr+":443" {
			t.Errorf("%s: the last request was for %s, after dialling %v", name, last.URI, w.Dials())
		}
	}
}

func TestRobotsAreRememberedForAWhile(t *testing.T) {
	w, now := newWorld(t), time.Now()
	w.config.IgnoreRobots, w.config.Now = false, func() time.Time { return now }
	site := w.site("api.test", apiAddr, standin.API())
	e := must(New(w.config))
	for i, want := range []int{2, 3, 5} {
		now = now.Add(time.Duration(i) * robotsLifetime / 2)
		w.openWith(e, must(e.Compile(allow("api.test")))).fetch("api.test/hello")
		if got := len(site.Requests()); got != want {
			t.Errorf("after fetch %d: %d requests, want %d", i+1, got, want)
		}
	}
}
