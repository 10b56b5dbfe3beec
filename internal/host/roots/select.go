package roots

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"cofferdam/internal/base/ignore"
	"cofferdam/internal/base/units"
	"cofferdam/internal/wire"
)

// MaxSelected is the most files, folders and links that one call brings in: a
// project of 100,000 with its history.
const MaxSelected = 125_000

// maxNamed is the most paths that one call names.
const maxNamed = 10_000

// A budget is how much a selection may hold.
type budget struct {
	entries int
	bytes   int64
}

func (b budget) plus(more budget) budget {
	return budget{b.entries + more.entries, b.bytes + more.bytes}
}

func (b budget) least(other budget) budget {
	return budget{min(b.entries, other.entries), min(b.bytes, other.bytes)}
}

// errFull ends a walk that has passed its budget.
var errFull = errors.New("the selection is full")

// Select gathers paths, written as for Open, each under its path relative to its
// root. Folders come with what a listing shows, less what exclude matches, and
// less what git ignores if that is much. Room is that of the box's disk.
//
// Exclude has patterns as in a .gitignore, which lies in the working directory or
// in any of the named folders. Neither rule holds against a path that is named.
//
// Earlier is what the same box has been given before. It is gathered again as far as
// it can be, and is never the cause of an error.
func (s *Set) Select(ctx context.Context, paths, exclude []string, room int64, earlier ...Asked) (*Selection, error) {
	c := newSelector(s, budget{MaxSelected, room}, room)
	defer c.keepPlace()()
	excluded, err := compileExclude(exclude)
	if err != nil {
		return nil, err
	}
	if len(paths) > maxNamed {
		return nil, about("files", invalid(fmt.Sprintf("it may name at most %d paths; name their folders", maxNamed)))
	}
	for _, asked := range paths {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if err := c.ask(asked, excluded); err != nil {
			return nil, err
		}
	}
	again := c.askAgain(ctx, earlier)
	for i, it := range c.Named[:len(paths)] {
		if err := c.addNamed(ctx, it, scope{exclude: excluded}); ctx.Err() != nil {
			return nil, ctx.Err()
		} else if errors.Is(err, errFull) {
			return nil, about(paths[i], tooMuch(room, c.last))
		} else if err != nil {
			return nil, about(paths[i], err)
		}
	}
	for i, it := range c.Named[len(paths):] {
		if !c.whole(func() bool { return c.addNamed(ctx, it, scope{exclude: again[i].exclude, earlier: true}) == nil }) {
			c.Unfollowed = append(c.Unfollowed, it.Path)
		}
	}
	if err := c.addIgnored(ctx); err != nil {
		return nil, err
	}
	c.Fresh = len(paths)
	c.foldJournals()
	return &c.Selection, nil
}

func compileExclude(patterns []string) (rules ignore.Rules, err error) {
	var text []byte
	for _, pattern := range patterns {
		if rest, ok := strings.CutPrefix(pattern, "./"); ok {
			pattern = "/" + rest
		}
		text = append(append(text, pattern...), '\n')
	}
	if len(text) > maxExcludeBytes {
		return rules, about("exclude", invalid(fmt.Sprintf("its patterns are longer than %d bytes together; use fewer", maxExcludeBytes)))
	}
	rules = rules.In(".", false, text)
	if pattern, found := rules.Invalid(); found {
		return rules, about(pattern, invalid("it is not a pattern for exclude; write it as in a .gitignore, like `*.log` or `build/`"))
	}
	return rules, nil
}

// maxExcludeBytes bounds the time that matching one path can take.
const maxExcludeBytes = 4096

// ask notes a path that the caller asked for. All are noted before any is
// walked, since they decide which links can stay links.
func (c *selector) ask(asked string, exclude ignore.Rules) error {
	f, err := c.find(asked)
	if err != nil {
		return err
	}
	defer f.close()
	if err := c.name(f); err != nil {
		return about(asked, err)
	}
	c.Asked = append(c.Asked, Asked{f.name, f.asked, exclude})
	return nil
}

