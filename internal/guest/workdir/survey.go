package workdir

import (
	"bytes"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"cofferdam/internal/base/ignore"
	"cofferdam/internal/base/rawfile"
	"cofferdam/internal/wire"
)

// A Survey is what the code has made of a Dir.
type Survey struct {
	// Written are the regular files that have been made or changed since the last
	// survey, in order.
	Written []Written

	dir *Dir
	// changes are all that differs from the host, up to wire.MaxChanges.
	changes []wire.Entry
	more    int64
	told    map[string]stamp
}

// Written is a file that the code wrote.
type Written struct {
	wire.File
	// New says that the host has no file there.
	New bool
}

// A scope is what holds for the names in one folder.
type scope struct {
	// brought says that new files have a place on the host.
	brought bool
	out     bool
	rules   ignore.Rules
	// index is that of the nearest repository, whose top is at repository.
	repository string
	index      func() index
}

// Survey looks through the directory.
func (d *Dir) Survey() *Survey {
	s := &Survey{dir: d, told: map[string]stamp{}}
	s.folder(".", &d.top, scope{}, true)
	d.told = s.told
	return s
}

// folder visits what the box has in a folder, if it exists, and what the host has.
func (s *Survey) folder(dir string, n *node, in scope, exists bool) {
	var names []string
	if exists {
		var err error
		if names, err = rawfile.Names(s.dir.abs(dir)); err != nil {
			s.change(wire.Entry{}, in.brought) // not knowing is not the same as no change
			return
		}
	}
	in.brought = in.brought || n.kind() == wire.Folder
	in = s.enter(dir, n, in, names)
	if n != nil {
		names = slices.AppendSeq(names, maps.Keys(n.children))
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		// These are the code's own text.
		if dir != "." || !strings.HasPrefix(name, ".main.") || n.child(name) != nil {
			s.visit(path.Join(dir, name), n.child(name), in, exists)
		}
	}
}

// enter adds a folder's own rules.
func (s *Survey) enter(dir string, n *node, in scope, names []string) scope {
	if !in.brought {
		if n != nil {
			in.rules = in.rules.In(dir, n.repository, n.rules)
		}
		return in
	}
	repository := slices.Contains(names, ".git")
	if repository {
		in.repository = dir
		in.index = sync.OnceValue(func() index { return s.dir.readIndex(path.Join(dir, ".git/index")) })
	}
	if repository || slices.Contains(names, ".gitignore") {
		in.rules = in.rules.In(dir, repository, ignore.Read(repository, func(name string) []byte {
			text, _ := s.dir.read(path.Join(dir, name), ignore.MaxBytes)
			return text
		}))
	}
	return in
}

func (s *Survey) visit(name string, n *node, in scope, parentExists bool) {
	var seen sight
	if parentExists {
		seen = s.dir.look(name)
	}
	isDir := seen.Kind == wire.Folder
	if n != nil && n.named && in.rules.Match(name, isDir || n.kind() == wire.Folder) {
		in.rules = ignore.Rules{}
	}
	in.out = in.out || name == wire.OutFolder
	if !in.out && s.isToolsOwn(name, n, in) {
		return
	}
	if isDir {
		seen = sight{}
	}
	if seen.Kind != wire.Absent || n.kind() == wire.Regular || n.kind() == wire.Link {
		s.file(name, n, seen, in)
	}
	if isDir || n != nil && len(n.children) > 0 {
		s.folder(name, n, in, isDir)
	}
}

func (s *Survey) file(name string, n *node, seen sight, in scope) {
	if !s.dir.edited(name, n, seen) {
		return
	}
	if seen.Kind == wire.Regular {
		if s.told[name] = seen.stamp; s.dir.told[name] != seen.stamp {
			s.Written = append(s.Written, Written{wire.File{Path: name, Size: seen.Size}, n.kind() != wire.Regular})
		}
	}
	counts := !in.out && (in.brought || n.kind() != wire.Absent) && (!in.rules.Match(name, false) || in.tracks(name))
	s.change(wire.Entry{Op: wire.OpChanged, Path: name, State: seen.State}, counts)
}

func (s *Survey) change(e wire.Entry, counts bool) {
	switch {
	case !counts:
	case e.Op == wire.OpChanged && len(s.changes) < wire.MaxChanges:
		s.changes = append(s.changes, e)
	default:
		s.more++
	}
}

// tracks reports whether git keeps a file whatever its rules say.
func (in scope) tracks(name string) bool {
	return in.index != nil && in.index().tracks(strings.TrimPrefix(name, in.repository+"/"))
}

// isToolsOwn reports whether a path is what tools keep for themselves. Packages
// are not if they came from the host as part of the project.
func (s *Survey) isToolsOwn(name string, n *node, in scope) bool {
	switch path.Base(name) {
	case ".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".ipynb_checkpoints":
		return true
	case "node_modules", ".venv":
		return n == nil || !n.leadsToNamed && (n.kind() == wire.Absent || in.rules.Match(name, true))
	}
	return false
}

// Report writes the entries that tell the host what became of its files, with as
// many of the changed files' contents as fit, if those are wanted.
func (s *Survey) Report(out io.Writer, contents bool) error {
	w := wire.NewEntryWriter(out)
	room := int64(wire.MaxChangeBytes)
	for _, e := range slices.Concat(s.dir.notes, s.changes, []wire.Entry{{Op: wire.OpMore, State: wire.State{Size: s.more}}}) {
		var content io.Reader
		if contents && e.Kind == wire.Regular {
			// It is read first, since a background process may still be writing it.
			if data, ok := s.dir.read(e.Path, room); ok {
				content, e.Size = bytes.NewReader(data), int64(len(data))
				room -= e.Size
			}
		}
		if _, err := w.Write(e, content); err != nil {
			return err
		}
	}
	return w.Close()
}
