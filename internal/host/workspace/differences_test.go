package workspace

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const project = `mkdir -p p/src p/data p/out p/dist p/node_modules/dep shared; cd p; git init -q; printf '*.log\n*.gz\n*.tgz\ndata/\ndist/\nnode_modules/\n' >.gitignore
	for f in notes.txt src/a src/b data/big.csv data/report.xlsx out/page dist/1.js node_modules/dep/i.js .npmrc ../shared/x; do seq -f "line %g of $f" 20 >$f; done
	ln -s ../shared lib; ln -s ../shared/x x; ln -s "$PWD/src/a" absolute; git add .; git commit -qm first`

func TestEachDifferenceIsAChangeOrIsNamed(t *testing.T) {
	const replace = "sed -i 's/line 1 /first /' "
	for _, c := range []struct{ files, code, changes, leftOut string }{
		{"p/notes.txt", "mv notes.txt notes.md", "+p/notes.md -p/notes.txt", ""},
		{"p/notes.txt", "mv notes.txt ..", "+notes.txt -p/notes.txt", ""},
		{"p/src", "mv src lib2", "+p/lib2/a +p/lib2/b -p/src/a -p/src/b", ""},
		{"p", "mv notes.txt notes.log", "+p/notes.log -p/notes.txt", ""},
		{"p", "cp notes.txt n.log; rm notes.txt", "+p/n.log -p/notes.txt", ""},
		{"p", "mv notes.txt n.log; echo anew >n.log", "+p/n.log -p/notes.txt", ""},
		{"p", "mv notes.txt n.log; " + replace + "n.log", "+p/n.log -p/notes.txt", ""},
		{"p", "mv notes.txt n.log; echo new >notes.txt", "+p/n.log ~p/notes.txt", ""},
		{"p", "gzip notes.txt", "-p/notes.txt +p/notes.txt.gz", ""},
		{"p", "tar czf all.tgz src; rm -r src", "+p/all.tgz -p/src/a -p/src/b", ""},
		{"p", "mv src data/src", "+p/data/src/a +p/data/src/b -p/src/a -p/src/b", ""},
		{"p", "rm notes.txt; echo ran >run.log", "-p/notes.txt", "ignored:p/run.log"},
		{"p", "mv notes.txt .env; echo 1 >src/a", "~p/src/a", "half:p/notes.txt denied:p/.env"},
		{"p", "cat notes.txt >>.env; echo more >>.env; rm notes.txt", "", "half:p/notes.txt denied:p/.env"},
		{"p", "mv notes.txt ../out/", "", "half:p/notes.txt"},
		{"p", "cp notes.txt $SCRATCH; rm notes.txt", "", "half:p/notes.txt"},
		{"p", "mkdir __pycache__; mv notes.txt __pycache__", "", "half:p/notes.txt tools:p/__pycache__"},
		{"p", "mv notes.txt big; truncate -s 17M big", "", "half:p/notes.txt large:p/big"},
		{"p/notes.txt", "mv notes.txt .gitignore", "", "half:p/notes.txt unseen:p/.gitignore"},

		{"p", "echo 1 >data/big.csv; echo 1 >node_modules/dep/i.js", "~p/data/big.csv ~p/node_modules/dep/i.js", ""},
		{"p", "echo 1 >node_modules/dep/i.js; echo 1 >node_modules/new.js", "", "tools:p/node_modules"},
		{"p", "rm dist/*; echo built >dist/2.js", "-p/dist/1.js +p/dist/2.js", ""},
		{"p/data/big.csv", "mkdir data/plots; echo 1 >data/new.xlsx; echo 1 >data/plots/a; echo 1 >far", "+p/data/new.xlsx +p/data/plots/a", "unplaced:p/far"},
		{"p/data/big.csv", "echo 1 >data/report.xlsx", "", "unseen:p/data/report.xlsx"},
		{"p", "echo secret >.npmrc; echo 1 >src/a", "~p/src/a", "denied:p/.npmrc"},
		{"p", "git config a.b c", "", "git:p/.git"},

		// A link's removal is not that of what it leads to.
		{"p", "rm -r lib x", "", "linked:p/lib/x linked:p/x"},
		{"p/x", "rm x", "", "linked:p/x"},
		{"p", "rm lib/x absolute", "-p/absolute -p/lib/x", ""},
	} {
		t.Run(c.code, func(t *testing.T) {
			r := newRig(t, project)
			o := r.run("cd p; "+c.code, c.files)
			r.wantChanges(o, c.changes)
			r.wantLeftOut(o, c.leftOut)
			r.apply(o.Changes)
			r.wantChanges(r.run(":"), "")
		})
	}
}

func TestTheEndsOfAMoveAreOneGroup(t *testing.T) {
	r := newRig(t, project)
	groups := map[string]int{}
	for _, c := range r.run("cd p; mv notes.txt n; mv src/a src/c; echo 1 >src/b", "p").Changes.List {
		groups[c.Path] = c.Group
	}
	if a, n := groups["p/src/a"], groups["p/n"]; a == 0 || n == 0 || a == n || groups["p/src/c"] != a || groups["p/notes.txt"] != n || groups["p/src/b"] != 0 {
		t.Errorf("the groups are %v", groups)
	}
}

