package audit

import "strings"

const (
	// jwtOpening is how base64 spells the `{"` that a token's header opens with.
	jwtOpening = "eyJ"
	// minSignature is the length of the shortest signature in use, HS256's.
	minSignature = 43
	noToken      = "[token removed]"
)

// redact takes out the configured secrets and anything shaped like a signed JWT,
// since a caller may paste its own token into its code. It does not know a token
// that the caller has encoded or split.
func (l *Log) redact(s string) string {
	if l.config.Scrub != nil {
		s = l.config.Scrub(s)
	}
	if !strings.Contains(s, jwtOpening) {
		return s
	}
	var out strings.Builder
	for {
		start := strings.Index(s, jwtOpening)
		if start < 0 {
			return out.String() + s
		}
		out.WriteString(s[:start])
		n, isToken := measureJWT(s[start:])
		if isToken {
			out.WriteString(noToken)
		} else {
			out.WriteString(s[start : start+n])
		}
		s = s[start+n:]
	}
}

// measureJWT gives the length of the token that s opens with, or if there is
// none, of its first part.
func measureJWT(s string) (n int, isToken bool) {
	var ends [3]int
	for part := range ends {
		for n < len(s) && base64URL(s[n]) {
			n++
		}
		ends[part] = n
		if part < 2 {
			if !strings.HasPrefix(s[n:], ".") {
				return ends[0], false
			}
			n++
		}
	}
	if !strings.HasPrefix(s[ends[0]:], ".ey") || ends[2]-ends[1] <= minSignature {
		return ends[0], false
	}
	return n, true
}

func base64URL(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_'
}
