package outdir

import (
	"path"
	"strconv"
	"strings"
	"unicode"
)

const (
	// maxNameBytes leaves room for a number within the usual limit of 255.
	maxNameBytes = 200
	// maxExtensionBytes is the longest ending that survives the shortening of a name.
	maxExtensionBytes = 16
	// maxDepth is how many folders deep a file is kept; deeper ones move up to there.
	maxDepth = 8
)

// safePath returns a relative path of safe names, whatever it is given.
func safePath(name string) string {
	var names []string
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part == "." || part == ".." {
			continue
		}
		if len(names) > maxDepth {
			names = names[:maxDepth]
		}
		names = append(names, safeName(part))
	}
	if len(names) == 0 {
		return "_"
	}
	return strings.Join(names, "/")
}

// safeName keeps letters and digits of any script and a little punctuation, so
// that a name runs nothing in a shell or a terminal. It also cannot be hidden or
// pass for an option: .git, .envrc and -rf are acted on by other programs.
func safeName(name string) string {
	name = strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark) && !unicode.Is(unicode.Other_Default_Ignorable_Code_Point, r) ||
			strings.ContainsRune(" ._-+,=@()[]%#", r) {
			return r
		}
		return '_'
	}, name)
	if len(name) > maxNameBytes {
		ext := path.Ext(name)
		if len(ext) > maxExtensionBytes {
			ext = ""
		}
		name = strings.ToValidUTF8(name[:maxNameBytes-len(ext)], "") + ext
	}
	name = strings.TrimRight(name, ". ")
	if name == "" {
		return "_"
	}
	if strings.ContainsRune(".- ", rune(name[0])) {
		return "_" + name[1:]
	}
	return name
}

// numbered returns the nth choice of name: plot.png, plot-2.png, and so on.
func numbered(name string, n int) string {
	if n == 1 {
		return name
	}
	ext := path.Ext(name)
	return strings.TrimSuffix(name, ext) + "-" + strconv.Itoa(n) + ext
}
