package webpage

import (
	"bytes"
	"strings"
	"testing"

	"golang.org/x/net/html"
)

func TestCuttingScriptsChangesNothingElse(t *testing.T) {
	long := strings.Repeat("if (a < b) c(); ", 100)
	for name, c := range map[string]struct {
		source string
		cut    bool
	}{
		"plain":            {"<script>" + long + "</script>b", true},
		"capitals":         {"<script>" + long + "</SCRIPT>b<script></script>", true},
		"linked data":      {`<script type="application/ld+json">` + long + "</script>", false},
		"formula":          {`<script type="math/tex">` + long + "</script>", false},
		"in a field":       {"<textarea><script>" + long + "</script></textarea>", false},
		"in a comment":     {"<!-- <script>" + long + "--><p hidden></script>b", false},
		"in an attribute":  {`<p title="<script>` + long + `" hidden></script>b`, false},
		"in a drawing":     {"<svg><script>" + long + "<p>b</script>", false},
		"angle in its tag": {`<script title="a>` + long + `">b</script>c`, false},
		"escaped end":      {"<script>" + long + "<!--<script></script>b</script>c", false},
		"longer name":      {"<script>" + long + "</scripts>b</script>c", false},
		"unclosed":         {"<script>" + long + "<", false},
		"forged mark":      {"<script>" + cutMark + "</script><xmp><script>" + long + "</script></xmp>", false},
	} {
		source := "<p>a</p>" + c.source
		whole, err := html.Parse(strings.NewReader(source))
		if err != nil {
			t.Fatal(err)
		}
		var got, wanted bytes.Buffer
		if html.Render(&got, parse([]byte(source))) != nil || html.Render(&wanted, whole) != nil {
			t.Fatalf("%s does not render", name)
		}
		want := wanted.String()
		if c.cut {
			want = strings.Replace(want, long, cutMark, 1)
		}
		if got.String() != want {
			t.Errorf("%s: got %q", name, got.String())
		}
	}
}
