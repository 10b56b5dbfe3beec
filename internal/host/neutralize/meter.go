package neutralize

import "unicode/utf8"

// A cost is an amount of room, in each of the ways that a Cap counts it.
type cost struct{ bytes, chars, json int }

// A meter counts clean text against the room that is left. It charges for the
// fences as well, which grow with the longest run of backticks.
type meter struct {
	left       cost
	run, width int
}

func newMeter(limits cost) *meter {
	const fences = 2 * minFence
	return &meter{
		left:  cost{limits.bytes - fences - len("\n\n"), limits.chars, limits.json - fences - len(`\n\n`)},
		width: minFence,
	}
}

// admit charges for as much of s as fits, and returns its length in bytes. Once
// it has refused something, the meter is spent.
func (m *meter) admit(s string) int {
	left, run, width := m.left, m.run, m.width
	for i := range len(s) {
		c := s[i]
		if c != '`' {
			run = 0
		} else if run++; run == width {
			width++
			left.bytes -= 2
			left.json -= 2
		}
		weight := weights[c]
		left.bytes--
		left.chars -= int(weight.chars)
		left.json -= int(weight.json)
		if left.bytes|left.chars|left.json < 0 {
			return runeStart(s, i)
		}
	}
	m.left, m.run, m.width = left, run, width
	return len(s)
}

// weights is what each byte of clean text costs. It is a constant table.
var weights = func() (table [256]struct{ chars, json uint8 }) {
	for c := range table {
		weight := &table[c]
		if utf8.RuneStart(byte(c)) {
			weight.chars = 1
		}
		switch {
		case c == '<' || c == '>' || c == '&':
			weight.json = uint8(len(`\u003c`))
		case c == 0xa8 || c == 0xa9:
			// These end U+2028 and U+2029, which JSON escapes, and others that it does not.
			weight.json = uint8(len(`\u2028`) - 2)
		case c < ' ' || c == '"' || c == '\\':
			weight.json = uint8(len(`\n`))
		default:
			weight.json = 1
		}
	}
	return table
}()
