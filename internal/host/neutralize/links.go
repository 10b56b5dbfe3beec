package neutralize

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Links says what becomes of URLs. The zero value is Keep: inside a fence no URL
// is a link. The others are for clients that make links of any text. They know
// scheme://, mailto:, www. and a quoted //host, but not a bare host name.
type Links string

// The ways to show a URL.
const (
	Keep   Links = "keep"
	Defang Links = "defang"
	Drop   Links = "drop"
)

// UnmarshalText implements encoding.TextUnmarshaler.
func (l *Links) UnmarshalText(text []byte) error {
	switch typed := Links(text); typed {
	case Keep, Defang, Drop:
		*l = typed
		return nil
	}
	return fmt.Errorf("%q is not a way to show links; use keep, defang or drop", text)
}

const (
	dropped = "(link removed)"
	// maxScheme and maxHost bound a defanged piece, so that it fits on a page.
	maxScheme = 32
	maxHost   = 255
)

type link struct {
	piece
	start int
}

// A linkFinder remembers the next link, so that no byte is searched twice.
type linkFinder struct {
	text     string
	links    Links
	next     link
	searched bool
}

// from returns the first link at or after at; without one, its start is the end of the text.
func (f *linkFinder) from(at int) link {
	if f.searched && f.next.start >= at {
		return f.next
	}
	f.searched, f.next = true, link{start: len(f.text)}
	if f.links != Defang && f.links != Drop {
		return f.next
	}
	start, host := findURL(f.text, at)
	if start == len(f.text) {
		return f.next
	}
	end := hostEnd(f.text, host)
	shown := dropped
	if f.links == Drop {
		end = urlEnd(f.text, end)
	} else {
		shown = defang(f.text[start:host], f.text[host:end])
	}
	f.next = link{piece{shown: shown, size: end - start}, start}
	return f.next
}

// findURL returns where the next URL starts, and where its host does.
func findURL(s string, from int) (start, host int) {
	follows := func(i int, word string) bool {
		return i-len(word) >= from && strings.EqualFold(s[i-len(word):i], word)
	}
	for i := from; i+1 < len(s); i++ {
		switch s[i] {
		case ':':
			if strings.HasPrefix(s[i:], "://") {
				for start = i; start > from && i-start < maxScheme && alphanumeric(s[start-1]); {
					start--
				}
				if start < i {
					return start, i + len("://")
				}
			}
			if follows(i, "mailto") && alphanumeric(s[i+1]) {
				return i - len("mailto"), i + 1
			}
		case '.':
			if follows(i, "www") && alphanumeric(s[i+1]) {
				return i - len("www"), i - len("www")
			}
		case '/':
			quoted := i > 0 && strings.IndexByte(`("'=<`, s[i-1]) >= 0
			if quoted && s[i+1] == '/' && strings.Contains(s[i+2:hostEnd(s, i+2)], ".") {
				return i, i + len("//")
			}
		}
	}
	return len(s), len(s)
}

func hostEnd(s string, host int) int {
	limit := min(len(s), host+maxHost)
	if strings.HasPrefix(s[host:], "[") {
		if rest := strings.TrimLeft(s[host+1:limit], "0123456789abcdefABCDEF:."); strings.HasPrefix(rest, "]") {
			return limit - len(rest) + 1
		}
	}
	end := host
	for end < limit {
		r, size := utf8.DecodeRuneInString(s[end:])
		inHost := unicode.IsLetter(r) && !zeroWidth(r) || unicode.IsDigit(r) || strings.ContainsRune(".-_@%", r) ||
			r == ':' && !strings.HasPrefix(s[end:], "://")
		if !inHost {
			break
		}
		end += size
	}
	if strings.HasPrefix(s[end:], "://") {
		// What looked like a host is the scheme of the next URL.
		return host + len(strings.TrimRightFunc(s[host:end], func(r rune) bool { return r != '.' }))
	}
	return host + len(strings.TrimRight(s[host:end], ".:"))
}

// urlEnd finds the end of a URL's path and query, leaving the punctuation and
// the closing bracket of the prose around it.
func urlEnd(s string, from int) int {
	end, depth := from, 0
	for end < len(s) {
		r, size := utf8.DecodeRuneInString(s[end:])
		switch r {
		case '(', '[':
			depth++
		case ')', ']':
			depth--
		}
		if depth < 0 || unicode.IsSpace(r) || strings.ContainsRune("<>\"'`", r) {
			break
		}
		end += size
	}
	return from + len(strings.TrimRight(s[from:end], ".,;:!?"))
}

// defang writes https://example.com as hxxps[:]//example[.]com.
func defang(scheme, host string) string {
	if strings.HasPrefix(strings.ToLower(scheme), "http") {
		scheme = "hxxp" + scheme[len("http"):]
	}
	return strings.Replace(scheme, ":", "[:]", 1) + strings.ReplaceAll(host, ".", "[.]")
}
