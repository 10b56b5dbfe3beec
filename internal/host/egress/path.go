package egress

import (
	"net/url"
	"path"
	"slices"
	"strings"
)

// A cleanPath has no empty or dot segments, however the server decodes it.
type cleanPath struct {
	escaped  string
	segments []string
}

// parsePath normalizes an escaped path. It fails on one that servers disagree
// about, which is any that still hides a ".." once the plain ones are resolved.
func parsePath(escaped string) (cleanPath, bool) {
	if !strings.HasPrefix(escaped, "/") {
		return cleanPath{}, false
	}
	dotted := strings.NewReplacer("%2e", ".", "%2E", ".").Replace(escaped)
	p := cleanPath{escaped: path.Clean(dotted)}
	for part := range strings.FieldsFuncSeq(p.escaped, func(r rune) bool { return r == '/' }) {
		segment, err := url.PathUnescape(part)
		if err != nil || hidesParent(segment) {
			return cleanPath{}, false
		}
		p.segments = append(p.segments, segment)
	}
	if strings.HasSuffix(dotted, "/") && p.escaped != "/" {
		p.escaped += "/"
	}
	return p, true
}

// hidesParent says whether some server could find ".." in a decoded segment: by
// decoding it again, by splitting at a slash or a backslash, or by dropping
// what follows a semicolon, a space or a NUL.
func hidesParent(segment string) bool {
	parts := strings.FieldsFunc(segment, func(r rune) bool { return r <= ' ' || strings.ContainsRune(`/\;?#`, r) })
	lower := strings.ToLower(segment)
	return slices.Contains(parts, "..") || slices.ContainsFunc([]string{"%2e", "%2f", "%5c", "%25"}, func(escape string) bool {
		return strings.Contains(lower, escape)
	})
}

func (p cleanPath) under(prefix cleanPath) bool {
	return len(p.segments) >= len(prefix.segments) && slices.Equal(p.segments[:len(prefix.segments)], prefix.segments)
}

func (p cleanPath) apply(u *url.URL) {
	u.RawPath = p.escaped
	u.Path, _ = url.PathUnescape(p.escaped) // parsePath has decoded every segment
}
