package branches

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"cofferdam/internal/base/seam"
	"cofferdam/internal/host/roots"
)

// MaxCommits is as many new ones as a branch takes at a time.
const MaxCommits = 1000

// A Plan is a Move, with the objects that it needs. The repository has none of them yet.
type Plan struct {
	Move
	// From is the box's name for the commits, and is untrusted text.
	From string

	repository *repository
	writer     *roots.Writer
	// top is where the repository's files are.
	top string
	// commits are those that no branch or tag of the host's has, parents first.
	commits []commit
	// hidden are the paths whose diffs are not shown: denied files that a merge takes in.
	hidden []string
}

type commit struct {
	id      string
	parents []string
}

// NewPlan checks a box's bundle against the repository whose files are at top. Close
// must follow, unless it fails. Its error may be a *RefusalError or a *roots.Error.
func NewPlan(ctx context.Context, w *roots.Writer, top, branch string, data []byte) (_ *Plan, err error) {
	folder, err := w.GitFolder(top)
	if err != nil {
		return nil, err
	}
	b, err := readBundle(data)
	if err != nil {
		return nil, err
	}
	r, err := open(ctx, folder)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			r.close()
		}
	}()
	p := &Plan{Move: Move{Folder: folder, Branch: branch}, repository: r, writer: w, top: top}
	if err = r.judgeName(ctx, branch); err != nil {
		return nil, err
	}
	if p.New, p.From, err = b.tip(branch); err != nil {
		return nil, err
	}
	if p.Old, err = r.tipOf(ctx, branch); err != nil || p.Old == p.New {
		return p, err
	}
	if err = r.judgeIdle(ctx, branch); err != nil {
		return nil, err
	}
	if err = p.unpack(ctx, b); err != nil {
		return nil, err
	}
	if err = p.judgeForward(ctx); err != nil {
		return nil, err
	}
	if err = p.list(ctx); err != nil {
		return nil, err
	}
	return p, p.vet(ctx)
}

// Close drops the objects that are waiting.
func (p *Plan) Close() { p.repository.close() }

// Len counts the commits that are new to the host.
func (p *Plan) Len() int { return len(p.commits) }

// Digest is the same only for the same branch between the same two commits.
func (p *Plan) Digest() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "branch %q %q %s %s", p.Folder, p.Branch, p.Old, p.New)))
}

// unpack takes no thin pack. A delta could copy from a file that the box was denied,
// and whether its result has a given ID would answer a guess at that file's bytes.
func (p *Plan) unpack(ctx context.Context, b bundle) error {
	kinds, err := p.repository.git(ctx, looking, lines(b.bases), "cat-file", "--batch-check=%(objecttype)")
	if err != nil {
		return err
	} else if string(kinds) != strings.Repeat("commit\n", len(b.bases)) {
		return refuse("", "the commits build on one that the host's repository no longer has; run the code again on what it has now")
	}
	if _, err = p.repository.git(ctx, looking, b.pack, "index-pack", "--strict", "--stdin"); err == nil {
		kinds, err = p.repository.git(ctx, looking, lines([]string{p.New}), "cat-file", "--batch-check=%(objecttype)")
	}
	if f, ok := errors.AsType[*failure](err); ok {
		return refuse("git-objects", "the host's git finds the commits unsound: %s", f.said)
	} else if err == nil && string(kinds) != "commit\n" {
		return refuse("git-objects", "the box's %s is no commit", p.From)
	}
	return err
}

func (p *Plan) judgeForward(ctx context.Context) error {
	if p.Old == "" || seam.Off("one-branch") {
		return nil
	}
	lost, err := p.repository.git(ctx, looking, nil, "rev-list", "--max-count=1", p.Old, "^"+p.New, "--")
	if err == nil && len(lost) > 0 {
		return refuse("branch", "the host's branch %s has commits that these lack, and a branch only moves forward; give a new name, or build on that branch", p.Branch)
	}
	return err
}

// fresh are the arguments for the commits that are new. A stash is no part of the host's
// history, and may hold anything.
func (p *Plan) fresh() []string {
	return []string{p.New, "--not", "--branches", "--tags", "--remotes", "--"}
}

func (p *Plan) list(ctx context.Context) error {
	listing, err := p.repository.git(ctx, looking, nil, append([]string{"rev-list", "--parents", "--topo-order", "--max-count=" + strconv.Itoa(MaxCommits+1)}, p.fresh()...)...)
	for line := range strings.Lines(string(listing)) {
		ids := strings.Fields(line)
		p.commits = append(p.commits, commit{ids[0], ids[1:]})
	}
	if slices.Reverse(p.commits); len(p.commits) > MaxCommits {
		return refuse("", "there are more than %s new commits; bring fewer at a time, or "+byHand, strconv.Itoa(MaxCommits))
	}
	return err
}

// Apply gives the repository what the new tip needs, and no more of the bundle, and then
// moves the branch. The journal has the move under callID before it is made.
func (p *Plan) Apply(ctx context.Context, journal Journal, callID string) error {
	if len(p.commits) > 0 {
		wanted := []string{p.New}
		isNew := map[string]bool{}
		for _, c := range p.commits {
			isNew[c.id] = true
			for _, parent := range c.parents {
				if !isNew[parent] {
					wanted = append(wanted, "^"+parent)
				}
			}
		}
		pack, err := p.repository.git(ctx, looking, lines(wanted), "pack-objects", "--quiet", "--revs", "--delta-base-offset", "--stdout")
		if err == nil {
			_, err = p.repository.git(ctx, writing, pack, "index-pack", "--strict", "--stdin")
		}
		if err != nil {
			return unwritten(err)
		}
	}
	return journal.move(ctx, p.repository, callID, p.Move)
}

// unwritten passes on what git said of a repository that it could not change.
func unwritten(err error) error {
	if f, ok := errors.AsType[*failure](err); ok {
		return refuse("", "the host's git could not write to the repository: %s", f.said)
	}
	return err
}
