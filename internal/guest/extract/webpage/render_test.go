package webpage

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"
)

const pageURL = "https://example.com/docs/api/pump.html?v=2"

func convert(source string) string {
	return string(Convert([]byte(source), Options{URL: pageURL}).Markdown)
}

func TestMarkdown(t *testing.T) {
	for name, c := range map[string]struct{ html, want string }{
		"white space":    {"<p>  a \n b&nbsp; c<br>d<br><br>e </p><p></p><div>f</div>", "a b c\nd\n\ne\n\nf"},
		"spans":          {"a<b> b <strong>c</strong> </b>d <i></i><del>e</del> <q>f</q>", "a **b c** d ~~e~~ “f”"},
		"not escaped":    {"<p>snake_case a*b [x] List&lt;T&gt; &amp; 1. c</p>", "snake_case a*b [x] List<T> & 1. c"},
		"escaped":        {"<p># not a heading</p><p>```</p><p>#1</p>", "\\# not a heading\n\n\\```\n\n#1"},
		"headings":       {`<h2>a<br><code>b</code><a href="#a">¶</a></h2><h3></h3>`, "## a `b`"},
		"title":          {"<title>A | Site</title><h1>B</h1>", "# A | Site\n\n# B"},
		"title once":     {"<title>A</title><h1>A</h1>b", "# A\n\nb"},
		"superscripts":   {"10<sup>3</sup> x<sup>n+1</sup> 2<sup>nd</sup> a<sup>[1]</sup>", "10^3 x^(n+1) 2nd a[1]"},
		"math":           {`<math><mi>x</mi><annotation>x^2</annotation></math>`, "$x^2$"},
		"images":         {`<img src=a.png alt="a  curve"><img src=b.png><img alt="" src=c.png><img width=1>`, "[image: a curve] [image]"},
		"lists":          {`<ol start=9><li><p>a</p><p>b</p><li>c<ul><li>d<li></ul><li><input type=checkbox checked>e</ol>f`, "9. a\n\n   b\n10. c\n    - d\n11. [x] e\n\nf"},
		"quotations":     {"a<blockquote><p>b</p><blockquote>c</blockquote></blockquote>d", "a\n\n> b\n>\n> > c\n\nd"},
		"code":           {"<div class=highlight-go><pre>\n\ta := 1\n\n<span class=comment>// b</span>\n</pre></div>", "```go\n\ta := 1\n\n// b\n```"},
		"code in a list": {"<ul><li>a<pre>b\n c</pre></ul>", "- a\n\n  ```\n  b\n   c\n  ```"},
		"code by lines":  {"<pre><code><div>a</div><div>  b<br></div></code><button>Copy</button></pre>", "```\na\n  b\n```"},
		"two listings":   {"<pre><code class=language-js>a</code><code class=language-js>b</code></pre>", "```js\na\n```\n\n```js\nb\n```"},
		"backticks":      {"<code>a`b</code><pre>```\nc</pre>", "`` a`b ``\n\n````\n```\nc\n````"},
		"line numbers":   {"<table><tr><td class=linenos><pre>1\n2</pre><td><pre>a\n b</pre></table>", "```\na\n b\n```"},
		"table": {"<table><caption>c</caption><tr><th>a<th colspan=2>b<tr><td rowspan=2>x|y<td><p>1<p>2<td>3<tr><td><td><b>4</b></table>",
			"c\n\n| a | b | ← |\n| --- | --- | --- |\n| x\\|y | 1<br>2 | 3 |\n| x\\|y | | **4** |"},
		"layout table":        {"<table><tr><td><h2>a</h2>b<td><table><tr><td>1<td>2<tr><td>3<td>4</table></table>", "## a\n\nb\n\n| 1 | 2 |\n| --- | --- |\n| 3 | 4 |"},
		"tables side by side": {"<table><tr><th colspan=2>a<tr><td><table><tr><td>1<td>2<tr><td>3<td>4</table><td>b</table>", "a\n\n| 1 | 2 |\n| --- | --- |\n| 3 | 4 |\n\nb"},
		"link around blocks":  {`<a href=/a><h2>b</h2><p>c</p></a>`, "## [b](https://example.com/a)\n\nc"},
		"link in code":        {`<code><a href=/a>b</a></code>`, "[`b`](https://example.com/a)"},
		"link after a bang":   {`a!<a href=/a>b</a>`, "a! [b](https://example.com/a)"},
		"base":                {`<base href="//cdn.example.com/v1/"><a href=a>b</a>`, "[b](https://cdn.example.com/v1/a)"},
		"frames":              {`<frameset><frame src=toc.html></frameset>`, "[frame](https://example.com/docs/api/toc.html)"},
	} {
		if got := convert(c.html); got != c.want+"\n" {
			t.Errorf("%s: got\n%s\nwant\n%s", name, got, c.want)
		}
	}
}

