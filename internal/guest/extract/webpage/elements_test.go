package webpage

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"
)

func wantMarkdown(t *testing.T, cases map[string]string) {
	t.Helper()
	for source, want := range cases {
		if got := strings.TrimSuffix(convert(source), "\n"); got != want {
			t.Errorf("%s\n got: %q\nwant: %q", source, got, want)
		}
	}
}

func TestRaisedAndLoweredText(t *testing.T) {
	wantMarkdown(t, map[string]string{
		"10<sup>6</sup> cells, 10<sup>−3</sup>, 2<sup>3</sup>4, 2<sup>3</sup>.5":   "10^6 cells, 10^−3, 2^(3)4, 2^(3).5",
		"x<sup>ab</sup> e<sup>x</sup>y 2<sup>2<sup>n</sup></sup>":                  "x^(ab) e^(x)y 2^(2^n)",
		"H<sub>2</sub>O 101<sub>2</sub> V<sub>max</sub> x<sub>i</sub><sup>2</sup>": "H_2O 101_2 V_(max) x_i^2",
		"2<sup>1</sup>⁄<sub>4</sub> cups":                                          "2 1⁄4 cups",
		"1<sup>st</sup> Acme<sup>®</sup> x<sup>th</sup>":                           "1st Acme® x^(th)",
		"in 1999<sup><a href=#n>2</a></sup> or 5<a href=#n><sup>3</sup></a>":       "in 1999[^2] or 5[^3]",
		"10<span style='vertical-align:super'>6</span>":                            "10^6",
		"<style>.c3{vertical-align:sub}</style>10<span class=c3>6</span>":          "10_6",
		"<code>2<sup>32</sup></code><pre>a<sub>1</sub></pre>":                      "`2^32`\n\n```\na_1\n```",
		"<title>10^6</title><h1>10<sup>6</sup></h1>":                               "# 10^6",
	})
}

func TestStruckText(t *testing.T) {
	wantMarkdown(t, map[string]string{
		"within <del>60</del><ins>14</ins> days":                               "within ~~60~~14 days",
		"<s>1</s><strike>2</strike>":                                           "~~1~~ ~~2~~",
		`Price <span style="text-decoration:line-through">80</span> 55 euros.`: "Price ~~80~~ 55 euros.",
		`<b style="TEXT-DECORATION-LINE: underline line-through">80</b>`:       "~~**80**~~",
		"<style>/* a */ .box > i.was{text-decoration:line-through}</style><p class=box><i class=was>8</i> <u class=was>9</u><p><i class=was>7</i>": "~~*8*~~ 9\n\n*7*",
		"<span class='a line-through'>80</span> <span class=hover:line-through>55</span>":                                                          "~~80~~ 55",
		"<ul><li style=text-decoration:line-through>a<li>b</ul>":                                                                                   "- ~~a~~\n- b",
		"<ol><li class=line-through>a</ol>":                                                                                                        "1. ~~a~~",
		"<del><h2>a</h2><p>b</p><pre>c</pre></del>":                                                                                                "## ~~a~~\n\n~~b~~\n\n~~[the code below is struck out]~~\n\n```\nc\n```",
		"<table><tr><th>a<th>b<tr class=line-through><td>1<td>2<tr><td class=strike>3<td>4</table>":                                                "| a | b |\n| --- | --- |\n| ~~1~~ | ~~2~~ |\n| ~~3~~ | 4 |",
		"<pre>n = <del>60</del><ins>14</ins></pre>":                                                                                                "```\nn = ~~60~~14\n```",
	})
}

