package egress

import (
	"net/http"
	"net/http/cookiejar"
	"strings"

	"golang.org/x/net/publicsuffix"
)

// maxCookie is the most of a name and value that RFC 6265 has browsers keep.
const maxCookie = 4096

// A jar holds the cookies of one fetch, by the rules of RFC 6265. The zero jar is empty.
type jar struct{ kept *cookiejar.Jar }

// keep stores the cookies that a reply sets. Those of a private host go back to
// that host alone, or a sibling name on the public web could be sent them.
func (j *jar) keep(x *request, resp *http.Response) {
	for _, cookie := range resp.Cookies() {
		if len(cookie.Name)+len(cookie.Value) > maxCookie {
			continue
		}
		if x.private {
			cookie.Domain = ""
		}
		if j.kept == nil {
			j.kept, _ = cookiejar.New(&cookiejar.Options{PublicSuffixList: publicsuffix.List}) // it cannot fail
		}
		j.kept.SetCookies(x.url, []*http.Cookie{cookie})
	}
}

// add gives a request the cookies that are due to it, and returns them.
func (j *jar) add(x *request) (pairs []string) {
	if j.kept == nil {
		return nil
	}
	for _, cookie := range j.kept.Cookies(x.url) {
		pairs = append(pairs, cookie.String())
	}
	if pairs != nil {
		x.header.Set("Cookie", strings.Join(pairs, "; "))
	}
	return pairs
}
