package auth

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// A Site is the names that an HTTP server goes by, and the web pages that may
// call it. The zero value answers only to loopback names and to its own
// address, and to no page.
type Site struct {
	public  *url.URL
	names   []string
	origins []string
}

// NewSite takes the URL under which clients reach the server, if that is not
// its own address, the origins of the pages that may call it, and any other
// host names that it has.
func NewSite(publicURL string, origins []string, names ...string) (Site, error) {
	var s Site
	if publicURL != "" {
		u, ok := parseOrigin(strings.TrimSuffix(strings.TrimSuffix(publicURL, "/"), "/mcp"))
		if !ok || u.Scheme != "https" && (u.Scheme != "http" || !loopbackHost(u.Hostname())) {
			return Site{}, fmt.Errorf("--public-url %q is not an https URL without a path; write it like https://mcp.example.com", publicURL)
		}
		s.public, s.names = u, []string{strings.TrimSuffix(u.Hostname(), ".")}
	}
	for _, name := range names {
		u, ok := parseOrigin("http://" + name)
		if !ok {
			return Site{}, fmt.Errorf("--server-name %q is not one host name; write it like cofferdam.tools.svc", name)
		}
		s.names = append(s.names, strings.TrimSuffix(u.Hostname(), "."))
	}
	for _, origin := range origins {
		u, ok := parseOrigin(strings.TrimSuffix(origin, "/"))
		if !ok {
			return Site{}, fmt.Errorf("--allow-origin %q is not one origin; write it like https://app.example.com or http://localhost:6274", origin)
		}
		s.origins = append(s.origins, u.String())
	}
	return s, nil
}

// parseOrigin reads scheme://host[:port], and spells it as a browser would.
func parseOrigin(text string) (*url.URL, bool) {
	text = strings.ToLower(text)
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || strings.ContainsAny(text, `*"`) || text != u.Scheme+"://"+u.Host {
		return nil, false
	}
	if u.Scheme == "http" && u.Port() == "80" || u.Scheme == "https" && u.Port() == "443" {
		u.Host = strings.TrimSuffix(u.Host, ":"+u.Port())
	}
	return u, true
}

// AllowsOrigin reports whether r names no Origin, or an allowed one. Not even
// the server's own origin passes unasked: its one page calls only its own path.
func (s Site) AllowsOrigin(r *http.Request) bool {
	sent := r.Header.Values("Origin")
	return len(sent) == 0 || len(sent) == 1 && slices.Contains(s.origins, strings.ToLower(sent[0]))
}

// IsOwnOrigin reports whether r names no Origin, or the one at which it has reached
// the server. A proxy may have changed the scheme, so that is not compared.
func (s Site) IsOwnOrigin(r *http.Request) bool {
	sent := r.Header.Values("Origin")
	if len(sent) != 1 {
		return len(sent) == 0
	}
	u, ok := parseOrigin(sent[0])
	if ok && s.public != nil && u.Host == s.public.Host {
		return u.Scheme == s.public.Scheme
	}
	return ok && strings.EqualFold(u.Host, r.Host) && (r.TLS == nil || u.Scheme == "https")
}

// AllowsHost reports whether r's Host is one that a page cannot have reached by
// rebinding its own name: loopback, a name of the site, or the very address that
// the connection came in on. Ports are not compared, since tunnels change them.
func (s Site) AllowsHost(r *http.Request) bool {
	u, ok := parseOrigin("http://" + r.Host)
	if !ok {
		return false
	}
	name := u.Hostname()
	if loopbackHost(name) || slices.Contains(s.names, strings.TrimSuffix(name, ".")) {
		return true
	}
	addr, err := netip.ParseAddr(name)
	local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	return err == nil && ok && addr == local.AddrPort().Addr().Unmap()
}

// Base is the scheme and host under which r's client sees the server. It
// believes no forwarding header, and r must have passed AllowsHost.
func (s Site) Base(r *http.Request) string {
	switch {
	case s.public != nil:
		return s.public.String()
	case r.TLS != nil:
		return "https://" + r.Host
	}
	return "http://" + r.Host
}

func loopbackHost(name string) bool {
	addr, err := netip.ParseAddr(name)
	return strings.EqualFold(name, "localhost") || err == nil && addr.IsLoopback() && addr.Zone() == ""
}
