package workdir

import (
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"cofferdam/internal/base/ignore"
	"cofferdam/internal/base/rawfile"
	"cofferdam/internal/base/sqlitefile"
	"cofferdam/internal/wire"
)

// A Survey is what the code has made of a Dir.
type Survey struct {
	// Written are the regular files that have been made or changed since the last
	// survey, in order.
	Written []Written

	dir *Dir
	// differences are the files and links that are not as on the host, in order.
	differences []*difference
	// passed are the folders that differ, or may, and are left out whole.
	passed []wire.Entry
	// gitFolders are those that differ from the host's.
	gitFolders []gitFolder
	told       map[string]stamp
}

// Written is a file that the code wrote.
type Written struct {
	wire.File
	// New says that the host has no file there.
	New bool
}

// A difference is one file or link that is not as on the host.
type difference struct {
	path string
	// node is nil if the host has not spoken of the path.
	node *node
	seen sight
	// reason is why it is no change by itself. It is zero if it is one.
	reason wire.Reason
	// placed says that the host has a place for it, so that it can be part of a move.
	placed bool
	// result marks a new file under out/, which comes back by another way.
	result bool
	// hidden marks one outside the survey, which counts only as the end of a move.
	hidden bool
	// unit is the folder of ignored files or results that the host gave, if it is in one.
	unit *unit
	// with leads to the first of the differences that it is one change with.
	with *difference
}

func (f *difference) isNew() bool     { return isFolderOrNothing(f.node.kind()) }
func (f *difference) isRemoval() bool { return f.seen.Kind == wire.Absent }

// A unit is a folder whose new files are not changes as a rule. They are once one of
// the host's has been removed from it: it has been built anew, and half of that
// would leave it with neither the old files nor the new.
type unit struct{ rebuilt bool }

// A scope is what holds for the names in one folder.
type scope struct {
	// brought says that the folder is the host's, or in one that is. So does beside,
	// of one that the box was given only a file of, and placed, of any folder above.
	brought, beside, placed bool
	out                     bool
	// unlinked says that the copy which stood in for a link to a folder is gone.
	unlinked bool
	// removed is the highest folder of the host's on the way here that is gone.
	removed string
	rules   ignore.Rules
	unit    *unit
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
			s.pass(dir, wire.Unreadable) // not knowing is not the same as no change
			return
		}
	}
	if in = s.enter(dir, n, in, names); !exists && in.removed == "" && n.kind() == wire.Folder {
		in.removed = dir
	}
	databases := map[string]sight{}
	for _, name := range names {
		if owner, ok := sqlitefile.Owner(name); ok {
			databases[owner] = s.dir.lookWhole(path.Join(dir, owner))
		}
	}
	if n != nil {
		names = slices.AppendSeq(names, maps.Keys(n.children))
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if dir == "." && strings.HasPrefix(name, ".main.") && n.child(name) == nil {
			continue // the code's own text
		}
		full := path.Join(dir, name)
		seen, known := databases[name]
		if !known && exists {
			seen = s.dir.look(full)
		}
		if owner, ok := sqlitefile.Owner(name); ok && databases[owner].journaled && isFolderOrNothing(n.child(name).kind()) {
			if in.out { // results come back as they lie
				s.wrote(full, nil, seen)
			}
			continue
		}
		s.visit(full, n.child(name), seen, in)
	}
}

