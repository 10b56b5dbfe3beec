package roots

import (
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"cofferdam/internal/base/winpath"
	"cofferdam/internal/host/neutralize"

	"golang.org/x/sys/unix"
	"golang.org/x/text/unicode/norm"
)

// maxCloseNames is as many guesses as are worth reading.
const maxCloseNames = 3

// expand turns a path as people write it, with "~", as a file URL or for Windows,
// into a clean one.
func (g *Guard) expand(path string) (string, error) {
	if whole, err := strconv.Unquote(path); err == nil && strings.Contains(whole, "/") && OneLine(whole) == path {
		path = whole // as a search lists it
	}
	path, err := g.fromURL(path)
	if err == nil {
		path, err = g.fromWindows(path)
	}
	switch {
	case err != nil:
		return "", err
	case path == "~" || strings.HasPrefix(path, "~/"):
		if g.userHome == "" {
			return "", invalid("the server has no home folder for ~ to stand for; give an absolute path")
		}
		path = g.userHome + path[1:]
	case strings.HasPrefix(path, "http://") || strings.HasPrefix(path, "https://"):
		return "", invalid("it is a web address, not a path; use fetch_url")
	case len(path) > 2 && unicode.IsLetter(rune(path[0])) && (path[1:3] == `:\` || path[1:3] == ":/"):
		return "", invalid("it is a Windows path, and the server runs on Linux; give the path as the server sees it, or start the server with --windows-path")
	}
	switch {
	case path == "":
		return "", invalid("the path is empty; give an absolute path or one relative to a root")
	case strings.ContainsRune(path, 0):
		return "", invalid("a path cannot hold a NUL character")
	case len(path) >= unix.PathMax:
		return "", invalid("the path is longer than any that Linux accepts")
	}
	return filepath.Clean(path), nil
}

// fromURL returns the path in a file URL, and any other path as it is.
func (g *Guard) fromURL(path string) (string, error) {
	const scheme = "file:/"
	if len(path) < len(scheme) || !strings.EqualFold(path[:len(scheme)], scheme) {
		return path, nil
	}
	// Not url.Parse: clients leave spaces, "#", "?" and "%" unescaped in names.
	path, remote := path[len(scheme)-1:], false
	if rest, ok := strings.CutPrefix(path, "//"); ok {
		host, below, _ := strings.Cut(rest, "/")
		switch {
		case host == "" || strings.EqualFold(host, "localhost"):
			path = "/" + below
		case strings.HasPrefix(host[1:], ":"): // file://C:/, which is one slash short
			path, remote = rest, true
		default:
			remote = true
		}
	}
	if unescaped, err := url.PathUnescape(path); err == nil {
		path = unescaped
	}
	if _, windows := winpath.Parse(path); remote && (!windows || len(g.windows) == 0) {
		return "", invalid("a file URL cannot name a host; write it like file:///home/me/notes.txt")
	}
	return path, nil
}

// lookalike is for a name that dir does not hold. It returns the one name there
// that looks the same, or else an error that offers close ones with rest added.
// Names that a listing would hide play no part.
func (l *lookup) lookalike(dir, name string, rest []string) (string, error) {
	missing := &Error{Kind: Missing, Reason: "no such file or folder"}
	n, err := l.open(dir)
	if err != nil {
		return "", missing
	}
	defer n.close()
	names, _, err := l.names(n)
	if err != nil {
		return "", missing
	}

	wanted := looks(name)
	var same, near []string
	for _, other := range names {
		seen := looks(other)
		if isShownAs(other, name) {
			seen = wanted
		}
		if other == name || seen != wanted && (len(near) == maxCloseNames || !isClose(seen, wanted)) {
			continue
		}
		if _, visible := l.entry(n, other); !visible {
			continue
		}
		if seen == wanted {
			same = append(same, other)
		} else {
			near = append(near, other)
		}
	}
	if len(same) == 1 {
		return same[0], nil
	}
	for _, other := range slices.Concat(same, near) {
		missing.Reason = "no such file or folder; close names"
		missing.Candidates = append(missing.Candidates, filepath.Join(dir, other, filepath.Join(rest...)))
	}
	return "", missing
}

// isShownAs reports whether a listing could have shown a name as asked: with its
// hidden characters and the bytes that are not UTF-8 as escapes, or in quotes.
func isShownAs(name, asked string) bool {
	if !strings.Contains(asked, `\`) {
		return false
	}
	if OneLine(name) == asked || neutralize.Clean(OneLine(name), neutralize.Keep) == asked {
		return true
	}
	unescaped, err := strconv.Unquote(`"` + strings.ReplaceAll(asked, `"`, `\"`) + `"`)
	return err == nil && unescaped == name
}

// respell gives a path that is in no root the spelling of a root that it would be
// in, or above, but for how accents are composed or names are escaped, or on a
// Windows folder for letter case.
func (s *Set) respell(path string) string {
	if _, _, inside := s.innermost(path); inside {
		return path
	}
	for _, r := range s.roots {
		for _, spelling := range [...]string{r.given, r.real} {
			asked, names := strings.Split(path, "/"), strings.Split(spelling, "/")
			shared := min(len(asked), len(names))
			anyCase := s.guard.windows.OnWindows(spelling) && s.guard.windows.OnWindows(path)
			if slices.EqualFunc(names[:shared], asked[:shared], func(name, asked string) bool {
				return norm.NFC.String(name) == norm.NFC.String(asked) || isShownAs(name, asked) || anyCase && strings.EqualFold(name, asked)
			}) {
				return strings.Join(append(names[:shared], asked[shared:]...), "/")
			}
		}
	}
	return path
}

// looks maps together names that cannot be told apart on a screen: composed and
// decomposed accents, and the kinds of space and apostrophe.
func looks(name string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.Is(unicode.Zs, r):
			return ' '
		case r == '’':
			return '\''
		}
		return r
	}, norm.NFC.String(name))
}

// isClose reports whether two names differ only in letter case, in extension, or
// by one slip of the hand.
func isClose(a, b string) bool {
	a, b = strings.ToLower(strings.TrimSpace(a)), strings.ToLower(strings.TrimSpace(b))
	stem := func(name string) string { return strings.TrimSuffix(name, filepath.Ext(name)) }
	if a == b || stem(a) != "" && stem(a) == stem(b) {
		return true
	}
	x, y := []rune(a), []rune(b)
	for len(x) > 0 && len(y) > 0 && x[0] == y[0] {
		x, y = x[1:], y[1:]
	}
	for len(x) > 0 && len(y) > 0 && x[len(x)-1] == y[len(y)-1] {
		x, y = x[:len(x)-1], y[:len(y)-1]
	}
	swapped := len(x) == 2 && len(y) == 2 && x[0] == y[1] && x[1] == y[0]
	return swapped || len(x) <= 1 && len(y) <= 1
}