func TestAFolderThatWasMovedGoesUnlessTheHostHasMoreInIt(t *testing.T) {
	r := newRig(t, "mkdir -p p/old/deep p/emptied p/private; cd p; for f in old/a old/deep/b emptied/c private/d private/.env; do echo $f >$f; done")
	r.apply(r.run("cd p; mv old new; rm -r emptied/c private", "p").Changes)
	r.want("the host", r.sh(r.host, "cd p; find * | sort | xargs"), "emptied new new/a new/deep new/deep/b private private/.env")
	r.wantChanges(r.run("test ! -e p/old"), "")
}

func TestGitIsNotMisledInASubmodule(t *testing.T) {
	r := newRig(t, `git init -q lib; cd lib; echo 0 >a; echo 0 >.npmrc; git add .; git commit -qm first; git init -q ../p; cd ../p
		git -c protocol.file.allow=always submodule -q add ../lib deps/sub; git commit -qm first`)
	r.run(":", "p")
	r.want("git status", r.sh(r.box, "git -C p status --short; git -C p/deps/sub status --short"), "")
}

func TestAProjectsOwnOut(t *testing.T) {
	r := newRig(t, "git init -q; mkdir out; echo 0 >out/page; git add .")
	o := r.run("echo 1 >out/page; echo 2 >out/result; echo 3 >out/added; git add out/added", ".")
	r.wantChanges(o, "+out/added ~out/page")
	r.wantLeftOut(o, "")
	r.want("written", len(r.written), "3")
}

func TestScratchBesideAFileThatIsOnlyReadBlocksNothing(t *testing.T) {
	r := newRig(t, "mkdir p; echo 0 >p/a; echo 0 >in.csv")
	r.writable = r.set.Narrow([]string{r.host + "/p"}, "a test")
	o := r.run("echo 1 >p/a; echo 1 >scratch", "p", "in.csv")
	r.wantLeftOut(o, "unplaced:scratch")
	r.apply(o.Changes)
}

// pointerTo prints what Git LFS would put in a file's place.
const pointerTo = `pointer() { printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %s\n' $(sha256sum <$1 | cut -c-64) $(wc -c <$1); }; `

func TestAFileNeverBecomesAPointer(t *testing.T) {
	r := newRig(t, pointerTo+"mkdir p; cd p; for f in a b c; do seq -f $f%g 1000 >$f; done; echo tiny >small; pointer a >unfetched")
	o := r.run(pointerTo+`cd p; pointer c >unfetched; pointer b >moved; rm b; pointer c >small; text=$(pointer a); echo "$text" >a`, "p")
	r.wantChanges(o, "~p/unfetched")
	r.wantLeftOut(o, "half:p/b pointer:p/a pointer:p/moved pointer:p/small")
}

func TestCommitsAndStashesComeBackAsABundle(t *testing.T) {
	for _, form := range []string{"", "--object-format=sha256"} {
		r := newRig(t, "mkdir p; cd p; git init -qb main "+form+`; seq 100 >a; git add .; git commit -qm first; git tag -am v1 v1; git pack-refs --all
			echo theirs >>a; git stash -q`)
		r.want("commits, after looking", r.run("cd p; git status; git log; git branch same", "p").Commits, "[]")
		const work = `cd p; git switch -qc side; for n in 1 2; do echo $n >>a; git commit -qam side$n; done; git tag -am v2 v2; git switch -q main
			for n in older newer; do echo $n >>a; git stash -q; done`
		for _, code := range []string{work, ":"} {
			o := r.run(code)
			if len(o.Commits) != 1 {
				t.Fatalf("commits: %+v", o.Commits)
			}
			c := o.Commits[0]
			r.wantChanges(o, "")
			r.want("commits", fmt.Sprint(c.Repository, " ", c.Count, c.Refs), "p 2 [refs/heads/side refs/tags/v2 refs/stashes/0 refs/stashes/1]")
			r.must(os.WriteFile(filepath.Join(r.host, "work.bundle"), c.Bundle, 0o600))
		}
		got := r.sh(r.host, `cd p; git -c transfer.fsckObjects=true fetch -q ../work.bundle 'refs/*:refs/box/*'; git fsck --no-dangling
			for ref in heads/side stashes/0 stashes/1; do git show refs/box/$ref:a | tail -1; done`)
		r.want("what the host gets", strings.Fields(got), "[2 newer older]")
		r.want("commits, once the host has them", r.run(":").Commits, "[]")
	}
}

func TestCommitsOfASubmoduleAndOfANewRepository(t *testing.T) {
	r := newRig(t, `git init -q lib; git -C lib commit -q --allow-empty -m first; git init -q p; cd p
		git -c protocol.file.allow=always submodule -q add ../lib sub; git commit -qm first`)
	var got []string
	for _, c := range r.run("cd p; git clone -q . clone; git init -q new; for r in sub new; do git -C $r commit -q --allow-empty -m in-$r; done", "p").Commits {
		got = append(got, fmt.Sprint(c.Repository, ":", c.Count, ":", len(c.Bundle) > 0))
	}
	r.want("commits", got, "[p/sub:1:true p/new:1:true]")
}
