package writes

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// An encoding is a form of Unicode, or with legacy set any character set that
// agrees with ASCII. The host has no tables for those, so their bytes stay as they are.
type encoding struct {
	// mark is the byte order mark, and width the bytes in a code unit.
	mark              string
	width             int
	bigEndian, legacy bool
}

func (e encoding) String() string {
	switch {
	case e.width == 1:
		return "UTF-8"
	case e.bigEndian:
		return fmt.Sprintf("UTF-%dBE", 8*e.width)
	}
	return fmt.Sprintf("UTF-%dLE", 8*e.width)
}

// A Text is a file's content, with the way in which it was stored.
type Text struct {
	encoding
	text string
}

// Decode never loses a byte: Bytes gives data back.
func Decode(data []byte) Text {
	// UTF-32LE's mark starts with UTF-16LE's. Without a mark, UTF-16 is told by the
	// zero halves of its ASCII.
	for _, e := range []encoding{
		{mark: "\xff\xfe\x00\x00", width: 4}, {mark: "\x00\x00\xfe\xff", width: 4, bigEndian: true},
		{mark: "\xff\xfe", width: 2}, {mark: "\xfe\xff", width: 2, bigEndian: true},
		{width: 2}, {width: 2, bigEndian: true},
	} {
		body, marked := bytes.CutPrefix(data, []byte(e.mark))
		if !marked || e.mark == "" && !e.mostlyASCII(body) {
			continue
		}
		if t := (Text{e, e.decode(body)}); !strings.Contains(t.text, "\x00") && bytes.Equal(t.Bytes(), data) {
			return t
		}
	}
	const mark = "\ufeff"
	t := Text{encoding{width: 1, legacy: !utf8.Valid(data) || bytes.Contains(data, []byte("\x1b$B"))}, string(data)} // the last is ISO-2022-JP
	if rest, marked := strings.CutPrefix(t.text, mark); marked {
		t.mark, t.text = mark, rest
	}
	return t
}

func (e encoding) units(body []byte, visit func(unit rune)) {
	for ; len(body) >= e.width; body = body[e.width:] {
		var unit rune
		for i, b := range body[:e.width] {
			unit |= rune(b) << e.shift(i)
		}
		visit(unit)
	}
}

func (e encoding) shift(i int) int {
	if e.bigEndian {
		i = e.width - 1 - i
	}
	return 8 * i
}

func (e encoding) mostlyASCII(body []byte) bool {
	var ascii int
	e.units(body, func(unit rune) {
		if unit < utf8.RuneSelf {
			ascii++
		}
	})
	return ascii > len(body)/e.width/2
}

func (e encoding) decode(body []byte) string {
	var runes []rune
	e.units(body, func(unit rune) {
		if last := len(runes) - 1; e.width == 2 && last >= 0 && utf16.IsSurrogate(runes[last]) {
			runes[last] = utf16.DecodeRune(runes[last], unit)
		} else {
			runes = append(runes, unit)
		}
	})
	return string(runes)
}

// Bytes stores the text as it was stored.
func (t Text) Bytes() []byte {
	data := []byte(t.mark)
	if t.width == 1 {
		return append(data, t.text...)
	}
	for _, r := range t.text {
		units := []rune{r}
		if t.width == 2 && utf16.RuneLen(r) == 2 {
			high, low := utf16.EncodeRune(r)
			units = []rune{high, low}
		}
		for _, unit := range units {
			for i := range t.width {
				data = append(data, byte(unit>>t.shift(i)))
			}
		}
	}
	return data
}

// Binary reports whether the file is not text at all.
func (t Text) Binary() bool { return strings.Contains(t.text, "\x00") }

// lineEnd is the one that most of text's lines have.
func lineEnd(text string) string {
	pairs, feeds := strings.Count(text, "\r\n"), strings.Count(text, "\n")
	switch {
	case 2*pairs > feeds:
		return "\r\n"
	case feeds == 0 && strings.Contains(text, "\r"):
		return "\r"
	}
	return "\n"
}

func isASCII(text string) bool {
	return !slices.ContainsFunc([]byte(text), func(b byte) bool { return b >= utf8.RuneSelf })
}

// Replace returns content stored in the way that t was, since a reader was shown
// neither its mark nor its line ends. The note, if any, is for the caller.
func (t Text) Replace(content string) (data []byte, note string) {
	switch {
	case t.Binary():
		return []byte(content), ""
	case t.legacy && !isASCII(content):
		t.encoding, note = encoding{width: 1}, "The old file was not UTF-8, and the new one is."
	case t.width > 1:
		note = "The file is still " + t.String() + "."
	}
	if end := lineEnd(t.text); end != "\n" && !strings.Contains(content, "\r") && strings.Contains(content, "\n") {
		content = strings.ReplaceAll(content, "\n", end)
		note = strings.TrimSpace(note + " Its lines still end in " + map[string]string{"\r\n": "CRLF.", "\r": "CR."}[end])
	}
	if t.mark != "" {
		content = strings.TrimPrefix(content, "\ufeff")
	}
	t.text = content
	return t.Bytes(), note
}
