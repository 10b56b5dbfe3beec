package webpage

import (
	"bytes"
	"io"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

const (
	// longScript is the size from which a script is worth keeping from the parser.
	longScript = 1 << 10
	// cutMark stands for the text of such a script.
	cutMark = "\x01cut"
)

// withoutLongScripts puts cutMark for the text of what seem to be long scripts.
// They are much of a news page, and the parser would read them byte by byte.
func withoutLongScripts(source []byte) (shorter io.Reader, cuts int) {
	var pieces []io.Reader
	kept := 0
	for at := 0; ; {
		open := bytes.Index(source[at:], []byte("<script"))
		if open < 0 {
			break
		}
		at += open
		start := at + bytes.IndexByte(source[at:], '>') + 1
		if start == at {
			break
		}
		size, plain := scriptSize(source[start:])
		// Linked data and formulas are read later.
		if tag := source[at:start]; plain && size >= longScript && !bytes.Contains(tag, []byte("ld+json")) && !bytes.Contains(tag, []byte("math")) {
			pieces = append(pieces, bytes.NewReader(source[kept:start]), strings.NewReader(cutMark))
			kept = start + size
			cuts++
		}
		at = start + size
	}
	if cuts == 0 || bytes.Contains(source, []byte(cutMark)) {
		return nil, 0
	}
	return io.MultiReader(append(pieces, bytes.NewReader(source[kept:]))...), cuts
}

// scriptSize finds the first thing that might end a script. It is plain if that
// surely does, which "<!--" can prevent.
func scriptSize(text []byte) (size int, plain bool) {
	const end = "</script"
	for ; ; size++ {
		next := bytes.IndexByte(text[size:], '<')
		if next < 0 {
			return len(text), false
		}
		size += next
		switch rest := text[size:]; {
		case len(rest) <= len(end), rest[1] == '!' && rest[2] == '-':
			return size, false
		case rest[1] == '/' && bytes.EqualFold(rest[:len(end)], []byte(end)):
			return size, rest[len(end)] == '>'
		}
	}
}

// countCuts counts the scripts whose whole text is cutMark.
func countCuts(n *html.Node) (cuts int) {
	for c := n.FirstChild; c != nil; c = c.NextSibling {
		if c.DataAtom != atom.Script {
			cuts += countCuts(c)
		} else if c.Namespace == "" && c.FirstChild != nil && c.FirstChild.Data == cutMark {
			cuts++
		}
	}
	return cuts
}
