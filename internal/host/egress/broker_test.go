package egress

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"cofferdam/fixtures/standin"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/wire"
)

func TestModes(t *testing.T) {
	w := newWorld(t)
	w.site("api.test", apiAddr, standin.API())
	w.site("other.test", otherAddr, standin.API())
	for _, tc := range []struct {
		policy       Policy
		named, other bool
	}{
		{Policy{}, false, false},
		{allow("*"), false, false},
		{allow("*", "api.test"), true, false},
		{Policy{Allow: []string{"api.test"}, Code: ModeNone, Mirror: Mirror{NPM: "https://other.test"}}, false, false},
		{Policy{Code: ModePublic}, true, true},
	} {
		c := w.open(tc.policy)
		for name, want := range map[string]bool{"api.test": tc.named, "other.test": tc.other} {
			if c.resolves(name).Allowed != want || c.get("https://"+name+"/hello").greets() != want {
				t.Errorf("%+v: %s: want reachable = %v", tc.policy, name, want)
			}
		}
		if granted := must(c.Network()) != nil; granted != tc.named {
			t.Errorf("%+v: the guest has a grant = %v", tc.policy, granted)
		}
	}
	c := w.open(Policy{Code: ModePublic})
	c.fetch("api.test/hello")
	c.wantDenied(ruleDefault)
}

func TestLookupsAreAnsweredFromTheRules(t *testing.T) {
	w := newWorld(t)
	c := w.open(allow("api.test", "api.test:8443", "db.test:8000"))
	for name, want := range map[string][]uint16{"API.test": {443, 80, 8443}, "db.test": {8000}, "data.evil.test": nil, `a\x00b`: nil, "1.0.0.127.in-addr.arpa": nil} {
		if got := c.resolves(name); got.Allowed != (want != nil) || !slices.Equal(got.Ports, want) {
			t.Errorf("%s: %+v", name, got)
		}
	}
	c.resolves("data.evil.test")
	c.wantDenied(ruleDefault, "--allow-host data.evil.test")
	report := c.end()
	if len(w.Lookups()) > 0 || len(report.Lookups) != 5 || len(report.Denials) != 2 || len(report.Destinations) != 2 || len(report.Alerts) > 0 ||
		!slices.Contains(report.Lookups, audit.Lookup{Name: "data.evil.test", Type: "A", Decision: audit.Denied, Rule: ruleDefault, Count: 2}) {
		t.Errorf("looked up %v, and reported %+v", w.Lookups(), report)
	}
}

func TestNamesUnderAWildcardAreCapped(t *testing.T) {
	w := newWorld(t)
	w.site("api.test", apiAddr, standin.API())
	c := w.open(Policy{Allow: []string{"*.wild.test", "api.test"}, MaxNames: 3})
	// A hostile agent need not ask before it connects.
	for i := range 10 {
		c.get(fmt.Sprintf("https://n%d.wild.test/", i))
	}
	if len(w.Lookups()) != 3 || c.resolves("more.wild.test").Allowed || !c.resolves("n0.wild.test").Allowed || !c.get("https://api.test/hello").greets() {
		t.Errorf("looked up %v", w.Lookups())
	}
	c.wantDenied(ruleNames, "max_names")
}

func TestAFloodOfNamesRaisesAnAlertAndABoundedRecord(t *testing.T) {
	c := newWorld(t).open(allow("api.test"))
	const flood = maxEntries + 100
	for i := range flood {
		c.resolves(fmt.Sprintf("n%d.evil.test", i))
		conn, _ := c.ask(wire.NetRequest{Kind: wire.NetRefused, Type: "tcp", Host: apiAddr, Port: uint16(1 + i)})
		conn.Close()
	}
	c.resolves("api.test")
	c.get("https://api.test/last")
	r := c.end()
	if r.Lookups[len(r.Lookups)-1].Name != "api.test" || r.Destinations[len(r.Destinations)-1].URL != "https://api.test/last" {
		t.Error("the flood hid what was allowed")
	}
	if !r.alerts(audit.AlertDNS) || len(r.Denials) != maxRemarks || r.MoreDenials != 2*flood-maxRemarks ||
		len(r.Lookups) != maxEntries+2 || r.Lookups[maxEntries].Count != 100 || len(r.Destinations) != maxEntries+2 {
		t.Errorf("%v, %d+%d denials, %d lookups, %d destinations", r.Alerts, len(r.Denials), r.MoreDenials, len(r.Lookups), len(r.Destinations))
	}
}

func TestLooksRandom(t *testing.T) {
	for want, names := range map[bool]string{
		true: "7365637265742d6b6579.evil.test onswg4tfoqwwwzlzfuytem.evil.test c2VjcmV0LWtleS0xMjM.evil.test xkqzjvbwpfmdhrtg.test " +
			strings.Repeat("ab.", 40) + "test",
		false: "example.com raw.githubusercontent.com generativelanguage.googleapis.com upload.wikimedia.org " +
			"ec2-54-12-3-4.eu-west-1.compute.amazonaws.com login.microsoftonline.com xn--bcher-kva.example",
	} {
		for name := range strings.FieldsSeq(names) {
			c := newWorld(t).open(Policy{})
			if c.resolves(name); c.end().alerts(audit.AlertDNS) != want {
				t.Errorf("%s: want an alert = %v", name, want)
			}
		}
	}
}

