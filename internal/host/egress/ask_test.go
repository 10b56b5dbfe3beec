package egress

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"cofferdam/fixtures/standin"
)

// An asker is a call whose person says yes to the digests in allowed, once each.
type asker struct {
	*call
	api     *standin.Server
	asked   []Pending
	allowed map[string]bool
}

func newAsker(t *testing.T, sections ...HostRule) *asker {
	w, a := newWorld(t).withKey(), &asker{allowed: map[string]bool{}}
	a.api = w.site("api.test", apiAddr, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, must(io.Copy(io.Discard, r.Body)))
	}))
	w.hooks.Ask = func(p Pending) *Denial {
		if a.asked = append(a.asked, p); !a.allowed[p.Digest] {
			return &Denial{Rule: p.Rule, Reason: "it waits"}
		}
		delete(a.allowed, p.Digest)
		return nil
	}
	policy := keyed("api.test")
	policy.Hosts = sections
	a.call = w.open(policy)
	return a
}

// sends reports whether a request with the key got out. If so it must be whole, and if
// not, nothing of it may have left.
func (a *asker) sends(method, path, body string, headers ...string) bool {
	a.t.Helper()
	before, asked := len(a.api.Requests()), len(a.asked)
	// Of unknown length, as git sends a large push.
	var from io.Reader
	if body != "" {
		from = io.MultiReader(strings.NewReader(body))
	}
	got := a.do(method, "https://api.test"+path, from, append([]string{"Authorization", a.Env()["KEY"]}, headers...)...)
	sent := len(a.api.Requests()) > before
	if sent && got.body != fmt.Sprint(len(body)) || !sent && len(a.asked) == asked {
		a.t.Errorf("%s %s: sent is %v, and the reply %+v", method, path, sent, got)
	}
	return sent
}

func (a *asker) last() Pending { return a.asked[len(a.asked)-1] }

func pkt(line string) string { return fmt.Sprintf("%04x%s", len(line)+4, line) }

func pushOf(from, to, ref string) string {
	return pkt(strings.Repeat(from, 40) + " " + strings.Repeat(to, 40) + " " + ref + "\x00 report-status agent=git/2")
}