func TestFormulas(t *testing.T) {
	const quarter = "<math><mfrac><mn>1</mn><mn>4</mn></mfrac></math>"
	wantMarkdown(t, map[string]string{
		"gets " + quarter + " of it": `gets $\frac{1}{4}$ of it`,
		"<math display=block><msup><mn>10</mn><mn>6</mn></msup><mn>2</mn><mn>3</mn></math>":                                             "$$10^{6}2 3$$",
		"<m:math><m:msqrt><m:mn>2</m:mn></m:msqrt></m:math>":                                                                            `$\sqrt{2}$`,
		"<math><semantics><msub><mi>a</mi><mn>1</mn></msub><annotation encoding=StarMath>a sub 1</annotation></math>":                   "$a_{1}$",
		"<math><apply><plus/><cn>1</cn><cn>2</cn></apply></math>":                                                                       `$\operatorname{plus}(1, 2)$`,
		"<math><menclose notation=updiagonalstrike><mn>6</mn></menclose><mphantom><mn>9</mn></mphantom><mn>1</mn></math>":               `$\cancel{6}\ 1$`,
		"<math><mmultiscripts><mi>C</mi><mprescripts/><mn>6</mn><mn>14</mn></mmultiscripts></math>":                                     "${}_{6}^{14}C$",
		"<span class=katex><span class=katex-mathml>" + quarter + "</span><span class=katex-html>41</span></span>":                      `$\frac{1}{4}$`,
		"a <span class=katex><span class=katex-html aria-hidden=true>41</span></span>":                                                  "a [formula left out]",
		"<span class=MathJax_Preview>x</span><span class=MathJax><nobr>x2</nobr></span><script type=math/tex>x^2</script>":              "$x^2$",
		"<p><script type='math/tex; mode=display'>a<b</script>":                                                                         "$$a<b$$",
		"<mjx-container><mjx-math>14</mjx-math><mjx-assistive-mml aria-hidden=true>" + quarter + "</mjx-assistive-mml></mjx-container>": `$\frac{1}{4}$`,
		"a <mjx-container><svg><g></g></svg></mjx-container>":                                                                           "a [formula left out]",
		"<span class=mwe-math-element><span style=display:none>" + quarter + "</span><img alt=x></span>":                                `$\frac{1}{4}$`,
		`<img class=math alt="x^2"> \(y_1\)`:                                                                                            `$x^2$ \(y_1\)`,
	})
}

func TestControls(t *testing.T) {
	wantMarkdown(t, map[string]string{
		"<label><input type=checkbox checked>a</label><label><input type=CHECKBOX>b</label>":        "[x] a [ ] b",
		"<input type=radio>a<input type=radio checked>b":                                            "( ) a (x) b",
		"1<input value=2>3<input placeholder=4><input type=hidden value=5>":                         "1 [field: 2] 3 [empty field, with the hint: 4]",
		"<input type=password value=secret><input type=range value=3 min=1 max=5>":                  "[password field] [slider: 3, from 1 to 5]",
		"<select><option>S<optgroup><option selected>M</optgroup><option>L</select>":                "[selected: M; other choices: S, L]",
		"<select><option>S<option>M</select><select multiple><option>S</select>":                    "[selected: S; other choices: M] [selected: nothing; other choices: S]",
		"<textarea>a</textarea><textarea>b\n c</textarea>":                                          "[field: a]\n\n```\nb\n c\n```",
		"<progress value=70 max=100>7</progress><meter value=0.6></meter><progress></progress>":     "[progress: 70 of 100] [meter: 0.6 of 1] [progress]",
		"<div role=checkbox aria-checked=mixed>a</div><div role=progressbar aria-valuenow=5></div>": "[-] a\n\n[progress: 5 of 100]",
		"a <button role=switch aria-checked=true></button>":                                         "a [x]",
		"5<button disabled>Sold out</button>6<button>Copy</button>7":                                "5 [button: Sold out] 6 7",
	})
}

func TestEmbeddedThings(t *testing.T) {
	wantMarkdown(t, map[string]string{
		"<iframe src=/a title=Map>x</iframe><iframe src=/t width=0></iframe>":                "[frame: Map](https://example.com/a)",
		"<video><source src=/v.mp4>No video</video><audio></audio>":                          "[video](https://example.com/v.mp4) [audio]",
		"<object data=/a.pdf type=application/pdf>b</object><embed src=/c>":                  "[embedded: application/pdf](https://example.com/a.pdf) b [embedded](https://example.com/c)",
		"<canvas aria-label=Sales></canvas>":                                                 "[canvas: Sales]",
		"<svg><title>Sales</title><text>1</text><g><text>2<tspan>3</tspan></text></g></svg>": "[drawing: Sales, with the text: 1; 2 3]",
		"<svg><foreignObject><p>a</p></foreignObject></svg><svg width=400></svg>":            "[drawing with the text: a] [image]",
		"<span role=img aria-label='4 of 5 stars'></span>":                                   "[image: 4 of 5 stars]",
		"<table><tr><th>a<th>b<th>c<tr><td><i class='fa fa-check' aria-hidden=true></i><td><svg><use href=#no /></svg><td><span aria-hidden=true>✓</span></table>": "| a | b | c |\n| --- | --- | --- |\n| [icon: check] | [icon: no] | ✓ |",
		"<span class=sr-only>Yes</span><span aria-hidden=true>✓</span>":                                                                                            "Yes",
	})
}

