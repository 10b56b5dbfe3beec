package roots

import (
	"context"
	"errors"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"cofferdam/internal/base/ignore"
	"cofferdam/internal/base/sqlitefile"
	"cofferdam/internal/wire"
)

// These bound the names that one selection looks at, taken or not, and their paths.
const maxLooked, maxLookedBytes = 4 * MaxSelected, 64 << 20

// A selector makes a Selection.
type selector struct {
	*lookup
	Selection
	tally
	limit   budget
	maxRoom int64
	// searching leaves out links and .git.
	searching bool

	// index finds Items by their paths, and named holds those of Named.
	index map[string]int
	named map[string]bool
	// placed has the named paths by where they are on the host.
	placed map[string]string
	// leadsTo has, for each folder above a named path, where one of those is.
	leadsTo map[string]string
	// above has git's rules for what is in those folders, by their paths on the host.
	above   map[string]ignore.Rules
	ignored []child
	// folders has those above the named paths, as spelled and with their links resolved.
	folders map[string]string
	// journaled marks the host's files that may be databases with journals.
	journaled map[string]bool

	looked, lookedBytes int
	// last is the path that was taken in last, or did not fit.
	last string
}

type tally struct {
	used budget
	room int64
}

func newSelector(s *Set, limit budget, room int64) *selector {
	return &selector{
		lookup: s.lookup(), Selection: Selection{set: s, Places: map[string]Place{}}, limit: limit, maxRoom: room,
		index: map[string]int{}, named: map[string]bool{}, placed: map[string]string{}, leadsTo: map[string]string{},
		above: map[string]ignore.Rules{}, folders: map[string]string{}, journaled: map[string]bool{},
	}
}

// A scope is what holds for the names in one folder.
type scope struct {
	// top is the named folder, and excluded says that exclude matches it.
	top      string
	excluded bool
	exclude  ignore.Rules
	rules    ignore.Rules
	// earlier says that it was named in an earlier call, and gives way to this one's.
	earlier bool
	// spared says that the folder is ignored and comes all the same.
	spared bool
	above  *ancestor
}

type ancestor struct {
	id    identity
	above *ancestor
}

// A child is a name in a folder that has passed the deny list.
type child struct {
	path, hostPath string
	in             scope
}

// add takes in an item and all that it holds.
func (c *selector) add(ctx context.Context, it Item, in scope) error {
	isDir := it.Kind == wire.Folder
	if i, taken := c.index[it.Path]; taken {
		if earlier := c.Items[i]; earlier.Version.id == it.Version.id {
			return nil
		} else if earlier.Kind != wire.Folder || !isDir {
			return in.clash(it.Path, earlier.HostPath, it.HostPath)
		}
		return c.addContents(ctx, it, in)
	}
	if other, needed := c.leadsTo[it.Path]; needed && !isDir {
		return in.clash(it.Path, it.HostPath, other)
	}
	c.used = c.used.plus(budget{1, it.Size})
	c.room, c.last = c.room+it.Room(), it.Path
	if c.used.least(c.limit) != c.used || c.room > c.maxRoom {
		return errFull
	}
	c.index[it.Path], c.Items = len(c.Items), append(c.Items, &it)
	if !isDir {
		return nil
	}
	return c.addContents(ctx, it, in)
}

func (c *selector) addContents(ctx context.Context, dir Item, in scope) error {
	n, err := c.reopen(dir.HostPath, dir.Version.id)
	if err != nil {
		return err
	}
	names, complete, err := c.names(n)
	n.close()
	if err != nil {
		return err
	}
	if len(names) > 0 && max(c.depth(dir.HostPath), depthOf(dir.Path)) >= MaxDepth {
		c.Omitted.TooDeep = append(c.Omitted.TooDeep, dir.Path)
		return nil
	}
	if in.above = (&ancestor{dir.Version.id, in.above}); !in.spared {
		_, repository := slices.BinarySearch(names, ".git")
		if _, hasRules := slices.BinarySearch(names, ".gitignore"); repository || hasRules {
			in.rules = in.rules.In(dir.Path, repository, c.rulesOf(dir.HostPath, repository))
		}
	}
	for _, name := range names {
		c.looked, c.lookedBytes = c.looked+1, c.lookedBytes+len(dir.HostPath)+len(name)
		if c.looked > maxLooked || c.lookedBytes > maxLookedBytes {
			return errFull
		}
		next := child{path.Join(dir.Path, name), filepath.Join(dir.HostPath, name), in}
		if owner, ok := sqlitefile.Owner(next.hostPath); ok {
			c.journaled[owner] = true
		}
		switch {
		case name == ".git" && c.searching:
			continue
		case name == ".git":
			next.in.rules, next.in.spared = ignore.Rules{}, true
		}
		if err := c.judgePath(next.hostPath); err != nil {
			c.Omitted.add(next.path, err)
		} else if err := c.addChild(ctx, next); err != nil {
			return err
		}
	}
	if !complete {
		return errFull
	}
	return nil
}

// addChild takes in a name, or notes why not. Its error ends the walk.
func (c *selector) addChild(ctx context.Context, name child) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	n, err := c.open(name.hostPath)
	if err != nil {
		c.Omitted.add(name.path, err)
		return nil
	}
	it := Item{Path: name.path, HostPath: n.path}
	it.describe(&n.status)
	special := !n.isLink() && n.info().Special
	if n.isLink() {
		it.Target, err = readLink(n)
	}
	n.close()

	switch isDir := it.Kind == wire.Folder; {
	case c.searching && it.Kind == wire.Link:
		return nil
	case !c.named[it.Path] && name.in.excludes(it.Path, isDir):
		c.Omitted.Excluded = append(c.Omitted.Excluded, it.Path)
		return nil
	case name.in.rules.Match(it.Path, isDir):
		if !c.named[it.Path] { // which has a walk of its own
			name.in.rules, name.in.spared = ignore.Rules{}, true
			c.ignored = append(c.ignored, name)
		}
		return nil
	case it.Kind == wire.Regular && path.Base(it.Path) == ".git" && !special && c.addGitFolder(ctx, it, name.in):
		return nil
	case err == nil && it.Kind == wire.Link:
		it, err = c.follow(it, name.in)
	}
	switch {
	case err != nil:
	case special, len(it.Path) > wire.MaxPathBytes, it.Path == wire.OutFolder && it.Kind != wire.Folder && !c.searching:
		err = unix.EINVAL
	default:
		if err = c.add(ctx, it, name.in); err == nil || errors.Is(err, errFull) || ctx.Err() != nil || kindOf(err) == Invalid {
			return err
		}
	}
	c.Omitted.add(name.path, err)
	return nil
}

func (in scope) excludes(path string, isDir bool) bool {
	return !in.excluded && in.exclude.Match(path, isDir) || in.top != "." && in.exclude.Match(relative(path, in.top), isDir)
}
