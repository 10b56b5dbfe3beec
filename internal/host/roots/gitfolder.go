package roots

import (
	"bytes"
	"context"
	"io"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"cofferdam/internal/base/denylist"
	"cofferdam/internal/base/ignore"
	"cofferdam/internal/wire"
)

// gitFolders are where git keeps a checkout's state. A linked worktree has its own
// HEAD and index, and shares the rest. Otherwise the two are the same.
type gitFolders struct{ own, shared string }

// gitFoldersOf follows a checkout's .git, as far as the roots allow.
func (l *lookup) gitFoldersOf(top string) (g gitFolders, err error) {
	if g.own, err = l.followPointer(top, ".git", "gitdir: "); err != nil {
		return g, err
	}
	if g.shared, err = l.followPointer(g.own, "commondir", ""); kindOf(err) == Missing {
		g.shared, err = g.own, nil
	}
	if err == nil && !l.isGitFolder(g.shared) {
		err = about(g.shared, invalid("it is not a folder of git's"))
	}
	return g, err
}

// followPointer returns the folder that a name is, or that it is a file with the path of.
func (l *lookup) followPointer(dir, name, prefix string) (string, error) {
	f, err := l.findAbsolute(filepath.Join(dir, name))
	if err != nil {
		return "", err
	}
	defer f.close()
	if f.isDir() {
		return f.path, nil
	}
	file, err := l.read(f.node)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, wire.MaxPathBytes)) // then it names nothing
	target, ok := strings.CutPrefix(strings.TrimRight(string(text), "\r\n"), prefix)
	if !filepath.IsAbs(target) {
		target = filepath.Join(dir, target)
	}
	to, err := l.findAbsolute(filepath.Clean(target))
	if err != nil {
		return "", err
	}
	defer to.close()
	if !ok || !to.isDir() {
		return "", invalid("it does not lead to a folder of git's")
	}
	return to.path, nil
}

// GitFolder returns the folder that holds the branches of the checkout at top, if
// both are in the writable folders.
func (w *Writer) GitFolder(top string) (string, error) {
	if _, inside := w.l.holding(top); !inside {
		return "", about(top, w.outside())
	}
	g, err := w.l.gitFoldersOf(top)
	if err != nil {
		return "", w.about(filepath.Join(top, ".git"), err)
	}
	return g.shared, nil
}

// Denied reports whether the deny list keeps a repository's file from being read, in the
// checkout at top or in the git folder's own.
func (w *Writer) Denied(top, gitFolder, name string) bool {
	denied := func(dir string) bool { return w.l.guard.rules.judge(filepath.Join(dir, name)).DeniedBy != "" }
	main := "/" + filesOf(gitFolder)
	return denied(top) || filepath.Clean(main) != top && denied(main)
}

// sharedNames are what the worktrees of a repository have in common, by gitrepository-layout(5).
const sharedNames = "config description hooks info lfs logs objects packed-refs refs remotes rr-cache shallow"

// addGitFolder takes in, for a .git that is a file, a folder with all that it leads to.
// It does that for a named checkout and its submodules, and not for every worktree below
// a named folder, since each would get a copy of the history. It reports whether it did.
func (c *selector) addGitFolder(ctx context.Context, pointer Item, in scope) bool {
	top, hostTop := path.Dir(pointer.Path), filepath.Dir(pointer.HostPath)
	if i, taken := c.index[pointer.Path]; taken {
		return c.Items[i].Kind == wire.Folder
	}
	g, err := c.gitFoldersOf(hostTop)
	if at, placed := c.place(g.own); err == nil && placed && g.own == g.shared && sameWay(hostTop, top, g.own, at) {
		return false // a submodule that has come with its superproject
	}
	wanted := c.named[top] || g.own == g.shared && c.named[in.top] && c.gathered(path.Join(in.top, ".git"))
	in.rules, in.spared, in.earlier = ignore.Rules{}, true, true // a worktree's own files hide the shared ones
	if err == nil && wanted && c.whole(func() bool { return c.gather(ctx, pointer.Path, g, in) == nil }) {
		return true
	}
	c.Omitted.Git = append(c.Omitted.Git, top)
	return false
}

// sameWay reports whether the way between two of the host's paths is the same in the box.
func sameWay(hostFrom, from, hostTo, to string) bool {
	way, err := filepath.Rel(hostFrom, hostTo)
	return err == nil && path.Join(from, way) == to
}

func (c *selector) gathered(name string) bool {
	i, taken := c.index[name]
	return taken && c.Items[i].StandsIn
}

func (c *selector) gather(ctx context.Context, name string, g gitFolders, in scope) error {
	for i, dir := range slices.Compact([]string{g.own, g.shared}) {
		n, err := c.open(dir)
		if err != nil {
			return err
		}
		folder := Item{Path: name, HostPath: dir, StandsIn: true}
		folder.describe(&n.status)
		names, complete, err := c.names(n)
		n.close()
		// Two stacks of reftables cannot be made one.
		if err != nil || !complete || g.own != g.shared && slices.Contains(names, "reftable") {
			return errFull
		}
		if i == 0 {
			c.index[name], c.Items = len(c.Items), append(c.Items, &folder)
		}
		for _, base := range names {
			if i == 0 && slices.Contains([]string{"commondir", "gitdir", "locked", "modules", "worktrees"}, base) || i > 0 && !slices.Contains(strings.Fields(sharedNames), base) {
				continue
			}
			next := child{path.Join(name, base), filepath.Join(dir, base), in}
			if err := c.judgePath(next.hostPath); err != nil {
				c.Omitted.add(next.path, err)
			} else if err := c.addChild(ctx, next); err != nil {
				return err
			}
			if at, taken := c.index[next.path]; taken && strings.HasPrefix(base, "config") {
				c.Items[at].relocated = true
			}
		}
	}
	return nil
}

var placeKeys = regexp.MustCompile(`(?im)^[ \t]*(worktree|bare)[ \t]*=`)

// relocate turns the lines of a config that say where its files are into comments.
func relocate(config io.ReadCloser) io.ReadCloser {
	text, _ := io.ReadAll(io.LimitReader(config, 16<<20)) // a file that falls short fails as it is sent
	for _, at := range placeKeys.FindAllIndex(text, -1) {
		text[at[0]] = '#'
	}
	return readCloser{io.MultiReader(bytes.NewReader(text), config), config.Close}
}

// Checkouts returns the folders that have come with a .git folder.
func (s *Selection) Checkouts() (tops []*Item) {
	folders := map[string]*Item{}
	for _, it := range s.Items {
		if it.Kind != wire.Folder {
			continue
		}
		if top := folders[path.Dir(it.Path)]; top != nil && path.Base(it.Path) == ".git" {
			tops = append(tops, top)
		} else if !strings.Contains("/"+it.Path, "/.git/") {
			folders[it.Path] = it
		}
	}
	return tops
}

// deniedAt returns the patterns that deny paths below one folder, for the same paths below another.
func deniedAt(globs []string, from, to string) (moved []string) {
	for _, glob := range globs {
		if from != to && within(glob, denylist.Fold(from)) {
			moved = append(moved, path.Join(denylist.Fold(to), relative(glob, denylist.Fold(from))))
		}
	}
	return moved
}