// askAgain notes the earlier paths that are still there, and returns them. One that
// has been named anew holds as it is named now.
func (c *selector) askAgain(ctx context.Context, earlier []Asked) (found []Asked) {
	for _, asked := range earlier {
		if c.named[asked.Path] || ctx.Err() != nil {
			continue
		}
		f, err := c.findAbsolute(asked.HostPath)
		if f.name = asked.Path; err == nil {
			err = c.name(f)
			f.close()
		}
		switch c.Asked = append(c.Asked, asked); {
		case err == nil:
			found = append(found, asked)
		case kindOf(err) == Missing:
			c.Vanished = append(c.Vanished, asked.Path)
			c.placeAbove(asked.Path, asked.HostPath, false)
		default:
			c.Unfollowed = append(c.Unfollowed, asked.Path)
		}
	}
	return found
}

func (c *selector) name(f found) error {
	file, err := c.read(f.node)
	if err != nil {
		return err
	}
	_ = file.Close() // opened only to learn that it can be
	it := Item{Path: f.name, HostPath: f.path}
	if it.describe(&f.status); it.Path == wire.OutFolder && it.Kind != wire.Folder {
		return &Error{Kind: Unreadable, Reason: "a file cannot be brought in as out, which is the folder for the code's results"}
	}
	if parent := c.placeAbove(it.Path, f.asked, it.Kind == wire.Regular); parent != "" {
		if n, err := c.open(filepath.Join(parent, path.Base(it.Path))); err == nil {
			it.StandsIn = n.isLink()
			n.close()
		}
	}
	c.journaled[it.HostPath] = it.Kind == wire.Regular // its folder may never be listed
	c.Named, c.named[it.Path], c.placed[it.HostPath] = append(c.Named, it), true, it.Path
	for dir := it.Path; dir != "."; {
		dir = path.Dir(dir)
		c.leadsTo[dir] = it.HostPath
	}
	return nil
}

// placeAbove notes where the folders above a named path are, and returns the nearest.
func (c *selector) placeAbove(name, asked string, isFile bool) (parent string) {
	for nearest := true; name != "."; nearest = false {
		name, asked = path.Dir(name), filepath.Dir(asked)
		real, known := c.folders[asked]
		if !known {
			if f, err := c.findAbsolute(asked); err == nil {
				real = f.path
				f.close()
			}
			c.folders[asked] = real
		}
		if nearest {
			parent = real
		}
		// Two roots may share a folder in the box. The one with a named file in it has it.
		place := Place{real, nearest && isFile}
		switch other, taken := c.Places[name]; {
		case !taken, place.Beside && !other.Beside:
			c.Places[name] = place
		case place.Beside == other.Beside && other.HostPath != real:
			c.Places[name] = Place{Beside: other.Beside}
		}
	}
	return parent
}

func (c *selector) addNamed(ctx context.Context, it Item, in scope) error {
	in.top, in.excluded = it.Path, in.exclude.Match(it.Path, true)
	if it.Kind == wire.Folder {
		if in.rules = c.rulesAbove(it); in.rules.Match(it.Path, true) {
			in.rules = ignore.Rules{}
		}
	}
	return c.add(ctx, it, in)
}

func (in scope) clash(name, first, second string) error {
	if in.earlier {
		return nil
	}
	return &Error{
		Kind: Invalid, Path: name, Candidates: []string{first, second},
		Reason: "two inputs would have the same path in the working directory; bring in only one of",
	}
}

func tooMuch(room int64, reached string) *Error {
	return &Error{Kind: TooLarge, Candidates: []string{reached}, Reason: fmt.Sprintf(
		"`files` may bring in at most %v in %d files and folders, apart from what git ignores; "+
			"name fewer, or leave some out with `exclude`; the operator can make room with limits.disk; it was full at",
		units.Size(room), MaxSelected)}
}
