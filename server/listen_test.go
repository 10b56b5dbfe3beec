package server

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"cofferdam/auth"
	"cofferdam/internal/host/listen"
)

func TestWhereTheServerMayListen(t *testing.T) {
	for _, c := range []struct {
		HTTP
		address, fault string
	}{
		{HTTP: HTTP{Addr: "8080"}, address: "127.0.0.1:8080"},
		{HTTP: HTTP{Addr: ":8080"}, address: "127.0.0.1:8080"},
		{HTTP: HTTP{Addr: "localhost:8080"}, address: "127.0.0.1:8080"},
		{HTTP: HTTP{Addr: "[::1]:8080"}, address: "[::1]:8080"},
		{HTTP: HTTP{Addr: "0.0.0.0:8080"}, fault: "--behind-proxy"},
		{HTTP: HTTP{Addr: "[::]:8080"}, fault: "--tls-cert"},
		{HTTP: HTTP{Addr: "mcp.example.com:8080", PublicURL: "https://mcp.example.com"}, fault: "in the clear"},
		{HTTP: HTTP{Addr: "0.0.0.0:8080", BehindProxy: true}, address: "0.0.0.0:8080"},
		{HTTP: HTTP{Addr: "0.0.0.0:8080", TLSCert: "c", TLSKey: "k"}, address: "0.0.0.0:8080"},
		{HTTP: HTTP{Addr: "0.0.0.0:8080", TLSCert: "c"}, fault: "go together"},
		{HTTP: HTTP{Addr: "http://localhost:8080"}, fault: "write it like"},
		{HTTP: HTTP{Addr: "127.0.0.1"}, fault: "write it like"},
		{HTTP: HTTP{Addr: "8080", AllowOrigins: []string{"*"}}, fault: "--allow-origin"},
	} {
		address, _, err := listen.Parse(c.HTTP)
		if address != c.address || (err == nil) != (c.fault == "") || err != nil && !strings.Contains(err.Error(), c.fault) {
			t.Errorf("%+v: got %q, %v", c, address, err)
		}
	}
}

func TestAPortInUseNamesTheCure(t *testing.T) {
	first, err := Listen(HTTP{Addr: ":0"})
	must(t, err)
	defer first.socket.Close()
	if _, err = Listen(HTTP{Addr: first.socket.Addr().String()}); err == nil {
		t.Fatal("listened twice on one port")
	}
	has(t, err.Error(), "another port")
}

// writeCertificate returns a client that trusts only the certificate it wrote.
func writeCertificate(t *testing.T, h HTTP) *http.Client {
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
	settings := HTTP{TLSCert: filepath.Join(dir, "cert"), TLSKey: filepath.Join(dir, "key")}
	before := writeCertificate(t, settings)
	f := newFixture(t)
	s := f.listen(t, settings)
	s.want(http.StatusBadRequest, get, "/healthz", "")
	s.base, s.client = strings.Replace(s.base, "http:", "https:", 1), before
	has(t, s.want(http.StatusOK, get, auth.MetadataPath, "").body, s.base+mcpPath)

	s.client = writeCertificate(t, settings)
	l := s.link(f.token(t, "alice")).hello(legacy, canAsk)
	has(t, l.answer(l.call("fetch", "ask"), `"result":{"action":"accept"}`), "for alice")
}

// A pipeListener lets a test run the server on a fake clock.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (l pipeListener) Close() error   { close(l); return nil }
func (l pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

// onFakeClock serves until the test ends, and returns a way to send raw HTTP.
func onFakeClock(t *testing.T, f *fixture) (send func(request string) net.Conn) {
	pipes := make(pipeListener)
	// net/http lingers over a connection that it closes.
	t.Cleanup(func() { time.Sleep(time.Second) })
	go f.Serve(t.Context(), &Listener{socket: newConnections(pipes)})
	return func(request string) net.Conn {
		ours, theirs := net.Pipe()
		t.Cleanup(func() { ours.Close() })
		pipes <- theirs
		io.WriteString(ours, request)
		return ours
	}
}

func rawPost(token, headers, body string) string {
	return "POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nAuthorization: Bearer " + token + "\r\n" +
		headers + "Content-Length: " + strconv.Itoa(len(body)) + "\r\n\r\n" + body
}

func TestASlowClientIsDroppedAndALongCallIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		send := onFakeClock(t, f)
		whole := rawPost(f.token(t, "alice"), "", initialize)
		for stall, sent := range map[string]string{"in the headers": whole[:30], "in the body": whole[:len(whole)-5], "between requests": whole} {
			conn := send(sent)
			conn.SetReadDeadline(time.Now().Add(5 * time.Minute))
			if _, err := io.ReadAll(conn); err != nil {
				t.Errorf("a client that stalls %s is kept: %v", stall, err)
			}
		}
		deaf := send(whole)
		time.Sleep(2 * writeTime)
		if _, err := deaf.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
			t.Errorf("a client that does not read is kept: %v", err)
		}

		call := (&link{revision: modern, can: object{}}).request("tools/call", callParams("run_code", "block"))
		conn := send(rawPost(f.token(t, "alice"), "Mcp-Protocol-Version: "+modern+"\r\nMcp-Method: tools/call\r\nMcp-Name: run_code\r\n", call))
		time.Sleep(30 * time.Minute)
		close(f.release)
		reply, _ := io.ReadAll(conn)
		has(t, string(reply), "for alice")
	})
}

func TestAnIdleSessionLapses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		send := onFakeClock(t, f)
		visit := func(headers, body string) *http.Response {
			resp, err := http.ReadResponse(bufio.NewReader(send(rawPost(f.token(t, "alice"), headers, body))), nil)
			must(t, err)
			resp.Body.Close()
			return resp
		}
		session := "Mcp-Session-Id: " + visit("", initialize).Header.Get("Mcp-Session-Id") + "\r\n"
		time.Sleep(mcpSessionIdleTime / 2)
		kept := visit(session, ping).StatusCode
		time.Sleep(2 * mcpSessionIdleTime)
		if lapsed := visit(session, ping).StatusCode; kept != http.StatusOK || lapsed != http.StatusNotFound {
			t.Errorf("the statuses are %d and %d, want 200 and 404", kept, lapsed)
		}
	})
}
