// Package search finds lines and headings in text that arrives in pieces, in
// bounded memory. It trusts neither the text nor the pattern.
package search

import (
	"bytes"
	"encoding/binary"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"cofferdam/internal/wire"
)

// A Pattern is a compiled `find`.
type Pattern struct {
	re *regexp.Regexp
	// Every match holds one of the clues, once its ASCII letters are in lower case.
	// Looking for those first is some fifty times quicker than the expression.
	clues [][]byte
}

// Compile reads a pattern as wire.ParseFind does.
func Compile(find string) (*Pattern, error) {
	tree, err := wire.ParseFind(find)
	if err != nil {
		return nil, err
	}
	re, err := regexp.Compile(tree.String())
	if err != nil {
		return nil, err
	}
	p := &Pattern{re: re}
	for _, clue := range cluesOf(tree) {
		p.clues = append(p.clues, []byte(clue))
	}
	return p, nil
}

// maxClues is how many passes over the text are still quicker than the expression.
const maxClues = 16

// cluesOf returns nil if nothing is sure to be in a match.
func cluesOf(re *syntax.Regexp) (clues []string) {
	switch re.Op {
	case syntax.OpLiteral:
		// Only ASCII is lowered in the text, so other letters that fold cannot be in a clue.
		runs := strings.FieldsFunc(string(re.Rune), func(r rune) bool {
			return re.Flags&syntax.FoldCase != 0 && r >= utf8.RuneSelf && unicode.SimpleFold(r) != r
		})
		if len(runs) > 0 {
			longest := slices.MaxFunc(runs, func(a, b string) int { return len(a) - len(b) })
			return []string{string(lowerASCII(nil, []byte(longest)))}
		}
	case syntax.OpCapture, syntax.OpPlus:
		return cluesOf(re.Sub[0])
	case syntax.OpRepeat:
		if re.Min > 0 {
			return cluesOf(re.Sub[0])
		}
	case syntax.OpConcat:
		for _, sub := range re.Sub {
			if these := cluesOf(sub); shortest(these) > shortest(clues) {
				clues = these
			}
		}
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			these := cluesOf(sub)
			if clues = append(clues, these...); these == nil || len(clues) > maxClues {
				return nil
			}
		}
	default:
	}
	return clues
}

func shortest(clues []string) int {
	if len(clues) == 0 {
		return 0
	}
	return len(slices.MinFunc(clues, func(a, b string) int { return len(a) - len(b) }))
}

// lowerASCII writes text over buffer, with A to Z in lower case, eight bytes at a time.
func lowerASCII(buffer, text []byte) []byte {
	const ones = 0x0101010101010101
	buffer = slices.Grow(buffer[:0], len(text))[:len(text)]
	i := 0
	for ; i+8 <= len(text); i += 8 {
		word := binary.LittleEndian.Uint64(text[i:])
		low := word & (0x7f * ones)
		capitals := (low + (0x80-'A')*ones) &^ (low + (0x7f-'Z')*ones) &^ word & (0x80 * ones)
		binary.LittleEndian.PutUint64(buffer[i:], word|capitals>>2)
	}
	for ; i < len(text); i++ {
		if buffer[i] = text[i]; 'A' <= text[i] && text[i] <= 'Z' {
			buffer[i] |= 0x20
		}
	}
	return buffer
}

// A sieve finds the places in one piece of text where a match could be.
type sieve struct {
	clues   [][]byte
	lowered []byte
	// ahead holds where each clue is next, so that a rare one is not sought again and again.
	ahead []int
}

func (s *sieve) load(p *Pattern, text []byte) {
	if s.clues, s.ahead = p.clues, s.ahead[:0]; s.clues != nil {
		s.lowered = lowerASCII(s.lowered, text)
	}
	for range s.clues {
		s.ahead = append(s.ahead, -1)
	}
}

// next returns the first such place at or after from, or the length of the text.
func (s *sieve) next(from int) int {
	if s.clues == nil {
		return from
	}
	for i, clue := range s.clues {
		if s.ahead[i] >= from {
			continue
		}
		if at := bytes.Index(s.lowered[from:], clue); at >= 0 {
			s.ahead[i] = from + at
		} else {
			s.ahead[i] = len(s.lowered)
		}
	}
	return slices.Min(s.ahead)
}

// unmarked returns a line of Markdown as it reads, without its emphasis, its code
// marks and the addresses of its links.
func unmarked(line []byte) []byte {
	plain := make([]byte, 0, len(line))
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '*' || c == '`':
		case c == ']' && bytes.HasPrefix(line[i+1:], []byte("(http")) && bytes.IndexByte(line[i:], ')') > 0:
			if open := bytes.LastIndexByte(plain, '['); open >= 0 {
				plain = slices.Delete(plain, open, open+1)
			}
			i += bytes.IndexByte(line[i:], ')')
		default:
			plain = append(plain, c)
		}
	}
	return plain
}
