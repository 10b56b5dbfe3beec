package writes

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	textencoding "golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

func TestAnEditKeepsEncodingMarkAndLineEnds(t *testing.T) {
	for name, c := range map[string]struct {
		textencoding.Encoding
		word, added string
	}{
		"UTF-8": {unicode.UTF8, "é😀", "ü😀"}, "UTF-8 with a mark": {unicode.UTF8BOM, "é", "ü"},
		"UTF-16LE": {unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), "é😀", "ü😀"}, "UTF-16BE": {unicode.UTF16(unicode.BigEndian, unicode.UseBOM), "名", "😀"},
		"UTF-16LE, no mark": {unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), "é", "ü"}, "UTF-16BE, no mark": {unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), "é", "ü"},
		"UTF-32LE": {utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), "😀", "ü"}, "UTF-32BE": {utf32.UTF32(utf32.BigEndian, utf32.UseBOM), "😀", "ü"},
		"Windows-1252": {charmap.Windows1252, "é€", "u"}, "Shift JIS": {japanese.ShiftJIS, "表示", "u"},
	} {
		for _, end := range []string{"\n", "\r\n", "\r"} {
			stored := func(text string) []byte {
				data, err := c.NewEncoder().Bytes([]byte(strings.ReplaceAll(text, "\n", end)))
				must(t, err)
				return data
			}
			text := Decode(stored("first " + c.word + "\nsecond\nthird\n"))
			edited, _, err := text.Edit("second\nthird", "2\n"+c.added+"\n3")
			if want := stored("first " + c.word + "\n2\n" + c.added + "\n3\n"); err != nil || !bytes.Equal(edited.Bytes(), want) {
				t.Errorf("%s with %q: edited to %q, %v; want %q", name, end, edited.Bytes(), err, want)
			}
			if got, _ := text.Replace(c.added + "\n"); !bytes.Equal(got, stored(c.added+"\n")) {
				t.Errorf("%s with %q: replaced by %q", name, end, got)
			}
		}
	}
}

func TestEdits(t *testing.T) {
	for _, c := range []struct {
		name, text, old, replacement, want string
		places                             int
		err                                error
	}{
		{"mixed line ends", "a\r\nb\nc\r\nd\r\n", "b", "b\nB", "a\r\nb\nB\nc\r\nd\r\n", 1, nil},
		{"CRLF in the arguments", "a\nb\n", "a\r\nb", "c\r\nd", "c\nd\n", 1, nil},
		{"the first of several", "x x x", "x", "$&y", "$&y x x", 3, nil},
		{"no final line end", "a\r\nb", "b", "b\nc", "a\r\nb\r\nc", 1, nil},
		{"other indents", "class A:\n\tdef f():\n\t\treturn 1\n", "def f():\n    return 1\n", "def f():\n    x = 2\n    return x\n", "class A:\n\tdef f():\n\t\tx = 2\n\t\treturn x\n", 1, nil},
		{"deeper than before", "    a  \n    b\n", "a\nb", "if a:\n    b", "    if a:\n        b\n", 1, nil},
		{"absent", "a\n", "b", "c", "a\n", 0, ErrNoMatch},
		{"only white space", "a\n\nb\n", "  ", "c", "a\n\nb\n", 0, ErrNoMatch},
		{"not ASCII, in a legacy file", "caf\xe9 x", "x", "é", "caf\xe9 x", 0, ErrLegacy},
		{"half a Shift JIS character", "\x95\\ a\\", "\\", "/", "\x95\\ a/", 1, nil},
	} {
		got, places, err := Decode([]byte(c.text)).Edit(c.old, c.replacement)
		if string(got.Bytes()) != c.want || places != c.places || !errors.Is(err, c.err) {
			t.Errorf("%s: %q in %d places, %v; want %q", c.name, got.Bytes(), places, err, c.want)
		}
	}
}

func TestDecodingLosesNoByte(t *testing.T) {
	random, pieces := rand.New(rand.NewPCG(1, 15)), []string{"\xff\xfe", "\xfe\xff", "\xef\xbb\xbf", "\x00", "a", "\r", "\n", " ", "\xd8", "\xdc", "é"}
	some := func() (text string) {
		for range random.IntN(9) {
			text += pieces[random.IntN(len(pieces))]
		}
		return text
	}
	for range 20_000 {
		data := []byte(some())
		text := Decode(data)
		if !bytes.Equal(text.Bytes(), data) {
			t.Fatalf("%q comes back as %q", data, text.Bytes())
		}
		if edited, _, err := text.Edit(some(), some()); err != nil && !bytes.Equal(edited.Bytes(), data) {
			t.Fatalf("a failed edit changed %q", data)
		}
	}
}
