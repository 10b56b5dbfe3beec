package extract

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"cofferdam/fixtures/sample"
	"cofferdam/internal/wire"
)

func TestEncodingsAreNamed(t *testing.T) {
	for _, c := range []struct {
		file, encoding string
		guessed        bool
		want           string
	}{
		{"gbk-notes.txt", "gbk", true, "围堰施工记录\n今天上午"},
		{"utf16-powershell.log", "utf-16le", false, "Start 08:00\nPumpe läuft\nEnde 09:30\n"},
		{"cp1251-meta-only.html", "windows-1251", false, "<h1>Перемычка</h1>"},
	} {
		doc := accept(t, sample.File(t, c.file), wire.Extract{})
		if doc.Encoding != c.encoding || doc.Guessed != c.guessed {
			t.Errorf("%s: got %s, guessed %v", c.file, doc.Encoding, doc.Guessed)
		}
		wantIn(t, doc.Text, c.want)
	}
}

func TestEncodingOverrides(t *testing.T) {
	csv := sample.File(t, "cp1252-excel.csv")
	wantIn(t, accept(t, csv, wire.Extract{}).Text, "Käse;3,50 €\nCrème brûlée;4,20 €\n")
	if doc := accept(t, csv, wire.Extract{Encoding: "CP1251"}); doc.Guessed || !strings.Contains(doc.Text, "Kдse") {
		t.Errorf("got %q, guessed %v", doc.Text, doc.Guessed)
	}
	wantNote(t, accept(t, csv, wire.Extract{Encoding: "utf8"}), "not valid utf-8")
	if doc := accept(t, []byte("\xfe\xff\x00h\x00i"), wire.Extract{Encoding: "utf-16"}); doc.Text != "hi" {
		t.Errorf("the mark's byte order was ignored: %q", doc.Text)
	}
	if !refuse(t, csv, wire.Extract{Encoding: "klingon"}, "", "klingon", "windows-1252").Invalid {
		t.Error("an unknown encoding is not marked as the caller's fault")
	}
}

func TestWhatCannotBeToldNamesTheCure(t *testing.T) {
	polish := []byte("Pompy pracuj\xb9 ca\xb3\xb9 noc\n")
	for _, job := range []wire.Extract{{}, {Find: "noc"}, response("text/plain", "")} {
		wantIn(t, strings.Join(accept(t, polish, job).Notes, " "), "ambiguous", "`encoding`", "windows-1250")
	}
	if doc := accept(t, polish, wire.Extract{Encoding: "windows-1250"}); doc.Text != "Pompy pracują całą noc\n" || len(doc.Notes) > 0 {
		t.Errorf("got %q, with the notes %q", doc.Text, doc.Notes)
	}
	russian := bytes.Repeat([]byte("\x04\x34\x04\x30\x00 "), 20)
	refuse(t, russian, wire.Extract{}, "", "UTF-16 without a byte order mark", "`encoding`")
	wantIn(t, accept(t, russian, wire.Extract{Encoding: "utf-16be"}).Text, "да да")
}

// Every way of saving a text must give the same lines and characters as slicing it does.
func TestRangesMatchTheModel(t *testing.T) {
	encodings := map[string]encoding.Encoding{
		"utf-8":        unicode.UTF8,
		"utf-8 bom":    unicode.UTF8BOM,
		"utf-16le bom": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"utf-16be":     unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
		"utf-32le bom": utf32.UTF32(utf32.LittleEndian, utf32.UseBOM),
		"gbk":          simplifiedchinese.GBK,
	}
	// In UTF-16, 上 holds the byte of a line feed, and 一 after it completes the pair.
	words := []string{"今天上午", "一上一", "的人", "pump ", "level 4 "}
	for name, enc := range encodings {
		for _, eol := range []string{"\n", "\r\n", "\r"} {
			t.Run(fmt.Sprintf("%s %q", name, eol), func(t *testing.T) {
				random := rand.New(rand.NewPCG(1, uint64(len(name)+len(eol))))
				for _, count := range []int{3, 5000} {
					lines := make([]string, count)
					for i := range lines {
						lines[i] = fmt.Sprint(i, words[0], words[random.IntN(len(words))], words[random.IntN(len(words))], "\n")
					}
					if random.IntN(2) == 0 {
						lines[count-1] = strings.TrimSuffix(lines[count-1], "\n")
					}
					file, err := enc.NewEncoder().Bytes([]byte(strings.ReplaceAll(strings.Join(lines, ""), "\n", eol)))
					if err != nil {
						t.Fatal(err)
					}
					maybe := func(n int) int64 { return int64(random.IntN(2) * random.IntN(n)) }
					for i := range 15 {
						job := wire.Extract{StartIndex: maybe(count * 5), MaxChars: maybe(count * 20)}
						if i%3 == 0 {
							job.Tail = 1 + maybe(count+2)
						} else {
							job.Offset, job.Limit = maybe(count+3), maybe(count+2)
						}
						if name == "utf-16be" {
							job.Encoding = name
						}
						checkRange(t, lines, job, accept(t, file, job))
					}
				}
			})
		}
	}
}