func TestWhatWaitsForAPersonByDefault(t *testing.T) {
	const form, json, parts = "application/x-www-form-urlencoded", "application/json", "multipart/form-data; boundary=b"
	field := func(name, value string) string {
		return "--b\r\nContent-Disposition: form-data; " + name + "\r\n\r\n" + value + "\r\n--b--\r\n"
	}
	a, padding, push := newAsker(t), strings.Repeat("x", 2<<20), pushOf("1", "2", "refs/heads/main")+"0000PACK"
	for _, c := range []struct {
		waits              bool
		method, path, body string
		headers            []string
	}{
		{true, "DELETE", "/a", "", nil},
		{true, "DELETE", "/a", "why", nil},
		{true, "POST", "/a", "", []string{"X-HTTP-Method-Override", "DELETE"}},
		{true, "GET", "/a", "", []string{"X_Http_Method", "get, delete"}},
		{true, "PUT", "/a", "", []string{"X-Method-Override", "Delete"}},
		{true, "POST", "/a?x=%zz&%5fmethod=%44ELETE", "", nil},
		{true, "GET", "/a?x=1;.method=delete", "", nil},
		{true, "POST", "/a?$httpMethod=DELETE", "", nil},
		{true, "POST", "/a", "_method=delete", nil},
		{true, "POST", "/a", "a=1&%5F%6Dethod=%44ELETE", []string{"Content-Type", form}},
		{true, "POST", "/a", "a=" + padding + "&_method=DELETE&b=2", []string{"Content-Type", form}},
		{true, "POST", "/a", "_method=put&_method=delete", []string{"Content-Type", form}},
		{true, "POST", "/a", "packed", []string{"Content-Type", form, "Content-Encoding", "gzip"}},
		{true, "POST", "/a", field(`name="_method"`, "DELETE"), []string{"Content-Type", parts}},
		{true, "POST", "/a", field("name=_method\r\nContent-Type: text/plain", "DELETE"), []string{"Content-Type", parts}},
		{true, "POST", "/a", `{"_method": "DELETE"}`, []string{"Content-Type", json}},
		{true, "POST", "/a", `{"\u005Fmethod"` + strings.Repeat(" ", 1<<20) + `: "\u0044ELETE"}`, []string{"Content-Type", "application/vnd.api+json"}},
		{true, "POST", "/r.git/git-receive-pack", push, nil},
		{true, "POST", "/r.git/git%2Dreceive-pack/", push, nil},
		{true, "PUT", "/r", push, []string{"Content-Type", "application/x-git-receive-pack-request"}},
		{true, "POST", "/r.git/git-receive-pack", "packed", []string{"Content-Encoding", "gzip"}},
		{true, "POST", "/r.git/git-receive-pack", "0000" + push, nil},

		{false, "GET", "/a?method=search&q=delete", "", nil},
		{false, "PUT", "/a", padding, nil},
		{false, "POST", "/a", "", []string{"X-HTTP-Method-Override", "PATCH"}},
		{false, "POST", "/a", "payment_method=delete&_method=put&a=" + padding, []string{"Content-Type", form}},
		{false, "POST", "/a", field(`name="_method"`, "PUT"), []string{"Content-Type", parts}},
		{false, "POST", "/a", field(`name="file"`, "self._method = 'DELETE'"), []string{"Content-Type", parts}},
		{false, "POST", "/a", `{"text": "send {\"_method\": \"DELETE\"}", "words": ["_method"]}`, []string{"Content-Type", json}},
		{false, "GET", "/r.git/info/refs?service=git-receive-pack", "", nil},
		{false, "POST", "/r.git/git-upload-pack", "0000", []string{"Content-Type", "application/x-git-upload-pack-request"}},
		{false, "POST", "/r.git/git-receive-pack", "0000", nil},
		{false, "DELETE", "/a", "", []string{"Authorization", "the code's own"}},
	} {
		send := func() bool { return a.sends(c.method, c.path, c.body, c.headers...) }
		if send() == c.waits {
			t.Errorf("%s %s %.80q %q: whether it waits is %v", c.method, c.path, c.body, c.headers, !c.waits)
		} else if c.waits {
			if a.allowed[a.last().Digest] = true; !send() || send() {
				t.Errorf("%s %s %.80q: a yes does not work just once", c.method, c.path, c.body)
			}
		}
	}
	// A connection's first request must be in capitals, but not its second.
	if !a.sends("GET", "/a", "") || a.sends("delete", "/a", "") {
		t.Error("a method in lower case does not wait")
	}
	if a.end(); a.held.Load() != 0 {
		t.Errorf("%d bytes are still held", a.held.Load())
	}
}

func TestAFieldIsFoundWhereverAWindowEnds(t *testing.T) {
	x := &request{method: "POST", header: http.Header{}}
	for at := 256<<10 - 160; at < 256<<10+8; at += 3 {
		body := strings.Repeat("x", at) + "&%5fmethod=delete&" + strings.Repeat("x", at%2*300)
		if got := must(x.overridesInBody(io.NewSectionReader(strings.NewReader(body), 0, int64(len(body))), x.fieldSyntax())); !slices.Equal(got, []string{"DELETE"}) {
			t.Fatalf("at %d it finds %q", at, got)
		}
	}
}

