package secrets

import (
	"bytes"
	"encoding/hex"
	"html"
)

func startsEscape(c byte) bool { return c == '%' || c == '\\' || c == '&' }

// unescape reads the URL, JSON or HTML escape at the start of data. It returns
// the byte that it stands for and its length, which is 0 if there is none.
func unescape(data []byte) (byte, int) {
	switch {
	case len(data) < 2:
	case data[0] == '%':
		return hexAt(data, len("%"))
	case bytes.HasPrefix(data, []byte(`\u00`)):
		return hexAt(data, len(`\u00`))
	case data[0] == '\\' && bytes.IndexByte([]byte(`\/"'`), data[1]) >= 0:
		return data[1], 2
	case data[0] == '&':
		n := bytes.IndexByte(data[:min(len(data), maxEscape)], ';') + 1
		if text := html.UnescapeString(string(data[:n])); len(text) == 1 {
			return text[0], n
		}
	}
	return 0, 0
}

func hexAt(data []byte, at int) (byte, int) {
	var c [1]byte
	if len(data) < at+2 {
		return 0, 0
	}
	if _, err := hex.Decode(c[:], data[at:at+2]); err != nil {
		return 0, 0
	}
	return c[0], at + 2
}

// lineBreak returns the length of the line break, real or as JSON writes it, at
// the start of data.
func lineBreak(data []byte) int {
	if len(data) == 0 || (data[0] != '\n' && data[0] != '\r' && data[0] != '\\') {
		return 0
	}
	for _, spelling := range [...]string{"\n", "\r\n", `\n`, `\r\n`} {
		if bytes.HasPrefix(data, []byte(spelling)) {
			return len(spelling)
		}
	}
	return 0
}
