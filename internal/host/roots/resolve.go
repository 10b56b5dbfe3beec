package roots

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// maxLinks is the kernel's own limit on links in one path.
	maxLinks = 40
	// maxSteps bounds the names on a walk, with those in its links' targets.
	maxSteps = 4 * MaxDepth
	// maxTries lets a lookup outlast an editor that saves by renaming.
	maxTries = 3
)

// A found is the node that a caller's path leads to.
type found struct {
	*node
	// asked is the absolute path as the caller spelled it, and name the same
	// relative to its root.
	asked, name string
}

// find resolves a path as a caller writes it. A relative one is tried under every
// root. Its errors are all of type *Error.
func (l *lookup) find(path string) (found, error) {
	expanded, err := l.guard.expand(path)
	if err != nil {
		return found{}, about(path, err)
	}
	if filepath.IsAbs(expanded) {
		f, err := l.findAbsolute(expanded)
		if err != nil {
			return f, about(path, err)
		}
		return f, nil
	}

	var hits []found
	var failures []*Error
	for _, r := range l.roots {
		f, err := l.findAbsolute(filepath.Join(r.given, expanded))
		switch {
		case err != nil:
			failures = append(failures, about(path, err))
		case slices.ContainsFunc(hits, func(hit found) bool { return hit.path == f.path }):
			f.close()
		default:
			if filepath.IsLocal(expanded) {
				f.name = expanded
			}
			hits = append(hits, f)
		}
	}
	switch len(hits) {
	case 0:
		return found{}, about(path, l.mostTelling(failures))
	case 1:
		return hits[0], nil
	}
	ambiguous := &Error{Kind: Invalid, Path: path, Reason: "it is in more than one root; give one of these absolute paths"}
	for _, hit := range hits {
		ambiguous.Candidates = append(ambiguous.Candidates, hit.asked)
		hit.close()
	}
	return found{}, ambiguous
}

// mostTelling picks among the failures of one relative path under each root.
func (l *lookup) mostTelling(failures []*Error) *Error {
	if len(failures) == 0 {
		return l.outsideDenial()
	}
	if i := slices.IndexFunc(failures, func(e *Error) bool { return e.Kind != Missing }); i >= 0 {
		return failures[i]
	}
	if i := slices.IndexFunc(failures, func(e *Error) bool { return len(e.Candidates) > 0 }); i >= 0 {
		return failures[i]
	}
	return failures[0]
}

func (l *lookup) findAbsolute(path string) (found, error) {
	path = l.respell(path)
	spelled, r, ok := l.innermost(path)
	if !ok {
		return found{}, l.outsideDenial()
	}
	if l.depth(path) > MaxDepth {
		return found{}, tooDeep()
	}
	if err := l.judgePath(path); err != nil {
		return found{}, err
	}
	f := found{asked: path, name: relative(path, spelled)}
	var err error
	for range maxTries {
		if f.node, err = l.resolve(r.real, f.name, true); err == nil || about("", err).Rule != ruleChanged {
			break
		}
	}
	return f, err
}

// resolve walks from a folder, given by its real path, one name at a time. It
// follows links itself, so that each place on the way is judged, and so that an
// absolute link works if it leads into a root. Outside the roots it goes by name
// alone and touches nothing. With forgiving set it also looks for close names.
func (l *lookup) resolve(dir, rest string, forgiving bool) (*node, error) {
	defer l.keepPlace()()
	at, names := dir, strings.Split(rest, "/")
	judged := false
	for links, steps := 0, 0; ; steps++ {
		if steps > maxSteps {
			return nil, syscall.ELOOP
		}
		if _, inside := l.holding(at); inside && !judged {
			if err := l.judgePath(aim(at, names)); err != nil {
				return nil, err
			}
			judged = true
		}
		name := names[0]
		next := filepath.Join(at, name)
		n, err := l.step(&next)
		// A name's escapes can make it longer than any that exists.
		if forgiving && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENAMETOOLONG)) && filepath.Base(next) == name {
			if names[0], err = l.lookalike(at, name, names[1:]); err == nil {
				forgiving, judged = len(names) > 1 && links < maxLinks, false
				links++
				continue
			}
		}
		if err != nil {
			return nil, err
		}
		names = names[1:]

		switch {
		case n == nil && len(names) == 0:
			return nil, l.outsideDenial()
		case n == nil:
			at, judged = next, false
		case n.isLink():
			target, err := readLink(n)
			n.close()
			if err != nil {
				return nil, err
			}
			if links++; links > maxLinks {
				return nil, syscall.ELOOP
			}
			if filepath.IsAbs(target) {
				at = "/"
			}
			names, judged = append(strings.Split(target, "/"), names...), false
		case len(names) == 0:
			if err := l.judgePath(n.path); err != nil {
				n.close()
				return nil, err
			}
			return n, nil
		default:
			n.close()
			if !n.isDir() {
				return nil, syscall.ENOTDIR
			}
			at, judged = n.path, judged && name != ".."
		}
	}
}

// aim is where a walk is headed, as far as names alone can tell.
func aim(at string, names []string) string {
	if up := slices.Index(names, ".."); up >= 0 {
		names = names[:up]
	}
	return filepath.Join(at, filepath.Join(names...))
}

// step opens the next place on a walk, or returns nil if that is outside the
// roots. A root's name as it was given leads to the root's real path.
func (l *lookup) step(next *string) (*node, error) {
	if _, inside := l.holding(*next); !inside {
		i := slices.IndexFunc(l.roots, func(r root) bool { return r.given == *next })
		if i < 0 {
			return nil, nil // outside is not a failure until the walk ends there
		}
		*next = l.roots[i].real
	}
	return l.open(*next)
}

func readLink(n *node) (string, error) {
	target := make([]byte, unix.PathMax)
	length, err := unix.Readlinkat(n.fd(), "", target)
	if err != nil {
		return "", err
	}
	return string(target[:length]), nil
}
