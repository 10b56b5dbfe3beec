package webpage

import (
	"strings"
	"testing"
)

// storyPage sets more after a story, in an element that says nothing of where the story ends.
func storyPage(head, text, after string) string {
	return head + "<nav>" + menu("DROP", 60) + "</nav><div><h1>KEEP the dam</h1><div class=text>" + text + "</div>" + after + "</div>"
}

func TestWhatFollowsAStoryIsLeftOut(t *testing.T) {
	text := strings.Repeat(prose("KEEP"), 6)
	table := func(word string) string { return "<table><tr><th>" + word + "<th>b<tr><td>1<td>2</table>" }
	comments := func(n int) string {
		return "<div id=comments>" + strings.Repeat("<div class=comment>"+prose("DROP")+"</div>", n) + "</div>"
	}
	for name, after := range map[string]string{
		"longer comments":         comments(9),
		"far longer comments":     comments(90),
		"a column with a table":   "<div class=sidebar>" + prose("DROP") + table("DROP") + "</div>",
		"a box under its heading": "<div class=text><h3>About the author</h3>" + prose("DROP") + "</div>",
		"a table, without more":   "<div>" + prose("DROP") + "<div><h3>KEEP</h3>" + table("KEEP") + "</div></div>",
		"a form's field":          "<form><pre>DROP</pre></form>",
		"a player's markup":       "<textarea><iframe\nsrc=DROP></textarea>",
		"the rest of the text":    "<div class=text><h3>Related</h3>" + strings.Repeat(prose("KEEP"), 5) + "</div>",
	} {
		page := check(t, name, storyPage(declared, text, after))
		if len(page.Notes) != 1 || !strings.Contains(page.Notes[0], "comments and boxes") {
			t.Errorf("%s: the notes are %q", name, page.Notes)
		}
	}
	check(t, "an article's end", declared+"<nav>"+menu("DROP", 60)+"</nav><article><h1>KEEP</h1>"+text+"</article><div>"+strings.Repeat(prose("DROP"), 4)+"</div>")
	check(t, "a text named for its comments", storyPage(declared, prose("KEEP"), "<div class=comments-open>"+text+text+"</div>"))
	check(t, "real code", storyPage(declared, text, "<div class=sidebar><pre>KEEP</pre></div>"))
}

func TestTheEdgesOfAStory(t *testing.T) {
	text := strings.Repeat(prose("KEEP"), 6)
	for name, body := range map[string]string{
		"dateline":         "<p>By DROP, 2 January 2020</p>" + text,
		"short opening":    "<p>By then KEEP had left.</p>" + text,
		"credits":          text + "<p>DROP contributed to this report.<p>___<p>Follow DROP on Twitter.<p>Subscribe to <a href=//example.org>DROP</a> today.",
		"copyright":        text + "<p>© 2020 KEEP",
		"quoted appeal":    text + "<p>“Follow us on foot,” said KEEP.",
		"early appeal":     "<p>Follow KEEP on Twitter, he said.</p>" + text,
		"pointer":          text + "<p>Le puede interesar esto: <a href=/a>DROP is another story's title</a></p>" + text,
		"source":           text + "<p>The whole report is here: <a href=//example.org>KEEP is the title of a report</a></p>" + text,
		"heading of links": text + "<h3>Related stories, DROP</h3><p><a href=//example.org>DROP</a></p>" + text,
		"heading of text":  text + "<h3>Most popular KEEP</h3>" + text,
	} {
		check(t, name, storyPage(declared, body, ""))
	}
	if got := convert(storyPage(declared, text+"<h2>KEEP the dam</h2>"+text, "")); strings.Count(got, "the dam") != 1 {
		t.Errorf("a repeated headline gave\n%s", got)
	}
	titled := `<title>The dam holds for another year | DROP</title><meta property=og:title content="The dam holds for another year">`
	check(t, "no headline", titled+declared+"<nav>"+menu("DROP", 60)+"</nav>"+text)
}

func TestAStoryNeedsTwoSigns(t *testing.T) {
	const signed, dated = "<a rel=author href=/me>Me</a>", "<meta name=pubdate content=2020>"
	for _, c := range []struct {
		address, head, byline string
		want                  bool
	}{
		{"https://a.test/dam", "", signed, false},
		{"https://a.test/dam", dated, "", false},
		{"https://a.test/2020/01/dam", "", "", false},
		{"https://a.test/dam", dated, signed, true},
		{"https://a.test/2020/01/dam", "", signed, true},
		{"https://a.test/the-dam-holds-for-another-year", "", "", false},
		{"https://a.test/the-dam-holds-for-another-year", "", "<p>2 January 2020</p>", true},
		{"https://a.test/forum/the-dam-holds-for-another-year", declared, signed, false},
		{"https://a.test/dam", "", "<time itemprop=datePublished>today</time>", true},
	} {
		source := storyPage(c.head, c.byline+strings.Repeat(prose("a"), 6), "")
		if notes := Convert([]byte(source), Options{URL: c.address}).Notes; len(notes) > 0 != c.want {
			t.Errorf("%+v: the notes are %q", c, notes)
		}
	}
}
