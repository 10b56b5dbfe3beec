package webpage

import (
	"strings"
	"testing"
)

func TestTeasersAreToldFromEntries(t *testing.T) {
	text := strings.Repeat(prose("KEEP"), 6)
	entry := func(word, href string, paragraphs int) string {
		return "<div class=item><h3><a href=" + href + ">" + word + " is the title of something else</a></h3>" + strings.Repeat(prose(word), paragraphs) + "</div>"
	}
	item := func(word, href string) string {
		return "<li><b>Rivers:</b> <a href=" + href + ">" + word + " is the title of something else</a>"
	}
	for name, between := range map[string]string{
		"a row of teasers":           "<div>" + strings.Repeat(entry("DROP", "/a", 1), 3) + "</div>",
		"one teaser":                 "<div><h3><a href=/a>DROP is the title of something else</a></h3><p>DROP says what it is about.</div>",
		"products on other sites":    "<div>" + strings.Repeat(entry("KEEP", "//example.org", 1), 3) + "</div>",
		"entries, some of them long": "<div>" + strings.Repeat(entry("KEEP", "/a", 1), 3) + strings.Repeat(entry("KEEP", "/a", 5), 2) + "</div>",
		"headings with links":        strings.Repeat("<h2><a href=/a>KEEP is the name of a long section</a></h2>"+prose("KEEP")+prose("KEEP"), 3),
		"headings that are anchors":  strings.Repeat("<div><h2><a href=#a>KEEP is the name of a long section</a></h2>"+prose("KEEP")+"</div>", 3),
		"a list of titles":           "<ul>" + strings.Repeat(item("DROP", "/a"), 2) + "</ul>",
		"a list of sources":          "<ul>" + strings.Repeat(item("KEEP", "//example.org"), 2) + "</ul>",
	} {
		wantStory(t, name, storyPage(declared, text+between+text, ""))
	}
}

// wantStory is check, and also that the page was read as an article.
func wantStory(t *testing.T, name, source string) {
	t.Helper()
	if notes := check(t, name, source).Notes; len(notes) != 1 {
		t.Errorf("%s: the notes are %q", name, notes)
	}
}
