package roots

import (
	"context"
	"io"
	"path"
	"path/filepath"
	"slices"

	"cofferdam/internal/base/ignore"
)

// What git ignores is often data that the code needs, and often a heap of
// packages that would take longer to copy than the code takes to run.
const (
	// All of it comes if the whole selection is then no larger than this.
	smallEntries, smallBytes = 10_000, 256 << 20
	// Otherwise each ignored file or folder comes if it has no more entries than
	// this, until there are that many in all.
	sparedEach, sparedEntries, sparedBytes = 200, 2_000, 64 << 20
)

// addIgnored takes in as much of what git ignores as is cheap.
func (c *selector) addIgnored(ctx context.Context) error {
	ignored, most := c.ignored, c.limit
	if c.try(ctx, most.least(budget{smallEntries, smallBytes}), ignored...) {
		return nil
	}
	most = most.least(c.used.plus(budget{sparedEntries, sparedBytes}))
	for _, one := range ignored {
		if !c.try(ctx, most.least(c.used.plus(budget{sparedEach, sparedBytes})), one) {
			c.Omitted.Ignored = append(c.Omitted.Ignored, one.path)
		}
	}
	return ctx.Err()
}

// try takes in all of the names or none.
func (c *selector) try(ctx context.Context, limit budget, names ...child) bool {
	c.limit = limit
	return c.whole(func() bool {
		return !slices.ContainsFunc(names, func(name child) bool { return ctx.Err() != nil || c.addChild(ctx, name) != nil })
	})
}

// whole takes back what add has taken in, unless it succeeds.
func (c *selector) whole(add func() bool) bool {
	before, tally, ignored := c.Selection, c.tally, c.ignored
	if add() {
		return true
	}
	for _, it := range c.Items[len(before.Items):] {
		delete(c.index, it.Path)
	}
	c.Selection, c.tally, c.ignored = before, tally, ignored
	return false
}

// rulesOf returns the text of a folder's own ignore rules.
func (c *selector) rulesOf(hostDir string, repository bool) []byte {
	return ignore.Read(repository, func(name string) []byte {
		n, err := c.resolve(hostDir, name, false)
		if err != nil {
			return nil // then less is left out
		}
		defer n.close()
		file, err := c.read(n)
		if err != nil {
			return nil
		}
		defer file.Close()
		text, _ := io.ReadAll(io.LimitReader(file, ignore.MaxBytes+1)) // a folder has none
		return text
	})
}

// rulesAbove returns git's rules for a named folder, from as far up as its root.
func (c *selector) rulesAbove(it Item) ignore.Rules {
	parent := Item{Path: path.Dir(it.Path), HostPath: filepath.Dir(it.HostPath)}
	if _, inside := c.holding(parent.HostPath); !inside || it.Path == "." || path.Base(it.Path) != filepath.Base(it.HostPath) {
		return ignore.Rules{}
	}
	rules, known := c.above[parent.HostPath]
	if known {
		return rules
	}
	folder := RuledFolder{Path: parent.Path}
	if git, err := c.resolve(parent.HostPath, ".git", false); err == nil {
		git.close()
		folder.Repository = true
	} else {
		rules = c.rulesAbove(parent)
	}
	folder.Rules = c.rulesOf(parent.HostPath, folder.Repository)
	if c.lookedBytes += len(folder.Rules); folder.Repository || len(folder.Rules) > 0 {
		c.Above = append(c.Above, folder)
	}
	c.above[parent.HostPath] = rules.In(folder.Path, folder.Repository, folder.Rules)
	return c.above[parent.HostPath]
}
