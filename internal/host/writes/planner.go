package writes

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"cofferdam/internal/base/sqlitefile"
	"cofferdam/internal/base/units"
	"cofferdam/internal/host/roots"
)

// A planner gathers steps by path.
type planner struct {
	*roots.Writer
	steps map[string]step
	bytes int64
	// formers are the files from which a stand-in may have moved.
	formers func() []roots.Former
}

// NewPlan checks changes against the rules and the files. It leaves out those that
// are already so, and adds the folders that they need. Its errors are *roots.Error.
func NewPlan(w *roots.Writer, changes []Change) (*Plan, error) {
	p, named, mask := &planner{Writer: w, steps: map[string]step{}}, map[string]bool{}, umask()
	// A writable folder itself can only be asked for as what it is.
	changes = slices.DeleteFunc(slices.Clone(changes), func(c Change) bool {
		return c.After.Type == roots.Folder && slices.Contains(w.Folders(), c.Path)
	})
	p.formers = formersOf(w, changes)
	for _, c := range changes {
		if named[c.Path] {
			return nil, &roots.Error{Kind: roots.Invalid, Path: c.Path, Reason: "it is changed twice, under two names; apply one of them"}
		}
		named[c.Path] = true
		if err := p.change(c, mask); err != nil {
			return nil, err
		}
	}
	for _, c := range changes {
		if s := p.steps[c.Path]; s.Before.Type == roots.Folder {
			if err := p.empty(c.Path); err != nil {
				return nil, err
			}
		}
		if err := p.parents(c.Path, c.After.Type != roots.Nothing, named, mask); err != nil {
			return nil, err
		}
	}
	p.removeEmptied(changes)
	return p.plan(named)
}

// NewMove plans the move of a file, a link or a whole folder to where nothing is.
// A database takes its other files along.
func NewMove(w *roots.Writer, from, to string) (*Plan, error) {
	if strings.HasPrefix(to, from+"/") {
		return nil, &roots.Error{Kind: roots.Invalid, Path: to, Reason: "nothing can be moved into itself"}
	}
	p := &planner{Writer: w, steps: map[string]step{}}
	if err := p.move(from, to); err != nil {
		return nil, err
	}
	if l := (lookout{roots.Restorer(w.Folders())}); l.isDatabase(from) {
		for _, suffix := range sqlitefile.Suffixes() {
			if !l.exists(from + suffix) {
				continue
			}
			if err := p.move(from+suffix, to+suffix); err != nil {
				return nil, err
			}
		}
	}
	if err := p.parents(to, true, nil, umask()); err != nil {
		return nil, err
	}
	return p.plan(nil)
}

func (p *planner) move(from, to string) error {
	state, err := p.Survey(from, to)
	if err != nil {
		return err
	}
	if there, _, err := p.Inspect(to, 0); err != nil {
		return err
	} else if there.Type != roots.Nothing {
		return &roots.Error{Kind: roots.Unreadable, Path: to, Reason: "it exists already, and a move overwrites nothing; choose another name"}
	}
	p.steps[to] = step{Path: to, From: from, After: state}
	return nil
}

func (p *planner) change(c Change, mask fs.FileMode) error {
	if err := p.Judge(c.Path, c.After); err != nil {
		return err
	}
	if c.Missing {
		return tooLarge(c.Path)
	}
	now, old, err := p.Inspect(c.Path, MaxFile)
	if err != nil {
		return err
	}
	shown, err := p.unmask(&c, now, old)
	if err != nil {
		return err
	}
	after := roots.State{Type: c.After.Type, Target: c.After.Target}
	switch after.Type {
	case roots.Regular:
		after = File(c.Data, fileMode(c, now, mask))
	case roots.Folder:
		after.Mode = fs.ModePerm &^ mask
	}
	if now.Type == after.Type {
		after.Owner = now.Owner
	}
	// A proposal does not list folders, so to it one that it has emptied is nothing.
	emptied := now.Type == roots.Folder && c.Before.Type == roots.Nothing
	switch {
	case now.Same(after):
		return nil
	case after.Type == roots.Folder && c.Before.Type == roots.Nothing && now.Type != roots.Nothing:
		return &roots.Error{Kind: roots.Unreadable, Path: c.Path, Reason: "it exists already, and is not a folder"}
	case !now.SameContent(c.Before) && !emptied:
		return roots.Changed(c.Path)
	}
	return p.add(step{Path: c.Path, Before: now, After: after, old: old, new: c.Data, shown: shown})
}

// fileMode keeps a file's mode, unless the change sets or clears the executable bit.
func fileMode(c Change, now roots.State, mask fs.FileMode) fs.FileMode {
	runs := c.After.Mode&0o100 != 0
	switch {
	case now.Type != roots.Regular && runs:
		return 0o777 &^ mask
	case now.Type != roots.Regular:
		return 0o666 &^ mask
	case runs == (c.Before.Mode&0o100 != 0):
		return now.Mode
	case runs:
		return now.Mode | now.Mode&0o444>>2
	}
	return now.Mode &^ 0o111
}

