package neutralize

import (
	"encoding/json"
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
	"pgregory.net/rapid"
)

// TestMain seeds the properties; -rapid.seed and -rapid.checks still override that.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "2000", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// hostile strings together whatever Markdown, a terminal or a chat template gives meaning to.
func hostile() *rapid.Generator[string] {
	fragment := rapid.OneOf(rapid.SampledFrom([]string{
		"`", "``", "```", "\n```\n", "\n~~~\n", "\n````", "\n", "\n\n", "\r", "\r\n", " ", "    ", "\t", "\\", "|", "\n|-|-|\n", "> ", "- ", "#", "---",
		"![x](http://e.example/i.png)", "[x](//e.example)", "[x]: http://e.example", "[x]", "<http://e.example>", "http://e.example", "ht", "tp:/", "/",
		"www.", "e.example", "me@e.example", "mailto:", "<img src=x>", "<script>", "<!--", "<div>\n", "&#x202e;", "(", ")", "[", "]", "<", ">", "*", "_", "\"",
		"\x1b", "\x1b[0m", "\x1b]8;;", "\a", "\x1b\\", "\x00", "\u009b", "\u202e", "\u2028", "\u200b", "\ufe0f", "\U000e0041", "🏴", "\xff", "\xe2\x80", "\xae", "語",
		"🏴\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f", "<|", "im_start", "|>", "[INST", "<<SYS>", "--flag ", "word ",
	}), rapid.StringN(0, 4, -1))
	return rapid.Custom(func(t *rapid.T) string {
		once := strings.Join(rapid.SliceOfN(fragment, 0, 40).Draw(t, "fragments"), "")
		return strings.Repeat(once, rapid.SampledFrom([]int{1, 1, 3, 20}).Draw(t, "repeats"))
	})
}

func anyLinks() *rapid.Generator[Links] { return rapid.SampledFrom([]Links{Keep, Defang, Drop}) }

// anyCap leaves room for the longest piece, as every caller does.
func anyCap() *rapid.Generator[Cap] {
	return rapid.Custom(func(t *rapid.T) Cap {
		room, limit := Cap{}, rapid.IntRange(150, 900)
		for i, field := range []*int{&room.Bytes, &room.Chars, &room.JSON} {
			if rapid.Bool().Draw(t, "set") || i == 2 && room == (Cap{}) {
				*field = limit.Draw(t, "limit")
			}
		}
		return room
	})
}

// rendered is the oracle: the kinds of node that goldmark with GFM finds.
func rendered(markdown string) (live []string, fences int) {
	document := goldmark.New(goldmark.WithExtensions(extension.GFM)).Parser().Parse(text.NewReader([]byte(markdown)))
	_ = ast.Walk(document, func(n ast.Node, entering bool) (ast.WalkStatus, error) {
		switch kind := n.Kind(); {
		case !entering:
		case slices.Contains([]ast.NodeKind{ast.KindLink, ast.KindAutoLink, ast.KindImage, ast.KindRawHTML, ast.KindHTMLBlock}, kind):
			live = append(live, kind.String())
		case kind == ast.KindFencedCodeBlock:
			fences++
		}
		return ast.WalkContinue, nil
	})
	return live, fences
}

var dangerous = regexp.MustCompile(`[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\x{202a}-\x{202e}\x{2066}-\x{2069}\x{e0041}]|\r[^\n]|<\|im_start\|>|\[INST\]|<<SYS>>`)

func wantInert(t *rapid.T, result string, wantFences int) {
	if live, fences := rendered(result); len(live) > 0 || fences != wantFences {
		t.Fatalf("%q renders %v and %d fences", result, live, fences)
	}
	if !utf8.ValidString(result) || dangerous.MatchString(result) {
		t.Fatalf("%q holds %q", result, dangerous.FindString(result))
	}
}

func TestTheOracleSeesWhatIsNotNeutralized(t *testing.T) {
	for _, markdown := range []string{"```\n```\n![x](y)\n```", "www.e.example", "me@e.example", "a <b>", "<div>", "[x](y)"} {
		if live, _ := rendered(markdown); len(live) == 0 {
			t.Errorf("%q renders nothing", markdown)
		}
	}
}

func TestNoContentRendersOrExceedsItsCap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		source, links, room := hostile().Draw(t, "source"), anyLinks().Draw(t, "links"), anyCap().Draw(t, "room")
		stream := NewStream(rapid.IntRange(1, 500).Draw(t, "keep"))
		for chunk := range slices.Chunk([]byte(source), 7) {
			_, _ = stream.Write(chunk)
		}
		for _, block := range []Block{Fit(source, links, room), FitLines(source, links, room), Ends(source, links, room), stream.Block(links, room)} {
			wantInert(t, "stdout:\n"+block.Text+"\nstderr:\n"+block.Text, 2)
			encoded, _ := json.Marshal(block.Text)
			chars := utf8.RuneCountInString(strings.TrimSuffix(inside(block), "\n"))
			if room.Bytes > 0 && len(block.Text) > room.Bytes || room.Chars > 0 && chars > room.Chars || room.JSON > 0 && len(encoded)-len(`""`) > room.JSON {
				t.Fatalf("%q exceeds %+v", block.Text, room)
			}
			if links != Keep && strings.Contains(block.Text, "http://") {
				t.Fatalf("%q keeps a URL", block.Text)
			}
		}
	})
}

func TestNoValueRendersInTheServersOwnLines(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value, links, room := hostile().Draw(t, "value"), anyLinks().Draw(t, "links"), rapid.IntRange(1, 300).Draw(t, "room")
		line, sentence := Line(value, links, room), Sentence(value, links, room)
		wantInert(t, line+"\nURL: "+line+" and "+line+"\n"+sentence+"\nError: "+sentence+"\n"+Fit(value, links, Cap{Bytes: 999}).Text, 1)
		if len(line) > room+len("``") || len(sentence) > room || strings.ContainsFunc(line+sentence, Invisible) {
			t.Fatalf("%q or %q is not one line of %d bytes", line, sentence, room)
		}
	})
}

func TestPagesJoinUpExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Beside a cut, a zero-width character may pass that the whole text shows escaped.
		source := strings.Map(func(r rune) rune {
			if zeroWidth(r) {
				return -1
			}
			return r
		}, hostile().Draw(t, "source")) + "end"
		room := Cap{Chars: rapid.IntRange(1, 200).Draw(t, "chars")}
		var joined strings.Builder
		for rest := source; rest != ""; {
			page := Fit(rest, Keep, room)
			if page.Bytes == 0 || string([]rune(rest[:page.Bytes])) != page.Source || page.Chars != utf8.RuneCountInString(page.Source) {
				t.Fatalf("%+v of %q", page, rest)
			}
			joined.WriteString(strings.TrimSuffix(inside(page), "\n"))
			if rest = rest[page.Bytes:]; page.Truncated != (rest != "") {
				t.Fatalf("truncated is %v before %q", page.Truncated, rest)
			}
		}
		if want := Clean(source, Keep); joined.String() != want {
			t.Fatalf("pages give %q, want %q", joined.String(), want)
		}
	})
}
