package tools

import (
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"cofferdam/internal/host/policy"
)

// manual has chapters of some 2,000 characters, each of which ends in a fact.
func manual(chapter string) string {
	var text strings.Builder
	for i := 1; i <= 12; i++ {
		fmt.Fprintf(&text, chapter, i, strings.Repeat("Thé pump is primed. ", 45), 1000+i)
	}
	return text.String()
}

const (
	htmlChapter     = "<h2 id=c%[1]d>Chapter %[1]d</h2><p>%[2]s<p>%[2]s<p><b>Default:</b> <code>%[3]d</code>"
	markdownChapter = "## Chapter %[1]d\n\n%[2]s\n\n%[2]s\n\nDefault: %[3]d\n\n"
)

func numberAfter(t *testing.T, label, text string) int {
	t.Helper()
	m := regexp.MustCompile(regexp.QuoteMeta(label) + `(\d+)`).FindStringSubmatch(text)
	if m == nil {
		t.Fatalf("no number after %q in:\n%s", label, text)
	}
	return must(strconv.Atoi(m[1]))
}

func TestFindingInAPage(t *testing.T) {
	r := newRig(t, policy.Profile{AllowHost: []string{"a.example"}})
	r.serves("/", "<html><nav>Opening hours: 9 to 5</nav><main>"+manual(htmlChapter)+"</main>")
	r.serves("/notes.md", manual(markdownChapter))
	r.web.Handle("/moved", http.RedirectHandler("/", http.StatusFound))
	fetch := func(path string, more with, texts ...string) Result {
		t.Helper()
		more["url"] = "http://a.example" + path
		return r.want(request("fetch_url", more), OK, texts...)
	}
	starts := func(result Result, want string) {
		t.Helper()
		if !strings.HasPrefix(fenced(result), want) {
			t.Errorf("it does not start with %q:\n%.600s", want, result.Text)
		}
	}

	first := fetch("/", with{}, "Main headings, each with its start_index")
	starts(fetch("/", with{"start_index": numberAfter(t, "`Chapter 9` ", first.Text)}), "## Chapter 9")
	for _, path := range []string{"/#c9", "/moved#c9", "/notes.md#chapter-9", "/notes.md#L65", "/#:~:text=Chapter%209"} {
		starts(fetch(path, with{}, "This starts at"), "## Chapter 9")
	}
	starts(fetch("/#c99", with{}, "`#c99` names no place"), "## Chapter 1\n")

	found := fetch("/", with{"find": "default: 1009"}, "1 line matched", "under: Chapter 9", "**Default:** `1009`")
	if got := fenced(fetch("/", with{"start_index": numberAfter(t, "start_index=", found.Text), "max_length": 2000})); !strings.Contains(got, "`1009`") || strings.Contains(got, "Chapter 9") {
		t.Errorf("reading on gave %q", got)
	}
	fetch("/", with{"find": "opening hours"}, "No line of the main content", "9 to 5")
	fetch("/", with{"find": "PUMP"}, "No line matched.")
	r.want(request("fetch_url", with{"url": "http://a.example/", "find": "watch("}), Invalid, "missing closing )", "backslash")

	downloads, all := len(r.traffic), ""
	for next, more := int64(0), true; more; {
		result := fetch("/", with{"find": "default", "max_length": 1500, "start_index": next})
		all, next, more = all+fenced(result), result.Meta.NextStartIndex, result.Meta.Truncated
	}
	wantEachFactOnce(t, all)
	if len(r.traffic) > downloads+2 {
		t.Errorf("searching on fetched again: %q", r.traffic[downloads:])
	}
}

func wantEachFactOnce(t *testing.T, text string) {
	t.Helper()
	for fact := 1001; fact <= 1012; fact++ {
		if n := len(regexp.MustCompile(`Default:\D+`+strconv.Itoa(fact)).FindAllString(text, -1)); n != 1 {
			t.Errorf("%d came %d times", fact, n)
		}
	}
}

func TestFindingInAFile(t *testing.T) {
	r := newRig(t, policy.Profile{})
	r.write("a.md", manual(markdownChapter))
	r.write("a.log", numbered(1, 50_000))
	r.write("a.json", strings.Repeat(`{"é": 1}, `, 9000)+`{"needle": 2}`)
	read := func(path string, more with, texts ...string) Result {
		t.Helper()
		more["path"] = path
		return r.want(request("read_file", more), OK, texts...)
	}

	read("a.md", with{}, "Main headings, each with its offset", "`Chapter 9` 65;")
	read("a.md", with{"find": "1009", "offset": 70}, "under: Chapter 9", "71: Default: 1009")
	if text := read("a.md", with{"offset": 9}).Text + read("a.log", with{}).Text; strings.Contains(text, "Main headings") {
		t.Error("an outline came with a later part, or with a log")
	}
	all := ""
	for next, more := int64(1), true; more; {
		result := read("a.md", with{"find": "default", "max_length": 1500, "offset": next})
		all, next, more = all+fenced(result), result.Meta.NextOffset, result.Meta.Truncated
	}
	wantEachFactOnce(t, all)

	read("a.log", with{"find": `\b49000\b`}, "offset=48998", "49000: ")
	read("a.log", with{"find": `\b49000\b`, "tail": 2000}, "49000: ")
	read("a.log", with{"find": `\b49000\b`, "head": 2000}, "No line matched.")
	read("a.log", with{"find": "a", "offset": 60_000}, "past the end")
	at := numberAfter(t, "start_index=", read("a.json", with{"find": "needle"}, `{"needle": 2}`).Text)
	read("a.json", with{"start_index": at, "max_length": 300}, `{"needle": 2}`)
}

func TestAShellSaysWhatCanBeDone(t *testing.T) {
	r := newRig(t, policy.Profile{AllowHost: []string{"a.example"}})
	r.serves("/", `<h1>Pricing</h1><div id="root">Loading...</div><script src=app.js></script>`)
	plain, rendered := request("fetch_url", with{"url": "http://a.example/"}), request("fetch_url", with{"url": "http://a.example/", "render": true})
	r.want(plain, OK, "needs render", "--with browser")
	r.want(rendered, Invalid, "--with browser")
	r.config.HasBrowser = func(string) bool { return true }
	r.restart()
	r.want(plain, OK, "render: true")
	r.want(rendered, OK)
}
