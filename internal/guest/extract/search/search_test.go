package search

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"cofferdam/internal/wire"
)

func run(t testing.TB, find, text string, what Text, piece int) wire.Found {
	t.Helper()
	pattern, err := Compile(find)
	if err != nil {
		t.Fatal(err)
	}
	s := New(pattern, wire.MaxFoundBytes, 0)
	r := s.Read(what)
	for part := range slices.Chunk([]rune(text), piece) {
		r.Add([]byte(string(part)))
	}
	r.Close()
	return s.Found
}

func TestLetterCaseMattersOnlyWithACapital(t *testing.T) {
	const text = "error\nERROR\nError 5\nÉTÉ\nété\n"
	for find, want := range map[string]int64{
		"error": 3, "Error": 1, `error\S*`: 3, `error\W\D?`: 1, `\p{Lu}rror`: 3, `(?P<x>error)`: 3, `\x45rror`: 3, "été": 2, "ÉTÉ": 1, "(?i)Error": 3, "^e.*r$": 2,
	} {
		if got := run(t, find, text, Text{FirstLine: 1}, 99).Lines; got != want {
			t.Errorf("%s matched %d lines, want %d", find, got, want)
		}
	}
}

func TestPassagesHaveContextHeadingAndPlace(t *testing.T) {
	const text = "# Tïtle\n\n```\n# a comment\n```\n\n## `watch`\n\none\n\ntwo\n\nthree\n\n**Default:** `5007`\n\nfour\n\n## Next\n\nfive\n"
	got := run(t, "default: 5007", text, Text{Markup: Markdown}, 7).Passages
	place := func(s string) wire.Place { return wire.Place{Char: int64(strings.Index(text, s) - 1)} } // ï has two bytes
	want := wire.Passage{Heading: "watch", Start: place("two"), Match: place("**Def"), Text: "two\nthree\n**Default:** `5007`\nfour\n"}
	if len(got) != 1 || got[0] != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := run(t, "comment", text, Text{Markup: Markdown, FirstLine: 1}, 99).Passages[0]; got.Heading != "Tïtle" || !strings.Contains(got.Text, "3- ```\n4: # a comment\n") {
		t.Errorf("got %+v", got)
	}
}

func TestEachMatchOfALongLineHasItsPlace(t *testing.T) {
	filler := strings.Repeat("wörd ", maxLine/6-20)
	line := []rune(filler + strings.Repeat(strings.Repeat("x ", 400)+"needle ", 20) + filler)
	found := run(t, "needle", "first\n"+string(line)+"\n", Text{FirstLine: 1}, 100_000)
	if len(found.Passages) != 20 {
		t.Fatalf("%d passages", len(found.Passages))
	}
	for _, p := range found.Passages {
		if p.Match.Line != 2 || string(line[p.Match.Char:][:6]) != "needle" || len(p.Text) > 3*beside {
			t.Errorf("got %+v", p)
		}
	}
	from := found.Passages[15].Match.Char
	if rest := run(t, "needle", string(line), Text{FirstLine: 2, From: from}, 100_000).Passages; len(rest) != 5 || rest[0].Match.Char != from {
		t.Errorf("searching on gave %d passages", len(rest))
	}
}

// The clues and the skipping of lines must change nothing.
func TestMatchesAreThoseOfThePlainExpression(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	pick := func(most int, from ...string) (s string) {
		for range 1 + random.IntN(most) {
			s += from[random.IntN(len(from))]
		}
		return s
	}
	for range 2000 {
		find := pick(4, "ab", "c", "é", "(ab|cc)", "b+", "c?", "(a|)", "[ab]", ".", "^", "$", "z{2}", "|c")
		text := pick(200, "a", "b", "ab", "AB", "c", "É", "é", "Z", "@[`{", "\n", "\n", "\n")
		plain := regexp.MustCompile("(?i)" + find)
		var want, got []string
		for i, line := range strings.Split(strings.TrimSuffix(text, "\n"), "\n") {
			if plain.MatchString(line) {
				want = append(want, fmt.Sprintf("%d: %s", i+1, line))
			}
		}
		for _, p := range run(t, find, text, Text{FirstLine: 1}, 1+random.IntN(300)).Passages {
			got = append(got, slices.DeleteFunc(strings.Split(p.Text, "\n"), func(line string) bool { return !strings.Contains(line, ":") })...)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%q in %q: got %q, want %q", find, text, got, want)
		}
	}
}

func TestHeadings(t *testing.T) {
	const text = "---\ntitle: a\nby: b\n---\n\n====\nOne\n====\n\nTwo\n---\n\n~~~\n# no\n~~~\n\n### [Three](https://a.test/)\n#no\n"
	var got []string
	for _, h := range Headings([]byte(text), Underlined) {
		got = append(got, fmt.Sprint(h.Level, h.Title, h.Line, text[h.Char:][:3]))
	}
	if want := []string{"1One7One", "2Two10Two", "3Three17###"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMainHeadingsAreTheTopLevelsThatFit(t *testing.T) {
	chapters := func(n int) []wire.Heading {
		return Headings([]byte("# Book\n"+strings.Repeat("## Chapter\n"+strings.Repeat("### Part\n", 9), n)), Markdown)
	}
	if main, of := Main(chapters(8)); len(main) != 9 || of != 9 {
		t.Errorf("%d of %d", len(main), of)
	}
	if main, of := Main(chapters(99)); len(main) != wire.MaxHeadings || of != 100 || main[len(main)-1].Line < 900 {
		t.Errorf("%d of %d", len(main), of)
	}
}

func BenchmarkLog(b *testing.B) {
	log := bytes.Repeat([]byte("2024-01-02T03:04:05Z INFO a request was served in 12 ms\n"), 20_000)
	for _, find := range []string{"timeout|refused", `\d{5}`} {
		b.Run(find, func(b *testing.B) {
			pattern, _ := Compile(find)
			r := New(pattern, 1000, 0).Read(Text{FirstLine: 1})
			b.SetBytes(int64(len(log)))
			for b.Loop() {
				r.Add(log)
			}
		})
	}
}
