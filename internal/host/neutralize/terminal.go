package neutralize

import "strings"

const (
	esc = 0x1b
	bel = 0x07
)

// stripped is text without its terminal escape sequences. They go in a pass of
// their own because taking one out joins its neighbours, which may then spell a
// token, a URL or a fence.
type stripped struct {
	source, text string
}

func stripTerminal(source string) stripped {
	if strings.IndexByte(source, esc) < 0 {
		return stripped{source, source}
	}
	var out strings.Builder
	out.Grow(len(source))
	for rest := source; rest != ""; {
		start, end := nextSequence(rest)
		out.WriteString(rest[:start])
		rest = rest[end:]
	}
	return stripped{source, out.String()}
}

// sourceOffset maps an offset in the text back to the source. Sequences at that
// very place count as passed, so that every page makes progress.
func (s stripped) sourceOffset(offset int) int {
	if len(s.text) == len(s.source) {
		return offset
	}
	at := 0
	for at < len(s.source) {
		start, end := nextSequence(s.source[at:])
		if start > offset {
			return at + offset
		}
		at, offset = at+end, offset-start
	}
	return at
}

// nextSequence finds the first whole escape sequence; without one, it gives the end of s.
func nextSequence(s string) (start, end int) {
	for {
		i := strings.IndexByte(s[start:], esc)
		if i < 0 {
			return len(s), len(s)
		}
		start += i
		if n := sequenceLength(s[start:]); n > 0 {
			return start, start + n
		}
		start++
	}
}

// sequenceLength measures the ECMA-48 sequence that s opens with. It is zero for
// an unfinished one, which must not swallow the text after it. It never looks
// past the next ESC, which keeps the whole pass linear.
func sequenceLength(s string) int {
	if len(s) < 2 {
		return 0
	}
	i, lowestFinal := 1, byte('0')
	switch s[1] {
	case ']', 'P', 'X', '^', '_':
		end := 2 + strings.IndexAny(s[2:], "\a\x1b\n")
		switch {
		case end < 2:
			return 0
		case s[end] == bel:
			return end + 1
		case strings.HasPrefix(s[end:], "\x1b\\"):
			return end + 2
		}
		return 0
	case '[':
		i, lowestFinal = skipRange(s, 2, '0', '?'), '@'
	}
	i = skipRange(s, i, ' ', '/')
	if i < len(s) && lowestFinal <= s[i] && s[i] <= '~' {
		return i + 1
	}
	return 0
}

func skipRange(s string, i int, low, high byte) int {
	for i < len(s) && low <= s[i] && s[i] <= high {
		i++
	}
	return i
}
