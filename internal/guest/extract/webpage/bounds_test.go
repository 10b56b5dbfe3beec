package webpage

import (
	"strings"
	"testing"
)

func TestWhereAStoryEnds(t *testing.T) {
	keep := func(n int) string { return strings.Repeat(prose("KEEP"), n) }
	drop := func(n int) string { return strings.Repeat(prose("DROP"), n) }
	widget := func(text string) string {
		return "<div class='elementor-element elementor-widget'><div class=elementor-widget-container>" + text + "</div></div>"
	}
	for name, body := range map[string]string{
		"the next story":            "<article><h1>KEEP</h1><div class=text>" + keep(8) + "</div></article><article><h2>DROP</h2><div class=text>" + drop(12) + "</div></article>",
		"small print":               "<h1>KEEP</h1><div class=entry-content>" + keep(5) + "</div><div>" + drop(6) + "</div>",
		"a short story":             "<article><h1>KEEP</h1><div itemprop=articleBody>" + keep(2) + "</div></article><div>" + drop(4) + "</div>",
		"a text in two named parts": "<h1>KEEP</h1><div class=article-body>" + keep(6) + "</div><div class=article-body>" + keep(2) + "</div>",
		"a page builder's widgets":  "<h1>KEEP</h1>" + widget(keep(2)) + widget("<h2>KEEP going</h2>") + widget(keep(3)) + widget(keep(8)),
		"rows named for a sidebar": "<h1>KEEP</h1>" + strings.Repeat("<div class=sidebar-grid><div class=text>"+keep(3)+"</div></div>", 2) +
			"<div class=sidebar-grid><div class=text>" + keep(8) + "</div></div>",
		"a fold": "<h1>KEEP</h1><div>" + keep(8) + "<div><div>Read more</div>" + keep(2) + "</div></div>",
	} {
		wantStory(t, name, declared+"<nav>"+menu("DROP", 60)+"</nav><div>"+body+"</div>")
	}
}

func TestBoxesInAStory(t *testing.T) {
	text := strings.Repeat(prose("KEEP"), 6)
	for name, body := range map[string]string{
		"a field for an address":     text + "<div>" + prose("DROP") + "<input type=email></div>" + text,
		"a list of things to do":     text + "<div><input type=checkbox>" + prose("KEEP") + "</div>" + text,
		"a label for screen readers": text + "<div class=visually-hidden>DROP</div>" + text,
		"a caption as a paragraph":   text + "<div class=image><img alt=DROP><p>DROP, seen from the far bank on the morning after the flood.</div>" + text,
		"text beside a picture":      text + "<div class=image-and-text><img alt=''>" + prose("KEEP") + "</div>" + text,
		"a date":                     "<p>DROP 02.01.2020, 10:00</p>" + text,
		"a sentence with a date":     "<p>KEEP left on 2 January 2020.</p>" + text,
		"a biography":                text + "<p>Ann DROP is a staff writer who covers rivers and their dams.",
		"a last sentence":            text + "<p>The KEEP is a writer's dream, and it will stand for years.",
		"an appeal":                  text + "<div>" + prose("DROP") + "<p><a href=//example.org>Donate</a></div>",
		"a label over links":         text + "<p>You might also like: DROP</p><p><a href=//example.org>DROP</a></p>",
	} {
		wantStory(t, name, storyPage(declared, body, ""))
	}
}
