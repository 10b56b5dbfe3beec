package neutralize

import (
	"math"
	"strings"
	"unicode/utf8"

	"cofferdam/internal/base/seam"
)

// A Cap is the room for one Block. A field that is zero sets no limit, but with
// all zero there is no room. However little there is, a Block shows one character
// or escape, so that paging always advances.
type Cap struct {
	// Bytes caps Block.Text, fences included.
	Bytes int
	// Chars caps the characters between the fences.
	Chars int
	// JSON caps Block.Text once it is escaped as a JSON string, which can take
	// six bytes for one.
	JSON int
}

// A Block is clean text inside a code fence that it cannot close.
type Block struct {
	// Text must start on a line of its own. It does not end in a newline.
	Text string
	// Source is the part of the source that is shown, as it was before cleaning.
	Source string
	// Truncated says that not all of the source is shown.
	Truncated bool
	// Chars and Bytes are how much of the start of the source is shown, and so
	// where the next page starts. A byte that is not UTF-8 is one character.
	Chars, Bytes int
	// OmittedLines and OmittedChars count what Ends or a Stream left out.
	OmittedLines, OmittedChars int64
}

// Fit cleans and fences as much of the start of text as there is room for. In a
// truncated Block the newline before the closing fence is never part of the
// text, so that pages join up exactly.
func Fit(text string, links Links, room Cap) Block {
	source := stripTerminal(text)
	shown, used := take(source.text, links, room.limits())
	if used < len(source.text) {
		shown += "\n"
	}
	return source.block(shown, used)
}

// FitLines is Fit, but ends after a whole line unless the first is too long.
func FitLines(text string, links Links, room Cap) Block {
	source := stripTerminal(text)
	return source.block(takeLines(source.text, links, room.limits()))
}

func (s stripped) block(shown string, used int) Block {
	offset := s.sourceOffset(used)
	return Block{
		Text:      fence(shown),
		Source:    s.source[:offset],
		Truncated: used < len(s.text),
		Chars:     utf8.RuneCountInString(s.source[:offset]),
		Bytes:     offset,
	}
}

const minFence = 3

// fence outdoes every run of backticks, not only those that could close it by
// CommonMark's rules, since not every renderer keeps to them.
func fence(shown string) string {
	width := minFence
	for rest := shown; ; {
		_, after, found := strings.Cut(rest, "`")
		if !found || seam.Off("fence") {
			break
		}
		rest = strings.TrimLeft(after, "`")
		width = max(width, len(after)-len(rest)+2)
	}
	marks := strings.Repeat("`", width)
	return marks + "\n" + endLine(shown) + marks
}

func endLine(s string) string {
	if s == "" || strings.HasSuffix(s, "\n") {
		return s
	}
	return s + "\n"
}

// take cleans the longest start of text that fits, and says how much that was.
func take(text string, links Links, limits cost) (shown string, used int) {
	var out strings.Builder
	out.Grow(max(0, min(len(text), limits.bytes, limits.chars)))
	m := newMeter(limits)
	for p := range pieces(text, links) {
		n := m.admit(p.shown)
		if n == len(p.shown) {
			out.WriteString(p.shown)
			used += p.size
			continue
		}
		switch {
		case p.plain:
			if used+n == 0 {
				_, n = utf8.DecodeRuneInString(p.shown)
			}
			out.WriteString(p.shown[:n])
			used += n
		case used == 0:
			out.WriteString(p.shown)
			used = p.size
		}
		break
	}
	return out.String(), used
}

func takeLines(text string, links Links, limits cost) (shown string, used int) {
	shown, used = take(text, links, limits)
	// Cleaning neither makes nor drops a newline, so both end at the same one.
	if i := strings.LastIndexByte(shown, '\n'); i >= 0 && used < len(text) {
		return shown[:i+1], strings.LastIndexByte(text[:used], '\n') + 1
	}
	return shown, used
}

func (c Cap) limits() cost {
	limit := func(n int) int {
		if n == 0 && c != (Cap{}) {
			return math.MaxInt32
		}
		return n
	}
	return cost{limit(c.Bytes), limit(c.Chars), limit(c.JSON)}
}
