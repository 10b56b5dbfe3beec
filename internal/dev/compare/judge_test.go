package main

import (
	"strings"
	"testing"

	"golang.org/x/net/html"
)

func TestJudgeSeesEachKindOfLoss(t *testing.T) {
	root, err := html.Parse(strings.NewReader("<p>one two</p><pre>if a:\n  b</pre><table><tr><td>c<td>d<tr><td>e<td>f</table>"))
	if err != nil {
		t.Fatal(err)
	}
	const code, table = "```\nif a:\n  b\n```\n\n", "| c | d |\n|-|-|\n| e | f |\n"
	for markdown, want := range map[string]string{
		"[one](x) two\n\n" + code + table:               "1 100.0% 100.0% 0 100.0% 1 of 1 1 of 1",
		"one two\n\n```\nif a:\nb\n```\n\n" + table:     "1 100.0% 100.0% 0 100.0% 0 of 1 1 of 1",
		"one two\n\n" + code + "c d e f":                "1 100.0% 100.0% 0 100.0% 1 of 1 0 of 1",
		code + table:                                    "1 75.0% 75.0% 1 100.0% 1 of 1 1 of 1",
		"some menu\n\none two\n\n" + code + table:       "1 100.0% 100.0% 0 80.0% 1 of 1 1 of 1",
		"one [image: a] two ![b](x)\n\n" + code + table: "1 100.0% 100.0% 0 100.0% 1 of 1 1 of 1",
	} {
		got, err := judge(factsOf(root), markdown)
		if err != nil || strings.ReplaceAll(got.String(), "\t", " ") != want {
			t.Errorf("%q gave %q, %v", markdown, got, err)
		}
	}
}
