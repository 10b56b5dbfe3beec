package writes

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const byteOrderMark = "\ufeff"

// A Text is a file's content, with the way in which it was stored.
type Text struct {
	text string
	// wide is nil unless the file is UTF-16 or UTF-32, which name then says.
	wide encoding.Encoding
	name string
	// marked says that the file opens with a byte order mark.
	marked bool
	// legacy is any other character set that agrees with ASCII. The host has no
	// tables for those, so their bytes stay as they are.
	legacy bool
}

// Decode never loses a byte: Bytes gives data back.
func Decode(data []byte) Text {
	// UTF-32LE's mark starts with UTF-16LE's.
	for _, t := range []Text{
		{name: "UTF-32LE", wide: utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)},
		{name: "UTF-32BE", wide: utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)},
		{name: "UTF-16LE", wide: unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)},
		{name: "UTF-16BE", wide: unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)},
	} {
		// Without a mark, wide text is told by the zero halves of its ASCII.
		mark := Text{wide: t.wide, marked: true}.Bytes()
		if !bytes.HasPrefix(data, mark) && bytes.Count(data, []byte{0}) <= len(data)/4 {
			continue
		}
		text, _ := t.wide.NewDecoder().String(string(data)) // what it cannot read does not come back the same
		t.text, t.marked = strings.CutPrefix(text, byteOrderMark)
		if (t.marked || mostlyASCII(t.text)) && !t.Binary() && bytes.Equal(t.Bytes(), data) {
			return t
		}
	}
	t := Text{legacy: !utf8.Valid(data) || bytes.Contains(data, []byte("\x1b$B"))} // the last is ISO-2022-JP
	t.text, t.marked = strings.CutPrefix(string(data), byteOrderMark)
	return t
}

func mostlyASCII(text string) bool {
	var lead int
	for _, r := range text {
		if lead--; r < utf8.RuneSelf {
			lead += 2
		}
	}
	return lead > 0
}

func isASCII(text string) bool {
	return !slices.ContainsFunc([]byte(text), func(b byte) bool { return b >= utf8.RuneSelf })
}

// Bytes stores the text as it was stored.
func (t Text) Bytes() []byte {
	text := t.text
	if t.marked {
		text = byteOrderMark + text
	}
	if t.wide != nil {
		text, _ = t.wide.NewEncoder().String(text) // it has a form for every character
	}
	return []byte(text)
}

// Binary reports whether the file is not text at all, or is wide text that is damaged.
func (t Text) Binary() bool {
	return strings.Contains(t.text, "\x00") || strings.HasPrefix(t.text, "\xff\xfe") || strings.HasPrefix(t.text, "\xfe\xff")
}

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

// lines is the text as a reader is shown it, with every line ending in LF.
func (t Text) lines() string { return withFeeds(t.text, lineEnd(t.text)) }

// withFeeds ends text's lines in LF. A CR by itself ends one only if it is the usual end.
func withFeeds(text, usual string) string {
	text = strings.ReplaceAll(text, "\r\n", "\n")
	if usual == "\r" {
		return strings.ReplaceAll(text, "\r", "\n")
	}
	return text
}

// splice replaces old, which is at that place in lines. The lines that stay keep
// their own ends, and new ones end as their neighbours do.
func (t Text) splice(at int, old, replacement string) Text {
	var out strings.Builder
	rest, passed, usual := t.text, 0, lineEnd(t.text)
	// upTo takes from rest as far as a place in lines.
	upTo := func(place int) (taken string) {
		var n int
		for ; passed < place; passed++ {
			if n++; strings.HasPrefix(rest[n-1:], "\r\n") {
				n++
			}
		}
		taken, rest = rest[:n], rest[n:]
		return taken
	}
	for _, d := range compare(old, replacement) {
		out.WriteString(upTo(at + d.at))
		end := usual
		if usual != "\r" && strings.Contains(rest, "\n") {
			end = lineEnd(firstLines(rest, 1))
		}
		upTo(passed + len(d.removed))
		out.WriteString(strings.ReplaceAll(d.added, "\n", end))
	}
	t.text = out.String() + rest
	return t
}

// Replace returns content stored in the way that t was, since a reader was shown
// neither its mark nor its line ends. The note, if any, and the error are for the caller.
func (t Text) Replace(content string) (data []byte, note string, _ error) {
	if t.Binary() {
		t = Text{}
	}
	if t.marked {
		content = strings.TrimPrefix(content, byteOrderMark)
	}
	label := declared(content)
	switch {
	case t.legacy && !isASCII(content) && !isUTF8(label) && !strings.HasPrefix(content, byteOrderMark):
		return nil, "", errConverts
	case t.legacy && !isASCII(content), t.wide != nil && label != declared(t.text) && label != "" && !isWide(label):
		t.wide, t.marked, t.legacy, note = nil, false, false, "The old file was not UTF-8, and the new one is."
	case t.wide != nil:
		note = "The file is still " + t.name + "."
	}
	if t.wide == nil && !t.marked && label != "" && !isUTF8(label) && !isASCII(content) {
		return nil, "", notAsDeclared(label)
	}
	end := lineEnd(t.text)
	if strings.Contains(content, "\r") || !strings.Contains(content, "\n") || !strings.Contains(t.text, "\r") {
		t.text = content
		return t.Bytes(), note, nil
	}
	if end != "\n" {
		note = strings.TrimSpace(note + " Its lines still end in " + map[string]string{"\r\n": "CRLF.", "\r": "CR."}[end])
	}
	return t.splice(0, t.lines(), content).Bytes(), note, nil
}
