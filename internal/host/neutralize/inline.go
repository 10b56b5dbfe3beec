package neutralize

import (
	"strings"
	"unicode"
)

// Line gives an untrusted value, such as a URL or a file name, a form that is
// inert within one of the server's own lines: a code span with no line break, of
// at most maxBytes between its backticks. A longer value ends in an ellipsis.
func Line(text string, links Links, maxBytes int) string {
	shown := clip(escapeIf(Clean(text, links), func(r rune) bool { return r == '`' || Invisible(r) }), maxBytes)
	if shown == "" {
		// Two backticks in a row would open a span, not be one.
		shown = " "
	}
	return "`" + shown + "`"
}

// Sentence is Line for a message with untrusted values somewhere in it, in at
// most maxBytes altogether. Only the words that could render go into code spans,
// and a flag stays with its value, so that a cure can be copied as it stands.
// Backticks in the message become apostrophes.
func Sentence(text string, links Links, maxBytes int) string {
	plain := strings.Trim(Printable(strings.ReplaceAll(Clean(text, links), "`", "'")), " ")
	for room := maxBytes; ; {
		shown := quoteWords(clip(plain, room))
		if len(shown) <= maxBytes || room <= 0 {
			return shown
		}
		room = min(room, len(plain))*maxBytes/len(shown) - 1
	}
}

func quoteWords(sentence string) string {
	words := strings.Split(sentence, " ")
	quoted := make([]bool, len(words)+1)
	for i, word := range words {
		// At the start of a line, punctuation can open a heading, a list or a rule.
		opensBlock := i == 0 && word != "" && !strings.ContainsFunc(word, unicode.IsLetter) && !unicode.IsDigit(rune(word[len(word)-1]))
		quoted[i] = opensBlock || couldRender(word)
		if quoted[i] && i > 0 && strings.Contains(words[i-1], "--") {
			quoted[i-1] = true
		}
	}
	for i := range words {
		if quoted[i] && (i == 0 || !quoted[i-1]) {
			words[i] = "`" + words[i]
		}
		if quoted[i] && !quoted[i+1] {
			words[i] += "`"
		}
	}
	return strings.Join(words, " ")
}

func couldRender(word string) bool {
	return strings.ContainsAny(word, `<>[]\&@*~|`) || strings.Contains(word, "__") ||
		strings.Contains(word, "//") || strings.Contains(strings.ToLower(word), "www.")
}

func clip(s string, maxBytes int) string {
	const ellipsis = "…"
	switch {
	case len(s) <= maxBytes:
		return s
	case maxBytes < len(ellipsis):
		return ""
	}
	return s[:runeStart(s, maxBytes-len(ellipsis))] + ellipsis
}