// umask reads what the system call would have to change in order to tell.
func umask() fs.FileMode {
	status, _ := os.ReadFile("/proc/self/status") // without it, new files are private
	_, rest, _ := strings.Cut(string(status), "Umask:")
	var mask fs.FileMode
	if _, err := fmt.Sscanf(rest, "%o", &mask); err != nil {
		return 0o077
	}
	return mask
}

func (p *planner) add(s step) error {
	p.steps[s.Path] = s
	p.bytes += s.Before.Size + s.After.Size
	if max(s.Before.Size, s.After.Size) > MaxFile || p.bytes > maxBytes || len(p.steps) > maxSteps {
		return tooLarge(s.Path)
	}
	return nil
}

func tooLarge(path string) error {
	return &roots.Error{Kind: roots.Unreadable, Path: path, Reason: fmt.Sprintf(
		"it is more than one call can change and undo (%v for a file; %v and %d paths in all); change less at a time",
		units.Size(MaxFile), units.Size(maxBytes), maxSteps)}
}

// empty removes the folders in a folder that is to go. All else in it must be going already.
func (p *planner) empty(folder string) error {
	entries, err := p.Entries(folder)
	if err != nil {
		return err
	}
	for _, path := range entries {
		if s, ok := p.steps[path]; ok && s.After.Type == roots.Nothing {
			continue
		}
		now, _, err := p.Inspect(path, 0)
		if err != nil || now.Type != roots.Folder || p.Judge(path, roots.State{}) != nil {
			return &roots.Error{Kind: roots.Unreadable, Path: folder, Reason: "it is a folder with something in it that this change does not remove"}
		}
		if err := cmp.Or(p.add(step{Path: path, Before: now}), p.empty(path)); err != nil {
			return err
		}
	}
	return nil
}

// removeEmptied removes the folders that were removed with their files, unless the host
// has something else in them.
func (p *planner) removeEmptied(changes []Change) {
	emptied := map[string]bool{}
	for _, c := range changes {
		for n, dir := 0, filepath.Dir(c.Path); n < c.Emptied; n, dir = n+1, filepath.Dir(dir) {
			emptied[dir] = true
		}
	}
	for path, s := range p.steps {
		for dir := filepath.Dir(path); s.After.Type != roots.Nothing && len(emptied) > 0 && dir != "/"; dir = filepath.Dir(dir) {
			delete(emptied, dir)
		}
	}
	stays := func(path string) bool { _, planned := p.steps[path]; return !planned }
	for _, dir := range slices.Backward(slices.Sorted(maps.Keys(emptied))) {
		if !stays(dir) || len(p.steps) == maxSteps || p.Judge(dir, roots.State{}) != nil {
			continue
		}
		now, _, _ := p.Inspect(dir, 0) // then it is no folder
		if entries, err := p.Entries(dir); err == nil && now.Type == roots.Folder && !slices.ContainsFunc(entries, stays) {
			p.steps[dir] = step{Path: dir, Before: now}
		}
	}
}

// parents checks the folders above path, and makes those that it needs. Named are
// the paths of the proposal.
func (p *planner) parents(path string, needed bool, named map[string]bool, mask fs.FileMode) error {
	for dir := filepath.Dir(path); ; dir = filepath.Dir(dir) {
		s, planned := p.steps[dir]
		now := s.After
		if !planned {
			var err error
			if now, _, err = p.Inspect(dir, 0); err != nil {
				return err
			}
			s = step{Path: dir}
		}
		switch {
		case now.Type == roots.Folder, !needed && (planned || named[dir]):
			return nil
		case now.Type == roots.Link:
			return &roots.Error{Kind: roots.Denied, Rule: "link", Path: path,
				Reason: "denied by rule link: one of its folders is a link, and nothing is written through one"}
		case now.Type != roots.Nothing:
			return &roots.Error{Kind: roots.Unreadable, Path: path, Reason: "part of the path is a file, not a folder"}
		case needed:
			s.After = roots.State{Type: roots.Folder, Mode: fs.ModePerm &^ mask}
			if err := cmp.Or(p.Judge(dir, s.After), p.add(s)); err != nil {
				return err
			}
		}
	}
}

// plan puts the steps in an order that works: first what goes, from the inside
// out, and then what comes, from the outside in.
func (p *planner) plan(named map[string]bool) (*Plan, error) {
	var going, coming []step
	for _, path := range slices.Sorted(maps.Keys(p.steps)) {
		if s := p.steps[path]; s.After.Type == roots.Nothing || s.Before.Type == roots.Folder {
			going = append(going, s)
		} else {
			coming = append(coming, s)
		}
	}
	slices.Reverse(going)
	plan := &Plan{writer: p.Writer, steps: append(going, coming...)}
	if err := plan.checkUse(named); err != nil {
		return nil, err
	}
	return plan, nil
}
