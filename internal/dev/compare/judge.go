package main

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	"golang.org/x/net/html"
)

// facts are what a piece of HTML says. A converter's Markdown is rendered back to
// HTML, so that the same function reads the truth and the answer.
type facts struct {
	// pairs counts each two words in a row.
	pairs map[[2]string]int
	// code is the text of each <pre>, with its indentation.
	code []string
	// tables holds each row of each table as the words of its cells.
	tables [][]string
}

// angle stands for "<" on both sides, so that text is never taken for markup.
const angle = "‹"

func factsOf(root *html.Node) facts {
	f := facts{pairs: map[[2]string]int{}}
	all := words(textOf(root))
	for i := 1; i < len(all); i++ {
		f.pairs[[2]string{all[i-1], all[i]}]++
	}
	for n := range root.Descendants() {
		if n.Type != html.ElementNode {
			continue
		}
		if code := codeOf(n); code != "" {
			f.code = append(f.code, code)
		} else if rows := rowsOf(n); len(rows) > 1 {
			f.tables = append(f.tables, rows)
		}
	}
	return f
}

func textOf(n *html.Node) string {
	if n.Type == html.TextNode {
		return strings.NewReplacer("<", angle, "\u00a0", " ").Replace(n.Data)
	}
	var text strings.Builder
	for c := range n.ChildNodes() {
		switch tag := c.DataAtom.String(); tag {
		case "head", "script", "style", "noscript", "template", "svg", "button":
		case "br", "p", "div", "li", "dt", "dd", "td", "th", "pre", "h1", "h2", "h3", "h4", "h5", "h6", "figcaption", "caption":
			text.WriteString("\n" + textOf(c) + "\n")
		case "code":
			if before := c.PrevSibling; n.Data == "pre" && before != nil && before.DataAtom == c.DataAtom {
				text.WriteString("\n") // one listing in two languages
			}
			fallthrough
		default:
			text.WriteString(textOf(c))
		}
	}
	return text.String()
}

// words splits text at anything but letters and digits, and at every character
// of the scripts that are written without spaces.
func words(text string) []string {
	var spaced strings.Builder
	for _, r := range text {
		switch {
		case unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana):
			spaced.WriteString(" " + string(r) + " ")
		case unicode.IsLetter(r) || unicode.IsDigit(r):
			spaced.WriteRune(r)
		default:
			spaced.WriteByte(' ')
		}
	}
	return strings.Fields(spaced.String())
}

func codeOf(n *html.Node) string {
	if n.Data != "pre" {
		return ""
	}
	var lines []string
	for line := range strings.Lines(textOf(n)) {
		if line = strings.TrimRight(line, " \t\r\n"); line != "" {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "\n")
}

// rowsOf returns the rows of two or more cells in a table with none inside it.
func rowsOf(table *html.Node) (rows []string) {
	if table.Data != "table" {
		return nil
	}
	for n := range table.Descendants() {
		if n.Type != html.ElementNode {
			continue
		} else if n.Data == "table" {
			return nil
		}
		var cells []string
		for cell := range n.ChildNodes() {
			if n.Data != "tr" {
				break
			} else if text := strings.Join(words(textOf(cell)), ""); text != "" {
				cells = append(cells, text)
			}
		}
		if len(cells) > 1 {
			rows = append(rows, strings.Join(cells, "|"))
		}
	}
	return rows
}

// A tally is the result for one page, or the sum for several.
type tally struct {
	pages, poor                        int
	recall, worst, precision           float64
	code, codeKept, tables, tablesKept int
}

func judge(truth facts, markdown string) (tally, error) {
	// Alt text is not counted, whichever way a converter writes it.
	markdown = regexp.MustCompile(`\[image: [^\]\n]*\]`).ReplaceAllString(markdown, "")
	markdown = strings.NewReplacer("<br>", " ", "<", angle).Replace(markdown)
	var rendered bytes.Buffer
	if err := goldmark.New(goldmark.WithExtensions(extension.Table)).Convert([]byte(markdown), &rendered); err != nil {
		return tally{}, err
	}
	root, err := html.Parse(&rendered)
	if err != nil {
		return tally{}, err
	}
	got := factsOf(root)

	var shared, wanted, given int
	for pair, n := range truth.pairs {
		shared, wanted = shared+min(n, got.pairs[pair]), wanted+n
	}
	for _, n := range got.pairs {
		given += n
	}
	t := tally{pages: 1, code: len(truth.code), tables: len(truth.tables)}
	t.recall, t.precision = float64(shared)/float64(wanted), float64(shared)/float64(max(given, 1))
	if t.worst = t.recall; t.recall < 0.9 {
		t.poor = 1
	}
	for _, code := range truth.code {
		if slices.Contains(got.code, code) {
			t.codeKept++
		}
	}
	gotRows := strings.Join(slices.Concat(got.tables...), "\n")
	for _, rows := range truth.tables {
		lost := slices.DeleteFunc(slices.Clone(rows), func(row string) bool { return strings.Contains(gotRows, row) })
		if len(lost)*5 <= len(rows) {
			t.tablesKept++
		}
	}
	return t, nil
}

func (t *tally) add(o tally) {
	if t.pages == 0 || o.worst < t.worst {
		t.worst = o.worst
	}
	t.pages, t.poor = t.pages+o.pages, t.poor+o.poor
	t.recall, t.precision = t.recall+o.recall, t.precision+o.precision
	t.code, t.codeKept = t.code+o.code, t.codeKept+o.codeKept
	t.tables, t.tablesKept = t.tables+o.tables, t.tablesKept+o.tablesKept
}

func (t tally) String() string {
	n := float64(t.pages)
	return fmt.Sprintf("%d\t%.1f%%\t%.1f%%\t%d\t%.1f%%\t%d of %d\t%d of %d", t.pages,
		100*t.recall/n, 100*t.worst, t.poor, 100*t.precision/n, t.codeKept, t.code, t.tablesKept, t.tables)
}
