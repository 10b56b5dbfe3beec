package extract

import (
	"strings"
	"testing"
	"unicode/utf8"

	"cofferdam/fixtures/sample"
	"cofferdam/internal/wire"
)

// wantSound fails on a panic, which Document would turn into a refusal, and on text that is not UTF-8.
func wantSound(t *testing.T, doc wire.Document) {
	t.Helper()
	texts := []string{doc.Text}
	if doc.Found != nil {
		for _, p := range doc.Found.Passages {
			texts = append(texts, p.Text, p.Heading)
		}
	}
	if strings.Contains(doc.Refusal, "cannot handle") || !utf8.ValidString(strings.Join(texts, "")) {
		t.Fatalf("got %+v", doc)
	}
}

func FuzzPage(f *testing.F) {
	f.Add(string(sample.File(f, "manual-page.html")), "flow", "pump")
	f.Add(string(sample.File(f, "streamed-article.html")), "S:0", `\w+$`)
	f.Add("<style>p>.a b{text-decoration:line-through}</style><p id=a>1<sup>2</sup>/<sub>3</sub><math><mmultiscripts><mi>a<mprescripts><mfenced separators>", "a", "1")
	f.Add("<ul role=tablist><li role=tab aria-controls=b>a<li role=tab>c</ul><pre role=tabpanel id=b hidden>d</pre><select><option>e</select><ol type=i reversed><li>f", "b", "")
	f.Add("<table><tr id=r><th colspan=2><svg><text>a</text></svg><tr><td rowspan=2><bdo dir=rtl>b</bdo><td><i class=fa-x></i><span class=katex><script type=math/mml>", "r", "b")
	f.Add("<meta property=og:type content=article><h1 id=h>Title</h1>"+strings.Repeat("<br>", 100)+"<div>"+strings.Repeat("<p>The piles are driven at low water, and it is pumped dry.", 9)+"<figure id=f><img>a", "f", "dry")
	f.Fuzz(func(t *testing.T, html, fragment, find string) {
		job := wire.Extract{Find: find, Page: &wire.Page{URL: "https://a.test/", ContentType: "text/html", Fragment: fragment}}
		doc := Document(t.Context(), job, memorySource([]byte(html)).RemoteSource)
		if wantSound(t, doc); doc.Start != nil && *doc.Start > int64(utf8.RuneCountInString(doc.Text)) {
			t.Fatalf("the fragment starts at %d, past the end of %q", *doc.Start, doc.Text)
		}
	})
}

func FuzzFile(f *testing.F) {
	f.Add([]byte("# a\r\nb\r\n===\r\n```\nc"), "b|c", uint8(2), uint8(0), uint8(1))
	f.Add([]byte("\xff\xfea\x00\n\x00\xe9\x00"), "", uint8(0), uint8(1), uint8(0))
	f.Add(sample.File(f, "gbk-notes.txt"), ".", uint8(0), uint8(2), uint8(3))
	f.Add(sample.Docx(f, sample.Paragraph("", "a"), nil), "a", uint8(0), uint8(0), uint8(0))
	f.Add(sample.PNG(f, sample.Flag(3, 2)), "", uint8(0), uint8(0), uint8(0))
	f.Fuzz(func(t *testing.T, data []byte, find string, offset, tail, start uint8) {
		job := wire.Extract{Name: "a.md", Find: find, Tail: int64(tail), StartIndex: int64(start), MaxChars: 50, Outline: true}
		if tail == 0 {
			job.Offset = int64(offset)
		}
		wantSound(t, Document(t.Context(), job, memorySource(data).RemoteSource))
	})
}
