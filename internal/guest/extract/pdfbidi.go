package extract

import (
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/bidi"
	"golang.org/x/text/unicode/norm"
)

// The controls that pdftotext puts around each run that it has turned or left.
const (
	startLeftToRight = '\u202a'
	startRightToLeft = '\u202b'
	endOfRun         = '\u202c'
)

// inReadingOrder rewrites the lines that hold Hebrew or Arabic. Poppler takes one
// direction for a whole page and leaves spaces on the wrong side of numbers, so
// each line is put back as it is drawn, and then ordered by itself.
func inReadingOrder(page string) string {
	if !strings.ContainsRune(page, endOfRun) {
		return page
	}
	var out strings.Builder
	for line := range strings.Lines(page) {
		text, ended := strings.CutSuffix(line, "\n")
		drawn, _ := asDrawn([]rune(text), false, 0)
		// Columns stay in their places, so that a table's rows agree.
		cells := strings.Split(string(drawn), "  ")
		for i, cell := range cells {
			core := strings.TrimSpace(cell)
			cells[i] = strings.Replace(cell, core, asRead([]rune(core)), 1)
		}
		if out.WriteString(strings.Join(cells, "  ")); ended {
			out.WriteByte('\n')
		}
	}
	return out.String()
}

// asDrawn returns the characters of a run from left to right, and what follows the run.
func asDrawn(text []rune, turned bool, depth int) (drawn, rest []rune) {
	const maxDepth = 2 // Poppler's; any deeper control came with the text
	for len(text) > 0 && (text[0] != endOfRun || depth == 0) {
		r := text[0]
		switch text = text[1:]; {
		case (r == startLeftToRight || r == startRightToLeft) && depth < maxDepth:
			var inner []rune
			if inner, text = asDrawn(text, r == startRightToLeft, depth+1); turned {
				slices.Reverse(inner)
			}
			drawn = append(drawn, inner...)
		case !unicode.Is(unicode.Bidi_Control, r):
			drawn = append(drawn, r)
		}
	}
	if turned {
		slices.Reverse(drawn)
	}
	return drawn, text[min(1, len(text)):]
}

// asRead turns drawn text into the order in which it is read.
func asRead(text []rune) string {
	// Each character is 'R', 'L', part of a number ('N'), or neutral (' ').
	kinds, balance := make([]byte, len(text)), 0
	class := func(i int) bidi.Class {
		if i < 0 || i >= len(text) {
			return bidi.WS
		}
		properties, _ := bidi.LookupRune(text[i])
		return properties.Class()
	}
	digit := func(i int) bool { return class(i) == bidi.EN || class(i) == bidi.AN }
	for i := range text {
		switch c := class(i); {
		case c == bidi.R || c == bidi.AL || c == bidi.NSM && unicode.In(text[i], unicode.Hebrew, unicode.Arabic):
			kinds[i], balance = 'R', balance+1
		case c == bidi.L:
			kinds[i], balance = 'L', balance-1
		case digit(i), (c == bidi.CS || c == bidi.ES) && digit(i-1) && digit(i+1), c == bidi.ET && (digit(i-1) || digit(i+1)),
			c == bidi.ES && class(i-1) == bidi.WS && digit(i+1):
			kinds[i] = 'N'
		default:
			kinds[i] = ' '
		}
	}
	if !slices.Contains(kinds, 'R') {
		return string(text)
	}
	// A line that has its own script at both ends is in that script, whatever it quotes.
	if letters := strings.Trim(string(kinds), " N"); letters[0] == letters[len(letters)-1] {
		balance = map[byte]int{'R': 1, 'L': -1}[letters[0]]
	}
	if balance >= 0 {
		turn(text, kinds)
	} else {
		for i := 0; i < len(text); i++ {
			if kinds[i] == 'R' {
				end := runEnd(kinds, i, 'L', "R")
				turn(text[i:end], kinds[i:end])
				i = end
			}
		}
	}
	var out strings.Builder
	for i, r := range text {
		if r == ' ' && class(i+1) == bidi.NSM { // Poppler takes a vowel mark that stands high for a word of its own
			continue
		}
		if r >= 0xFB1D && r <= 0xFDFF || r >= 0xFE70 && r <= 0xFEFC { // a letter's shape, where the letter is meant
			out.WriteString(strings.TrimPrefix(norm.NFKC.String(string(r)), " ")) // a lone vowel mark comes on a space
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// runEnd returns the place after the last character of the kinds ending, from start up to the kind stop.
func runEnd(kinds []byte, start int, stop byte, ending string) (end int) {
	for i := start; i < len(kinds) && kinds[i] != stop; i++ {
		if strings.IndexByte(ending, kinds[i]) >= 0 {
			end = i + 1
		}
	}
	return end
}

// turn reverses right-to-left text, but not the numbers and Latin phrases in it.
func turn(text []rune, kinds []byte) {
	var brackets []int
	for i := 0; i < len(text); {
		end := i + 1
		switch kinds[i] {
		case 'L':
			end = runEnd(kinds, i, 'R', "LN")
		case 'N':
			for end < len(text) && kinds[end] == 'N' {
				end++
			}
			if end < len(text) && kinds[end] == 'L' {
				end = runEnd(kinds, i, 'R', "LN")
			}
		case ' ':
			if strings.ContainsRune("()[]«»", text[i]) {
				brackets = append(brackets, i)
			}
		}
		slices.Reverse(text[i:end])
		i = end
	}
	// Some files store the bracket that is meant, and others the one that is seen.
	if len(brackets) > 1 && strings.ContainsRune("([«", text[brackets[0]]) {
		for _, i := range brackets {
			text[i] = map[rune]rune{'(': ')', ')': '(', '[': ']', ']': '[', '«': '»', '»': '«'}[text[i]]
		}
	}
	slices.Reverse(text)
}
