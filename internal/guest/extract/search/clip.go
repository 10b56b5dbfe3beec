package search

import (
	"strings"
	"unicode/utf8"
)

// clip shortens text to at most size bytes, and marks that it did.
func clip(text []byte, size int) string {
	if len(text) <= size {
		return string(text)
	}
	return string(text[:wordEdge(text, size, size/2)]) + "…"
}

// wordEdge moves a cut toward limit until it is between words, if it can. Half
// a number would mislead, and half a secret would get past the host's scrubbing.
func wordEdge(text []byte, cut, limit int) int {
	if cut <= 0 || cut >= len(text) {
		return cut
	}
	step := 1
	if limit < cut {
		step = -1
	}
	for at := cut; at != limit; at += step {
		if strings.IndexByte(" \t\"'<>{}[]();", text[at]) >= 0 {
			return at
		}
	}
	return runeStart(text, cut)
}

func runeStart(text []byte, at int) int {
	for at > 0 && at < len(text) && !utf8.RuneStart(text[at]) {
		at--
	}
	return at
}
