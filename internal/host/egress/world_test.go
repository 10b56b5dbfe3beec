package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"cofferdam/fixtures/standin"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/egress/hosts"
	"cofferdam/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// Addresses that only the stand-in network ever sees.
const (
	apiAddr   = "93.184.216.34"
	otherAddr = "93.184.216.35"
)

// A world is a stand-in network, and the config of an Egress that knows no other.
type world struct {
	*standin.Network
	t      *testing.T
	ca     *standin.CA
	config Config
	hooks  Hooks
}

func newWorld(t *testing.T) *world {
	w := &world{Network: new(standin.Network), t: t, ca: must(standin.NewCA(t.TempDir()))}
	w.config = Config{Resolver: w.Network, Dialer: w.Network, CAFile: w.ca.File, IgnoreRobots: true}
	return w
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// at serves a handler at a host:port, in TLS if the port ends in 443.
func (w *world) at(address string, handler http.Handler) *standin.Server {
	ca := w.ca
	if !strings.HasSuffix(address, "443") {
		ca = nil
	}
	server := must(standin.Serve(handler, ca))
	w.t.Cleanup(server.Close)
	w.Place(address, server)
	return server
}

// site serves a handler over HTTPS under a name.
func (w *world) site(name, address string, handler http.Handler) *standin.Server {
	w.Name(name, address)
	return w.at(net.JoinHostPort(address, "443"), handler)
}

func allow(patterns ...string) Policy { return Policy{Allow: patterns} }

func (w *world) open(policy Policy) *call {
	e := must(New(w.config))
	return w.openWith(e, must(e.Compile(policy)))
}

func (w *world) openWith(e *Egress, rules *Rules) *call {
	c := &call{Call: e.Open(w.t.Context(), rules, w.hooks), t: w.t}
	c.tls = &tls.Config{RootCAs: x509.NewCertPool()}
	c.tls.RootCAs.AppendCertsFromPEM([]byte(must(e.authority()).pem))
	c.http = &http.Client{Transport: &http.Transport{
		DialContext:        func(_ context.Context, _, address string) (net.Conn, error) { return c.dial(address) },
		TLSClientConfig:    c.tls.Clone(),
		DisableCompression: true,
	}}
	w.t.Cleanup(func() { c.end() })
	return c
}

// A call is a Call, with a client that plays the guest.
type call struct {
	*Call
	t       *testing.T
	http    *http.Client
	tls     *tls.Config
	serving sync.WaitGroup
}

func (c *call) ask(req wire.NetRequest) (net.Conn, wire.NetReply) {
	var ends [2]net.Conn
	for i, fd := range must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)) {
		file := os.NewFile(uintptr(fd), "")
		ends[i] = must(net.FileConn(file))
		file.Close()
	}
	c.serving.Go(func() {
		defer ends[1].Close()
		c.Serve(ends[1])
	})
	c.t.Cleanup(func() { ends[0].Close() })
	req.Send(ends[0])
	reply, _ := wire.ReadNetReply(bufio.NewReader(ends[0]))
	return ends[0], reply
}

var errReset = errors.New("the broker refused the connection")

func (c *call) dial(address string) (net.Conn, error) {
	t := must(hosts.ParseTarget(address, 0))
	conn, reply := c.ask(wire.NetRequest{Kind: wire.NetConnect, Type: "tcp", Host: t.Host, Port: t.Port})
	if !reply.Allowed {
		return nil, errReset
	}
	return conn, nil
}

func (c *call) resolves(name string) wire.NetReply {
	conn, reply := c.ask(wire.NetRequest{Kind: wire.NetLookup, Type: "A", Host: name})
	conn.Close()
	return reply
}

type reply struct {
	status int
	header http.Header
	body   string
	err    error
}

func (r reply) greets() bool { return r.err == nil && strings.Contains(r.body, standin.Greeting) }

// do makes a request from the guest. Headers are names and values in turn.
func (c *call) do(method, url string, body io.Reader, headers ...string) reply {
	req := must(http.NewRequest(method, url, body))
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := c.http.Do(req)
	if err != nil {
		return reply{err: err}
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return reply{resp.StatusCode, resp.Header, string(text), err}
}

func (c *call) get(url string, headers ...string) reply {
	return c.do(http.MethodGet, url, nil, headers...)
}

// raw sends bytes on a connection and returns all that comes back.
func raw(conn net.Conn, text string) string {
	io.WriteString(conn, text)
	answer, _ := io.ReadAll(conn)
	return string(answer)
}

func (c *call) fetch(url string) reply {
	page, err := c.Fetch(c.t.Context(), url, 1<<20)
	if err != nil {
		return reply{err: err}
	}
	return reply{page.Status, page.Header, string(must(io.ReadAll(io.NewSectionReader(page.Body, 0, page.Body.Size())))), nil}
}

// both returns the two ways to get a URL, which must obey the same rules.
func both() map[string]func(*call, string) reply {
	return map[string]func(*call, string) reply{
		"fetch": (*call).fetch,
		"code":  func(c *call, url string) reply { return c.get(url) },
	}
}

func (c *call) end() Traffic {
	c.Close()
	c.serving.Wait()
	return c.Report()
}

// wantDenied ends the call, and checks that it lists a denial with these words.
func (c *call) wantDenied(rule string, words ...string) {
	c.t.Helper()
	report := c.end()
	if !slices.ContainsFunc(report.Denials, func(d *Denial) bool {
		return d.Rule == rule && !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(d.Error(), word) })
	}) {
		c.t.Errorf("want a denial by %q with %q; got %v", rule, words, report.Denials)
	}
}

func (r Traffic) alerts(kind string) bool {
	return slices.ContainsFunc(r.Alerts, func(a audit.Alert) bool { return a.Kind == kind })
}
