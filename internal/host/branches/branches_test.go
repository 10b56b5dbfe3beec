package branches

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"cofferdam/internal/host/roots"
)

// A rig has a repository, host, and a copy of it, box.
type rig struct {
	*testing.T
	dir     string
	files   roots.Config
	journal Journal
}

func newRig(t *testing.T, script string) *rig {
	t.Helper()
	r := &rig{T: t, dir: t.TempDir(), journal: JournalIn(t.TempDir())}
	r.sh(".", "git init -q -b main host; cd host; seq 200 >a.txt; echo TOKEN=hidden >.env; git add .; git commit -qm first\n"+script)
	r.sh(".", "cp -a host box; git -C box tag start")
	return r
}

func (r *rig) sh(dir, script string) string {
	r.Helper()
	command := exec.CommandContext(r.Context(), "sh", "-ec", script)
	command.Dir = filepath.Join(r.dir, dir)
	command.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "EMAIL=a@example.com", "GIT_AUTHOR_NAME=a", "GIT_COMMITTER_NAME=a")
	out, err := command.CombinedOutput()
	if err != nil {
		r.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// plan bundles all that the box has made. PACK holds more options for its pack.
func (r *rig) plan(branch, script string) (*Plan, error) {
	r.Helper()
	r.sh("box", script+`
		{ printf '# v2 git bundle\n-%s\n' $(git rev-parse start); git show-ref --head --heads; echo
		{ git show-ref --head -s; echo ^start; } | git pack-objects -q --revs --stdout $PACK; } >../bundle`)
	data, err := os.ReadFile(filepath.Join(r.dir, "bundle"))
	r.must(err)
	guard, err := roots.NewGuard(r.files, nil, "")
	r.must(err)
	set, _ := guard.Roots([]string{r.dir})
	p, err := NewPlan(r.Context(), set.Writer(), filepath.Join(r.dir, "host"), branch, data)
	if err == nil {
		r.Cleanup(p.Close)
	}
	return p, err
}

func (r *rig) state() string { return r.sh("host", "find . -type f | sort | xargs cksum") }

func wantAll(t *testing.T, got any, all ...string) {
	t.Helper()
	for _, want := range all {
		if !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("%q is not in: %v", want, got)
		}
	}
}

const oneCommit = "echo more >>a.txt; git commit -qam second"

func TestABranchComesAndGoes(t *testing.T) {
	r := newRig(t, `printf '#!/bin/sh\nexit 1\n' >.git/hooks/reference-transaction; git config core.fsmonitor /none; git config diff.external /none`)
	r.sh("box", "git config --unset core.fsmonitor")
	r.sh("host", "chmod +x .git/hooks/reference-transaction")
	before := r.state()
	p, err := r.plan("agent/fix", `echo private >other; git add other; git commit -qm aside; git branch aside; git reset -q --hard start
		echo 'in and out' >'é b'; git add .; git commit -qm add; git rm -q 'é b'; git mv a.txt b.txt; git commit -qm remove`)
	r.must(err)
	sheet, err := p.Sheet(t.Context(), strings.Clone)
	r.must(err)
	wantAll(t, sheet, "Allow a new branch `agent/fix`?", "2 new commits, +1 -1 lines", "by a <a@example.com>", "add é b", "+in and out", "move a.txt to b.txt", "It starts from")
	if r.state() != before {
		t.Fatal("the repository changed before the yes")
	}
	r.must(p.Apply(t.Context(), r.journal, "call-1"))
	if got := r.sh("host", "git config --unset core.fsmonitor; git fsck --strict; git log --format=%s agent/fix; git branch; git status -s; git cat-file -e "+r.sh("box", "git rev-parse aside")+" || echo no more"); got != "remove\nadd\nfirst\n  agent/fix\n* main\nno more" {
		t.Errorf("the host has:\n%s", got)
	}

	next, err := r.plan("agent/fix", "git commit -q --allow-empty -m third")
	r.must(err)
	if next.Len() != 1 || next.Old != p.New || next.Digest() == p.Digest() {
		t.Errorf("forward: %+v", next)
	}
	r.must(next.Apply(t.Context(), r.journal, "call-2"))
	wantAll(t, p.Apply(t.Context(), r.journal, "stale"), "could not write")
	undo := func(id string) error {
		_, move, err := r.journal.Find(id)
		r.must(err)
		_, err = r.journal.Undo(t.Context(), "undo-"+id, move)
		return err
	}
	wantAll(t, undo("call-1"), "has moved since")
	r.sh("host", "rm .git/hooks/reference-transaction; git pack-refs --all")
	r.must(errors.Join(undo("call-2"), undo("call-1")))
	if got := r.sh("host", "git branch"); got != "* main" {
		t.Errorf("after undo: %s", got)
	}
	r.must(undo("undo-call-1"))
	wantAll(t, r.sh("host", "git rev-parse agent/fix"), p.New)
}

