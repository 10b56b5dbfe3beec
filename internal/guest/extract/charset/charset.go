// Package charset finds out how bytes spell text, and decodes them. It trusts
// neither the bytes nor what they declare about themselves.
package charset

import (
	"bytes"
	"encoding/binary"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// The names of the Unicode encodings.
const (
	UTF8    = "utf-8"
	utf16LE = "utf-16le"
	utf16BE = "utf-16be"
	utf32LE = "utf-32le"
	utf32BE = "utf-32be"
)

// A Charset is a named encoding. The zero value is one that is not known yet.
type Charset struct {
	Name string
	// Guessed says that the detector chose it, and Ambiguous that it was not sure.
	Guessed, Ambiguous bool
	enc                encoding.Encoding
}

// Known reports whether c is not the zero Charset.
func (c Charset) Known() bool { return c.enc != nil }

// Unit returns the bytes that spell an ASCII character in c.
func (c Charset) Unit(ascii byte) []byte {
	switch c.Name {
	case utf16LE:
		return []byte{ascii, 0}
	case utf16BE:
		return []byte{0, ascii}
	case utf32LE:
		return []byte{ascii, 0, 0, 0}
	case utf32BE:
		return []byte{0, 0, 0, ascii}
	}
	return []byte{ascii}
}

// Lookup finds a charset by any label that browsers or IANA know, and by the
// usual Python and Windows spellings.
func Lookup(label string) (Charset, bool) {
	label = strings.ToLower(strings.TrimSpace(label))
	if label == "" {
		return Charset{}, false
	}
	switch bare := strings.ReplaceAll(strings.ReplaceAll(label, "-", ""), "_", ""); bare {
	case "utf8", "utf8sig", "utf8bom", "cp65001":
		return Default(), true
	case "utf16", "utf16le", "ucs2":
		return Charset{Name: utf16LE, enc: unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)}, true
	case "utf16be":
		return Charset{Name: utf16BE, enc: unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)}, true
	case "utf32", "utf32le":
		return Charset{Name: utf32LE, enc: utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)}, true
	case "utf32be":
		return Charset{Name: utf32BE, enc: utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)}, true
	default:
		if alias, ok := aliases[bare]; ok {
			label = alias
		}
	}
	for _, spelling := range []string{label, strings.ReplaceAll(label, "_", "-")} {
		if enc, err := htmlindex.Get(spelling); err == nil && enc != encoding.Replacement {
			name, err := htmlindex.Name(enc)
			return Charset{Name: name, enc: enc}, err == nil
		}
		if enc, err := ianaindex.IANA.Encoding(spelling); err == nil && enc != nil {
			return Charset{Name: spelling, enc: enc}, true
		}
	}
	return Charset{}, false
}

// aliases are spellings in common use that neither index has.
var aliases = map[string]string{
	"latin1": "latin1", "latin2": "latin2", "latin9": "iso-8859-15", "macroman": "macintosh",
	"cp874": "windows-874", "cp932": "shift_jis", "cp936": "gbk", "cp949": "euc-kr", "cp950": "big5",
	"shiftjis": "shift_jis", "eucjp": "euc-jp", "euckr": "euc-kr", "koi8r": "koi8-r",
}

// Default returns UTF-8.
func Default() Charset { return Charset{Name: UTF8, enc: unicode.UTF8} }

// FromBOM returns the charset that a byte order mark at the start of b names,
// and the mark's length, which is zero if there is none.
func FromBOM(b []byte) (Charset, int) {
	for _, m := range [...]struct{ mark, name string }{
		{"\xef\xbb\xbf", UTF8},
		{"\xff\xfe\x00\x00", utf32LE}, // before UTF-16's, which it starts with
		{"\x00\x00\xfe\xff", utf32BE},
		{"\xff\xfe", utf16LE},
		{"\xfe\xff", utf16BE},
	} {
		if bytes.HasPrefix(b, []byte(m.mark)) {
			c, _ := Lookup(m.name)
			return c, len(m.mark)
		}
	}
	return Charset{}, 0
}

// A Decoder turns one stream of bytes into UTF-8, a piece at a time.
type Decoder struct {
	isUTF8 bool
	dec    *encoding.Decoder
	// Damaged says that some bytes were not valid, and became U+FFFD.
	Damaged bool
}

// NewDecoder returns a Decoder for a Known charset.
func (c Charset) NewDecoder() *Decoder {
	return &Decoder{isUTF8: c.Name == UTF8, dec: c.enc.NewDecoder()}
}

// Decode returns the text in b, which may be b itself, and the count of bytes
// used. Unless b is the last piece, a character cut short at its end is left.
func (d *Decoder) Decode(b []byte, last bool) (text []byte, used int) {
	if d.isUTF8 {
		if !last {
			b = trimPartialRune(b)
		}
		if utf8.Valid(b) {
			return b, len(b)
		}
	}
	// No byte becomes more than three, so the only error left is a character cut short.
	text = make([]byte, 3*len(b)+utf8.UTFMax)
	n, used, _ := d.dec.Transform(text, b, last)
	if last {
		used = len(b)
	}
	d.Damaged = d.Damaged || bytes.Contains(text[:n], []byte("\ufffd"))
	return text[:n], used
}

func trimPartialRune(b []byte) []byte {
	for i := len(b) - 1; i >= 0 && i > len(b)-utf8.UTFMax; i-- {
		if utf8.RuneStart(b[i]) {
			if !utf8.FullRune(b[i:]) {
				return b[:i]
			}
			break
		}
	}
	return b
}

// ASCIIPrefix returns the count of ASCII bytes that b starts with.
func ASCIIPrefix(b []byte) int {
	i := 0
	for i+8 <= len(b) && binary.LittleEndian.Uint64(b[i:])&0x8080808080808080 == 0 {
		i += 8
	}
	for i < len(b) && b[i] < utf8.RuneSelf {
		i++
	}
	return i
}
