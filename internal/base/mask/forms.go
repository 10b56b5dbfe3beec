package mask

import (
	"bytes"
	"slices"
	"strings"
)

const (
	urlPassword = "url-password"
	// minPassword is longer than the letters that examples use for one.
	minPassword = 3
)

// url finds the password in the URL whose scheme ends at a colon, or the token
// that it has for a user.
func (s *scan) url(colon int) {
	start := colon + len("://")
	if s.data[colon+1] == '\\' {
		start += 2
	}
	end := start
	for limit := min(start+maxToken, len(s.data)); end < limit && s.data[end] > ' ' && strings.IndexByte("/\"'`<>\\", s.data[end]) < 0; {
		end++
	}
	authority := s.data[start:end]
	at := bytes.LastIndexByte(authority, '@')
	if at <= 0 || at+1 == len(authority) && end == len(s.data) {
		return
	}
	user, password, _ := bytes.Cut(authority[:at], []byte(":"))
	if bytes.ContainsAny(user, "?#,|") || isPortAndMore(password) {
		return
	}
	switch {
	case len(password) >= minPassword && !isPlaceholder(password) && !bytes.Equal(password, user) && string(password) != "x-oauth-basic":
		// So a password is put back only for the same user of the same host.
		s.add(urlPassword, start+len(user)+1, start+at, slices.Concat(leadingName(user), []byte("@"), leadingName(authority[at+1:])))
	case looksRandom(user):
		s.add(urlPassword, start, start+len(user), user)
	}
}

func leadingName(text []byte) []byte {
	if end := slices.IndexFunc(text, func(b byte) bool { return !isWord(b) && b != '.' && b != '@' && b != '%' }); end >= 0 {
		return text[:end]
	}
	return text
}

// isPortAndMore catches a host and its port before an address, as in a line of a table.
func isPortAndMore(text []byte) bool {
	rest := bytes.TrimLeft(text, "0123456789")
	return len(rest) < len(text) && len(rest) > 0 && strings.IndexByte("?,;|", rest[0]) >= 0
}

func looksRandom(word []byte) bool {
	return len(word) >= 20 && !slices.ContainsFunc(word, func(b byte) bool { return !isWord(b) }) &&
		bytes.ContainsAny(word, "0123456789") && entropy(word) > 3 && !isPlaceholder(word)
}

// privateKey finds the lines of a PEM block whose header has the keyword. Each is a
// finding of its own, so that whatever quotes, escapes and indents them stays.
func (s *scan) privateKey(at int) {
	const (
		// minLine is longer than the words of code or prose, and maxGap than what lies between lines.
		minLine, maxGap = 40, 160
		dashes          = "-----"
	)
	header := s.data[max(at-lookBack/4, 0):at]
	text := s.data[:min(at+reach, len(s.data))]
	if at < s.keyEnd || !bytes.Contains(header, []byte(dashes+"BEGIN")) {
		return
	}
	opened := bytes.Index(text[at:min(at+lookBack/4, len(text))], []byte(dashes))
	if opened < 0 {
		return
	}
	i := at + opened + len(dashes)
	for last, lines := i, 0; i < len(text) && i-last < maxGap && !bytes.HasPrefix(text[i:], []byte(dashes)); {
		start := i
		for i < len(text) && (isAlphanumeric(text[i]) || text[i] == '+' || text[i] == '/' || text[i] == '=') {
			i++
		}
		line := text[start:i]
		isLast := lines > 0 && len(line) >= minToken && bytes.Contains(text[i:min(i+maxGap/4, len(text))], []byte(dashes+"END"))
		switch {
		case len(line) >= minLine || isLast:
			s.add("private-key", start, i, line)
			last, lines = i, lines+1
		case len(line) > 0:
		case text[i] == '\\' && i+1 < len(text) && text[i+1] != '\\' && text[i+1] != '/':
			i += 2
		default:
			i++
		}
	}
	s.keyEnd = i
}
