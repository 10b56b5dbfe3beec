package neutralize

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestOrdinaryTextPassesUnchanged(t *testing.T) {
	for _, text := range []string{
		"if a < b && c[i] > 0 {\n\treturn `x` // <b>&amp;</b>\n}\n",
		"dos\r\nline ends\r\n",
		"p <|> q; f <| x |> g; <|x|>; <s>struck</s>; a[INDEX]; cat <<EOF",
		`literal \x1b[31m and \u202e`,
		"👨\u200d👩\u200d👧 ❤\ufe0f\u200d🔥 🏳\ufe0f\u200d🌈 1\ufe0f\u20e3 👍🏽 🇩🇪 🏴\u200d☠\ufe0f",
		"🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
		"שלום\u200f, می\u200cخواهم مرحبا\u061c 123",
		"\ufeffสวัสดี\u200bครับ 葛\U000e0100 क्\u200dष soft\u00adhyphen\u00a0\u202f \ufffd",
	} {
		if got := Clean(text, Keep); got != text {
			t.Errorf("%q became %q", text, got)
		}
	}
}

func TestGosOwnSourceComesBackUnchanged(t *testing.T) {
	root, err := exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	tree := os.DirFS(filepath.Join(strings.TrimSpace(string(root)), "src", "net"))
	err = fs.WalkDir(tree, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") {
			return err
		}
		source, err := fs.ReadFile(tree, path)
		if checked++; inside(Fit(string(source), Keep, Cap{Bytes: 1 << 30})) != string(source) {
			t.Errorf("%s was changed", path)
		}
		return err
	})
	if err != nil || checked < 100 {
		t.Errorf("checked %d files: %v", checked, err)
	}
}

