package charset

import (
	"math"
	"strings"
	"unicode"
	"unicode/utf8"
)

// evidenceBytes of words with non-ASCII bytes settle a guess; more only costs time.
const evidenceBytes = 1024

// What one non-ASCII byte adds to the score of a reading.
const (
	frequent   = 3
	plausible  = 1
	unlikely   = -3
	impossible = -10
)

// guessLegacy reads the sample in each legacy encoding, and picks the one in
// which it looks most like a language written in that encoding. It returns false
// if the sample is mostly non-ASCII and looks like none.
func guessLegacy(sample []byte) (Charset, bool) {
	words := evidence(sample)
	var best Charset
	bestScore := math.MinInt
	consider := func(c Charset, score int) {
		if score > bestScore {
			best, bestScore = c, score
		}
	}
	for _, candidate := range alphabetic {
		c := guess(candidate.label)
		text, _ := c.NewDecoder().Decode(words, true)
		runes := []rune(string(text))
		for _, a := range candidate.alphabets {
			consider(c, a.score(runes)-candidate.rarity)
		}
	}
	for _, candidate := range eastAsian {
		c := guess(candidate.label)
		text, _ := c.NewDecoder().Decode(words, false)
		consider(c, candidate.score(c, string(text)))
	}
	if bestScore < -len(words)/2 && len(words) > 32 && ASCIIPrefix(sample) < 64 {
		return Charset{}, false
	}
	return best, true
}

// evidence gathers the words of b that have non-ASCII bytes. No multi-byte
// encoding uses a byte below '0' inside a character, so words end there.
func evidence(b []byte) []byte {
	words := make([]byte, 0, evidenceBytes+1)
	for len(words) < evidenceBytes {
		at := ASCIIPrefix(b)
		if at == len(b) {
			break
		}
		from, to := at, at
		for from > 0 && at-from < 8 && b[from-1] >= '0' {
			from--
		}
		for to < len(b) && b[to] >= '0' && len(words)+to-from < evidenceBytes {
			to++
		}
		words = append(append(words, b[from:to]...), ' ')
		b = b[to:]
	}
	return words
}

// An alphabet is the non-ASCII letters of one language, in lower case.
type alphabet struct{ frequent, others string }

func (a alphabet) score(text []rune) int {
	first, _ := utf8.DecodeRuneInString(a.frequent)
	latin := unicode.Is(unicode.Latin, first)
	score, run := 0, 0
	for i, r := range text {
		if r < utf8.RuneSelf {
			run = 0
			continue
		}
		before, after := ' ', ' '
		if i > 0 {
			before = text[i-1]
		}
		if i+1 < len(text) {
			after = text[i+1]
		}
		value := a.letter(r)
		if value == 0 {
			score += symbol(before, r, after)
			continue
		}
		run++
		switch {
		case unicode.IsLower(before) && unicode.IsUpper(r),
			latin && run > 3,
			!latin && (isASCIILetter(before) || isASCIILetter(after)):
			value = unlikely
		case unicode.IsUpper(r) && (unicode.IsUpper(before) || latin),
			latin && run > 1,
			!latin && !unicode.IsLetter(before) && !unicode.IsLetter(after):
			value = min(value, plausible)
		}
		score += value
	}
	return score
}

// letter scores r, or returns zero if it is not a letter of a.
func (a alphabet) letter(r rune) int {
	lower := unicode.ToLower(r)
	switch {
	case strings.ContainsRune(a.frequent, lower):
		return frequent
	case strings.ContainsRune(a.others, lower), strings.ContainsRune(a.others, r):
		return plausible
	}
	return 0
}

// symbol scores a character that is not in the alphabet.
func symbol(before, r, after rune) int {
	switch {
	case r == utf8.RuneError || unicode.IsControl(r):
		return impossible
	case strings.ContainsRune("’–—\u00a0", r):
		return plausible + 1
	case unicode.IsLetter(before) && unicode.IsLetter(after):
		return unlikely
	case strings.ContainsRune("€£¥§©®™°±×·•…‘“”„«»¿¡ºªµ²³½№،؟", r):
		return plausible + 1
	}
	return unlikely
}

func isASCIILetter(r rune) bool { return r < utf8.RuneSelf && unicode.IsLetter(r) }

func isKana(r rune) bool { return 'ぁ' <= r && r <= 'ー' }

// inLatinWord reports whether a character stands alone after ASCII letters, which
// is how an accented letter and the one that follows it read when taken for a pair.
func inLatinWord(before, after string) bool {
	return before != "" && isASCIILetter(rune(before[len(before)-1])) && (after == "" || after[0] < utf8.RuneSelf)
}

// A repertoire is an East Asian encoding. Each keeps its everyday characters in
// one range of codes, from first to last, and the rare ones elsewhere.
type repertoire struct {
	label       string
	frequent    string
	kana        bool
	first, last uint16
	// minTrail is the lowest second byte in that range.
	minTrail byte
}

// score gives each character twice what a letter gets, for its two bytes.
func (p repertoire) score(c Charset, text string) int {
	encoder := c.enc.NewEncoder()
	var code, char [utf8.UTFMax]byte
	score := -2 * plausible // one character alone proves little
	for i, r := range text {
		switch {
		case r < utf8.RuneSelf:
		case r == utf8.RuneError:
			score += impossible
		case inLatinWord(text[:i], text[i+utf8.RuneLen(r):]):
			score += unlikely
		case p.kana && isKana(r), strings.ContainsRune(p.frequent, r):
			score += 2*frequent + 1
		case strings.ContainsRune("，。、：；？！（）「」『』《》“”・～…\u3000", r):
			score += 2*plausible + 2
		default:
			n, _, _ := encoder.Transform(code[:], utf8.AppendRune(char[:0], r), true)
			if v := uint16(code[0])<<8 | uint16(code[1]); n == 2 && p.first <= v && v <= p.last && code[1] >= p.minTrail {
				score += 2*plausible + 1
			} else {
				score += unlikely
			}
		}
	}
	return score
}
