package neutralize

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"
)

// Ends cleans and fences text. If there is no room for all of it, it shows the
// start and the end, around a line that counts what was left out.
func Ends(text string, links Links, room Cap) Block {
	source, limits := stripTerminal(text), room.limits()
	if shown, used := take(source.text, links, limits); used == len(source.text) {
		return source.block(shown, used)
	}
	var total tally
	total.add([]byte(text))
	return ends(source, source, total, links, limits)
}

// A Stream is Ends for output of any length, in bounded memory. It is not safe
// for concurrent use.
type Stream struct {
	keep       int
	head, tail []byte
	total      tally
}

// NewStream keeps at least keep bytes of each end of what is written to it.
func NewStream(keep int) *Stream { return &Stream{keep: keep} }

// Write implements io.Writer, and never fails.
func (s *Stream) Write(p []byte) (int, error) {
	s.total.add(p)
	n := min(len(p), s.keep-len(s.head))
	s.head = append(s.head, p[:n]...)
	if s.tail = append(s.tail, p[n:]...); len(s.tail) > 2*s.keep {
		s.tail = s.tail[:copy(s.tail, s.tail[len(s.tail)-s.keep:])]
	}
	return len(p), nil
}

// Len is the number of bytes written.
func (s *Stream) Len() int64 { return s.total.bytes }

// Mask rewrites the text that was kept, before Block cuts it. The mask must not
// change the text's length.
func (s *Stream) Mask(mask func(string) string) {
	if s.total.bytes == int64(len(s.head)+len(s.tail)) {
		whole := mask(string(s.head) + string(s.tail))
		copy(s.tail, whole[copy(s.head, whole):])
		return
	}
	copy(s.head, mask(string(s.head)))
	copy(s.tail, mask(string(s.tail)))
}

// Block is what Ends gives for all that was written, up to the bytes kept.
func (s *Stream) Block(links Links, room Cap) Block {
	if s.total.bytes == int64(len(s.head)+len(s.tail)) {
		return Ends(string(s.head)+string(s.tail), links, room)
	}
	// The gap may have cut a character at either edge.
	head, tail := s.head, s.tail
	for back := 1; back < utf8.UTFMax && back <= len(head); back++ {
		if !utf8.FullRune(head[len(head)-back:]) {
			head = head[:len(head)-back]
			break
		}
	}
	for cut := 1; cut < utf8.UTFMax && len(tail) > 0 && !utf8.RuneStart(tail[0]); cut++ {
		tail = tail[1:]
	}
	return ends(stripTerminal(string(head)), stripTerminal(string(tail)), s.total, links, room.limits())
}

// A tally counts a character by its first byte, so a write may end anywhere.
type tally struct{ bytes, lines, chars int64 }

func (t *tally) add(p []byte) {
	t.bytes += int64(len(p))
	t.lines += int64(bytes.Count(p, []byte{'\n'}))
	for _, c := range p {
		if utf8.RuneStart(c) {
			t.chars++
		}
	}
}

// minHalf is the least room in which each end is worth showing.
const minHalf = 32

// ends shows the start of head and the end of tail. They are either the two ends
// of a text with a gap between them, or both the whole of it.
func ends(head, tail stripped, total tally, links Links, limits cost) Block {
	reserved := len(omission(total.bytes, total.bytes)) + 2*len(`\n`)
	half := cost{(limits.bytes - reserved) / 2, (limits.chars - reserved) / 2, (limits.json - reserved) / 2}
	if min(half.bytes, half.chars, half.json) < minHalf {
		return head.block(take(head.text, links, limits)).omitting(total)
	}
	start, used := takeLines(head.text, links, half)
	floor := 0
	if int64(len(head.source)) == total.bytes {
		floor = used
	}
	end, from := takeEnd(tail.text, floor, links, half)
	block := head.block("", used)
	block.Source += tail.source[tail.sourceOffset(from):]
	block = block.omitting(total)
	block.Text = fence(endLine(start) + omission(block.OmittedLines, block.OmittedChars) + end)
	return block
}

func (b Block) omitting(total tally) Block {
	var shown tally
	shown.add([]byte(b.Source))
	b.Truncated, b.OmittedLines, b.OmittedChars = true, total.lines-shown.lines, total.chars-shown.chars
	return b
}

func omission(lines, chars int64) string {
	if lines == 0 {
		return fmt.Sprintf("[... %d characters left out ...]\n", chars)
	}
	return fmt.Sprintf("[... %d lines (%d characters) left out ...]\n", lines, chars)
}

// takeEnd cleans an end of text that fits and starts no earlier than floor, at a
// line's start if there is one near.
func takeEnd(text string, floor int, links Links, limits cost) (shown string, from int) {
	size := min(len(text)-floor, limits.bytes, limits.json, min(limits.chars, len(text))*utf8.UTFMax)
	for {
		from = len(text) - size
		for from < len(text) && runeStart(text, from) != from {
			from++
		}
		if i := strings.IndexByte(text[from:max(from, len(text)-size/2)], '\n'); i >= 0 {
			from += i + 1
		}
		shown, used := take(text[from:], links, limits)
		if from+used == len(text) {
			if newMeter(limits).admit(shown) < len(shown) {
				return "", len(text)
			}
			return shown, from
		}
		// Shrinking by a fixed share at least keeps the search linear.
		size = min(size*15/16, max(used, size/2))
	}
}
