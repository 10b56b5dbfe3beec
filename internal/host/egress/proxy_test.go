package egress

import (
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"cofferdam/fixtures/standin"
	"cofferdam/internal/host/egress/hosts"
)

func proxyLines(proxy *standin.Server) (lines []string) {
	for _, r := range proxy.Requests() {
		lines = append(lines, r.Method+" "+r.URI)
	}
	return lines
}

func TestAProxyIsAskedForTheCheckedAddress(t *testing.T) {
	for _, get := range both() {
		for _, scheme := range []string{"http://me:pw@proxy.test:3128", "https://me:pw@proxy.test:443"} {
			w := newWorld(t)
			w.config.ProxyURL = scheme
			proxy := w.at(scheme[strings.IndexByte(scheme, '@')+1:], standin.Proxy(w.Network))
			api := w.site("api.test", apiAddr, standin.API())
			plain := w.at(apiAddr+":80", standin.API())
			w.site("wiki.test", "10.0.0.1", standin.API())
			c := w.open(allow("*.test"))
			if !get(c, "https://api.test/hello").greets() || !get(c, "http://api.test/hello").greets() {
				t.Fatalf("%+v", c.end())
			}
			get(c, "https://wiki.test/hello")
			c.wantDenied(rulePrivate)
			if got := proxyLines(proxy); !slices.Equal(got, []string{"CONNECT " + apiAddr + ":443", "CONNECT " + apiAddr + ":80"}) {
				t.Errorf("the proxy was asked for %q", got)
			}
			if !proxy.Saw("Basic bWU6cHc=") || api.Saw("Basic") || plain.Saw("Basic") || plain.Requests()[0].Host != "api.test" {
				t.Errorf("the proxy got %+v and the site %+v", proxy.Requests(), plain.Requests())
			}
		}
	}
}

func TestAProxyThatWillNotTunnelForwardsPlainRequests(t *testing.T) {
	w := newWorld(t)
	w.config.Environ = []string{"ALL_PROXY=proxy.test:3128"}
	proxy := w.at("proxy.test:3128", http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect {
			rw.WriteHeader(http.StatusForbidden)
			return
		}
		standin.Proxy(w.Network).ServeHTTP(rw, r)
	}))
	w.Name("api.test", apiAddr)
	w.at(apiAddr+":80", standin.API())
	c := w.open(allow("api.test"))
	if r := c.do("PUT", "http://api.test/upload?a=b", strings.NewReader("12345")); r.body != "5\n" || !slices.Contains(proxyLines(proxy), "PUT http://"+apiAddr+"/upload?a=b") {
		t.Errorf("got %+v; the proxy was asked for %q", r, proxyLines(proxy))
	}
	if err := c.fetch("https://api.test/").err; err == nil || !strings.Contains(err.Error(), "status 403") {
		t.Errorf("HTTPS has no such fallback, but got %v", err)
	}
}

func TestNamesAreLeftToTheProxyOnlyByChoice(t *testing.T) {
	for _, get := range both() {
		w := newWorld(t)
		w.config.Environ = []string{"https_proxy=http://proxy.test:3128"}
		proxy := w.at("proxy.test:3128", standin.Proxy(w.Network))
		w.at("api.test:443", standin.API())
		r := get(w.open(allow("api.test")), "https://api.test/hello")
		if r.err != nil {
			r.body = r.err.Error()
		}
		if !strings.Contains(r.body, "proxy_resolves = true") || proxy.Connections() > 0 {
			t.Errorf("by default: %+v", r)
		}
		w.config.ProxyResolves = true
		c := w.open(Policy{Allow: []string{"*"}, Code: ModePublic})
		get(c, "https://169.254.169.254/")
		get(c, "https://10.0.0.1/")
		if !get(c, "https://api.test/hello").greets() || !slices.Equal(proxyLines(proxy), []string{"CONNECT api.test:443"}) {
			t.Errorf("the proxy was asked for %q", proxyLines(proxy))
		}
	}
}

func TestASOCKSProxy(t *testing.T) {
	w := newWorld(t)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	w.Place("proxy.test:1080", &standin.Server{Addr: listener.Addr().String()})
	w.config.ProxyURL = "socks5h://proxy.test:1080"
	w.Name("api.test", apiAddr)
	asked := make(chan []byte, 1)
	go func() {
		conn := must(listener.Accept())
		defer conn.Close()
		request := make([]byte, 10)
		io.ReadFull(conn, request[:3])
		conn.Write([]byte{5, 0})
		io.ReadFull(conn, request)
		asked <- request
		conn.Write([]byte{5, 0, 0, 1, 0, 0, 0, 0, 0, 0})
		conn.Read(make([]byte, 4096))
		io.WriteString(conn, "HTTP/1.0 200 OK\r\n\r\n"+standin.Greeting)
	}()
	if r := w.open(allow("api.test")).fetch("http://api.test/"); !r.greets() || net.IP((<-asked)[4:8]).String() != apiAddr {
		t.Errorf("got %+v", r)
	}
}

func TestWhichRequestsGoThroughTheProxy(t *testing.T) {
	environ := []string{"HTTPS_PROXY=http://proxy.test:3128", "NO_PROXY=.corp, wiki.test:8443,10.0.0.0/8"}
	for _, tc := range []struct {
		config          Config
		proxied, direct string
	}{
		{Config{}, "", "api.test"},
		{Config{Environ: environ}, "api.test notcorp wiki.test 192.168.0.1", "a.corp corp wiki.test:8443 10.1.1.1 localhost 127.0.0.1"},
		{Config{Environ: environ, ProxyURL: "127.0.0.1:3128", NoProxy: []string{"api.test"}}, "a.corp localhost", "api.test www.api.test"},
		{Config{Environ: append(environ, "no_proxy=*")}, "", "api.test"},
	} {
		p := must(newProxies(tc.config))
		for want, targets := range map[bool]string{true: tc.proxied, false: tc.direct} {
			for target := range strings.FieldsSeq(targets) {
				if got := p.choose("https", must(hosts.ParseTarget(target, hosts.HTTPS))); (got != nil) != want {
					t.Errorf("%+v: %s goes through %v", tc.config, target, got)
				}
			}
		}
	}
}
