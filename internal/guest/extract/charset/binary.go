package charset

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
)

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
