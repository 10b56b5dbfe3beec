package charset

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"github.com/wlynxg/chardet"
	"github.com/wlynxg/chardet/consts"
)

const (
	// sniffBytes is how much of a sample is enough to tell text from binary data.
	sniffBytes = 8 << 10
	// The detector is given up to guessBytes, and may be done after any piece.
	guessBytes, guessPiece = 16 << 10, 64
	// leadIn is how much ASCII it is given before the first other byte.
	leadIn = 512
	// sure is above what the detector gives to any text in Latin letters,
	// whose code pages it cannot tell apart.
	sure = 0.8
)

// Detect works out the charset of a sample that has no byte order mark and
// starts at a character. It returns false if the sample is not text, and the
// zero Charset if it is all ASCII, since what follows could still be anything.
func Detect(sample []byte) (Charset, bool) {
	if start := sample[:min(len(sample), sniffBytes)]; countControls(start) > 0 {
		// UTF-16 and UTF-32 are the only text that is full of these.
		if c := guess(start); len(c.Unit(' ')) > 1 {
			return c, true
		} else if Binary(start) {
			return Charset{}, false
		}
	}
	if len(sample) > sniffBytes { // probably cut from something longer, and anywhere
		sample = trimPartialRune(sample)
	}
	ascii := ASCIIPrefix(sample)
	if ascii == len(sample) {
		// ISO-2022-JP spells Japanese in ASCII, after this escape.
		if ascii = bytes.Index(sample, []byte("\x1b$B")); ascii < 0 {
			return Charset{}, true
		}
	} else if whole := trimPartialRune(sample); ascii < len(whole) && utf8.Valid(whole) {
		return Default(), true
	}
	if c, ok := declared(sample); ok {
		return c, true
	}
	return guess(sample[max(ascii-leadIn, 0):]), true
}

// guess asks the detector. Where that has no answer, the text is left as UTF-8.
func guess(sample []byte) Charset {
	detector := chardet.NewUniversalDetector(consts.AllLangFilter)
	for piece := range slices.Chunk(sample[:min(len(sample), guessBytes)], guessPiece) {
		detector.Feed(piece)
	}
	found := detector.GetResult()
	c, ok := Lookup(found.Charset)
	if !ok {
		c = Default()
	}
	c.Guessed, c.Ambiguous = true, !ok || found.Confidence < sure
	return c
}
