package neutralize

import (
	"fmt"
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A piece is the clean form of the next size bytes of a text.
type piece struct {
	shown string
	size  int
	// plain pieces are the text itself, and may be cut between characters.
	// The others stand or fall whole.
	plain bool
}

// maxPlain keeps a consumer that stops early from paying for the whole text.
const maxPlain = 4096

// pieces is the one place that decides how text is shown. The text has been
// through stripTerminal.
func pieces(text string, links Links) iter.Seq[piece] {
	return func(yield func(piece) bool) {
		finder := linkFinder{text: text, links: links}
		for at := 0; at < len(text); {
			limit := min(at+maxPlain, len(text))
			link := finder.from(at)
			p, end := link.piece, at
			if link.start > at {
				p, end = nextChange(text, at, min(limit, link.start))
			}
			if end > at && !yield(piece{text[at:end], end - at, true}) {
				return
			}
			if p.size > 0 && !yield(p) {
				return
			}
			at = end + p.size
		}
	}
}

// nextChange finds the first piece that is not plain and starts before limit.
// Without one, it returns an empty piece and where it stopped.
func nextChange(text string, at, limit int) (piece, int) {
	for at < limit {
		c := text[at]
		switch {
		case alwaysPlain[c]:
			for at++; at < limit && alwaysPlain[text[at]]; {
				at++
			}
		case c == '<' || c == '[':
			if n := TemplateToken(text[at:]); n > 0 {
				return piece{shown: escape(rune(c)) + text[at+1:at+n], size: n}, at
			}
			at++
		case strings.HasPrefix(text[at:], "\r\n"):
			return piece{shown: "\r\n", size: 2}, at
		default:
			p, size := unusual(text, at)
			if p.size > 0 {
				return p, at
			}
			at += size
		}
	}
	return piece{}, at
}

// alwaysPlain is a constant table of the bytes that need no second look.
var alwaysPlain = func() (table [256]bool) {
	for c := range table {
		table[c] = ' ' <= c && c <= '~' && c != '<' && c != '[' || c == '\n' || c == '\t'
	}
	return table
}()

// unusual judges a character outside printable ASCII. It returns an empty piece
// for one that is plain.
func unusual(text string, at int) (p piece, size int) {
	r, size := utf8.DecodeRuneInString(text[at:])
	switch {
	case r == utf8.RuneError && size == 1:
		return piece{shown: escapeByte(text[at]), size: 1}, size
	case unicode.IsControl(r), bidiControl(r), tag(r), zeroWidth(r) && inLongRun(text, at, size):
		return piece{shown: escape(r), size: size}, size
	case r == '🏴':
		n := Flag(text[at:])
		return piece{shown: text[at : at+n], size: n}, size
	}
	return piece{}, size
}

// bidiControl is true of the embeddings, overrides and isolates, which reorder
// what a person sees. The marks that right-to-left prose needs are not among them.
func bidiControl(r rune) bool { return 0x202a <= r && r <= 0x202e || 0x2066 <= r && r <= 0x2069 }

// tag is true of the invisible twins of ASCII.
func tag(r rune) bool { return 0xe0000 <= r && r <= 0xe007f }

// zeroWidth is true of the joiners, marks, fillers and variation selectors.
// Emoji and many scripts need one or two together; more only carry hidden data.
func zeroWidth(r rune) bool {
	switch {
	case r < 0x200b:
		return r == 0xad || r == 0x34f || r == 0x61c || r == 0x115f || r == 0x1160 || 0x180b <= r && r <= 0x180f
	case r <= 0x206f:
		return r <= 0x200f || r >= 0x2060
	}
	return r == 0x3164 || 0xfe00 <= r && r <= 0xfe0f || r == 0xfeff || r == 0xffa0 || 0xe0100 <= r && r <= 0xe01ef
}

// maxZeroWidth is the longest run that passes: an emoji's selector and joiner.
const maxZeroWidth = 2

func inLongRun(text string, at, size int) bool {
	run := 1
	for before := text[:at]; run <= maxZeroWidth; run++ {
		r, n := utf8.DecodeLastRuneInString(before)
		if !zeroWidth(r) {
			break
		}
		before = before[:len(before)-n]
	}
	for after := text[at+size:]; run <= maxZeroWidth; run++ {
		r, n := utf8.DecodeRuneInString(after)
		if !zeroWidth(r) {
			break
		}
		after = after[n:]
	}
	return run > maxZeroWidth
}

// Flag is the length of the flag of England, Scotland or Wales that s opens
// with, or zero. They are the only emoji that are spelt in tag characters.
func Flag(s string) int {
	const gb, end = "🏴\U000e0067\U000e0062", "\U000e007f"
	for _, flag := range [...]string{
		gb + "\U000e0065\U000e006e\U000e0067" + end,
		gb + "\U000e0073\U000e0063\U000e0074" + end,
		gb + "\U000e0077\U000e006c\U000e0073" + end,
	} {
		if strings.HasPrefix(s, flag) {
			return len(flag)
		}
	}
	return 0
}

func escape(r rune) string {
	switch {
	case r == '\n':
		return `\n`
	case r == '\r':
		return `\r`
	case r == '\t':
		return `\t`
	case r < utf8.RuneSelf:
		return escapeByte(byte(r))
	case r <= 0xffff:
		return fmt.Sprintf(`\u%04x`, r)
	}
	return fmt.Sprintf(`\U%08x`, r)
}

func escapeByte(b byte) string {
	const digits = "0123456789abcdef"
	return string([]byte{'\\', 'x', digits[b>>4], digits[b&0xf]})
}

// escapeIf escapes the characters that hide says to, and bytes that are not UTF-8.
func escapeIf(text string, hide func(rune) bool) string {
	var out strings.Builder
	copied := 0
	for at := 0; at < len(text); {
		r, size := utf8.DecodeRuneInString(text[at:])
		if invalid := r == utf8.RuneError && size == 1; invalid || hide(r) {
			out.WriteString(text[copied:at])
			if invalid {
				out.WriteString(escapeByte(text[at]))
			} else {
				out.WriteString(escape(r))
			}
			copied = at + size
		}
		at += size
	}
	if copied == 0 {
		return text
	}
	return out.String() + text[copied:]
}
