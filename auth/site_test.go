package auth

import (
	"context"
	"net"
	"net/http"
	"testing"
)

func TestOriginsMatchWholeOrNotAtAll(t *testing.T) {
	site, err := NewSite("", []string{"HTTPS://App.example.com:443/", "http://localhost:6274"})
	must(t, err)
	for origin, allowed := range map[string]bool{
		"https://app.example.com":           true,
		"http://localhost:6274":             true,
		"http://app.example.com":            false,
		"https://app.example.com:8443":      false,
		"https://app.example.com.evil.test": false,
		"https://evil.app.example.com":      false,
		"http://localhost":                  false,
		"http://localhost:62740":            false,
		"null":                              false,
	} {
		r := &http.Request{Header: http.Header{"Origin": {origin}}}
		if site.AllowsOrigin(r) != allowed || (Site{}).AllowsOrigin(r) {
			t.Errorf("%s: want allowed=%v, and never by the zero Site", origin, allowed)
		}
	}
}

func TestHostIsCheckedOffLoopbackToo(t *testing.T) {
	site, err := NewSite("https://MCP.example.com/mcp", nil, "Cofferdam", "cofferdam.tools.svc.cluster.local")
	must(t, err)
	arrival := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.ParseIP("192.0.2.7"), Port: 8080})
	for host, allowed := range map[string]bool{
		"mcp.example.com": true, "MCP.example.com:443": true, "192.0.2.7:8080": true, "localhost:1": true, "[::1]:1": true, "127.0.0.1": true,
		"cofferdam:8765": true, "cofferdam.tools.svc.cluster.local.:8765": true, "cofferdam.evil.test": false, "cofferdam.tools": false, ".": false,
		"evil.test": false, "mcp.example.com.evil.test": false, "127.0.0.1.evil.test": false, "192.0.2.8:8080": false, "0.0.0.0:8080": false,
		"evil.test@localhost": false, "localhost:1,evil.test": false, "[::1%25x]": false, "": false,
	} {
		r := (&http.Request{Host: host}).WithContext(arrival)
		if site.AllowsHost(r) != allowed || site.Base(r) != "https://mcp.example.com" {
			t.Errorf("%q: want allowed=%v; the base is %s", host, allowed, site.Base(r))
		}
	}
}

func TestASiteRefusesLooseSettings(t *testing.T) {
	for _, origin := range []string{"*", "null", "", "app.example.com", "https://*.example.com", "https://example.com/app"} {
		if _, err := NewSite("", []string{origin}); err == nil {
			t.Errorf("the origin %q was accepted", origin)
		}
	}
	for _, name := range []string{"*", "", "*.svc", "http://cofferdam", "cofferdam/mcp"} {
		if _, err := NewSite("", nil, name); err == nil {
			t.Errorf("the name %q was accepted", name)
		}
	}
	for _, public := range []string{"http://mcp.example.com", "mcp.example.com", "https://example.com/tools/mcp", "https://a@example.com"} {
		if _, err := NewSite(public, nil); err == nil {
			t.Errorf("the public URL %q was accepted", public)
		}
	}
}

func TestOnlyTheOriginThatWasReachedIsTheSitesOwn(t *testing.T) {
	site, err := NewSite("https://mcp.example.com", []string{"http://localhost:6274"})
	must(t, err)
	for origin, own := range map[string]bool{
		"http://localhost:8080":   true,
		"https://mcp.example.com": true,
		"http://mcp.example.com":  false,
		"http://localhost:6274":   false,
		"http://localhost":        false,
		"null":                    false,
	} {
		if site.IsOwnOrigin(&http.Request{Host: "localhost:8080", Header: http.Header{"Origin": {origin}}}) != own {
			t.Errorf("%s: want %v", origin, own)
		}
	}
}