func TestTargetServerNameAndHostMustAgree(t *testing.T) {
	w := newWorld(t)
	front := w.site("api.test", apiAddr, standin.API())
	plain := w.at(apiAddr+":80", standin.API())
	w.Name("other.test", apiAddr)
	request := func(c *call, serverName, line, host string) string {
		config := c.tls.Clone()
		config.ServerName, config.InsecureSkipVerify = serverName, true
		return raw(tls.Client(must(c.dial("api.test:443")), config), "GET "+line+" HTTP/1.1\r\nHost: "+host+"\r\nConnection: close\r\n\r\n")
	}
	// That the other name is allowed too makes no difference.
	policy := allow("api.test", "other.test")
	for _, tc := range [][3]string{
		{"other.test", "/hello", "api.test"},
		{"other.test", "/hello", "other.test"},
		{"", "/hello", "api.test"},
		{"api.test", "/hello", "other.test"},
		{"api.test", "/hello", "api.test:8443"},
		{"api.test", "https://other.test/hello", "api.test"},
	} {
		c := w.open(policy)
		request(c, tc[0], tc[1], tc[2])
		c.wantDenied(ruleFronting)
	}
	c := w.open(policy)
	c.get("http://api.test/hello", "Host", "other.test")
	c.wantDenied(ruleFronting)
	if front.Connections()+plain.Connections() > 0 {
		t.Error("a fronted request got through")
	}

	c = w.open(policy)
	if got := request(c, "API.test", "/hello", "api.test.:443"); !strings.Contains(got, standin.Greeting) {
		t.Errorf("when they agree: %q", got)
	}
	c.get("https://api.test/hello", "X-Forwarded-Host", "other.test", "X_Forwarded_Host", "other.test", "Proxy-Authorization", "other.test")
	if c.get("https://api.test/hello", "Host", "other.test").status != http.StatusForbidden || front.Saw("other.test") {
		t.Error("a later request on a good connection named another host")
	}
}

func TestWhatIsNotHTTPIsRefused(t *testing.T) {
	w := newWorld(t)
	w.site("api.test", apiAddr, standin.API())
	w.at(apiAddr+":80", standin.API())
	for _, text := range []string{
		"SSH-2.0-OpenSSH_9.2\r\n", "\x00\x01\x02", "stolen data", "HELO api.test\r\n\r\n", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
		"CONNECT api.test:443 HTTP/1.1\r\nHost: api.test\r\n\r\n",
		"GET /hello HTTP/1.1\r\nHost: api.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
		"GET /hello HTTP/1.1\r\nHost: api.test\r\nHost: other.test\r\n\r\n",
	} {
		c := w.open(allow("api.test"))
		raw(must(c.dial("api.test:80")), text)
		c.wantDenied(ruleNotHTTP)

		c = w.open(allow("api.test"))
		c.tls.ServerName = "api.test"
		raw(tls.Client(must(c.dial("api.test:443")), c.tls), text)
		c.wantDenied(ruleNotHTTP)
	}
	c := w.open(allow("api.test"))
	c.ask(wire.NetRequest{Kind: wire.NetRefused, Type: "udp", Host: "api.test", Port: 443})
	c.wantDenied(ruleNotHTTP, "UDP")
	if len(w.Dials()) > 0 {
		t.Errorf("dialled %v", w.Dials())
	}
	c = w.open(allow("api.test"))
	if got := raw(must(c.dial("api.test:80")), "GET /hello HTTP/1.0\r\n\r\n"); !strings.Contains(got, standin.Greeting) || len(c.end().Denials) > 0 {
		t.Errorf("the plainest HTTP: %q, %v", got, c.end().Denials)
	}
}

func TestAGrantedLoopbackPortAnswersToEitherSpelling(t *testing.T) {
	w := newWorld(t)
	w.at("127.0.0.1:8443", standin.API())
	for pattern, endpoints := range map[string]int{"localhost:8443": 2, "127.0.0.1:8443": 1} {
		c := w.open(allow(pattern))
		for _, name := range []string{"localhost", "127.0.0.1"} {
			c.tls.ServerName = name
			got := raw(tls.Client(must(c.dial("127.0.0.1:8443")), c.tls), "GET /hello HTTP/1.0\r\nHost: "+name+":8443\r\n\r\n")
			if !strings.Contains(got, standin.Greeting) {
				t.Errorf("%s as %s: %q", pattern, name, got)
			}
		}
		if _, err := c.dial("127.0.0.2:8443"); err == nil || len(must(c.Network()).Endpoints) != endpoints {
			t.Errorf("%s grants %v", pattern, must(c.Network()).Endpoints)
		}
	}
}

func TestBodiesStreamBothWays(t *testing.T) {
	w := newWorld(t)
	heard, answered := make(chan string), make(chan struct{})
	w.site("api.test", apiAddr, http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		line, _ := bufio.NewReader(r.Body).ReadString('\n')
		heard <- line
		io.Copy(io.Discard, r.Body)
		io.WriteString(rw, "first\n")
		http.NewResponseController(rw).Flush()
		<-answered
		panic(http.ErrAbortHandler)
	}))
	// The scrubber is in the path too.
	c := w.withKey().open(keyed("api.test"))
	body, feed := io.Pipe()
	go func() {
		io.WriteString(feed, "ping\n")
		<-heard
		feed.Close()
	}()
	resp := must(c.http.Post("https://api.test/", "text/plain", body))
	defer resp.Body.Close()
	lines := bufio.NewReader(resp.Body)
	if line, err := lines.ReadString('\n'); line != "first\n" {
		t.Errorf("got %q, %v", line, err)
	}
	close(answered)
	if _, err := io.ReadAll(lines); err == nil {
		t.Error("a broken reply looked whole")
	}
}

func TestAFailureUpstreamIsExplained(t *testing.T) {
	c := newWorld(t).open(allow("api.test"))
	r := c.get("https://api.test/")
	if notes := c.end().Notes; r.status != http.StatusBadGateway || len(notes) != 1 || !strings.Contains(notes[0], "does not resolve") {
		t.Errorf("got %+v with the notes %q", r, notes)
	}
}
