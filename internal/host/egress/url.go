package egress

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"cofferdam/internal/host/egress/hosts"
)

// maxURL is longer than servers accept.
const maxURL = 16 << 10

// parseTyped reads a URL as a person would type it, perhaps without a scheme.
func parseTyped(text string) (*url.URL, hosts.Target, error) {
	text = strings.TrimSpace(text)
	bare := strings.TrimPrefix(text, "//")
	authority := bare[:strings.IndexAny(bare+"/", "/?#")]
	// What has a scheme fails here, since no port follows its colon.
	t, err := hosts.ParseTarget(authority, hosts.HTTPS)
	switch {
	case strings.HasSuffix(authority, ":") || (err != nil && !errors.Is(err, hosts.ErrOddSpelling)):
	case t.Port == hosts.HTTP || (t.Port != hosts.HTTPS && t.Class() != hosts.Public):
		text = "http://" + bare
	default:
		text = "https://" + bare
	}
	return parseURL(text)
}

func parseURL(text string) (*url.URL, hosts.Target, error) {
	if len(text) > maxURL {
		return nil, hosts.Target{}, fmt.Errorf("%w: it is longer than %d bytes", ErrBadURL, maxURL)
	}
	u, err := url.Parse(text)
	if err != nil {
		return nil, hosts.Target{}, fmt.Errorf("%w: %w", ErrBadURL, errors.Unwrap(err))
	}
	t, err := settleURL(u)
	return u, t, err
}

// settleURL checks u, and rewrites it in the form that goes on the wire. The
// error is a *Denial or wraps ErrBadURL.
func settleURL(u *url.URL) (hosts.Target, error) {
	refuse := func(reason, cure string) (hosts.Target, error) {
		return hosts.Target{}, &Denial{Target: fmt.Sprintf("%.100s://%.100s", u.Scheme, u.Host), Rule: ruleURL, Reason: reason, Cure: cure}
	}
	t, err := hosts.TargetOf(u)
	switch {
	case u.Scheme == "":
		return t, fmt.Errorf("%w: write it like https://example.com/page", ErrBadURL)
	case u.Scheme != "http" && u.Scheme != "https":
		return refuse("only http and https URLs are fetched", "")
	case u.User != nil:
		return refuse("a URL may not hold user information", "remove what comes before the @")
	case errors.Is(err, hosts.ErrOddSpelling):
		return refuse(err.Error(), "write the address in its usual form")
	case err != nil:
		return t, fmt.Errorf("%w: %w", ErrBadURL, err)
	}
	u.Host, u.Fragment, u.RawFragment = t.Authority(u.Scheme), "", ""
	if u.Path == "" {
		u.Path = "/"
	}
	u.RawQuery = escapeQuery(u.RawQuery)
	return t, nil
}

// escapeQuery escapes what cannot stand in a request line, as a browser would.
func escapeQuery(query string) string {
	var out strings.Builder
	for _, c := range []byte(query) {
		if c <= ' ' || c > '~' {
			fmt.Fprintf(&out, "%%%02X", c)
		} else {
			out.WriteByte(c)
		}
	}
	return out.String()
}

func fragmentOf(text, otherwise string) string {
	_, fragment, found := strings.Cut(strings.TrimSpace(text), "#")
	if !found {
		return otherwise
	}
	if decoded, err := url.PathUnescape(fragment); err == nil {
		return decoded
	}
	return fragment
}