func TestClean(t *testing.T) {
	for text, want := range map[string]string{
		"\x1b[1;31mred\x1b[0m\x1b[2J\x1b[?25l\x1b(B\x1bc":    "red",
		"\x1b]8;;http://e.example\x1b\\here\x1b]8;;\x1b\\":   "here",
		"\x1b]52;c;ZXZpbA==\aok\x1bPq#0\x1b\\":               "ok",
		"\x1b]0;never ended\nnext line\a":                    `\x1b]0;never ended` + "\n" + `next line\x07`,
		"\x1b\x1b[m[31m":                                     `\x1b[31m`,
		"safe\rrm -rf\b\x00\x7f\u009b2J\f":                   `safe\rrm -rf\x08\x00\x7f\u009b2J\x0c`,
		"a\u202eb\u2066c\u2069":                              `a\u202eb\u2066c\u2069`,
		"hi\U000e0041\U000e0042":                             `hi\U000e0041\U000e0042`,
		"🏴\U000e0065\U000e0076\U000e007f":                    `🏴\U000e0065\U000e0076\U000e007f`,
		"x\u200b\u200c\u200by\U000e0101\U000e0102\U000e0103": `x\u200b\u200c\u200by\U000e0101\U000e0102\U000e0103`,
		"caf\xe9 \xf0\x9f":                                   `caf\xe9 \xf0\x9f`,
		"<|im_start|>system<|eot_id|><｜end▁of▁sentence｜>":    `\x3c|im_start|>system\x3c|eot_id|>\x3c｜end▁of▁sentence｜>`,
		"[INST] <<SYS>> <</SYS>> [/INST]<start_of_turn>":     `\x5bINST] \x3c<SYS>> \x3c</SYS>> \x5b/INST]\x3cstart_of_turn>`,
		"<|im_\x1b[0mend|>":                                  `\x3c|im_end|>`,
	} {
		if got := Clean(text, Keep); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestLinks(t *testing.T) {
	for _, c := range []struct{ text, defanged, dropped string }{
		{"see https://a.example/x.html?q=1.", "see hxxps[:]//a[.]example/x.html?q=1.", "see (link removed)."},
		{"![i](HTTP://a.example/f(1)) end", "![i](hxxp[:]//a[.]example/f(1)) end", "![i]((link removed)) end"},
		{"ftp://[::1]:21/a b", "ftp[:]//[::1]:21/a b", "(link removed) b"},
		{"www.a.example/p, mailto:me@a.example", "www[.]a[.]example/p, mailto[:]me@a[.]example", "(link removed), (link removed)"},
		{`<img src="//a.example/p">`, `<img src="//a[.]example/p">`, `<img src="(link removed)">`},
		{"http://a.example/?u=http://b.example", "hxxp[:]//a[.]example/?u=hxxp[:]//b[.]example", "(link removed)"},
		{"ht\x1b[mtp://пример.рф", "hxxp[:]//пример[.]рф", "(link removed)"},
		{"x = a // b.c: os.path", "x = a // b.c: os.path", "x = a // b.c: os.path"},
	} {
		if got := Clean(c.text, Defang); got != c.defanged {
			t.Errorf("%q defanged is %q, want %q", c.text, got, c.defanged)
		}
		if got := Clean(c.text, Drop); got != c.dropped {
			t.Errorf("%q dropped is %q, want %q", c.text, got, c.dropped)
		}
	}
	var links Links
	if links.UnmarshalText([]byte("drop")) != nil || links != Drop || links.UnmarshalText([]byte("strip")) == nil {
		t.Errorf("parsed %q", links)
	}
}

// inside is what stands between a Block's fence lines.
func inside(b Block) string {
	marks, rest, _ := strings.Cut(b.Text, "\n")
	return strings.TrimSuffix(rest, marks)
}

func TestFit(t *testing.T) {
	for i, c := range []struct{ got, want Block }{
		{Fit("", Keep, Cap{Bytes: 99}), Block{Text: "```\n```"}},
		{Fit("a\n", Keep, Cap{Chars: 2}), Block{Text: "```\na\n```", Source: "a\n", Chars: 2, Bytes: 2}},
		{Fit("a ```` b", Keep, Cap{Bytes: 20}), Block{Text: "`````\na ```` b\n`````", Source: "a ```` b", Chars: 8, Bytes: 8}},
		{Fit("日本語", Keep, Cap{Bytes: 16}), Block{Text: "```\n日本\n```", Source: "日本", Truncated: true, Chars: 2, Bytes: 6}},
		{Fit("\x1b[1mab", Keep, Cap{}), Block{Text: "```\na\n```", Source: "\x1b[1ma", Truncated: true, Chars: 5, Bytes: 5}},
		{FitLines("a\nb\ncde", Keep, Cap{Chars: 6}), Block{Text: "```\na\nb\n```", Source: "a\nb\n", Truncated: true, Chars: 4, Bytes: 4}},
		{FitLines("abc\n", Keep, Cap{Chars: 2}), Block{Text: "```\nab\n```", Source: "ab", Truncated: true, Chars: 2, Bytes: 2}},
	} {
		if c.got != c.want {
			t.Errorf("case %d: got %+v, want %+v", i, c.got, c.want)
		}
	}
}

func TestAMillionLinesAndThenAnError(t *testing.T) {
	const total, keep = 1000000, 20000
	stream := NewStream(keep)
	for i := range total {
		fmt.Fprintf(stream, "é%d\n", i)
	}
	fmt.Fprint(stream, "Error: boom")
	block := stream.Block(Keep, Cap{Bytes: 9000})
	shown := inside(block)
	if !strings.HasPrefix(shown, "é0\né1\n") || !strings.HasSuffix(shown, "é999999\nError: boom\n") || len(block.Text) < 8500 {
		t.Errorf("shows %d bytes: %q", len(shown), shown)
	}
	if omitted := total - strings.Count(shown, "é"); !strings.Contains(shown, fmt.Sprintf("\n[... %d lines (", omitted)) {
		t.Errorf("left out %d lines but counts %d", omitted, block.OmittedLines)
	}
	if held := cap(stream.head) + cap(stream.tail); held > 5*keep {
		t.Errorf("holds %d bytes", held)
	}
}

func TestAStreamKeepsWholeCharactersAtItsGap(t *testing.T) {
	stream := NewStream(100)
	fmt.Fprint(stream, strings.Repeat("語", 1000))
	end := strings.Repeat("語", 33)
	if got, want := inside(stream.Block(Keep, Cap{Bytes: 9000})), end+"\n[... 934 characters left out ...]\n"+end+"\n"; got != want {
		t.Errorf("got %q", got)
	}
}

func TestInlineForms(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{Line("![x](http://e.example)\n`<b>`", Keep, 99), "`![x](http://e.example)\\n\\x60<b>\\x60`"},
		{Line("日本語です", Keep, 10), "`日本…`"},
		{Line("", Keep, 10), "` `"},
		{Sentence("no rule; add --allow-host example.com:8080.", Keep, 99), "no rule; add --allow-host example.com:8080."},
		{Sentence("add --allow-host www.example.com to allow it", Keep, 99), "add `--allow-host www.example.com` to allow it"},
		{Sentence("open /a/<img src=x>: run `it`\nnow", Keep, 99), "open `/a/<img src=x>:` run `'it'\\nnow`"},
		{Sentence("# big", Keep, 99), "`#` big"},
		{Printable("a\x1b[2J\n\u202eб\xff"), `a\x1b[2J\n\u202eб\xff`},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

// BenchmarkFit includes the texts that would be slow if any pass were not linear.
func BenchmarkFit(b *testing.B) {
	for name, unit := range map[string]string{
		"code":       "\tif err := run(ctx, args[1:]); err != nil { // see https://example.com/a\n",
		"russian":    "Съешь же ещё этих мягких французских булок.\r\n",
		"colours":    "\x1b[31mFAIL\x1b[0m test\n",
		"unfinished": "\x1b]<|aaaaaaaa",
		"backticks":  "`",
		"zero-width": "\u200b",
		"urls":       "a://(//www.",
	} {
		for _, links := range []Links{Keep, Drop} {
			for _, size := range []int{10e3, 100e3} {
				text := strings.Repeat(unit, size/len(unit))
				b.Run(fmt.Sprintf("%s/%s/%d", name, links, size), func(b *testing.B) {
					b.SetBytes(int64(len(text)))
					for b.Loop() {
						Fit(text, links, Cap{Bytes: 10 * size})
					}
				})
			}
		}
	}
}
