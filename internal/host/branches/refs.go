package branches

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"cofferdam/internal/base/seam"
)

// maxName leaves room for ".lock" in a file's name.
const maxName = 200

// judgeName refuses what git would, and what it would take for something else.
func (r *repository) judgeName(ctx context.Context, branch string) error {
	bad := refuse("", "%s cannot name a branch; use a name like fix-login or agent/fix-login", branch)
	first, _, _ := strings.Cut(branch, "/")
	if len(branch) > maxName || strings.ContainsRune(branch, 0) || strings.HasPrefix(branch, "-") || isObjectID(branch) ||
		slices.Contains([]string{"head", "@", "refs", "heads", "remotes", "tags"}, strings.ToLower(first)) {
		return bad
	}
	_, err := r.git(ctx, settings, nil, "check-ref-format", heads+branch)
	if errors.As(err, new(*failure)) {
		return bad
	}
	return err
}

// tipOf returns where a branch is, or nothing if it could be made.
func (r *repository) tipOf(ctx context.Context, branch string) (string, error) {
	listing, err := r.git(ctx, looking, nil, "for-each-ref", "--format=%(refname) %(objectname) %(symref)", "refs/heads", "refs/tags", "refs/remotes")
	if err != nil {
		return "", err
	}
	var clash string
	for line := range strings.Lines(string(listing)) {
		words := strings.Fields(line)
		switch ref, own := words[0], heads+branch; {
		case ref == own && len(words) == 2:
			return words[1], nil
		case strings.EqualFold(ref, own), strings.HasPrefix(ref, own+"/"), strings.HasPrefix(own, ref+"/"),
			ref == "refs/tags/"+branch, ref == "refs/remotes/"+branch, ref == "refs/remotes/"+branch+"/HEAD":
			clash = ref
		}
	}
	if clash != "" {
		return "", refuse("branch", "the name %s clashes with the repository's %s; choose another", branch, clash)
	}
	return "", nil
}

// judgeIdle refuses a branch that any worktree has checked out, or will return to.
func (r *repository) judgeIdle(ctx context.Context, branch string) error {
	if seam.Off("one-branch") {
		return nil
	}
	listing, err := r.git(ctx, looking, nil, "worktree", "list", "--porcelain")
	if err != nil {
		return err
	}
	var busy []string
	for line := range strings.Lines(string(listing)) {
		if ref, ok := strings.CutPrefix(line, "branch "); ok {
			busy = append(busy, ref)
		}
	}
	// To this git the repository is bare, so the list lacks its own.
	if !r.bare {
		head, err := r.git(ctx, looking, nil, "branch", "--show-current")
		if err != nil {
			return err
		}
		busy = append(busy, heads+string(head))
	}
	folder, err := os.OpenRoot(r.folder)
	if err != nil {
		return err
	}
	defer folder.Close()
	worktrees, _ := fs.Glob(folder.FS(), "worktrees/*") // the pattern is valid
	for _, dir := range append(worktrees, ".") {
		for _, name := range []string{"rebase-merge/head-name", "rebase-merge/update-refs", "rebase-apply/head-name", "BISECT_START"} {
			text, _ := folder.ReadFile(path.Join(dir, name)) // usually there is none
			busy = append(busy, strings.Fields(string(text))...)
		}
	}
	if slices.ContainsFunc(busy, func(ref string) bool {
		return strings.EqualFold(strings.TrimPrefix(strings.TrimSpace(ref), heads), branch)
	}) {
		return refuse("branch", "the branch %s is checked out on the host, or in the middle of a rebase or a bisection; only a branch that is not in use is changed", branch)
	}
	return nil
}