func TestRefusals(t *testing.T) {
	for name, c := range map[string]struct{ host, box, branch, want, cure string }{
		"checked out":     {"git switch -qc x", oneCommit, "x", "checked out", "git switch -q main"},
		"in a worktree":   {"git worktree add -q ../w -b x", "git update-ref -d refs/heads/x; " + oneCommit, "x", "checked out", "git worktree remove ../w"},
		"being rebased":   {"git switch -qc x; git rebase -q --root -x false || :", "git rebase --abort; " + oneCommit, "x", "rebase", "git rebase --abort; git switch -q main"},
		"not forward":     {"git branch x $(git commit-tree -p @ -m theirs @^{tree})", "git branch -qD x; " + oneCommit, "x", "only moves forward", "git branch -f x main"},
		"another's name":  {"git symbolic-ref refs/heads/x refs/heads/main", oneCommit, "x", "clashes", "git symbolic-ref -d refs/heads/x"},
		"a remote's name": {"git update-ref refs/remotes/origin/main @", oneCommit, "origin/main", "clashes", "git update-ref -d refs/remotes/origin/main"},
		"no name":         {"", oneCommit, "../tags/v1", "cannot name a branch", ""},
		"a hook":          {"", "mkdir .husky; echo x >.husky/pre-push; git add .; git commit -qm in; git rm -qr .husky; git commit -qm out", "x", "self-running", ""},
		"git's folder":    {"", `git update-ref HEAD $(git commit-tree -p start -m x $(printf "040000 tree $(git rev-parse @^{tree})\t.git" | git mktree))`, "x", "hasDotgit", ""},
		"a link out":      {"", "ln -s /etc/passwd p; git add .; git commit -qm x", "x", "rule link", ""},
		"a denied file":   {"", "git rm -q .env; git commit -qm x", "x", "deny-list", ""},
		"its content":     {"", "cp .env notes; git add .; git commit -qm x", "x", "withheld from the box", ""},
		"a stand-in":      {"", "echo '# MASKED_000000: this version' >notes; git add .; git commit -qm x", "x", "stand-in", ""},
		"a short one":     {"echo 'url = postgres://app:hunter2@db/x' >db.ini", "sed -i s/hunter2/MASKED_/ db.ini; git add .; git commit -qm x", "x", "stand-in", "rm db.ini"},
		"a thin pack":     {"", oneCommit + "; PACK=--thin", "x", "unresolved delta", ""},
		"an LFS pointer":  {"", `printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%064d\nsize 1\n' 0 >big; git add .; git commit -qm x`, "x", "LFS pointer", "mkdir -p .git/lfs/objects/00/00; touch .git/lfs/objects/00/00/$(printf %064d 0)"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, c.host)
			before := r.state()
			_, err := r.plan(c.branch, c.box)
			if wantAll(t, err, c.want); r.state() != before {
				t.Error("the repository changed")
			}
			if c.cure != "" {
				r.sh("host", c.cure)
				_, err = r.plan(c.branch, "")
				r.must(err)
			}
		})
	}
}

func TestAMergeHidesWhatIsDenied(t *testing.T) {
	r := newRig(t, `echo 'url = postgres://app:hunter2hunter2@db/x' >db.ini; git add .; git commit -qm db
		git switch -qc theirs; echo TOKEN=newer >.env; echo 1 >.gitlab-ci.yml; git add .; git commit -qm theirs; git switch -q main`)
	p, err := r.plan("x", "echo 'b = 1' >>db.ini; git commit -qam ours; git merge -q theirs -m merge; git branch -qD theirs")
	r.must(err)
	sheet, err := p.Sheet(t.Context(), strings.Clone)
	r.must(err)
	wantAll(t, sheet, "+b = 1", "add .gitlab-ci.yml", "deny list")
	if text := fmt.Sprint(sheet); strings.Contains(text, "TOKEN") || strings.Contains(text, "hunter2") {
		t.Error(text)
	}
}

func TestSettings(t *testing.T) {
	r := newRig(t, `git config user.name Local; cd ..
		printf '[user]\nname = "Ann \\"A\\" Ö"\nemail = home@example.com\nsigningkey = K\n[core]\nautocrlf = input\npager = x\n[includeIf "gitdir:host/"]\npath = work\n' >.gitconfig
		printf '[user]\nemail = work@example.com\n[http]\nextraheader = Bearer x\n' >work`)
	t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(r.dir, ".gitconfig"))
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	for top, email := range map[string]string{"host": "work", "box": "home"} {
		r.must(os.WriteFile(filepath.Join(r.dir, "given"), []byte(Settings(t.Context(), filepath.Join(r.dir, top))), 0o600))
		if got := r.sh(".", "git config -f given -l"); got != "core.autocrlf=input\nuser.email="+email+"@example.com\nuser.name=Ann \"A\" Ö" {
			t.Errorf("%s: %s", top, got)
		}
	}
}
