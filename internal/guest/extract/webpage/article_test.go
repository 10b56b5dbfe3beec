package webpage

import (
	"strings"
	"testing"
)

// newsPage sets a body among what a news site has around it.
func newsPage(head, body string) string {
	return "<title>Dam holds | The DROP Times</title>" + head + "<nav>" + menu("DROP", 60) + "</nav><main>" +
		"<div class=meta><h1>Dam holds</h1>By DROP</div><p>KEEP" + strings.Repeat(" in a summary", 9) + "</p><div class=text>" + body + "</div></main>"
}

const declared = `<meta property=article:published_time content=2020-01-02T03:04:05Z>`

func TestArticlesLoseOnlyTheirFurniture(t *testing.T) {
	text := strings.Repeat(prose("KEEP"), 3)
	teaser := "<div><h3><a href=/other>DROP is the title of another story</a></h3><p>DROP, and a few more words that say what it is about.</div>"
	for name, between := range map[string]string{
		"photograph": "<figure><img alt=DROP><figcaption>DROP</figcaption></figure>",
		"chart":      "<figure><img src=a.png alt=KEEP><figcaption>Figure 1: KEEP</figcaption></figure>",
		"teasers":    "<div>" + strings.Repeat(teaser, 3) + "</div>",
		"byline":     "<p class=byline>By DROP</p>",
		"quotation":  "<figure><img alt=''><blockquote>KEEP</blockquote></figure>",
		"table":      "<div class=related><table><tr><th>KEEP<th>KEEP<tr><td>1<td>2</table></div>",
		"field":      "<p>It rose by <input value=KEEP> feet, which was more than anyone had thought.</p>",
		"split body": "</div><div class=other><div>" + prose("KEEP") + prose("KEEP") + "</div></div><div class=more>",
	} {
		page := check(t, name, strings.Replace(newsPage(declared, text+between+text), "The DROP", "The", 1))
		if !strings.HasPrefix(string(page.Markdown), "# Dam holds\n\nKEEP") || len(page.Notes) != 1 || !strings.Contains(page.Notes[0], "2020-01-02") {
			t.Errorf("%s: %q, with the notes %q", name, page.Markdown[:40], page.Notes)
		}
	}
}

func TestAnArticleIsReadWithItsStyles(t *testing.T) {
	const sheet = "<style>.off{display:none} .was{text-decoration:line-through}</style>"
	source := newsPage(declared+sheet, strings.Repeat(prose("KEEP"), 4)+"<div class=off>"+prose("DROP")+"</div><p>It costs <span class=was>60</span> 14 pounds a ton, said the engineer.")
	page := check(t, "styles", strings.Replace(source, "The DROP", "The", 1))
	if len(page.Notes) != 1 || !strings.Contains(page.Hidden, "DROP") || !strings.Contains(string(page.Markdown), "~~60~~ 14") {
		t.Errorf("got\n%s\nwith the notes %q and the hidden text %q", page.Markdown, page.Notes, page.Hidden)
	}
}

func TestWhatFollowsAnArticle(t *testing.T) {
	text := declared + "<nav>" + menu("DROP", 60) + "</nav><div><h1>KEEP the dam</h1><div class=text>" + strings.Repeat(prose("KEEP"), 6) + "</div>"
	for name, after := range map[string]string{
		"comments":   "<div id=comments>" + strings.Repeat("<div class=comment>"+prose("DROP")+"</div>", 9) + "</div>",
		"a table":    "<div><table><tr><th>KEEP<th>b<tr><td>1<td>2</table></div>",
		"side table": "<div class=sidebar><table><tr><th>DROP<th>b<tr><td>1<td>2</table></div>",
	} {
		if notes := check(t, name, text+after).Notes; len(notes) != 1 {
			t.Errorf("%s: the notes are %q", name, notes)
		}
	}
}

func TestAnArticleTooHeavyForReadabilityIsStillRead(t *testing.T) {
	for depth, trimmed := range map[int]bool{2: true, 400: false} {
		source := declared + strings.Repeat("<div>", depth) + strings.Repeat(prose("KEEP"), 100)
		if notes := check(t, "nested", source).Notes; len(notes) > 0 != trimmed {
			t.Errorf("at depth %d the notes are %q", depth, notes)
		}
	}
}

func TestAnArticleNeedsTwoSigns(t *testing.T) {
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
		{"https://a.test/the-dam-holds-for-another-year", "", signed, true},
		{"https://a.test/forum/the-dam-holds-for-another-year", declared, signed, false},
	} {
		source := newsPage(c.head, c.byline+strings.Repeat(prose("a"), 6))
		if notes := Convert([]byte(source), Options{URL: c.address}).Notes; len(notes) > 0 != c.want {
			t.Errorf("%+v: the notes are %q", c, notes)
		}
	}
}

func TestAnOpeningThatStandsApartIsKept(t *testing.T) {
	check(t, "under a header that is left out", declared+"<nav>"+menu("DROP", 60)+"</nav><article><header><div class=meta><h1>KEEP</h1></div></header>"+
		"<div class=first>"+prose("KEEP")+"</div><div class=rest>"+strings.Repeat(prose("KEEP"), 9)+"</div></article>")
}

func TestOnlyArticlesAreTrimmed(t *testing.T) {
	body := strings.Repeat(prose("a"), 4) + "<figure><img alt=b><figcaption>CAPTION</figcaption></figure>"
	var posts string
	for _, name := range []string{"A", "B", "C", "D"} {
		posts += "<div class=post><b class=author>CAPTION " + name + "</b>" + prose("a") + "</div>"
	}
	if got := convert(newsPage(declared, body)); strings.Contains(got, "CAPTION") {
		t.Errorf("an article gave\n%s", got)
	}
	for name, source := range map[string]string{
		"not declared": newsPage("", body),
		"with code":    newsPage(declared, body+"<pre>a</pre>"),
		"a manual":     newsPage(declared+"<meta name=generator content=Docusaurus>", body),
		"a thread":     newsPage(declared, posts),
	} {
		if got := convert(source); !strings.Contains(got, "CAPTION") {
			t.Errorf("%s gave\n%s", name, got)
		}
	}
	if got := Convert([]byte(newsPage(declared, body)), Options{URL: pageURL, Whole: true}).Markdown; !strings.Contains(string(got), "CAPTION") || !strings.Contains(string(got), "its chapter") {
		t.Errorf("the whole page is\n%s", got)
	}
}
