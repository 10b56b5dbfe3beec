package egress

import (
	"compress/gzip"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"cofferdam/fixtures/standin"
	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/egress/secrets"
)

// keyCore survives URL and JSON escaping.
const (
	keyCore = "Qm7xT2pLw9"
	key     = "sk/" + keyCore + "+<&>"
)

func (w *world) withKey() *world {
	w.config.Environ = []string{"KEY=" + key}
	return w
}

// keyed allows the patterns, and has a secret for api.test.
func keyed(patterns ...string) Policy {
	return Policy{Allow: patterns, Secrets: map[string]secrets.Spec{"KEY": {Hosts: []string{"api.test"}}}}
}

func leaks(r reply) bool {
	fromBase64, _ := base64.StdEncoding.DecodeString(r.body)
	fromHex, _ := hex.DecodeString(r.body)
	return strings.Contains(fmt.Sprint(r, string(fromBase64), string(fromHex)), keyCore)
}

func TestTheValueGoesOnlyInItsHeaderOverHTTPSToItsHost(t *testing.T) {
	w := newWorld(t).withKey()
	api := w.site("api.test", apiAddr, standin.API())
	elsewhere := []*standin.Server{w.at(apiAddr+":80", standin.API()), w.at(apiAddr+":8443", standin.API()), w.site("other.test", otherAddr, standin.API())}
	policy := keyed("api.test", "api.test:8443", "other.test")
	c := w.open(policy)
	placeholder := c.Env()["KEY"]
	for _, url := range []string{"http://api.test/hello", "https://api.test:8443/hello", "https://other.test/hello"} {
		c.get(url, "Authorization", placeholder)
	}
	c.do("POST", "https://api.test/upload?"+placeholder, strings.NewReader(placeholder), "X-Other", placeholder)
	c.do("TRACE", "https://api.test/hello", nil, "Authorization", placeholder)
	for i, server := range append(elsewhere, api) {
		if !server.Saw(placeholder) || server.Saw(keyCore) {
			t.Errorf("server %d got %+v", i, server.Requests())
		}
	}
	if report := c.end(); len(report.SecretsUsed) > 0 || len(report.Notes) == 0 || !report.alerts(audit.AlertSecret) {
		t.Errorf("reported %+v", report)
	}

	basic := func(password string) string {
		return "Basic " + base64.StdEncoding.EncodeToString([]byte("me:"+password))
	}
	for sent, want := range map[string]string{"Bearer " + placeholder: "Bearer " + key, basic(placeholder): basic(key)} {
		c = w.open(policy)
		r := c.get("https://api.test/echo/plain", "Authorization", sent)
		if got := api.Requests()[len(api.Requests())-1].Header.Get("Authorization"); got != want || strings.Contains(r.body, want[12:24]) {
			t.Errorf("the API got %q and the guest %q", got, r.body)
		}
		if report := c.end(); !slices.Equal(report.SecretsUsed, []string{"KEY"}) || report.Destinations[0].Secrets != "KEY" {
			t.Errorf("reported %+v", report)
		}
	}
}

func TestEchoesAreScrubbed(t *testing.T) {
	w := newWorld(t).withKey()
	w.site("api.test", apiAddr, standin.API())
	w.site("other.test", otherAddr, standin.API())
	for _, form := range standin.EchoForms() {
		c := w.open(keyed("api.test", "other.test"))
		r := c.get("https://api.test/echo/"+form, "Authorization", c.Env()["KEY"])
		if r.err != nil || r.status != http.StatusOK || r.body == "" || r.header.Get("Content-Encoding") != "" || leaks(r) {
			t.Errorf("%s: %+v", form, r)
		}
		if control := c.get("https://other.test/echo/"+form, "Authorization", key); !leaks(control) && form != "gzip" {
			t.Errorf("%s: the stand-in does not echo: %+v", form, control)
		}
		if !c.end().alerts(audit.AlertSecret) {
			t.Errorf("%s: no alert", form)
		}
	}
}

