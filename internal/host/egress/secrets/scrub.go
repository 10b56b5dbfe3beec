package secrets

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strconv"
)

// A Scrubber finds values, in the forms that servers echo them in, and writes
// over them. The text keeps its length, so Content-Length and binary framing
// stay true.
//
// It finds a value plain, in hex, and in either base64 alphabet at any offset;
// each in any letter case, with any characters URL-, JSON- or HTML-escaped, and
// the encoded ones wrapped over lines. It does not find part of a value, nor one
// that was hashed, reversed, archived or encoded twice.
type Scrubber struct {
	forms []form
	// starts marks the bytes that a match can begin with.
	starts [256]bool
	// longest is the most bytes that a match can take.
	longest int
}

// A form is one spelling of a value.
type form struct {
	text []byte
	// encoded forms may be wrapped over lines.
	encoded bool
	// mask is valid wherever the form is, so that what is around it still decodes.
	mask string
}

const (
	// minEncoded keeps the base64 of a very short value from matching everywhere.
	minEncoded = 4
	// maxEscape is the length of \u002f, &#x2F; and &quot;.
	maxEscape = 6
)

// newScrubber returns a scrubber for the values.
func newScrubber(values ...string) *Scrubber {
	s := &Scrubber{}
	for _, value := range values {
		s.add(value, false, "REDACTED")
		quoted := strconv.QuoteToASCII(value) // as JSON writes what is not ASCII
		s.add(quoted[1:len(quoted)-1], false, "REDACTED")
		s.add(hex.EncodeToString([]byte(value)), true, "0")
		for offset := range 3 {
			s.add(base64Core(base64.RawStdEncoding, value, offset), true, "X")
			s.add(base64Core(base64.RawURLEncoding, value, offset), true, "X")
		}
	}
	return s
}

// base64Core returns the characters that depend on the value alone when it
// starts offset bytes into a group of three.
func base64Core(encoding *base64.Encoding, value string, offset int) string {
	text := encoding.EncodeToString(append(make([]byte, offset), value...))
	first, end := (offset*8+5)/6, (offset+len(value))*8/6
	return text[min(first, end):end]
}

func (s *Scrubber) add(spelling string, encoded bool, mask string) {
	text := []byte(spelling)
	for i, c := range text {
		text[i] = lower(c)
	}
	known := slices.ContainsFunc(s.forms, func(f form) bool { return bytes.Equal(f.text, text) })
	if known || len(text) == 0 || (encoded && len(text) < minEncoded) {
		return
	}
	s.forms = append(s.forms, form{text, encoded, mask})
	for c := range s.starts {
		s.starts[c] = s.starts[c] || lower(byte(c)) == text[0] || startsEscape(byte(c))
	}
	// One more byte for each character leaves room for line breaks.
	s.longest = max(s.longest, len(text)*(maxEscape+1))
}

// String returns text with the values written over.
func (s *Scrubber) String(text string) string {
	if len(s.forms) == 0 {
		return text
	}
	data := []byte(text)
	if !s.Bytes(data) {
		return text
	}
	return string(data)
}

// Bytes writes over the values in data, and says whether there were any.
func (s *Scrubber) Bytes(data []byte) bool {
	found := s.find(data, len(data))
	for _, m := range found {
		m.cover(data)
	}
	return len(found) > 0
}

// A match is where a form was found.
type match struct {
	start, end int
	mask       string
}

func (m match) cover(data []byte) {
	for i := m.start; i < m.end; i++ {
		if data[i] != '\n' && data[i] != '\r' {
			data[i] = m.mask[(i-m.start)%len(m.mask)]
		}
	}
}

// find returns the matches that start before limit. They may overlap.
func (s *Scrubber) find(data []byte, limit int) []match {
	var found []match
	for i, c := range data[:limit] {
		if !s.starts[c] {
			continue
		}
		for j := range s.forms {
			f := &s.forms[j]
			if f.text[0] != lower(c) && !startsEscape(c) {
				continue
			}
			if n := matchLength(data[i:], f.text, f.encoded, false); n > 0 {
				found = append(found, match{i, i + n, f.mask})
			}
		}
	}
	return found
}

// matchLength returns how many bytes at the start of data spell text, or -1.
func matchLength(data, text []byte, encoded, begun bool) int {
	at := 0
	for i, want := range text {
		if encoded && (begun || i > 0) {
			at += lineBreak(data[at:])
		}
		if at == len(data) {
			return -1
		}
		c := data[at]
		literal := lower(c) == want || (c == '+' && want == ' ')
		if startsEscape(c) {
			if got, n := unescape(data[at:]); n > 0 && lower(got) == want {
				if !literal {
					at += n
					continue
				}
				// "%25" may be an escaped percent sign, or begin with a plain one.
				if rest := matchLength(data[at+n:], text[i+1:], encoded, true); rest >= 0 {
					return at + n + rest
				}
			}
		}
		if !literal {
			return -1
		}
		at++
	}
	return at
}

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}