// enter adds what the host has said of a folder, and its own rules.
func (s *Survey) enter(dir string, n *node, in scope, names []string) scope {
	if n != nil {
		in.brought, in.beside = in.brought || n.kind() == wire.Folder, in.beside || n.beside
		in.placed = in.placed || n.kind() == wire.Folder || n.place
	}
	if !in.brought {
		if n != nil {
			in.rules = in.rules.In(dir, n.repository, n.rules)
		}
		return in
	}
	if in.unit == nil && n.kind() == wire.Folder && (in.out || in.rules.Match(dir, true)) {
		in.unit = &unit{}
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

func (s *Survey) visit(name string, n *node, seen sight, in scope) {
	if n != nil && n.objects || s.dir.covered[name] {
		return
	}
	isDir := seen.Kind == wire.Folder
	if n != nil && n.named && in.rules.Match(name, isDir || n.kind() == wire.Folder) {
		in.rules, in.unit = ignore.Rules{}, nil
	}
	if name == wire.OutFolder {
		in.out, in.placed = true, false // unless the host has given a folder of that name
	}
	in.unlinked = in.unlinked || n != nil && n.standsIn && n.kind() != wire.Link && seen.Kind != n.kind()
	if !in.out && s.toolsOwn(name, n, seen, in) {
		return
	}
	s.descend(name, n, seen, in)
}

func (s *Survey) descend(name string, n *node, seen sight, in scope) {
	isDir := seen.Kind == wire.Folder
	if isDir {
		seen = sight{}
	}
	if seen.Kind != wire.Absent || !isFolderOrNothing(n.kind()) {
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
	s.wrote(name, n, seen)
	f := &difference{path: name, node: n, seen: seen, placed: in.placed, unit: in.unit}
	switch {
	case in.unlinked:
		f.reason, f.placed = wire.Linked, false
	case !f.isNew():
		if f.placed = true; f.isRemoval() && in.unit != nil {
			in.unit.rebuilt = true
		}
	case in.tracks(name) && in.placed:
	case in.out:
		f.reason, f.result = wire.Unplaced, true
	case in.brought && in.rules.Match(name, false):
		f.reason = wire.Ignored
	case !in.brought && !in.beside:
		f.reason = wire.Unplaced
	}
	if f.isRemoval() {
		f.seen.Target = in.removed
	}
	s.differences = append(s.differences, f)
}

func (s *Survey) wrote(name string, n *node, seen sight) {
	if seen.Kind != wire.Regular {
		return
	}
	if s.told[name] = seen.stamp; s.dir.told[name] != seen.stamp {
		s.Written = append(s.Written, Written{wire.File{Path: name, Size: seen.Size}, n.kind() != wire.Regular})
	}
}

func (s *Survey) pass(name string, reason wire.Reason) {
	s.passed = append(s.passed, wire.Entry{Op: wire.OpLeftOut, Path: name, Tag: uint16(reason)})
}

// tracks reports whether git keeps a file whatever its rules say.
func (in scope) tracks(name string) bool {
	return in.index != nil && (in.out || in.rules.Match(name, false)) && in.index().tracks(strings.TrimPrefix(name, in.repository+"/"))
}

// toolsOwn deals with a path if it is what tools keep for themselves. Packages are
// not if they came from the host as part of the project.
func (s *Survey) toolsOwn(name string, n *node, seen sight, in scope) bool {
	switch path.Base(name) {
	case ".git":
		if s.dir.gitDiffers(name, n, seen) {
			s.pass(name, wire.GitFolder)
			s.gitFolders = append(s.gitFolders, s.dir.gitFolders(name, n, path.Dir(name))...)
		}
		return true
	case "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".ipynb_checkpoints":
		if n != nil && n.leadsToNamed {
			return false
		}
	case "node_modules", ".venv":
		if n != nil && (n.leadsToNamed || n.kind() != wire.Absent && !in.rules.Match(name, true)) {
			return false
		}
		if n.kind() == wire.Folder && seen.Kind == wire.Folder {
			s.packages(name, n, seen, in)
			return true
		}
	default:
		return false
	}
	if seen.Kind != n.kind() {
		s.pass(name, wire.ToolsOwn)
	}
	return true
}

// packages takes edits to the host's installed packages, but no part of an install.
func (s *Survey) packages(name string, n *node, seen sight, in scope) {
	inner := Survey{dir: s.dir, told: map[string]stamp{}}
	inner.descend(name, n, seen, in)
	if slices.ContainsFunc(inner.differences, func(f *difference) bool { return f.isNew() || f.isRemoval() }) {
		s.pass(name, wire.ToolsOwn)
	} else {
		s.differences, s.passed = append(s.differences, inner.differences...), append(s.passed, inner.passed...)
	}
}