func TestTextDoesNotRunTogether(t *testing.T) {
	wantMarkdown(t, map[string]string{
		"1<x-a>2</x-a>3<x-b></x-b>.5 (<x-c>a</x-c>), b":                            "1 2 3 .5 (a), b",
		"1<svg></svg>2<img alt=''>3<output>4</output><slot>5</slot>":               "1 2 3 4 5",
		"<div style=display:flex><span>a</span><span>b</span></div>":               "a b",
		"<style>.v{display:block}</style><span class=v>a</span>b":                  "a b",
		"<span class=was>80</span><span class=now>55</span> <b>1</b>0 un<u>d</u>o": "80 55 **1**0 undo",
		"<span>1</span><span>0</span> co\u00adop<wbr>erate":                        "10 cooperate",
		"<pre><c->a</c-><c->.</c-><c->b</c-><x-y></x-y>c</pre>":                    "```\na.b c\n```",
		"<p style=white-space:pre-line>1\n2</p>":                                   "1\n2",
		"<ruby>漢<rp>(</rp><rt>kan</rt><rp>)</rp></ruby> <bdo dir=rtl>123</bdo>":    "漢(kan) 321",
		"<mark>a</mark> <time datetime=2020-01-02></time>":                         "==a== 2020-01-02",
	})
}

func TestNumbersOfLists(t *testing.T) {
	wantMarkdown(t, map[string]string{
		"<ol reversed><li>a<li>b<li>c</ol>":                    "3. a\n2. b\n1. c",
		"<ol><li>a<li value=7>b<li>c</ol>":                     "1. a\n7. b\n8. c",
		"<ol type=a start=26><li>x<li>y</ol>":                  "z. x\naa. y",
		"<ol style=list-style:upper-roman start=14><li>x</ol>": "XIV. x",
	})
}

func TestSeveralListingsInOneBlock(t *testing.T) {
	wantMarkdown(t, map[string]string{
		"<pre><input type=checkbox><code class=language-mjs>a</code><code class=language-cjs>b</code><button>copy</button></pre>": "```mjs\na\n```\n\n```cjs\nb\n```",
		"<pre><code>a</code><code>b</code></pre>":               "```\na\n```\n\n```\nb\n```",
		"<pre><code>a</code><code>b</code><code>c</code></pre>": "```\na\nb\nc\n```",
		"<pre><code>a</code> <code>b</code> c</pre>":            "```\na b c\n```",
	})
}

func TestTabsKeepTheirLabels(t *testing.T) {
	const both = "**Python**\n\n```\na\n```\n\n**Go**\n\n```\nb\n```"
	wantMarkdown(t, map[string]string{
		"<div role=tablist><button role=tab aria-controls=a>Python</button><button role=tab aria-controls=b>Go</button></div>" +
			"<div role=tabpanel id=a><pre>a</pre></div><div role=tabpanel id=b hidden><pre>b</pre></div>": both,
		"<ul role=tablist><li role=tab>Python<li role=tab>Go</ul><div><div role=tabpanel><pre>a</pre></div><div role=tabpanel hidden><pre>b</pre></div></div>": both,
		"<nav><a data-toggle=tab href=#a>Python</a><a data-toggle=tab href=#b>Go</a></nav><pre id=a>a</pre><pre id=b style=display:none>b</pre>":               both,
		"<div class='tabbed-set tabbed-alternate'><input type=radio id=x checked><input type=radio id=y><div class=tabbed-labels><label for=x>Python</label><label for=y>Go</label></div>" +
			"<div class=tabbed-content><div class=tabbed-block><pre>a</pre></div><div class=tabbed-block><pre>b</pre></div></div></div>": both,
		"<div><input type=radio id=x><label class=sd-tab-label for=x>Python</label><div class=sd-tab-content><pre>a</pre></div>" +
			"<input type=radio id=y><label class=sd-tab-label for=y>Go</label><div class=sd-tab-content><pre>b</pre></div></div>": both,
		"<div role=tablist><b role=tab aria-selected=true>A</b><b role=tab>B</b></div><div role=tabpanel>a</div>": "**B " + notLoaded + "**\n\n**A**\n\na",
		"<button aria-expanded=false aria-controls=a>Why?</button><p id=a hidden>Because.</p>":                    "Why?\n\nBecause.",
		"a<b role=tab aria-controls=x hidden>B</b><p role=tabpanel id=x hidden>no tab leads here</p>":             "a",
	})
}

