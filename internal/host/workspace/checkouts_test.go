package workspace

import (
	"path/filepath"
	"strings"
	"testing"

	"cofferdam/internal/host/roots"
)

// checkouts makes a project with a worktree, one of a bare clone, and a submodule within a submodule.
const checkouts = `
	new() { git init -q -b main $1; (cd $1; echo $1 >a; echo TOKEN=hidden >.env; mkdir private; echo hidden-too >private/p; git add .; git commit -qm $1); }
	add() { git -C $1 -c protocol.file.allow=always submodule -q add --name lib ../$2 $2; git -C $1 commit -qm more; }
	new inner; new sub; new main; add sub inner; add main sub
	git -C main -c protocol.file.allow=always submodule -q update --init --recursive
	git clone -q --bare inner store; git -C main worktree add -q ../linked; git -C store worktree add -q ../ofbare
	for at in main store main/sub; do git -C $at config remote.origin.url https://me:hiddenpassword@example.com/x; done`

func TestGitWorksWhereItsFolderIsElsewhere(t *testing.T) {
	for top, branch := range map[string]string{"linked": "linked", "ofbare": "ofbare", "main/sub": "main"} {
		t.Run(top, func(t *testing.T) {
			r := newRig(t, checkouts)
			guard, err := roots.NewGuard(roots.Config{Deny: []string{filepath.Join(r.host, top, "private/*")}}, nil, "")
			r.must(err)
			r.set, _ = guard.Roots([]string{r.host})
			o := r.do(func() {
				box := filepath.Join(r.box, top)
				r.want("status", r.sh(box, "git status -s; git branch --show-current"), branch)
				if all := r.sh(box, "git remote -v; git log -p"); strings.Contains(all, "hidden") || !strings.Contains(all, "me:MASKED") {
					t.Error(all)
				}
				r.want("commit", r.sh(box, "echo more >>a; git commit -qam more; git show --format= --name-only"), "a")
			}, top)
			r.wantChanges(o, "~"+top+"/a")
			if len(o.Commits) != 1 || o.Commits[0].Count != 1 || o.Commits[0].HostPath != filepath.Join(r.host, top) || len(o.Omitted.Git) > 0 {
				t.Errorf("%+v, without git: %v", o.Commits, o.Omitted.Git)
			}
			r.want("the next call", len(r.run("").Commits), "1")
		})
	}
}

func TestASubmodulesCommitsAreItsOwn(t *testing.T) {
	r := newRig(t, checkouts)
	o := r.run("git -C main/sub/inner commit -q --allow-empty -m more", "main")
	if len(o.Commits) != 1 || o.Commits[0].HostPath != filepath.Join(r.host, "main/sub/inner") || len(o.Omitted.Git) > 0 {
		t.Errorf("%+v, without git: %v", o.Commits, o.Omitted.Git)
	}
}

func TestAGitFolderOutsideTheRootsStaysThere(t *testing.T) {
	r := newRig(t, checkouts)
	r.set = r.set.Narrow([]string{filepath.Join(r.host, "linked")}, "the token")
	r.want("without git", r.run("test -f .git", ".").Omitted.Git, "[.]")
}
