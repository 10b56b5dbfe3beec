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
		"photograph":  "<figure><img alt=DROP><figcaption>DROP</figcaption></figure>",
		"chart":       "<figure><img alt=KEEP><figcaption>Figure 1: KEEP</figcaption></figure>",
		"teasers":     "<div>" + strings.Repeat(teaser, 3) + "</div>",
		"own links":   "<p>Related: <a href=/a>DROP</a></p>" + menu("DROP", 2),
		"sources":     "<ul><li><a href=https://example.org/>KEEP</a></ul>",
		"author":      "<div class=author-bio>" + prose("DROP") + "</div>",
		"quoted post": "<div class=social-widget><blockquote>KEEP</blockquote></div>",
		"table":       "<div class=related><table><tr><th>KEEP<th>KEEP<tr><td>1<td>2</table></div>",
		"split body":  "</div><div class=other><div>" + prose("KEEP") + prose("KEEP") + "</div></div><div class=more>",
	} {
		page := check(t, name, strings.Replace(newsPage(declared, text+between+text), "The DROP", "The", 1))
		if !strings.HasPrefix(string(page.Markdown), "# Dam holds\n\nKEEP") || len(page.Notes) != 1 || !strings.Contains(page.Notes[0], "2020-01-02") ||
			strings.Contains(page.Notes[0], "pictures (1)") != (name == "photograph") {
			t.Errorf("%s: %q, with the notes %q", name, page.Markdown[:40], page.Notes)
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
