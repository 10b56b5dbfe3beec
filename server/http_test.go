package server

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/host/listen"
)

const get, post = http.MethodGet, http.MethodPost

func TestOriginAndHostAreCheckedBeforeTheToken(t *testing.T) {
	f := newFixture(t)
	s := f.listen(t, listen.Settings{AllowOrigins: []string{"https://app.example.com"}, PublicURL: "https://mcp.example.com"})
	token := f.token(t, "alice")
	for _, header := range [][]string{
		{"Origin", "https://evil.test"}, {"Origin", "null"}, {"Origin", ""}, {"Origin", s.base},
		{"Origin", "https://app.example.com", "Origin", "https://evil.test"},
		{"Host", "evil.test"}, {"Host", "localhost.evil.test"},
	} {
		for _, path := range []string{mcpPath, "/healthz", "/metrics", auth.MetadataPath} {
			s.want(http.StatusForbidden, get, path, "", header...)
		}
		s.want(http.StatusForbidden, http.MethodOptions, mcpPath, "", header...)
		reply := s.want(http.StatusForbidden, post, mcpPath, initialize, bearer(token, header...)...)
		if refusals := noted(f, &f.refusals); refusals[len(refusals)-1].Reason != strings.ToLower(header[0]) || reply.Get("Access-Control-Allow-Origin") != "" {
			t.Errorf("%q: refusals %+v, headers %v", header, refusals, reply.Header)
		}
	}
	for _, header := range [][]string{nil, {"Origin", "https://app.example.com"}, {"Host", "mcp.example.com"}, {"Host", "localhost:9"}} {
		s.want(http.StatusUnauthorized, post, mcpPath, initialize, header...)
		s.want(http.StatusOK, post, mcpPath, initialize, bearer(token, header...)...)
	}
	preflight := s.want(http.StatusNoContent, http.MethodOptions, mcpPath, "", "Origin", "https://app.example.com")
	has(t, fmt.Sprint(preflight.Header), "Allow-Origin:[https://app.example.com]", "Authorization", "Mcp-Session-Id")
}

func TestA401LeadsToTheResourceMetadata(t *testing.T) {
	f := newFixture(t)
	s := f.listen(t, listen.Settings{})
	token := f.token(t, "alice")
	pointer := `resource_metadata="` + s.base + auth.MetadataPath + `/mcp"`
	for _, method := range []string{post, get, http.MethodDelete, http.MethodHead} {
		challenge := s.want(http.StatusUnauthorized, method, mcpPath+"?access_token="+token, initialize).Get("WWW-Authenticate")
		has(t, challenge, "Bearer ", pointer, `scope="run_code fetch_url read_file"`)
		lacks(t, challenge, "error")
	}
	s.want(http.StatusUnauthorized, post, mcpPath, initialize, "Authorization", "Basic "+token)
	s.want(http.StatusUnauthorized, post, mcpPath, initialize, bearer(token, bearer(token)...)...)
	forged := s.want(http.StatusUnauthorized, post, mcpPath, initialize, bearer(token[:len(token)-6]+"AAAAAA")...)
	has(t, forged.Get("WWW-Authenticate"), `error="invalid_token"`, pointer, "signature")
	lacks(t, forged.body+fmt.Sprint(noted(f, &f.refusals)), token[:40])
	s.want(http.StatusOK, post, mcpPath, initialize, "Authorization", "bearer "+token)

	for _, path := range []string{auth.MetadataPath, auth.MetadataPath + mcpPath} {
		has(t, s.want(http.StatusOK, get, path, "", "X-Forwarded-Host", "evil.test").body, `"resource":"`+s.base+`/mcp"`, `"scopes_supported"`)
	}
}

func TestAMissingScopeIs403WhateverTheHeadersClaim(t *testing.T) {
	f := newFixture(t)
	s := f.listen(t, listen.Settings{})
	for scope, status := range map[string]int{auth.ReadFile: http.StatusForbidden, auth.RunCode: http.StatusOK} {
		token := f.token(t, "alice", scope)
		l := s.link(token)
		l.hello(legacy, nil)
		reply := s.want(status, post, mcpPath, l.request("tools/call", callParams("run_code", "")),
			bearer(token, "Mcp-Session-Id", l.session, "Mcp-Name", "read_file", "Mcp-Method", "ping")...)
		if status == http.StatusForbidden {
			has(t, reply.Get("WWW-Authenticate"), `error="insufficient_scope"`, `scope="run_code read_file"`, "resource_metadata=")
		}
	}
}