func TestShellsAreRecognised(t *testing.T) {
	const script = "<script src=a.js></script>"
	for source, want := range map[string]bool{
		`<h1>Pricing</h1><div id="root">Loading...</div>` + script:             true,
		"<h1>Pricing</h1>" + prose("a") + "<div id=app></div>" + script:        true,
		"<h1>Pricing</h1><p>Loading prices…</p>" + script:                      true,
		"<h1>Pricing</h1><noscript>This needs JavaScript.</noscript>" + script: true,
		"<div></div>" + script:                                                        true,
		`<h1>Pricing</h1><div id="root">Loading...</div>`:                             false,
		"<h1>Pricing</h1><p>It is free.</p>" + script:                                 false,
		"<div></div><script type=application/ld+json>{}</script>":                     false,
		"<div id=root>" + strings.Repeat(prose("a"), 4) + "Loading...</div>" + script: false,
	} {
		if got := Convert([]byte(source), Options{URL: pageURL}).Shell; got != want {
			t.Errorf("%s: Shell is %v", source, got)
		}
	}
}

func TestFragmentsNameALine(t *testing.T) {
	source := "<title>T</title><h1 id=top>T</h1><main>" + strings.Repeat(prose("a"), 4) +
		`<h2>Watch<a href=#watch id=watch>#</a><a aria-hidden=true id=old></a></h2><a name=named></a><p>Named</p>` +
		"<section id=é><h3 id=user-content-use>Use</h3></section><pre id=code>one\ntwo\n<span id=L3>three</span></pre>" +
		"<table><tr><th>a<th>b<tr id=row><td>c<td>d</table><p id=secret hidden>Hidden</p><p>After</p></main>" +
		"<div id=comments><p>First</p><p id=c2>Second</p></div>"
	plain := convert(source)
	for fragment, want := range map[string]string{
		"watch": "## Watch", "old": "## Watch", "named": "Named", "é": "### Use", "use": "### Use", "code": "```\none",
		"L3": "three", "row": "| c | d |", "top": "# T", "c2": "Second", "comments": "First", "secret": "", "missing": "",
	} {
		page := Convert([]byte(source), Options{URL: pageURL, Fragment: fragment})
		if (page.Start < 0) != (want == "") || !strings.HasPrefix(string(page.Markdown[max(page.Start, 0):]), want) {
			t.Errorf("#%s starts at %d: %.40q", fragment, page.Start, page.Markdown[max(page.Start, 0):])
		}
		if outside := strings.HasPrefix(fragment, "c") && fragment != "code"; (string(page.Markdown) != plain) != outside {
			t.Errorf("#%s gave\n%s", fragment, page.Markdown)
		}
	}
}

func TestElementSoupWithAFragment(t *testing.T) {
	pieces := strings.Split(`<p id=a>,</p>,<div class=flex>,</div>,<div hidden id=a>,<h1 id=a>,</h1>,<h2>,<a href=/b>,<a name=a>,</a>,<sup>,</sup>,<sub>,/,<del>,</del>,`+
		`<pre id=a>,</pre>,<code>,</code>,<ul role=tablist>,<li role=tab>,<b role=tab aria-controls=a>,</ul>,<div role=tabpanel hidden>,<pre role=tabpanel>,`+
		`<button aria-controls=a>,</button>,<label class=tab-label for=a>,<input id=a>,<select>,</select>,<textarea>`+"a\nb"+`</textarea>,<math>,<mfrac>,</math>,`+
		`<span class=katex>,<span class=x>,</span>,<svg>,<text>,</svg>,<img>,<figure>,<figcaption>,</figure>,<table>,<tr>,<td colspan=2>,<th>,</table>,<ol reversed>,<li>,`+
		`<bdo dir=rtl>,<x-y>,<nav>,</nav>,<article>,<div class=author>,<div class=caption>,<template id="B:0"></template>,<div hidden id="S:0">,1,é, ,`+prose("a")+","+prose("b"), ",")
	random := rand.New(rand.NewPCG(5, 6))
	for i := range 4000 {
		source := []string{"", declared + strings.Repeat("<i></i>", plainPage)}[i%2]
		for range random.IntN(40) {
			source += pieces[random.IntN(len(pieces))]
		}
		if page := Convert([]byte(source), Options{URL: pageURL, Fragment: "a"}); !utf8.Valid(page.Markdown) || page.Start > len(page.Markdown) {
			t.Fatalf("%q gave %q, starting at %d", source, page.Markdown, page.Start)
		}
	}
}