func TestLinksAreAbsolute(t *testing.T) {
	links := newResolver(pageURL, "", 1<<20)
	for href, want := range map[string]string{
		"a.html#b":             "https://example.com/docs/api/a.html#b",
		"../a.html":            "https://example.com/docs/a.html",
		"/x/../a":              "https://example.com/a",
		"a/..":                 "https://example.com/docs/api/",
		"?v=3":                 "https://example.com/docs/api/pump.html?v=3",
		"//example.org/a":      "https://example.org/a",
		"/a\n b)":              "https://example.com/a%20b%29",
		"/wiki/Dam_(x)":        "https://example.com/wiki/Dam_(x)",
		"mailto:a@example.com": "mailto:a@example.com",
		"#here":                "",
		"java\nscript:go()":    "",
		"data:text/html,a":     "",
	} {
		if got := links.resolve(href); got != want {
			t.Errorf("%q gave %q, want %q", href, got, want)
		}
	}
}

func TestAbsurdPagesGiveBoundedOutput(t *testing.T) {
	for name, source := range map[string]string{
		"unclosed tags": strings.Repeat("<font>a ", 20_000) + "<script>SCRIPT</script>end",
		"nested lists":  strings.Repeat("<ul><li>a", 20_000) + " end",
		"nested tables": strings.Repeat("<table><tr><th>a<th>b<tr><td>", 2000) + "end",
		"spans":         "<table>" + strings.Repeat("<tr><td colspan=99999 rowspan=99999>a<td>b", 2000) + "</table>end",
		"long base":     `<base href="/` + strings.Repeat("a", 100_000) + `/">` + strings.Repeat("<a href=b>c</a>", 2000) + "end",
	} {
		if got := convert(source); !strings.HasSuffix(got, "end\n") || strings.Contains(got, "SCRIPT") || len(got) > 10*len(source) {
			t.Errorf("%s: %d bytes became %d, ending %q", name, len(source), len(got), got[max(len(got)-40, 0):])
		}
	}
	if kept := firstTags([]byte(strings.Repeat("<br>", maxTags+9))); len(kept) != 4*(maxTags-1) {
		t.Errorf("%d bytes of too many tags were kept", len(kept))
	}
}

func TestTagSoupKeepsScriptsOutAndTextValid(t *testing.T) {
	pieces := strings.Split(`<p>,</p>,<ul>,</ul>,<ol start=x>,<li>,<a href=a>,</a>,<b>,</b>,<pre>,</pre>,<code>,</code>,<br>,<hr>,`+
		`<table>,</table>,<tr>,<td rowspan=3>,<th colspan=2>,<caption>,<h1>,</h1>,<blockquote>,</blockquote>,<sup>,</sup>,<div hidden>,</div>,`+
		`<main>,<article>,<nav>,<div class=sidebar>,<template id="B:0"></template>,<template id="P:1"></template>,<div hidden id="S:0">,`+
		`<div hidden id="S:1">,<img alt=é>,<noscript>,<button>,<script>SCRIPT</script>,<style>.a{display:none}}{</style>,é&nbsp;,# , ,`+prose("a"), ",")
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		var source strings.Builder
		for range random.IntN(60) {
			source.WriteString(pieces[random.IntN(len(pieces))])
		}
		if got := convert(source.String()); !utf8.ValidString(got) || strings.Contains(got, "SCRIPT") {
			t.Fatalf("%q gave %q", source.String(), got)
		}
	}
}