func TestProbesAndMetrics(t *testing.T) {
	var ready atomic.Bool
	f := newFixture(t, func(c *Config) {
		c.Metrics = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "calls 1") })
		c.Ready = func() error { return map[bool]error{false: errors.New("building the image")}[ready.Load()] }
	})
	s := f.listen(t, listen.Settings{})
	s.want(http.StatusOK, get, "/healthz", "")
	has(t, s.want(http.StatusServiceUnavailable, get, "/readyz", "").body, "building the image")
	ready.Store(true)
	s.want(http.StatusOK, get, "/readyz", "")

	s.want(http.StatusUnauthorized, get, "/metrics", "")
	has(t, s.want(http.StatusForbidden, get, "/metrics", "", bearer(f.token(t, "alice"))...).Get("WWW-Authenticate"), "insufficient_scope", "metrics")
	has(t, s.want(http.StatusOK, get, "/metrics", "", bearer(f.token(t, "alice", auth.Metrics))...).body, "calls 1")
}

func TestOneCallerCannotCancelAnothersCall(t *testing.T) {
	for _, revision := range []string{legacy, modern} {
		t.Run(revision, func(t *testing.T) {
			f := newFixture(t)
			s := f.listen(t, listen.Settings{})
			alice, bobToken := s.link(f.token(t, "alice")), f.token(t, "bob")
			alice.hello(revision, nil)
			bob := s.link(bobToken)
			bob.hello(legacy, nil)
			alice.send(alice.request("tools/call", callParams("run_code", "block")))
			await(t, "the call to start", f.started)

			cancel := cancellation(alice.lastID)
			cancelModern := strings.Replace(cancel, `"params":{`, `"params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"`+modern+`"},`, 1)
			for _, session := range []string{"", bob.session, alice.session} {
				for _, version := range []string{"", legacy, modern} {
					for _, body := range []string{cancel, cancelModern} {
						resp, err := s.open(t.Context(), post, mcpPath, body,
							bearer(bobToken, "Mcp-Session-Id", session, "Mcp-Protocol-Version", version, "Mcp-Method", "notifications/cancelled")...)
						must(t, err)
						resp.Body.Close()
					}
				}
			}
			close(f.release)
			has(t, alice.next(), "for alice")
		})
	}
}

func TestACallerCanCancelItsOwnCall(t *testing.T) {
	f := newFixture(t)
	s := f.listen(t, listen.Settings{})
	token := f.token(t, "alice")
	for _, c := range []struct {
		how, revision string
		cancel        func(*httpLink)
	}{
		{"disconnecting", modern, func(l *httpLink) { l.disconnect() }},
		{"disconnecting", legacy, func(l *httpLink) { l.disconnect() }},
		{"a notification", legacy, func(l *httpLink) { l.send(cancellation(l.lastID)) }},
		{"ending the session", legacy, func(l *httpLink) {
			s.want(http.StatusOK, http.MethodDelete, mcpPath, "", bearer(token, "Mcp-Session-Id", l.session)...)
		}},
	} {
		l := s.link(token)
		l.hello(c.revision, nil)
		l.send(l.request("tools/call", callParams("run_code", "block")))
		await(t, "the call to start", f.started)
		c.cancel(l)
		await(t, "cancellation by "+c.how, f.cancelled)
	}
}

func TestHTTPDrainsAndThenCancels(t *testing.T) {
	patient := newFixture(t, func(c *Config) { c.Drain = patience })
	hasty := newFixture(t)
	for _, f := range []*fixture{patient, hasty} {
		s := f.listen(t, listen.Settings{})
		l := s.link(f.token(t, "alice")).hello(legacy, nil)
		l.send(l.request("tools/call", callParams("run_code", "block")))
		await(t, "the call to start", f.started)
		s.stop()
		if f == hasty {
			await(t, "the call to be cancelled", f.cancelled)
		} else {
			for resp, err := s.open(t.Context(), get, "/healthz", ""); err == nil; resp, err = s.open(t.Context(), get, "/healthz", "") {
				resp.Body.Close()
			}
			close(f.release)
			has(t, l.next(), "for alice")
		}
		await(t, "the server to end", s.ended)
	}
}

