package egress

import (
	"fmt"
	"net/http"
	"net/url"
	"testing"
)

// cookieSite sets the cookie in ?set and redirects to ?to, or else echoes the cookies that it got.
func cookieSite(w http.ResponseWriter, r *http.Request) {
	if to := r.FormValue("to"); to != "" {
		w.Header().Set("Set-Cookie", r.FormValue("set"))
		http.Redirect(w, r, to, http.StatusFound)
		return
	}
	fmt.Fprint(w, r.Header.Get("Cookie"))
}

func TestCookiesFollowTheUsualRules(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"a.example.co.uk", "b.example.co.uk", "other.co.uk"} {
		w.Name(name, apiAddr)
	}
	w.at(apiAddr+":443", http.HandlerFunc(cookieSite))
	w.at(apiAddr+":80", http.HandlerFunc(cookieSite))
	w.site("wiki.example.co.uk", "10.1.2.3", http.HandlerFunc(cookieSite))
	for _, tc := range []struct{ from, set, to, want string }{
		{"a", "k=1", "/", "k=1"},
		{"a", "k=1", "https://b.example.co.uk/", ""},
		{"a", "k=1; Domain=example.co.uk", "https://b.example.co.uk/", "k=1"},
		{"a", "k=1; Domain=co.uk", "https://other.co.uk/", ""},
		{"a", "k=1; Path=/x", "/y", ""},
		{"a", "k=1; Path=/x", "/x/y", "k=1"},
		{"a", "k=1", "http://a.example.co.uk/", "k=1"},
		{"a", "k=1; Secure", "http://a.example.co.uk/", ""},
		{"a", "k=1; Max-Age=0", "/", ""},
		{"wiki", "k=1; Domain=example.co.uk", "/", "k=1"},
		{"wiki", "k=1; Domain=example.co.uk", "https://b.example.co.uk/", ""},
	} {
		c := w.open(allow("*", "wiki.example.co.uk=10.0.0.0/8"))
		got := c.fetch("https://" + tc.from + ".example.co.uk/?" + url.Values{"set": {tc.set}, "to": {tc.to}}.Encode())
		if got.err != nil || got.body != tc.want {
			t.Errorf("%+v: got %q, %v", tc, got.body, got.err)
		}
	}
}

func TestCookiesLastForOneFetch(t *testing.T) {
	w := newWorld(t)
	visits := 0
	w.site("api.test", apiAddr, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if visits++; r.Header.Get("Cookie") == "" {
			w.Header().Set("Set-Cookie", "seen=1; Max-Age=3600")
			http.Redirect(w, r, "/", http.StatusFound)
		}
	}))
	c := w.open(allow("api.test"))
	for _, want := range []int{2, 4} {
		if got := c.fetch("https://api.test/"); got.status != http.StatusOK || visits != want {
			t.Errorf("got %+v after %d visits, want %d", got, visits, want)
		}
	}
}
