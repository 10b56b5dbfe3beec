// Package robots reads robots.txt as RFC 9309 has it. It trusts nothing in the
// file: matching takes time in proportion to its size, and cannot fail.
package robots

import (
	"net/url"
	"strings"
)

// Path is where a site keeps the file.
const Path = "/robots.txt"

// MaxSize is how much of the file counts; the RFC asks for at least this much.
const MaxSize = 500 << 10

// Rules are the lines of a file that apply to one crawler. Nil allows everything.
type Rules []rule

type rule struct {
	allow   bool
	pattern string
}

// Parse returns the rules for the crawler with this User-Agent header: those of
// every group that names it, or else those of every group for "*".
func Parse(file, userAgent string) Rules {
	var named, fallback Rules
	var isNamed, inNamed, inFallback, inRules bool
	product := productToken(userAgent)
	lines := strings.FieldsFuncSeq(strings.TrimPrefix(file, "\ufeff"), func(r rune) bool { return r == '\n' || r == '\r' })
	for line := range lines {
		line, _, _ = strings.Cut(line, "#")
		key, value, _ := strings.Cut(line, ":")
		key, value = strings.ToLower(strings.TrimSpace(key)), strings.TrimSpace(value)
		switch key {
		case "user-agent":
			if inRules {
				inNamed, inFallback, inRules = false, false, false
			}
			inFallback = inFallback || value == "*"
			inNamed = inNamed || (product != "" && productToken(value) == product)
			isNamed = isNamed || inNamed
		case "allow", "disallow":
			inRules = true
			r := rule{key == "allow", normalize(value, true)}
			if inNamed && value != "" {
				named = append(named, r)
			}
			if inFallback && value != "" {
				fallback = append(fallback, r)
			}
		}
	}
	if isNamed {
		return named
	}
	return fallback
}

// productToken returns the name at the start of a User-Agent, in lower case.
func productToken(userAgent string) string {
	name := strings.ToLower(userAgent)
	return name[:len(name)-len(strings.TrimLeft(name, "abcdefghijklmnopqrstuvwxyz_-"))]
}

// Allows says whether the URL may be fetched. The longest matching rule
// decides, and of two as long the one that allows.
func (rules Rules) Allows(u *url.URL) bool {
	path := normalize(u.RequestURI(), false)
	best := rule{allow: true}
	for _, r := range rules {
		better := len(r.pattern) > len(best.pattern) || (len(r.pattern) == len(best.pattern) && r.allow)
		if better && matches(r.pattern, path) {
			best = r
		}
	}
	return best.allow || path == Path
}

func matches(pattern, path string) bool {
	pattern, anchored := strings.CutSuffix(pattern, "$")
	first, pattern, wild := strings.Cut(pattern, "*")
	path, found := strings.CutPrefix(path, first)
	for found && wild {
		var part string
		part, pattern, wild = strings.Cut(pattern, "*")
		if !wild && anchored {
			return strings.HasSuffix(path, part)
		}
		_, path, found = strings.Cut(path, part)
	}
	return found && (!anchored || path == "")
}

// normalize gives paths and patterns one percent-encoding, so that they compare
// as bytes. Only a pattern keeps its "*" and its final "$" unescaped.
func normalize(text string, isPattern bool) string {
	const (
		unreserved = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~"
		digits     = "0123456789ABCDEF"
	)
	var out strings.Builder
	for i := 0; i < len(text); i++ {
		c := text[i]
		special := c == '*' || c == '$'
		plain := c > ' ' && c <= '~' && !special
		if isPattern && special {
			plain = c == '*' || i == len(text)-1
		}
		if c == '%' && i+3 <= len(text) {
			if decoded, err := url.PathUnescape(text[i : i+3]); err == nil {
				c, plain = decoded[0], strings.Contains(unreserved, decoded)
				i += 2
			}
		}
		if plain {
			out.WriteByte(c)
		} else {
			out.Write([]byte{'%', digits[c>>4], digits[c&15]})
		}
	}
	return out.String()
}
