package egress

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"cofferdam/fixtures/registry"
	"cofferdam/fixtures/standin"
	"cofferdam/internal/host/egress/hosts"
	"cofferdam/internal/host/egress/secrets"
)

func TestMethodsAndPaths(t *testing.T) {
	w := newWorld(t)
	api := w.site("api.test", apiAddr, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	// Neither a wider pattern nor the bare name undoes the narrowing.
	policy := Policy{Allow: []string{"*", "*.test", "api.test"}, Code: ModePublic, Hosts: []HostRule{
		{Pattern: "api.test", Methods: []string{"get"}, Paths: []string{"/v1/items/"}},
		{Pattern: "api.test", Methods: []string{"POST"}, Paths: []string{"/v1/search"}},
	}}
	for request, sent := range map[string]string{
		"GET /v1/items":                  "/v1/items",
		"GET /v1/items/7/?q=../..":       "/v1/items/7/?q=../..",
		"GET /v1/items/@scope%2Fname":    "/v1/items/@scope%2Fname",
		"GET /admin/..//v1/./it%65ms/7":  "/v1/it%65ms/7",
		"POST /v1/search":                "/v1/search",
		"POST /v1/items":                 "",
		"DELETE /v1/items/7":             "",
		"GET /v1/itemsecret":             "",
		"GET /v1/Items":                  "",
		"GET /v1%2Fitems":                "",
		"GET /v1/items/../admin":         "",
		"GET /v1/items/%2e%2E/admin":     "",
		"GET /v1/items/..%2fadmin":       "",
		"GET /v1/items/..%5cadmin":       "",
		"GET /v1/items/..;/admin":        "",
		"GET /v1/items/%252e%252e/admin": "",
	} {
		method, path, _ := strings.Cut(request, " ")
		before := len(api.Requests())
		c := w.open(policy)
		c.do(method, "https://api.test"+path, nil, "X-HTTP-Method-Override", "DELETE")
		if got := api.Requests()[before:]; sent == "" && len(got) == 0 {
			c.wantDenied("host api.test", "[[host]]")
		} else if len(got) != 1 || got[0].URI != sent {
			t.Errorf("%s: the server got %+v; want %q", request, got, sent)
		}
		if r := w.open(allow("api.test")).do(method, "https://api.test"+path, nil); r.status != http.StatusOK {
			t.Errorf("%s with no narrowing: %+v", request, r)
		}
	}
	c := w.open(policy)
	if c.fetch("api.test/v1/items").err != nil || c.fetch("api.test/admin").err == nil || api.Saw("Override") {
		t.Error("fetch_url does not share the rules, or a method override got through")
	}
}

func TestCapsArePerCall(t *testing.T) {
	w := newWorld(t)
	api := w.site("api.test", apiAddr, standin.API())
	text := strings.Repeat("x", 600)
	for name, tc := range map[string]struct {
		rule HostRule
		key  string
		use  func(*call) reply
	}{
		"requests": {HostRule{MaxRequests: 1}, "max_requests", func(c *call) reply { return c.get("https://api.test/hello") }},
		"a query":  {HostRule{MaxSent: 1000}, "max_sent", func(c *call) reply { return c.get("https://api.test/hello?" + text) }},
		"a header": {HostRule{MaxSent: 1000}, "max_sent", func(c *call) reply { return c.get("https://api.test/hello", "X-Data", text) }},
		"a body":   {HostRule{MaxSent: 1000}, "max_sent", func(c *call) reply { return c.do("PUT", "https://api.test/upload", strings.NewReader(text)) }},
		"a stream": {HostRule{MaxSent: 1000}, "max_sent", func(c *call) reply {
			return c.do("PUT", "https://api.test/upload", io.MultiReader(strings.NewReader(text)))
		}},
		"a reply": {HostRule{MaxReceived: 1000}, "max_received", func(c *call) reply { return c.get("https://api.test/bytes/600") }},
		"a long page": {HostRule{MaxReceived: 9000}, "max_received", func(c *call) reply {
			return c.get("https://api.test/echo/plain", "Authorization", strings.Repeat(text, 10))
		}},
		"a fetch": {HostRule{MaxReceived: 1000}, "max_received", func(c *call) reply { return c.fetch("api.test/bytes/600") }},
	} {
		tc.rule.Pattern = "api.test"
		e := must(New(w.config))
		rules := must(e.Compile(Policy{Hosts: []HostRule{tc.rule}}))
		for range 2 {
			c := w.openWith(e, rules)
			if first, second := tc.use(c), tc.use(c); first.err != nil || first.status != http.StatusOK || (second.err == nil && second.status == http.StatusOK) {
				t.Errorf("%s: first %d %v, second %d %v", name, first.status, first.err, second.status, second.err)
			}
			c.wantDenied("host api.test", tc.key)
		}
	}
	uploaded := 0
	for _, r := range api.Requests() {
		uploaded += len(r.Body)
	}
	if uploaded > 4*1000 {
		t.Errorf("four calls uploaded %d bytes", uploaded)
	}
}

func TestATokenNarrowsAndNeverWidens(t *testing.T) {
	w := newWorld(t)
	w.site("api.test", apiAddr, standin.API())
	w.site("other.test", otherAddr, standin.API())
	w.site("wiki.test", "10.0.0.1", standin.API())
	w.site("unlisted.test", "93.184.216.36", standin.API())
	e := must(New(w.config))
	rules := must(e.Compile(allow("api.test", "other.test", "wiki.test")))
	for _, get := range both() {
		for _, tc := range []struct{ token, reached []string }{
			{nil, []string{"api.test", "other.test"}},
			{[]string{}, nil},
			{[]string{"*"}, []string{"api.test", "other.test"}},
			{[]string{"api.test", "unlisted.test", "wiki.test=10.0.0.0/8"}, []string{"api.test"}},
		} {
			c := w.openWith(e, must(rules.Narrow(tc.token)))
			for _, name := range []string{"api.test", "other.test", "wiki.test", "unlisted.test"} {
				if get(c, "https://"+name+"/hello").greets() != slices.Contains(tc.reached, name) {
					t.Errorf("a token for %q is wrong about %s", tc.token, name)
				}
			}
		}
	}
	if _, err := rules.Narrow([]string{"not a pattern"}); err == nil {
		t.Error("a bad pattern was passed over")
	}
}

func TestAMirrorIsForDownloads(t *testing.T) {
	w := newWorld(t)
	index := w.site("mirror.test", "10.0.0.1", http.StripPrefix("/python", registry.PythonIndex()))
	w.site("files.test", otherAddr, standin.API())
	policy := Policy{Allow: []string{"mirror.test"}, Mirror: Mirror{Pip: "https://mirror.test/python/simple/", Downloads: []string{"https://files.test"}}}
	c := w.open(policy)
	for _, url := range []string{c.Env()["PIP_INDEX_URL"] + "standin/", "https://mirror.test/python/packages/standin-1.0-py3-none-any.whl", "https://files.test/hello"} {
		if r := c.get(url); r.status != http.StatusOK {
			t.Errorf("%s: %+v", url, r)
		}
	}
	only := Policy{Mirror: policy.Mirror}
	for _, request := range []string{"POST /python/", "PUT /python/simple/a", "GET /python/simple/standin/"} {
		method, path, _ := strings.Cut(request, " ")
		c := w.open(only)
		c.do(method, "https://mirror.test"+path, strings.NewReader("stolen"))
		c.wantDenied("mirror pip", "downloads")
	}
	c.get("https://mirror.test/admin/stolen")
	c.fetch("files.test/hello")
	c.wantDenied("mirror pip", "private address")
	c.wantDenied(ruleDefault, "files.test")
	if index.Saw("stolen") {
		t.Error("data reached the mirror")
	}
	policy.Allow = []string{"*.mirror.test", "*"}
	if w.open(policy).do("POST", "https://mirror.test/python/", strings.NewReader("stolen")); index.Saw("stolen") {
		t.Error("a wildcard allows an upload to the mirror")
	}
	policy.Allow = []string{"mirror.test=10.0.0.1"}
	if w.open(policy).do("POST", "https://mirror.test/python/", strings.NewReader("stolen")); !index.Saw("stolen") {
		t.Error("a grant of the same host does not hold beside the mirror")
	}
}

func TestAMirrorMayBeForInstallsAlone(t *testing.T) {
	w := newWorld(t)
	w.site("mirror.test", "10.0.0.1", registry.PythonIndex())
	w.config.Environ = []string{"KEY=made-up-value-1234"}
	policy := keyed("api.test")
	policy.Mirror = Mirror{Pip: "https://mirror.test/simple/", Code: new(false)}
	c := w.open(policy)
	c.get("https://mirror.test/simple/standin/")
	c.wantDenied(ruleDefault, "mirror.test")
	if c.Env()["PIP_INDEX_URL"] != "" || c.rules.Reach().Pip != "" {
		t.Error("code is pointed at a mirror that it cannot reach")
	}

	install := c.rules.ForInstall()
	_, noMirror := install.reach(forCode, hosts.Target{Host: "mirror.test", Port: 443})
	_, noOther := install.reach(forCode, hosts.Target{Host: "api.test", Port: 443})
	if noMirror != nil || noOther == nil || len(install.secrets) > 0 || len(install.env) != 1 {
		t.Errorf("an install has: mirror %v, other %v, secrets %v, variables %v", noMirror, noOther, install.secrets, install.env)
	}
	used, err := c.rules.Installing(policy.Mirror.Pip)
	narrowed := must(c.rules.Narrow([]string{"api.test"}))
	if _, denied := narrowed.Installing(policy.Mirror.Pip); err != nil || denied == nil || c.rules.Lacks(used) != "" || narrowed.Lacks(used) == "" {
		t.Errorf("what was installed is not held to the token's hosts: %v, %v", err, denied)
	}

	policy.Mirror.Code, policy.Code = nil, ModeNone
	if w.open(policy).rules.Mirror().Pip != "" {
		t.Error("with no network for code, install scripts have the mirror unasked")
	}
}

func TestTheGateDecidesOnHostsThatWereNotNamed(t *testing.T) {
	w := newWorld(t)
	w.config.IgnoreRobots = false
	w.site("api.test", apiAddr, standin.API())
	w.site("other.test", otherAddr, standin.API())
	w.site("wiki.test", "10.0.0.1", standin.API())
	for _, unlisted := range []bool{false, true} {
		policy := allow("api.test", "*")
		if unlisted {
			policy = Policy{Allow: []string{"api.test"}, AskUnlisted: true}
		}
		var visits []Visit
		w.hooks.Gate = func(v Visit) *Denial {
			visits = append(visits, v)
			return &Denial{Rule: "trifecta", Ask: true}
		}
		before := len(w.Lookups())
		denial, _ := errors.AsType[*Denial](w.open(policy).fetch("api.test/redirect?to=//other.test/hello?data").err)
		if denial == nil || !denial.Ask || slices.Contains(w.Lookups()[before:], "other.test") ||
			!slices.Equal(visits, []Visit{{"other.test", "https://other.test/hello?data", unlisted}}) {
			t.Errorf("got %v after the visits %v and the lookups %v", denial, visits, w.Lookups())
		}

		w.hooks.Gate = func(Visit) *Denial { return nil }
		c := w.open(policy)
		if !c.fetch("other.test/hello").greets() || c.fetch("wiki.test/hello").err == nil || c.get("https://other.test/hello").err == nil {
			t.Error("approval must allow a fetch of a public host, and no more")
		}
		w.hooks.Gate = nil
		if w.open(policy).fetch("other.test/hello").greets() == unlisted {
			t.Errorf("with no gate, unlisted = %v", unlisted)
		}
	}
}

func TestAPrivateReplyCanCloseTheOpenWebEvenInMidUpload(t *testing.T) {
	for _, closes := range []bool{true, false} {
		w := newWorld(t)
		w.site("wiki.test", "10.0.0.1", standin.API())
		started := make(chan struct{}, 2)
		open := w.site("other.test", otherAddr, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			r.Body.Read(make([]byte, 1))
			started <- struct{}{}
			io.Copy(io.Discard, r.Body)
		}))
		var private atomic.Bool
		w.hooks = Hooks{
			Private: func(string) error { private.Store(true); return nil },
			Gate: func(Visit) *Denial {
				if closes && private.Load() {
					return &Denial{Rule: "trifecta"}
				}
				return nil
			},
		}
		c := w.open(Policy{Allow: []string{"wiki.test=10.0.0.0/8"}, Code: ModePublic})
		body, feed := io.Pipe()
		go func() {
			io.WriteString(feed, "opening")
			<-started
			io.WriteString(feed, c.get("https://wiki.test/hello").body)
			feed.Close()
		}()
		c.do("POST", "https://other.test/", body)
		c.get("https://other.test/later")
		if open.Saw(standin.Greeting) == closes || open.Saw("later") == closes || !c.get("https://wiki.test/hello").greets() {
			t.Errorf("closes = %v, but the open host saw %+v", closes, open.Requests())
		}
	}
}

