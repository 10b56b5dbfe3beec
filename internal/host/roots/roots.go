// Package roots decides which of the host's files a call may read, and opens
// them. It trusts the operator's settings and the kernel. It trusts neither the
// paths that callers give nor anything under a root, where names and links may
// change at any moment.
//
// It does not cover a copy or a hard link of a denied file under an innocent
// name, unless that file is the server's own or a private key, nor ordinary
// file systems mounted under a root: those are part of the root.
package roots

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cofferdam/internal/base/winpath"
)

// Config is the [files] section. Its zero value denies the usual credential files.
type Config struct {
	Deny       []string `toml:"deny" help:"Patterns to add to the deny list."`
	Allow      []string `toml:"allow" help:"Exceptions to the deny list, but never for the server's own files."`
	AllowWrite []string `toml:"allow_write" help:"Files that run by themselves, and may be changed all the same."`
	// Windows comes from the top-level key windows_path.
	Windows winpath.Mounts `toml:"-"`
}

// A Guard holds what is refused under every root.
type Guard struct {
	rules    rules
	own      ownFiles
	userHome string
	windows  winpath.Mounts
	verdicts verdicts
}

// NewGuard compiles the deny rules. Own names the server's own folders and files
// (home, cache, config, token, secrets), which need not exist yet; empty names
// are ignored. UserHome is what "~" stands for, and may be empty.
func NewGuard(cfg Config, own []string, userHome string) (*Guard, error) {
	rules, err := compileRules(cfg, userHome)
	if err != nil {
		return nil, err
	}
	ownFiles, err := findOwnFiles(own)
	if err != nil {
		return nil, err
	}
	return &Guard{rules: rules, own: ownFiles, userHome: userHome, windows: cfg.Windows}, nil
}

// A Set is the folders that one caller may read. It is immutable and holds no
// descriptors, so it may be shared and dropped freely.
type Set struct {
	guard *Guard
	roots []root
	// narrowedBy says who took folders away, so that a denial can name the cure.
	narrowedBy []string
}

type root struct {
	// given is the absolute path as it was written, and real the same with its
	// links resolved. Callers may use either.
	given, real string
}

// Roots returns the Set of the operator's folders, which may be relative to the
// working directory. One that cannot be used is left out, with a warning.
func (g *Guard) Roots(dirs []string) (set *Set, warnings []error) {
	set = &Set{guard: g}
	for _, dir := range dirs {
		r, err := g.root(dir)
		if err != nil {
			warnings = append(warnings, fmt.Errorf("root %s is left out: %w", dir, err))
			continue
		}
		if pattern := g.rules.judge(r.real).DeniedBy; pattern != "" {
			warnings = append(warnings, fmt.Errorf("root %s matches `%s` on the deny list; %s", dir, pattern, allowCure))
		}
		set.add(r)
	}
	return set, warnings
}

func (g *Guard) root(dir string) (r root, err error) {
	if dir, err = g.expand(dir); err != nil {
		return r, err
	}
	if r.given, err = filepath.Abs(dir); err != nil {
		return r, err
	}
	if r.real, err = filepath.EvalSymlinks(r.given); errors.Is(err, os.ErrNotExist) {
		return r, errors.New("it does not exist; create it and restart the server")
	} else if err != nil {
		return r, err
	}
	if info, err := os.Stat(r.real); err == nil && !info.IsDir() {
		return r, errors.New("it is not a folder; name the folder that holds it")
	}
	alone := &Set{guard: g, roots: []root{r}}
	n, err := alone.lookup().open(r.real)
	if err != nil {
		return r, err
	}
	n.close()
	return r, nil
}

func (s *Set) add(r root) {
	if !slices.Contains(s.roots, r) {
		s.roots = append(s.roots, r)
	}
}

// Paths returns the roots as they were written, made absolute.
func (s *Set) Paths() []string {
	paths := make([]string, len(s.roots))
	for i, r := range s.roots {
		paths[i] = r.given
	}
	return paths
}

// ByClient is Narrow's by for the roots that an MCP client announces.
const ByClient = "the client"

// Narrow returns what s and dirs have in common, which may be nothing. Dirs are
// untrusted paths or file URLs. By says who named them, as in "the token", for
// denials. Nil leaves s as it is, and an empty list leaves nothing.
func (s *Set) Narrow(dirs []string, by string) *Set {
	if dirs == nil {
		return s
	}
	narrow := &Set{guard: s.guard}
	l := s.lookup()
	for _, dir := range dirs {
		expanded, err := s.guard.expand(dir)
		if err != nil {
			continue
		}
		expanded = s.respell(expanded)
		for _, r := range s.roots {
			if within(r.given, expanded) || within(r.real, expanded) {
				narrow.add(r)
			}
		}
		if slices.ContainsFunc(s.roots, func(r root) bool { return r.given == expanded || r.real == expanded }) {
			continue
		}
		if found, err := l.find(dir); err == nil {
			if found.isDir() {
				narrow.add(root{given: found.asked, real: found.path})
			}
			found.close()
		}
	}
	narrow.narrowedBy = s.narrowedBy
	if slices.ContainsFunc(s.roots, func(r root) bool { return !slices.Contains(narrow.roots, r) }) {
		narrow.narrowedBy = append(slices.Clip(s.narrowedBy), by)
	}
	return narrow
}

// holding returns the outermost root that a path without links lies in.
func (s *Set) holding(path string) (outer string, ok bool) {
	for _, r := range s.roots {
		if within(path, r.real) && (!ok || len(r.real) < len(outer)) {
			outer, ok = r.real, true
		}
	}
	return outer, ok
}

// innermost returns the nearest root above a path, spelled as that path spells it.
func (s *Set) innermost(path string) (spelled string, r root, ok bool) {
	for _, candidate := range s.roots {
		for _, spelling := range [...]string{candidate.real, candidate.given} {
			if within(path, spelling) && len(spelling) > len(spelled) {
				spelled, r, ok = spelling, candidate, true
			}
		}
	}
	return spelled, r, ok
}

// depth counts the names of a path below the nearest root.
func (s *Set) depth(path string) int {
	spelled, _, _ := s.innermost(path)
	if path == spelled {
		return 0
	}
	return 1 + strings.Count(relative(path, spelled), "/")
}

// within reports whether path is dir or lies under it. Both must be clean.
func within(path, dir string) bool {
	rest, ok := strings.CutPrefix(path, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// relative returns path, which is within dir, relative to dir.
func relative(path, dir string) string {
	if path == dir {
		return "."
	}
	return strings.TrimPrefix(path[len(dir):], "/")
}
