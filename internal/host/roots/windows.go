package roots

import (
	"regexp"
	"slices"
	"strings"

	"cofferdam/internal/base/winpath"
)

// fromWindows turns a path as a Windows client writes it into this host's. It
// only respells: the result is judged like any other path. Without mounts, and for
// a path that is this host's already, it changes nothing.
func (g *Guard) fromWindows(path string) (string, error) {
	if len(g.windows) == 0 {
		return path, nil
	}
	windows, absolute := winpath.Parse(path)
	place, mounted := g.windows.Find(windows)
	switch {
	case absolute && mounted:
		return place, nil
	case absolute:
		return "", denial("outside-roots", "the server has no Windows folder that holds it (%s); "+
			"to grant a folder, pass it to `cofferdam init` and use the config that it prints", strings.Join(g.windowsFolders(), ", "))
	case strings.HasPrefix(path, "/"):
		return path, nil // a backslash is then part of a name, or an escape from a listing
	}
	return strings.ReplaceAll(path, `\`, "/"), nil
}

func (g *Guard) windowsFolders() []string {
	folders := make([]string, len(g.windows))
	for i, m := range g.windows {
		folders[i] = m.Folder.String() + " is " + m.Dir
	}
	return folders
}

// WindowsFolders says, in a phrase each, where this host has a Windows client's folders.
func (s *Set) WindowsFolders() []string { return s.guard.windowsFolders() }

// secondName matches an 8.3 short name such as ENV~1, and a stream such as .env::$DATA.
var secondName = regexp.MustCompile(`^[^.]{0,6}~[0-9]+(\.[^.]{0,3})?[. ]*$|:`)

// judgeWindowsNames refuses the second names by which Windows opens a file, since
// the rules go by its real one. A root's own path may have them. It does not cover
// a short name that someone has set by hand, or a Windows folder that is not among
// the mounts.
func (s *Set) judgeWindowsNames(path string) error {
	if !s.guard.windows.OnWindows(path) {
		return nil
	}
	top, _, inside := s.innermost(path)
	if inside && slices.ContainsFunc(strings.Split(relative(path, top), "/"), secondName.MatchString) {
		return denial("windows-name", "on a Windows folder, a short name such as PROGRA~1 or a name with a colon may stand for another file; give the full name")
	}
	return nil
}
