// Package neutralize makes text from a box or the network safe to show: it
// cannot drive a terminal, hide characters, pose as a chat template or render
// as Markdown. It trusts nothing in the text, which need not be UTF-8.
//
// Ordinary text passes unchanged, because agents edit what they read. So it
// does not stop a model from obeying instructions written in plain prose.
package neutralize

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Clean removes terminal escape sequences, shows hidden and control characters
// and chat-template tokens as visible escapes, and treats URLs as links says.
// Its result can still render as Markdown: results go through Fit, Ends, Line or Sentence.
func Clean(text string, links Links) string {
	var out strings.Builder
	out.Grow(len(text))
	for p := range pieces(stripTerminal(text).text, links) {
		out.WriteString(p.shown)
	}
	return out.String()
}

// Printable is for logs and terminals, where nothing should be lost: it removes
// nothing, and escapes whatever is not a visible character or a space, line
// breaks included.
func Printable(text string) string { return escapeIf(text, Invisible) }

// Invisible is true of the characters that Printable escapes.
func Invisible(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r > '~'
	}
	return !unicode.IsGraphic(r) || zeroWidth(r)
}

// runeStart moves i back to the start of the character that it is in.
func runeStart(s string, i int) int {
	for back := 0; back < utf8.UTFMax && back <= i && i < len(s); back++ {
		if utf8.RuneStart(s[i-back]) {
			if _, size := utf8.DecodeRuneInString(s[i-back:]); size > back {
				return i - back
			}
			break
		}
	}
	return i
}

// Visible is Printable for text of several lines. It leaves line feeds and tabs.
func Visible(text string) string {
	return escapeIf(text, func(r rune) bool { return r != '\n' && r != '\t' && Invisible(r) })
}