func TestAPrivateReplyThatCannotBeNotedIsWithheld(t *testing.T) {
	for _, get := range both() {
		w := newWorld(t).withKey()
		w.site("api.test", apiAddr, standin.API())
		w.site("other.test", otherAddr, standin.API())
		w.hooks.Private = func(string) error { return errors.New("the disk is full") }
		c := w.open(keyed("api.test", "other.test"))
		if get(c, "https://api.test/hello").greets() || !get(c, "https://other.test/hello").greets() {
			t.Error("only the secret-bearing host's reply must be withheld")
		}
	}
}

func TestBadSettingsAreRefusedWithACure(t *testing.T) {
	w := newWorld(t).withKey()
	host := func(rule HostRule) Policy {
		rule.Pattern = "api.test"
		return Policy{Hosts: []HostRule{rule}, Secrets: map[string]secrets.Spec{"KEY": {Hosts: []string{"api.test"}}}}
	}
	for want, policy := range map[string]Policy{
		"write it like example.com": allow("https://api.test"),
		"use none, allowlist":       {Code: "open"},
		"has no pattern":            {Hosts: []HostRule{{MaxRequests: 1}}},
		"an empty list":             host(HostRule{Methods: []string{}}),
		"not a method":              host(HostRule{Methods: []string{"GET, POST"}}),
		"not a path prefix":         host(HostRule{Paths: []string{"/v1/*"}}),
		"cannot be set":             host(HostRule{Headers: map[string]string{"host": "other.test"}}),
		"add [secrets.MISSING]":     host(HostRule{Headers: map[string]string{"Authorization": "${MISSING}"}}),
		`set header = "X-Key"`:      host(HostRule{Headers: map[string]string{"x-key": "${KEY}"}}),
		"mirror.headers":            {Mirror: Mirror{Pip: "https://me:password@mirror.test/simple"}},
		"never reachable":           {Mirror: Mirror{NPM: "http://169.254.169.254/"}},
	} {
		if _, err := must(New(w.config)).Compile(policy); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
	for want, config := range map[string]Config{
		"must be PEM":     {CAFile: "rules_test.go"},
		"add --proxy-url": {ProxyResolves: true},
		"write it like":   {ProxyURL: "ftp://me:password@proxy.test"},
		"one line":        {UserAgent: "a\nb"},
	} {
		if _, err := New(config); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "password") {
			t.Errorf("got %v; want %q", err, want)
		}
	}

	var log bytes.Buffer
	w.config.Log = slog.New(slog.NewTextHandler(&log, nil))
	reach := w.open(keyed("localhost", "other.test", "*")).rules.Reach()
	w.open(keyed())
	if !strings.Contains(log.String(), "localhost:8080") || !strings.Contains(log.String(), "--allow-host api.test") ||
		!slices.Equal(reach.Code, []string{"other.test"}) || !reach.FetchOpen || reach.CodeOpen {
		t.Errorf("settings with no effect: reach %+v, log %s", reach, &log)
	}
}