func checkRange(t *testing.T, lines []string, job wire.Extract, got wire.Document) {
	t.Helper()
	total := int64(len(lines))
	from, to := min(max(job.Offset-1, 0), total), total
	if job.Tail > 0 {
		from = max(total-job.Tail, 0)
	} else if job.Limit > 0 {
		to = min(from+job.Limit, total)
	}
	chosen := []rune(strings.Join(lines[from:to], ""))
	start := min(job.StartIndex, int64(len(chosen)))
	first := from + 1 + int64(strings.Count(string(chosen[:start]), "\n"))
	want := chosen[start:]
	cut := job.MaxChars > 0 && int64(len(want)) > job.MaxChars
	if cut {
		want = want[:job.MaxChars]
	}
	if got.Text != string(want) || got.Cut != cut || got.MoreLines != (to < total) ||
		got.TotalLines != 0 && got.TotalLines != total || got.FirstLine != 0 && got.FirstLine != first {
		t.Fatalf("%+v gave %d bytes %.40q from line %d of %d, cut %v, more %v; want %d bytes %.40q from line %d of %d", job,
			len(got.Text), got.Text, got.FirstLine, got.TotalLines, got.Cut, got.MoreLines, len(string(want)), string(want), first, total)
	}
}

func TestCostFollowsTheRange(t *testing.T) {
	var log bytes.Buffer
	for i := 1; i <= 1_000_000; i++ {
		fmt.Fprintf(&log, "entry %07d\n", i)
	}
	for _, c := range []struct {
		job   wire.Extract
		want  string
		trips int
	}{
		{wire.Extract{Limit: 2}, "entry 0000001\nentry 0000002\n", 0},
		{wire.Extract{Tail: 2}, "entry 0999999\nentry 1000000\n", 1},
		{wire.Extract{Offset: 500_000, Limit: 1}, "entry 0500000\n", 3},
		{wire.Extract{MaxChars: 5}, "entry", 0},
	} {
		src := newMetered(log.Bytes())
		if doc := Document(t.Context(), c.job, src); doc.Text != c.want || src.trips > c.trips || src.bytesRead > 2*headBytes {
			t.Errorf("%+v gave %.40q for %d round trips and %d bytes", c.job, doc.Text, src.trips, src.bytesRead)
		}
	}
	if doc := accept(t, log.Bytes(), wire.Extract{Tail: 900_000, MaxChars: 14}); doc.Text != "entry 0100001\n" {
		t.Errorf("a long tail starts with %q", doc.Text)
	}
}

func TestOneLongLineIsPaged(t *testing.T) {
	line := strings.Repeat("añ€😀", 500_000)
	doc := accept(t, []byte(line), wire.Extract{StartIndex: 1_999_993, MaxChars: 5})
	if doc.Text != "ñ€😀añ" || !doc.Cut {
		t.Errorf("got %q, cut %v", doc.Text, doc.Cut)
	}
}

func TestEncodingIsFoundBeyondTheHead(t *testing.T) {
	for _, c := range []struct {
		ascii          int
		rest, encoding string
	}{
		{3 * headBytes, "\nK\xe4se und Cr\xe8me\n", "windows-1252"},
		{3 * headBytes, "\nKäse und Crème\n", "utf-8"},
		{headBytes - 3, "\nKäse und Crème\n", "utf-8"}, // the head ends inside the ä
	} {
		file := []byte(strings.Repeat("x", c.ascii) + c.rest)
		for _, job := range []wire.Extract{{}, {Tail: 1}} {
			if doc := accept(t, file, job); doc.Encoding != c.encoding || !strings.HasSuffix(doc.Text, "Käse und Crème\n") {
				t.Errorf("%q after %d bytes was read as %s", c.rest, c.ascii, doc.Encoding)
			}
		}
	}
}

func TestLogsPaddedWithZeros(t *testing.T) {
	zeros := strings.Repeat("\x00", 2*headBytes)
	if doc := accept(t, []byte("one\ntwo\n"+zeros), wire.Extract{Limit: 2}); doc.Text != "one\ntwo\n" {
		t.Errorf("the head is %q", doc.Text)
	}
	if doc := accept(t, []byte(zeros+"one\ntwo\n"), wire.Extract{Tail: 1}); doc.Text != "two\n" {
		t.Errorf("the tail is %q", doc.Text)
	}
	refuse(t, []byte(zeros+"one\ntwo\n"), wire.Extract{}, "", "binary data in this range")
}

func TestNotesExplainTheText(t *testing.T) {
	wantNote(t, accept(t, nil, wire.Extract{Tail: 3}), "empty")
	wantNote(t, accept(t, []byte("a\nb"), wire.Extract{Offset: 3}), "the last is line 2")
	wantNote(t, accept(t, []byte("a\nb"), wire.Extract{StartIndex: 9}), "have 3")
	wantNote(t, accept(t, []byte("a\r\nb"), wire.Extract{}), "CRLF")
	doc := accept(t, []byte(strings.Repeat("größer, höher ", 9)+"\xff weiter"), wire.Extract{})
	wantNote(t, doc, "not valid utf-8")
	wantIn(t, doc.Text, "höher \ufffd weiter")
}
