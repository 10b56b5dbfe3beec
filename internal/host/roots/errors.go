package roots

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// A Kind is why a path could not be read.
type Kind int

// The kinds.
const (
	// Denied is a refusal by policy. It reads the same whether or not the path exists.
	Denied Kind = iota + 1
	// Missing is an allowed path with nothing there.
	Missing
	// Invalid is a path that is malformed or ambiguous.
	Invalid
	// Unreadable is an allowed path that the operating system would not open.
	Unreadable
	// TooLarge is more input than a box has room for.
	TooLarge
)

// An Error may be shown to the caller. Every error from this package is one,
// except for those of NewGuard, of Roots, of reading and of a context.
type Error struct {
	Kind Kind
	// Rule names what decided a denial, for the audit record.
	Rule string
	// Reason gives the cause and the cure, in the server's and the operator's
	// words alone.
	Reason string
	// Path is what was asked for, and Candidates are the paths that may have been
	// meant. Both are untrusted.
	Path       string
	Candidates []string
}

func (e *Error) Error() string {
	text := e.Reason
	if e.Path != "" {
		text = strconv.Quote(e.Path) + ": " + text
	}
	for i, candidate := range e.Candidates {
		if i == 0 {
			text += ": "
		} else {
			text += ", "
		}
		text += strconv.Quote(candidate)
	}
	return text
}

// about returns err as an Error about the path that was asked for.
func about(path string, err error) *Error {
	var known *Error
	switch {
	case errors.As(err, &known):
		named := *known
		named.Path = path
		return &named
	case errors.Is(err, fs.ErrNotExist):
		return &Error{Kind: Missing, Path: path, Reason: "no such file or folder"}
	case errors.Is(err, syscall.ENOTDIR):
		return &Error{Kind: Missing, Path: path, Reason: "no such file or folder: part of the path is a file, not a folder"}
	case errors.Is(err, fs.ErrPermission):
		return &Error{Kind: Unreadable, Path: path, Reason: "the user that the server runs as has no permission to read it"}
	}
	// The rest of an operating system's error may name where a link leads.
	var errno syscall.Errno
	if errors.As(err, &errno) {
		return &Error{Kind: Unreadable, Path: path, Reason: "it cannot be opened: " + errno.Error()}
	}
	return about(path, changed())
}

func kindOf(err error) Kind { return about("", err).Kind }

func invalid(reason string) *Error { return &Error{Kind: Invalid, Reason: reason} }

func denial(rule, format string, args ...any) *Error {
	return &Error{Kind: Denied, Rule: rule, Reason: fmt.Sprintf("denied by rule %s: ", rule) + fmt.Sprintf(format, args...)}
}

func tooDeep() *Error {
	return &Error{Kind: Unreadable, Reason: fmt.Sprintf("nothing more than %d names below a root is read; make a folder nearer to it a root", MaxDepth)}
}

const ruleChanged = "path-changed"

func changed() *Error {
	return denial(ruleChanged, "the path was renamed, replaced or relinked while it was being opened; try again")
}

func ownFileDenial() *Error {
	return denial("server-files", "the server's own home, cache, token and secret files are never readable, and no flag allows them")
}

func systemDenial() *Error {
	return denial("system-files", "nothing on a proc, sys or device file system is readable, and no flag allows it")
}

func (s *Set) outsideDenial() *Error {
	state := "the path is outside the roots (" + strings.Join(s.Paths(), ", ") + "), or leaves them through a link"
	cure := "to grant a folder, pass it as DIR to `cofferdam serve` (--root DIR to `cofferdam call`) or add it to `roots` in cofferdam.toml"
	switch {
	case len(s.narrowedBy) > 0:
		// These roots are in a caller's words, which Reason must not hold.
		by := strings.Join(s.narrowedBy, " and ")
		state = "the path is outside the roots as narrowed by " + by + ", or leaves them through a link"
		if len(s.roots) == 0 {
			state = "no folder is readable, since the server's roots and those named by " + by + " have none in common"
		}
		cure = "a folder must be named by " + by + " as well as granted by the server; " + cure
		if slices.Contains(s.narrowedBy, ByClient) {
			cure = "some clients announce their own folder unasked, which the operator can overrule with --client-roots ignore; otherwise " + cure
		}
	case len(s.roots) == 0:
		state = "there are no roots, so no folder is readable"
	}
	return denial("outside-roots", "%s; %s", state, cure)
}
