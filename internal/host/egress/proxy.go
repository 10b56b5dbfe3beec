package egress

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/proxy"

	"cofferdam/internal/host/egress/hosts"
	"cofferdam/internal/host/egress/secrets"
)

var errTunnelRefused = errors.New("the proxy refused the tunnel")

// proxies are the upstream proxies for each scheme, and the exceptions.
type proxies struct {
	byScheme map[string]*url.URL
	except   []string
}

func newProxies(config Config) (proxies, error) {
	variable := func(name string) string {
		return cmp.Or(secrets.Getenv(config.Environ, name), secrets.Getenv(config.Environ, strings.ToUpper(name)))
	}
	p := proxies{byScheme: map[string]*url.URL{}}
	except := strings.Join(config.NoProxy, ",")
	if config.ProxyURL == "" {
		except += "," + variable("no_proxy")
	}
	p.except = strings.FieldsFunc(strings.ToLower(except), func(r rune) bool { return r == ',' || r == ' ' })
	for _, scheme := range []string{"http", "https"} {
		text := cmp.Or(config.ProxyURL, variable(scheme+"_proxy"), variable("all_proxy"))
		if text == "" {
			continue
		}
		if !strings.Contains(text, "://") {
			text = "http://" + text
		}
		u, err := url.Parse(text)
		if err != nil || u.Hostname() == "" || !slices.Contains([]string{"http", "https", "socks5", "socks5h"}, u.Scheme) {
			// The text is not echoed: it may hold a password.
			return p, fmt.Errorf("the proxy in --proxy-url or %s_PROXY is not an http, https or socks5 URL; write it like http://proxy.example.com:3128", strings.ToUpper(scheme))
		}
		p.byScheme[scheme] = u
	}
	if config.ProxyResolves && len(p.byScheme) == 0 {
		return p, errors.New("proxy_resolves is set but there is no proxy; add --proxy-url, or remove the setting")
	}
	return p, nil
}

// choose returns the proxy for a request, or nil to go direct.
func (p proxies) choose(scheme string, t hosts.Target) *url.URL {
	u := p.byScheme[scheme]
	if u == nil || slices.ContainsFunc(p.except, func(entry string) bool { return excepts(entry, t) }) {
		return nil
	}
	// Another machine's loopback is not the one that was granted.
	if t.Loopback() && !(hosts.Target{Host: u.Hostname()}).Loopback() {
		return nil
	}
	return u
}

// excepts says whether an entry of NO_PROXY covers the target.
func excepts(entry string, t hosts.Target) bool {
	if within, err := hosts.ParseRange(entry); err == nil {
		return t.Host != hosts.Localhost && slices.ContainsFunc(t.Fixed(), within.Contains)
	}
	listed, err := hosts.ParseTarget(strings.TrimLeft(entry, "*."), t.Port)
	return entry == "*" || (err == nil && listed.Port == t.Port && strings.HasSuffix("."+t.Host, "."+listed.Host))
}

// dialProxy connects to an HTTP proxy. The operator chose it, so it may be anywhere.
func (e *Egress) dialProxy(ctx context.Context, u *url.URL) (net.Conn, error) {
	conn, err := e.config.Dialer.DialContext(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), fmt.Sprint(hosts.DefaultPort(u.Scheme)))))
	if err != nil {
		return nil, fmt.Errorf("the upstream proxy cannot be reached: %w", err)
	}
	if u.Scheme == "https" {
		return e.startTLS(ctx, conn, u.Hostname())
	}
	return conn, nil
}

// tunnel asks the proxy for a connection to an address.
func (e *Egress) tunnel(ctx context.Context, u *url.URL, address string) (net.Conn, error) {
	if strings.HasPrefix(u.Scheme, "socks") {
		socks, err := proxy.FromURL(u, boundDialer(func(network, address string) (net.Conn, error) {
			return e.config.Dialer.DialContext(ctx, network, address)
		}))
		if err != nil {
			return nil, err
		}
		return socks.(proxy.ContextDialer).DialContext(ctx, "tcp", address)
	}
	conn, err := e.dialProxy(ctx, u)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err = connect(conn, u, address)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

type boundDialer func(network, address string) (net.Conn, error)

func (d boundDialer) Dial(network, address string) (net.Conn, error) { return d(network, address) }

func connect(conn net.Conn, u *url.URL, address string) error {
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	authorizeProxy(req.Header, u)
	if err := req.Write(conn); err != nil {
		return fmt.Errorf("writing to the upstream proxy: %w", err)
	}
	// The client speaks first in the tunnel, so the buffer can swallow nothing.
	resp, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, maxHeaderBytes)), req)
	switch {
	case err != nil:
		return fmt.Errorf("reading from the upstream proxy: %w", err)
	case resp.StatusCode == http.StatusProxyAuthRequired:
		return errors.New("the upstream proxy wants credentials; give them in its URL, as in http://user:password@proxy.example.com:3128")
	case resp.StatusCode/100 != 2:
		return fmt.Errorf("%w to %s with status %d; if it takes only names, set proxy_resolves = true in the config", errTunnelRefused, address, resp.StatusCode)
	}
	return nil
}

// forProxy returns a plain request in the form that a proxy forwards, aimed at
// the checked address. Some proxies then overwrite its Host, so a tunnel is tried first.
func forProxy(req *http.Request, u *url.URL, address string) *http.Request {
	req = req.Clone(req.Context())
	req.URL.Opaque = "//" + strings.TrimSuffix(address, ":80") + req.URL.EscapedPath()
	authorizeProxy(req.Header, u)
	return req
}

func authorizeProxy(header http.Header, u *url.URL) {
	if u.User != nil {
		password, _ := u.User.Password()
		header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)))
	}
}
