package webpage

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// Pandoc is the outside oracle: it writes the pages, and reads our Markdown back.

func pandoc(t *testing.T, input string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "pandoc", append(args, "--wrap=none")...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("pandoc %v: %v; `make test` installs it", args, err)
	}
	return string(out)
}

func TestPandocReadsBackWhatItWrote(t *testing.T) {
	const document = "# Terms\n\nPay within ~~60~~14 days, *not* **later**, see [the rules](https://example.com/r) and `a_b`.\n\n" +
		"c.  third\nd.  fourth\n\nThen:\n\niv. four\nv.  five\n\nTo do:\n\n- [x] done\n- [ ] open\n    - below\n\n> Quoted\n>\n> > twice\n\n" +
		"| plan | price |\n|---|---|\n| ~~old~~ | 80 |\n| new | $x_1^2$ |\n\n```\nif a:\n    b\n```\n\n$$\\sum_{i=1}^n i$$\n"
	want := pandoc(t, document, "-t", "markdown")
	got := pandoc(t, convert(pandoc(t, document, "-t", "html", "--mathml")), "-f", "markdown+lists_without_preceding_blankline", "-t", "markdown")
	if got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestPandocAgreesOnRaisedAndLoweredText(t *testing.T) {
	const source = "<p>10<sup>6</sup> and x<sup>ab</sup>, CO<sub>2</sub> and V<sub>max</sub>, 10<sup>-3</sup></p>"
	unicode := strings.NewReplacer("⁶", "^6", "₂", "_2", "⁻³", "^-3")
	if got, want := convert(source), unicode.Replace(pandoc(t, source, "-f", "html", "-t", "plain")); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// The TeX that is made from bare MathML must typeset to the same MathML.
func TestPandocTypesetsOurTeXAlike(t *testing.T) {
	formulas := []string{
		`\frac{1}{4}`, `10^{6}`, `x_{i}^{2}+y_{j+1}`, `\frac{-b+\sqrt{b^2-4ac}}{2a}`, `\sqrt[3]{27}`, `2^{2^{n}}`,
		`\sum_{i=1}^{n}i^2`, `\int_0^1 f`, `\frac{\frac{1}{2}}{3}4`, `\begin{matrix}1&2\\3&4\end{matrix}`,
		`\hat{x}+\vec{v}`, `\overset{a}{b}`, `\text{if}x<1`, `{}^{14}C`, `e^{i\pi}=-1`, `\{a\}`,
	}
	annotation := regexp.MustCompile(`(?s)<annotation.*?</annotation>`)
	typeset := func(markdown string) string {
		return annotation.ReplaceAllString(pandoc(t, markdown, "-t", "html", "--mathml"), "")
	}
	// Only the layout and the characters count, not how tokens are classed or grouped.
	incidental := regexp.MustCompile(`</?(mrow|mi|mo|mn|mstyle)\b[^>]*>| [a-z]+="[^"]*"`)
	page := typeset("$$" + strings.Join(formulas, "$$\n\n$$") + "$$")
	want := strings.Split(incidental.ReplaceAllString(page, ""), "\n")
	got := strings.Split(incidental.ReplaceAllString(typeset(convert(page)), ""), "\n")
	if len(got) != len(want) || len(want) < len(formulas) {
		t.Fatalf("got %q, want %q", got, want)
	}
	for i, formula := range formulas {
		if got[i] != want[i] || !strings.Contains(got[i], "<math>") {
			t.Errorf("%s:\n got %s\nwant %s", formula, got[i], want[i])
		}
	}
}