// writeCertificate returns a client that trusts only the certificate it wrote.
func writeCertificate(t *testing.T, h listen.Settings) *http.Client {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	must(t, os.WriteFile(h.TLSCert, certPEM, 0o600))
	must(t, os.WriteFile(h.TLSKey, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certPEM)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}}
	t.Cleanup(client.CloseIdleConnections)
	return client
}

func TestTLSFollowsARenewedCertificate(t *testing.T) {
	dir := t.TempDir()
	settings := listen.Settings{TLSCert: filepath.Join(dir, "cert"), TLSKey: filepath.Join(dir, "key")}
	before := writeCertificate(t, settings)
	f := newFixture(t)
	s := f.listen(t, settings)
	s.want(http.StatusBadRequest, get, "/healthz", "")
	s.base, s.client = strings.Replace(s.base, "http:", "https:", 1), before
	has(t, s.want(http.StatusOK, get, auth.MetadataPath, "").body, s.base+mcpPath)

	s.client = writeCertificate(t, settings)
	l := s.link(f.token(t, "alice")).hello(legacy, canAsk)
	has(t, l.answer(l.call("fetch", "ask"), ticked), "for alice")
}

func TestAMountedHandlerMakesEveryCheck(t *testing.T) {
	f := newFixture(t)
	token := f.token(t, "alice")
	mount := func(settings listen.Settings) (func(local, url string, headers ...string) *httptest.ResponseRecorder, func()) {
		handler, stop, err := f.Handler(settings)
		must(t, err)
		t.Cleanup(stop)
		return func(local, url string, headers ...string) *httptest.ResponseRecorder {
			ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.ParseIP(local)})
			r, w := httptest.NewRequestWithContext(ctx, post, url+mcpPath, strings.NewReader(initialize)), httptest.NewRecorder()
			r.Header.Set("Content-Type", "application/json")
			for i := 0; i < len(headers); i += 2 {
				r.Header.Set(headers[i], headers[i+1])
			}
			handler.ServeHTTP(w, r)
			return w
		}, stop
	}
	plain, stop := mount(listen.Settings{})
	proxied, _ := mount(listen.Settings{BehindProxy: true, PublicURL: "https://mcp.example.com"})
	for want, got := range map[string]*httptest.ResponseRecorder{
		"200 serverInfo":     plain("127.0.0.1", "http://localhost:9", bearer(token)...),
		"200 protocolV":      plain("192.0.2.1", "https://192.0.2.1", bearer(token)...),
		"200 capabilities":   proxied("192.0.2.1", "http://mcp.example.com", bearer(token)...),
		"401 no token":       plain("127.0.0.1", "http://localhost:9"),
		"403 --allow-origin": plain("127.0.0.1", "http://localhost:9", bearer(token, "Origin", "http://localhost:9")...),
		"403 --public-url":   plain("127.0.0.1", "http://evil.test", bearer(token)...),
		"403 in the clear":   plain("192.0.2.1", "http://192.0.2.1", bearer(token)...),
	} {
		has(t, fmt.Sprint("status ", got.Code, got.Body), "status "+want[:3], want[4:])
	}
	stop()
	has(t, plain("127.0.0.1", "http://localhost", bearer(token)...).Body.String(), "shutting down")
}

func TestStoppingAMountedHandlerEndsItsCalls(t *testing.T) {
	f := newFixture(t)
	handler, stop, err := f.Handler(listen.Settings{})
	must(t, err)
	web := httptest.NewServer(handler)
	defer web.Close()
	l := (&testSite{t: t, base: web.URL, client: web.Client()}).link(f.token(t, "alice")).hello(legacy, canAsk)
	has(t, l.answer(l.call("fetch", "ask"), ticked), "for alice")
	l.send(l.request("tools/call", callParams("run_code", "block")))
	await(t, "the call to start", f.started)
	if stop(); len(f.cancelled) != 1 {
		t.Error("stop returned before the call had ended")
	}
}
