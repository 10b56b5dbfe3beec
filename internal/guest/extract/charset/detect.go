package charset

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// sniffBytes is how much of a sample is enough to tell text from binary data.
const sniffBytes = 8 << 10

// Detect works out the charset of a sample that has no byte order mark and
// starts at a character. It returns false if the sample is not text, and the
// zero Charset if it is all ASCII, since what follows could still be anything.
func Detect(sample []byte) (Charset, bool) {
	start := sample[:min(len(sample), sniffBytes)]
	controls := countControls(start)
	if controls > 0 || !utf8.Valid(trimPartialRune(start)) {
		if c, ok := detectUTF16(start); ok {
			return c, true
		}
		if Binary(start) {
			return Charset{}, false
		}
	}
	if len(sample) > sniffBytes { // probably cut from something longer, and anywhere
		sample = trimPartialRune(sample)
	}
	if ASCIIPrefix(sample) == len(sample) {
		if bytes.Contains(sample, []byte("\x1b$B")) {
			return guess("iso-2022-jp"), true
		}
		return Charset{}, true
	}
	if mostlyUTF8(sample) {
		return Default(), true
	}
	if c, ok := declared(sample); ok {
		return c, true
	}
	return guessLegacy(sample)
}

// Binary reports whether b, read as UTF-8 or any other superset of ASCII, has
// more control characters than text does. A stray one does not count, since
// logs have them; compressed data has one in ten.
func Binary(b []byte) bool {
	controls := countControls(b)
	if controls*100 <= len(b) {
		return false
	}
	if !utf8.Valid(trimPartialRune(b)) {
		return controls > 1 || bytes.IndexByte(b, 0) >= 0
	}
	return controls*3 > len(b) || bytes.Count(b, []byte{0}) > 2
}

// Garbled reports whether decoded text was binary data after all. Decoding makes
// anything valid, but only such data uses most of the control characters.
func Garbled(text []byte) bool {
	controls := countControls(text)
	if controls*100 <= len(text) {
		return false
	}
	var seen uint32
	for _, c := range text {
		if isControl(rune(c)) {
			seen |= 1 << c
		}
	}
	return Binary(text) || bits.OnesCount32(seen) > 12 && controls*40 > len(text)
}

// textControls has a bit for each control character that text files hold: bell,
// backspace, white space, DOS's end of file, and escape.
const textControls uint32 = 1<<'\a' | 1<<'\b' | 1<<'\t' | 1<<'\n' | 1<<'\v' | 1<<'\f' | 1<<'\r' | 1<<0x1a | 1<<0x1b

func isControl(r rune) bool { return r < ' ' && textControls>>r&1 == 0 }

func countControls(b []byte) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	n := 0
	for len(b) > 0 {
		// Eight bytes at a time, for as long as none is below a space.
		for len(b) > 8 {
			if word := binary.LittleEndian.Uint64(b); (word-' '*ones)&^word&highs != 0 {
				break
			}
			b = b[8:]
		}
		some := b[:min(len(b), 8)]
		for _, c := range some {
			if isControl(rune(c)) {
				n++
			}
		}
		b = b[len(some):]
	}
	return n
}

// mostlyUTF8 reports whether b is UTF-8, perhaps with a little damage. Legacy
// text forms a valid sequence by chance less often than it fails to.
func mostlyUTF8(b []byte) bool {
	whole := trimPartialRune(b)
	if utf8.Valid(whole) {
		// A lone high byte at the end is more likely a legacy letter than half a character.
		return ASCIIPrefix(whole) < len(whole) || len(whole) == len(b)
	}
	good, bad := 0, 0
	for b = whole[ASCIIPrefix(whole):]; len(b) > 0; b = b[ASCIIPrefix(b):] {
		_, size := utf8.DecodeRune(b)
		if size == 1 {
			bad++
		} else {
			good++
		}
		b = b[size:]
	}
	return good >= 2*bad
}

// detectUTF16 recognises UTF-16 without a byte order mark.
func detectUTF16(b []byte) (Charset, bool) {
	b = b[:min(len(b), 2048)]
	little, big := familiarUnits(b, binary.LittleEndian), familiarUnits(b, binary.BigEndian)
	// Any two ASCII letters make some Chinese character, so without a zero byte
	// it takes more to be convinced.
	needed := max(len(b)/2/4, 3)
	if bytes.IndexByte(b, 0) >= 0 {
		needed = max(len(b)/2/20, 2)
	}
	switch {
	case len(b)%2 != 0 || max(little, big) < needed:
		return Charset{}, false
	case little >= big:
		return guess(utf16LE), true
	}
	return guess(utf16BE), true
}

// familiarUnits counts the ASCII and everyday East Asian characters in b, read
// as UTF-16. It returns zero if b holds anything that text would not.
func familiarUnits(b []byte, order binary.ByteOrder) int {
	n := 0
	for ; len(b) >= 2; b = b[2:] {
		r := rune(order.Uint16(b))
		switch {
		case isControl(r):
			return 0
		case r < utf8.RuneSelf, isKana(r), strings.ContainsRune(simplified+traditional+korean, r):
			n++
		case utf16.IsSurrogate(r):
			if len(b) >= 4 {
				b = b[2:]
				if utf16.DecodeRune(r, rune(order.Uint16(b))) == utf8.RuneError {
					return 0
				}
			}
		case !unicode.IsGraphic(r) && !unicode.Is(unicode.Cf, r):
			return 0
		}
	}
	return n
}
