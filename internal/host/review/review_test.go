package review

import (
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"cofferdam/internal/host/audit"
	"cofferdam/internal/host/questions"
)

func TestLinesAreNumberedAndNoPartGoesUnnamed(t *testing.T) {
	q := questions.Question{Sheet: questions.Sheet{Parts: []questions.Part{
		{Title: "change file /a", Diff: true, Text: "--- /a\n+++ /a\n@@ -7,2 +9,2 @@\n same\n--- /a\n+++ /a\n"},
		{Title: "add file /b", Diff: true, Text: "--- /dev/null\n+++ /b\n@@ -0,0 +1,2 @@\n+" + strings.Repeat("long", 100) + "\n+short\n"},
	}}}
	s := layOut(q, room{100, 100})
	want := "[{hunk 0 @@ -7,2 +9,2 @@} {plain 9  same} {removed 8 --- /a} {added 10 +++ /a}]"
	if got := fmt.Sprint(s.Shown[0].Lines); got != want || !s.Cut || s.Shown[1].Omitted != 2 || layOut(q, room{100, 1000}).Cut {
		t.Errorf("laid out as %+v", s)
	}
}

func TestALongTokenSignsInBehindAProxy(t *testing.T) {
	token := strings.Repeat("0123456789", 3200)
	page := New(Config{}).Handler(Door{Admit: func(*http.Request, string) (questions.Person, func(), error) {
		return questions.Person{}, func() {}, nil
	}})
	r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "http://localhost/review", strings.NewReader(url.Values{"do": {"sign-in"}, "token": {token}}.Encode()))
	r.Header = http.Header{"Origin": {"https://localhost"}, "Content-Type": {"application/x-www-form-urlencoded"}}
	reply := httptest.NewRecorder()
	page.ServeHTTP(reply, r)
	for _, cookie := range reply.Result().Cookies() {
		if r.AddCookie(cookie); !cookie.Secure || !cookie.HttpOnly || cookie.Path != Path || len(cookie.String()) > 4096 {
			t.Errorf("the cookie is %s", cookie)
		}
	}
	if got := (&visit{r: r}).credential(); got != token {
		t.Errorf("%d bytes of the token came back", len(got))
	}
}

func TestALinkNamesItsFileWhateverThatIsCalled(t *testing.T) {
	const name = "a b+c&call=x#%25.svg"
	c := call{Entry: audit.Entry{Record: audit.Record{Outputs: 1}}, Link: "?call=1", Files: first([]file{{Path: name}}, 1)}
	var page strings.Builder
	if err := newLook().template.Execute(&page, screen{Call: &c}); err != nil {
		t.Fatal(err)
	}
	link, err := url.Parse(html.UnescapeString(regexp.MustCompile(`\?call=[^"]*`).FindString(page.String())))
	if err != nil || link.Query().Get("file") != name || link.Query().Get("call") != "1" {
		t.Errorf("the link is %v: %v", link, err)
	}
}
