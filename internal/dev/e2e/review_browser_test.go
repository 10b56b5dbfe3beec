//go:build browser

package e2e

import (
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"cofferdam/internal/dev/browser"
	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

const reviewPrices = `def total(lines, discount=0):
    """The price of an order, in cents."""
    gross = sum(line.price * line.count for line in lines)
    return int(gross * (1 - discount))
`

// COFFERDAM_TEST_SHOTS names a folder for screenshots.
func TestTheReviewPageInChromium(t *testing.T) {
	w, b := newReviewWorld(t), browser.Start(t)
	shoot := func(name string) {
		t.Helper()
		b.Run(`const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT)
			while (texts.nextNode()) texts.currentNode.data = texts.currentNode.data.replaceAll(arguments[0], "/srv/shop")`, w.root)
		for _, width := range []int{340, 860} {
			if b.Resize(width); b.Run(`return document.documentElement.scrollWidth > innerWidth`) != false {
				t.Errorf("%s is wider than %d pixels", name, width)
			}
			if dir := os.Getenv("COFFERDAM_TEST_SHOTS"); dir != "" {
				b.Screenshot(filepath.Join(dir, fmt.Sprintf("%s-%d.png", name, width)))
			}
		}
	}
	signIn := func(token string) {
		b.Open(w.Base + "/review")
		b.Leave(func() { b.Type(token + browser.Enter) })
	}
	download := func() {
		t.Helper()
		saved := filepath.Join(b.Downloads, "page.html")
		b.TabTo("page.html")
		b.Type(browser.Enter)
		harness.Eventually(t, "the file is saved", func() bool { data, _ := os.ReadFile(saved); return string(data) == reviewMarkup })
		b.Want("Recent calls")
		os.Remove(saved)
	}

	// The agent's token does not sign in, and a person's does.
	signIn(w.Token)
	b.Want("lacks the scope approve")
	shoot("sign-in")
	signIn(w.approver(t, "ada"))
	b.Want("No question is waiting")

	// An ordinary day, by keyboard alone.
	w.agent.Call(t, "run_code", harness.Args{"language": "bash", "stdin": `curl -s -H "Authorization: Token $API_KEY" -d month=5 https://api.test/orders > out/orders.csv`,
		"code": "bash -s # export May's orders"}).Want(t, tools.OK)
	w.write(t, "prices.py", reviewPrices).Want(t, tools.Denied)
	b.Press("Refresh")
	b.Press("Approve")
	b.Want("Approved.")
	w.write(t, "prices.py", reviewPrices).Want(t, tools.OK)
	fixed := strings.Replace(reviewPrices, "return int(", "return round(", 1)
	w.write(t, "prices.py", fixed).Want(t, tools.Denied)
	b.Press("Refresh")
	if b.Run(`return getComputedStyle(document.querySelector(".added")).backgroundColor`) == "rgba(0, 0, 0, 0)" {
		t.Error("the style sheet was not applied")
	}
	shoot("review")
	b.Press("Refuse")
	w.write(t, "prices.py", fixed).Want(t, tools.Denied, "declined")
	if b.Press("Undo"); w.read("prices.py") != "" {
		t.Error("the file was not put back")
	}

	// An alert would fail the next command.
	w.misbehave(t)
	text := reviewText + "שלום = 1 + עולם\n" + strings.Repeat(" ", 300) + "hidden()\nZ" + strings.Repeat("\u0489\u0301", 100) + "\n"
	question := w.write(t, reviewName, text).Meta.Question
	b.Press("Refresh")
	b.Want(reviewName, reviewMarkup+`\u202egnp.exe\u2066\x1b[2J`, "<script>alert(5)", "alert(6)")
	if n := b.Run(`return document.querySelectorAll("script, img, a:not([href^='?'])").length + performance.getEntriesByType("resource").length`); n != 0.0 {
		t.Errorf("%v elements or requests came of hostile text", n)
	}
	shoot("hostile")
	download()

	// Another port of the same host knows even the page's address and the form's key.
	page, key := b.Run(`return location.origin + location.pathname`).(string), b.Run(`return document.forms[0].form.value`).(string)
	var cookies atomic.Int64
	other := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		cookies.Add(int64(len(r.Cookies())))
		fmt.Fprintf(out, `<!doctype html><form method=post action="%s"><input type=hidden name=form value=%s><input type=hidden name=id value=%s>
			<button name=do value=approve>Win</button></form><iframe tabindex=-1 src="%[1]s"></iframe>`, html.EscapeString(page), key, question)
	}))
	defer other.Close()
	b.Open(other.URL + "/review/")
	if got := b.Run(`return fetch(arguments[0], {credentials: "include"}).then(r => r.text(), () => "blocked")`, page); got != "blocked" || cookies.Load() > 0 {
		t.Errorf("another origin read %.40q, and got %d cookies", got, cookies.Load())
	}
	if b.Framed("Approve") {
		t.Error("another origin can frame the page")
	}
	b.Press("Win")
	b.Want("Another origin may not")
	b.Open(page)
	b.Run(`document.querySelector(".answer").form.value = "forged"`)
	b.Press("Approve")
	b.Want("did not come from this page")
	w.write(t, reviewName, text).Want(t, tools.Denied)
	b.Press("Sign out")
	b.Open(page)
	b.Want("Sign in with your token")

	// The command's page does the same, for one browser.
	link := w.startReview(t)
	b.Open(link)
	b.Press("Approve")
	w.write(t, reviewName, text).Want(t, tools.OK)
	download()
	b.Press("Refresh")
	if b.Press("Undo"); w.read(reviewName) != "" {
		t.Error("the file was not put back")
	}
	b.Open(link)
	b.Want("That link has been used")
}