func TestAYesIsForThatRequestAlone(t *testing.T) {
	a, path, long := newAsker(t), "/r.git/git-receive-pack", strings.Repeat("x", 2<<20)
	main := pushOf("1", "2", "refs/heads/main")
	a.sends("DELETE", "/a?b", long)
	if p := a.last(); p.Size != int64(len(long)) || p.URL != "https://api.test/a?b" || !slices.Equal(p.Secrets, []string{"KEY"}) || len(a.Report().SecretsUsed) > 0 {
		t.Errorf("asked about %s, of %d bytes, with %v", p.URL, p.Size, p.Secrets)
	}
	a.allowed[a.last().Digest] = true
	a.sends("POST", path, main+pushOf("3", "0", "refs/tags/v1")+"0000PACK one way")
	if refs := a.last().Push.Refs; !slices.Equal(refs, []Ref{{"refs/heads/main", strings.Repeat("1", 40), strings.Repeat("2", 40)}, {"refs/tags/v1", strings.Repeat("3", 40), ""}}) {
		t.Errorf("the refs are %v", refs)
	}
	a.sends("POST", path, main+"0000PACK one way")
	a.allowed[a.last().Digest] = true
	for _, other := range [][3]string{
		{"DELETE", "/a?c", long}, {"DELETE", "/a?b", long + "y"}, {"DELETE", "/a?b", ""},
		{"POST", "/other" + path, main + "0000PACK"}, {"POST", path, pushOf("1", "4", "refs/heads/main") + "0000PACK"},
		{"POST", path, main + pushOf("3", "0", "refs/heads/other") + "0000PACK"}, {"POST", path, main + "0000" + pkt("merge") + "0000PACK"},
		{"POST", path, main + "0001" + pushOf("3", "0", "refs/heads/other") + "0000PACK"},
	} {
		if a.sends(other[0], other[1], other[2]) {
			t.Errorf("the yes let out %.200q", other)
		}
	}
	if !a.sends("DELETE", "/a?b", long, "X-Original-Url", "/everything") || !a.sends("POST", path, main+"0000PACK another way"+long) || a.api.Saw("/everything") {
		t.Error("what was approved did not go as it was shown")
	}
}

func TestASectionChoosesWhatWaits(t *testing.T) {
	anonymous := []string{"Authorization", "none"}
	if a := newAsker(t, HostRule{Pattern: "api.test", Ask: []string{}}); !a.sends("DELETE", "/a", "") {
		t.Error("an empty ask asks")
	}
	// The flag for api.test is closer than this section, and does not undo it.
	a := newAsker(t, HostRule{Pattern: "*.test", Ask: []string{"post"}})
	if a.sends("POST", "/a", "", anonymous...) || a.sends("GET", "/a?_method=POST", "") || a.sends("DELETE", "/a", "") {
		t.Error("a wider section's ask does not add to the default")
	}
	if a = newAsker(t, HostRule{Pattern: "api.test", Ask: []string{"POST"}}); a.sends("POST", "/a", "") || !a.sends("DELETE", "/a", "") {
		t.Error("the host's own ask does not replace the default")
	}
	a = newAsker(t, HostRule{Pattern: "api.test", Paths: []string{"/scratch"}, Ask: []string{}}, HostRule{Pattern: "api.test", Paths: []string{"/prod"}, Headers: map[string]string{"Authorization": "${KEY}"}})
	if !a.sends("DELETE", "/scratch/a", "") || a.sends("DELETE", "/scratch/../prod/a", "") || a.do("DELETE", "https://api.test/prod/a", nil).status != http.StatusForbidden {
		t.Error("one section's ask covers another's paths, or a key that the broker adds")
	}
	a = newAsker(t, HostRule{Pattern: "api.test", Methods: []string{"GET"}}, HostRule{Pattern: "api.test", Ask: []string{"push"}})
	if a.do("PUT", "https://api.test/a", nil).status != http.StatusForbidden {
		t.Error("a section with only an ask widens another")
	}
	if (HostRule{Pattern: "api.test", Ask: []string{"git push"}}).Validate() == nil {
		t.Error("an ask that is no method is accepted")
	}
	if c := newWorld(t).withKey().open(keyed("api.test")); !c.rules.Covers(c.rules) || must(c.egress.Compile(Policy{Allow: []string{"api.test"}, Secrets: keyed().Secrets, Hosts: []HostRule{{Pattern: "api.test", Ask: []string{"PUT"}}}})).Covers(c.rules) {
		t.Error("a new ask does not end the calls under way")
	}
}
