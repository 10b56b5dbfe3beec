package extract

import (
	"bytes"
	"image"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"cofferdam/fixtures/sample"
	"cofferdam/internal/wire"
)

// metered is a source that counts what the guest takes from the host.
type metered struct {
	memory
	bytesRead, trips int
}

func newMetered(b []byte) *metered { return &metered{memory: memory{bytes.NewReader(b), b}} }

func (m *metered) ReadAt(p []byte, off int64) (int, error) {
	m.bytesRead += len(p)
	if off+int64(len(p)) > headBytes {
		m.trips++
	}
	return m.memory.ReadAt(p, off)
}

func (m *metered) SkipLines(from, n int64) (int64, int64, error) {
	m.trips++
	return m.memory.SkipLines(from, n)
}

// accept returns the document, which must not be a refusal.
func accept(t testing.TB, content []byte, job wire.Extract) wire.Document {
	t.Helper()
	doc := Document(t.Context(), job, newMetered(content))
	if doc.Refusal != "" {
		t.Fatalf("refused: %s", doc.Refusal)
	}
	return doc
}

// refuse checks that content is refused for this limit, in words that include each phrase.
func refuse(t *testing.T, content []byte, job wire.Extract, limit wire.Limit, phrases ...string) wire.Document {
	t.Helper()
	doc := Document(t.Context(), job, newMetered(content))
	if doc.Refusal == "" || doc.Limit != limit || doc.Text != "" {
		t.Fatalf("got refusal %q, limit %q and text %.80q; want a refusal with limit %q", doc.Refusal, doc.Limit, doc.Text, limit)
	}
	wantIn(t, doc.Refusal, phrases...)
	return doc
}

func wantIn(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is not in %.600q", phrase, text)
		}
	}
}

func wantNote(t *testing.T, doc wire.Document, phrase string) {
	t.Helper()
	wantIn(t, strings.Join(doc.Notes, " "), phrase)
}

func noise(n int) []byte {
	b := make([]byte, n)
	rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func TestBinaryFilesAreNamedNotShown(t *testing.T) {
	for name, c := range map[string]struct {
		content []byte
		want    string
	}{
		"noise":      {noise(5000), "application/octet-stream), 5000 bytes"},
		"zeros":      {make([]byte, 100_000), "binary data"},
		"short":      {[]byte("\x00\x01\x02\x03data"), "8 bytes"},
		"executable": {append([]byte("\x7fELF"), noise(100)...), "ELF"},
		"gzip bomb":  {sample.GzipBomb(t), "gzip archive"},
		"gzip text":  {sample.Gzip(t, []byte("one\ntwo\nthree\nfour\n")), "gzip archive"},
		"database":   {append([]byte("SQLite format 3\x00"), noise(600)...), "query it with run_code"},
		"old office": {append([]byte("\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"), noise(600)...), "damaged"},
		"heic":       {append([]byte("\x00\x00\x00\x18ftypheic"), noise(600)...), "convert it to PNG"},
		"sound":      {append([]byte("RIFF\x00\x00\x00\x00WAVEfmt "), noise(600)...), "audio/wav"},
		"payload":    {append(bytes.Repeat([]byte("# an installer\n"), 1000), noise(5000)...), "binary"},
	} {
		t.Run(name, func(t *testing.T) { refuse(t, c.content, wire.Extract{}, "", c.want) })
	}
}

func TestTextThatStartsLikeABinaryFormatIsText(t *testing.T) {
	for _, text := range []string{"BMW,3\nAudi,4\n", "MZ is a motorcycle\n", "GIF89a is a format\n", "see %PDF-1.4\n", "one\x00stray\n"} {
		if doc := accept(t, []byte(text), wire.Extract{}); doc.Text != text {
			t.Errorf("got %q, want %q", doc.Text, text)
		}
	}
}

func TestPictures(t *testing.T) {
	file := sample.PNG(t, sample.Flag(3136, 100))
	doc := accept(t, file, wire.Extract{Name: "flag.txt"})
	config, _, err := image.DecodeConfig(bytes.NewReader(doc.Picture.Data))
	if err != nil || config.Width != 1568 || config.Height != 50 || doc.Format != formatImage {
		t.Errorf("got %s of %d×%d, %v", doc.Format, config.Width, config.Height, err)
	}
	wantNote(t, doc, "3136×100 pixels, scaled to 1568×50")
	refuse(t, file, wire.Extract{TextOnly: true}, "", "a picture")
	refuse(t, sample.PNGBomb(t), wire.Extract{}, wire.LimitMemory, "50000×50000")
	refuse(t, file[:len(file)/2], wire.Extract{}, "", "cut short")

	if pic, err := Picture(bytes.NewReader(file), "plot.png", 50_000); err != nil || pic.Name != "plot.png" || pic.MIME != "image/png" {
		t.Errorf("Picture gave %q, %q, %v", pic.Name, pic.MIME, err)
	}
	if _, err := Picture(strings.NewReader("not a picture"), "plot.png", 50_000); err == nil {
		t.Error("text was taken for a picture")
	}
}

func FuzzDocument(f *testing.F) {
	for _, name := range []string{"manual-page.html", "streamed-article.html", "cp1251-meta-only.html", "gbk-notes.txt", "utf16-powershell.log"} {
		f.Add(sample.File(f, name), true, uint8(0))
		f.Add(sample.File(f, name), false, uint8(2))
	}
	for _, name := range []string{"struck.docx", "levels.pptx", "costs.ods", "talk.odp"} {
		f.Add(sample.File(f, name), false, uint8(0))
	}
	f.Fuzz(func(t *testing.T, content []byte, asPage bool, tail uint8) {
		job := wire.Extract{Tail: int64(tail), MaxChars: 1000}
		if asPage {
			job = response("text/html", "")
			job.MaxChars = 1000
		}
		doc := Document(t.Context(), job, newMetered(content))
		if strings.Contains(doc.Refusal, "cannot handle") || !utf8.ValidString(doc.Text) || utf8.RuneCountInString(doc.Text) > 1000 {
			t.Fatalf("refusal %q, text %q", doc.Refusal, doc.Text)
		}
	})
}

func BenchmarkText4KB(b *testing.B) {
	src := newMetered(bytes.Repeat([]byte("a line of an ordinary log, in plain text.\n"), 100)[:4096])
	b.ReportAllocs()
	for b.Loop() {
		if doc := Document(b.Context(), wire.Extract{MaxChars: 10_000}, src); len(doc.Text) != 4096 {
			b.Fatal(doc.Refusal)
		}
	}
}

func BenchmarkPage50KB(b *testing.B) {
	page := sample.File(b, "manual-page.html")
	from, to := bytes.Index(page, []byte("<h1>")), bytes.Index(page, []byte("</main>"))
	src := newMetered(bytes.Join([][]byte{page[:from], bytes.Repeat(page[from:to], 50_000/(to-from)), page[to:]}, nil))
	b.ReportAllocs()
	for b.Loop() {
		if doc := Document(b.Context(), response("text/html", ""), src); !strings.Contains(doc.Text, "| P-90 | 90 |") {
			b.Fatal(doc.Refusal)
		}
	}
}