func TestSlyerEchoes(t *testing.T) {
	w := newWorld(t).withKey()
	mux := http.NewServeMux()
	mux.HandleFunc("/encoded", func(rw http.ResponseWriter, r *http.Request) {
		rw.Header()["Content-Encoding"] = r.URL.Query()["as"]
		io.WriteString(rw, key)
	})
	mux.HandleFunc("/range", func(rw http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Range") != "" {
			io.WriteString(rw, keyCore)
		}
	})
	mux.HandleFunc("/around", func(rw http.ResponseWriter, _ *http.Request) {
		rw.Header().Set("Link", key)
		rw.WriteHeader(http.StatusEarlyHints)
		rw.Header().Set(http.TrailerPrefix+"X-Key", key)
	})
	mux.HandleFunc("/malformed", func(rw http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(rw).Hijack()
		io.WriteString(conn, key+"\r\n\r\n")
		conn.Close()
	})
	mux.HandleFunc("/bomb", func(rw http.ResponseWriter, _ *http.Request) {
		var member strings.Builder
		packed := gzip.NewWriter(&member)
		packed.Write(make([]byte, 1<<20))
		packed.Close()
		rw.Header().Set("Content-Encoding", "gzip")
		io.WriteString(rw, strings.Repeat(member.String(), 2*maxInflated>>20))
	})
	w.Name("api.test", apiAddr)
	w.at(apiAddr+":80", mux)

	// A caller whose profile lacks the secret is no way round the scrubber.
	e := must(New(w.config))
	must(e.Compile(keyed()))
	c := w.openWith(e, must(e.Compile(allow("api.test"))))
	for _, path := range []string{"/encoded?as=br", "/encoded?as=gzip&as=gzip", "/encoded?as=gzip", "/malformed"} {
		if r := c.get("http://api.test" + path); (r.err == nil && r.status == http.StatusOK) || leaks(r) {
			t.Errorf("%s: %+v", path, r)
		}
	}
	if r := c.get("http://api.test/range", "Range", "bytes=3-12"); r.status != http.StatusOK || leaks(r) {
		t.Errorf("a range: %+v", r)
	}
	if got := raw(must(c.dial("api.test:80")), "GET /around HTTP/1.1\r\nHost: api.test\r\nConnection: close\r\n\r\n"); !strings.Contains(got, "200 OK") || strings.Contains(got, keyCore) {
		t.Errorf("hints and trailers: %q", got)
	}
	bomb := must(c.http.Get("http://api.test/bomb"))
	defer bomb.Body.Close()
	if n, err := io.Copy(io.Discard, bomb.Body); err == nil || n > maxInflated {
		t.Errorf("a bomb inflated to %d, %v", n, err)
	}
	c.get("http://api.test/?" + key)
	c.wantDenied(ruleScrub, `"br"`)
	c.wantDenied(ruleScrub, "inflates")
	if text := fmt.Sprint(c.end()); strings.Contains(text, keyCore) {
		t.Errorf("the value is on record: %s", text)
	}
}

func TestFetchUsesASecretUntilARedirectElsewhere(t *testing.T) {
	w := newWorld(t).withKey()
	w.config.IgnoreRobots = false
	api := w.site("api.test", apiAddr, standin.API())
	plain := w.at(apiAddr+":80", standin.API())
	other := w.site("other.test", otherAddr, standin.API())
	policy := keyed()
	policy.Secrets["KEY"] = secrets.Spec{Hosts: []string{"api.test"}, Header: "x-api-key"}
	policy.Hosts = []HostRule{{Pattern: "*.test", Headers: map[string]string{"X-API-Key": "key ${KEY}", "Accept": "text/$$"}}}
	for url, want := range map[string]string{
		"api.test/hello":                                                 "key " + key,
		"api.test/redirect?to=/hello":                                    "key " + key,
		"http://api.test/redirect?to=https://api.test/hello":             "key " + key,
		"other.test/redirect?to=//api.test/hello":                        "",
		"api.test/redirect?to=//other.test/redirect?to=//api.test/hello": "",
	} {
		r := w.open(policy).fetch(url)
		last := api.Requests()[len(api.Requests())-1].Header
		if !r.greets() || last.Get("X-Api-Key") != want || last.Get("Accept") != "text/$" {
			t.Errorf("%s: the API got %v (%v)", url, last, r.err)
		}
	}
	if other.Saw("X-Api-Key") || plain.Saw("X-Api-Key") || api.Requests()[0].Header.Get("X-Api-Key") != "" {
		t.Error("the header went to another host, over plain HTTP, or to robots.txt")
	}
}

func TestASecretRotatesBetweenCalls(t *testing.T) {
	w := newWorld(t)
	api := w.site("api.test", apiAddr, standin.API())
	file := filepath.Join(t.TempDir(), "key")
	os.WriteFile(file, []byte("first-value"), 0o600)
	e := must(New(w.config))
	rules := must(e.Compile(Policy{Allow: []string{"api.test"}, Secrets: map[string]secrets.Spec{"KEY": {Hosts: []string{"api.test"}, File: file}}}))
	use := func() reply {
		c := w.openWith(e, rules)
		return c.get("https://api.test/hello", "Authorization", c.Env()["KEY"])
	}
	use()
	os.WriteFile(file, []byte("second-value"), 0o600)
	use()
	if !api.Saw("first-value") || !api.Saw("second-value") || strings.Contains(e.Scrub("first-value second-value"), "value") {
		t.Errorf("the API got %+v", api.Requests())
	}
	os.Remove(file)
	if r := use(); r.status != http.StatusBadGateway || strings.Contains(r.body, file) || len(api.Requests()) != 2 {
		t.Errorf("with the file gone: %+v", r)
	}
}
