package writes

import (
	"bytes"
	"fmt"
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
			edited, err := text.Edit("second\nthird", "2\n"+c.added+"\n3")
			if want := stored("first " + c.word + "\n2\n" + c.added + "\n3\n"); err != nil || !bytes.Equal(edited.Bytes(), want) {
				t.Errorf("%s with %q: edited to %q, %v; want %q", name, end, edited.Bytes(), err, want)
			}
			if got, _, _ := text.Replace(c.added + "\n"); !bytes.Equal(got, stored(c.added+"\n")) {
				t.Errorf("%s with %q: replaced by %q", name, end, got)
			}
		}
	}
}

func TestReplacingAFile(t *testing.T) {
	const xml = `<?xml version="1.0" encoding="%s"?>`
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(fmt.Sprintf(xml, "UTF-16"))
	must(t, err)
	for _, c := range []struct{ name, old, content, want, refusal string }{
		{"rows in CRLF, a cell with LF", "h\r\n\"a\nb\"\r\nc\r\n", "h\n\"a\nb\"\nd\ne\n", "h\r\n\"a\nb\"\r\nd\r\ne\r\n", ""},
		{"its own line ends", "a\r\n", "a\nb\r\n", "a\nb\r\n", ""},
		{"one mark, not two", "\ufeffa", "\ufeffb", "\ufeffb", ""},
		{"wide text that now declares UTF-8", wide, fmt.Sprintf(xml, "UTF-8"), fmt.Sprintf(xml, "UTF-8"), ""},
		{"a legacy file that now declares UTF-8", "# coding: latin-1\n\xe9", "# coding: utf-8\né", "# coding: utf-8\né", ""},
		{"a legacy file that still declares its own", "# coding: latin-1\n\xe9", "# coding: latin-1\né", "", "not in a Unicode"},
		{"a legacy file that declares nothing", "caf\xe9", "café!", "", "not in a Unicode"},
		{"a legacy file that is given a mark", "caf\xe9", "\ufeffcafé", "\ufeffcafé", ""},
	} {
		got, _, err := Decode([]byte(c.old)).Replace(c.content)
		if string(got) != c.want || (err != nil) != (c.refusal != "") || !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("%s: %q, %v; want %q", c.name, got, err, c.want+c.refusal)
		}
	}
}

func TestADeclaredEncodingIsNeverBelied(t *testing.T) {
	for _, form := range []string{
		"# coding: %s\nWORD", "#!/usr/bin/env python\r\n# -*- coding: %s -*-\r\nWORD", "# vim: set fileencoding=%s :\nWORD", "WORD\n/* vim: fenc=%s */\n",
		"# Encoding: %s\rWORD", ";;; -*- mode: lisp; coding: %s -*-\nWORD", "<?xml version='1.0'\n  encoding = '%s'?><a>WORD</a>",
		"<!DOCTYPE html>\n<html><head><META CHARSET=%s></head>WORD", `<meta http-equiv="Content-Type" content="text/html; charset=%s">WORD`,
		`<%%@ page pageEncoding="%s" %%>WORD`, "@charset \"%s\";\nWORD", "\\documentclass{article}\n\\usepackage[%s]{inputenc}\nWORD",
		"msgstr \"\"\n\"Content-Type: text/plain; charset=%s\\n\"\nWORD", "=encoding %s\nWORD", "--\nSET client_encoding = '%s';\nWORD", "/*!40101 SET NAMES %s */;\nWORD",
	} {
		for _, label := range []string{"latin-1", "latin1", "ISO-8859-15", "windows-1252", "cp1251", "Shift_JIS", "euc-kr", "us-ascii", "UTF-16", "utf-8", "UTF8"} {
			file, fits := fmt.Sprintf(form, label), strings.HasSuffix(label, "8")
			text := Decode([]byte(file))
			_, edit := text.Edit("WORD", "café")
			_, _, write := Decode(nil).Replace(strings.Replace(file, "WORD", "café", 1))
			_, redeclare := Decode([]byte(strings.Replace(fmt.Sprintf(form, "utf-8"), "WORD", "café", 1))).Edit("utf-8", label)
			for _, err := range []error{edit, write, redeclare} {
				if fits != (err == nil) || !fits && !strings.Contains(err.Error(), strings.ToLower(label)) {
					t.Errorf("café in %q: %v", file, err)
				}
			}
			if _, err := text.Edit("WORD", "cafe"); err != nil {
				t.Errorf("ASCII in %q: %v", file, err)
			}
		}
	}
	for _, file := range []string{
		"# Encoding: notes\nWORD", "a\nb\n# coding: latin-1\nWORD", "open(f, encoding='latin-1')\nWORD", "page = '''\n<meta charset=latin1>'''\nWORD",
		"Use:\n```\n@charset \"latin1\";\n```\nWORD", "\ufeff<meta charset=latin1>WORD",
	} {
		if _, err := Decode([]byte(file)).Edit("WORD", "café"); err != nil {
			t.Errorf("%q declares nothing that holds: %v", file, err)
		}
	}
	_, err := Decode([]byte("# coding: latin-1\n\xe9")).Edit("latin-1", "utf-8")
	wantError(t, err, "not stored in")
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
		if edited, err := text.Edit(some(), some()); err != nil && !bytes.Equal(edited.Bytes(), data) {
			t.Fatalf("a failed edit changed %q", data)
		}
	}
}
