package workspace

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"

	"cofferdam/internal/host/roots"
	"cofferdam/internal/wire"
)

// everyObject prints all that a repository's objects hold, whatever leads to them.
const everyObject = `git cat-file --batch-all-objects --batch | tr -d '\0'; find . -path '*lfs*' -type f -exec cat {} +`

func TestUntrackedSettingsComeMasked(t *testing.T) {
	token := "ghp_" + (rand.Text() + rand.Text())[:36]
	r := newRig(t, strings.ReplaceAll(`
		git init -q; git init -q lib; git -C lib commit -qm one --allow-empty
		for name in tracked.py lib/tracked.py; do echo "t = 'TOKEN'" > $name; done
		git -C lib add .; git -C lib commit -qm two; git submodule -q add ./lib lib; git submodule -q absorbgitdirs
		git add .; git commit -qm one; git update-index --index-version 4
		git remote add origin https://me:TOKEN@example.com/a; git -C lib config http.extraheader "Authorization: Basic TOKEN"
		mkdir -p node_modules/a data
		for name in .mcp.json run.sh rows.csv data/a.json node_modules/a/index.js; do echo '{"t": "TOKEN"}' > $name; done
		ln -s .git/config link`, "TOKEN", token))
	o := r.run("true", ".")
	r.want("masked", o.Masked, "[{.git/config [github-pat]} {.git/modules/lib/config [git-extraheader]} {.mcp.json [github-pat]} {run.sh [github-pat]}]")
	r.want("unchanged", r.sh(r.box, "grep -rl "+token+" . | LC_ALL=C sort | xargs"), "./data/a.json ./lib/tracked.py ./node_modules/a/index.js ./rows.csv ./tracked.py")
	r.want("status", r.sh(r.box, "git status --porcelain -uno"), "")
	r.wantChanges(o, "")

	r = newRig(t, "echo "+token+" > run.sh")
	r.allow("run.sh")
	r.want("allowed", fmt.Sprint(r.run("true", ".").Masked, r.sh(r.box, "cat run.sh")), "[]"+token)
}

func (r *rig) allow(patterns ...string) {
	guard, err := roots.NewGuard(roots.Config{Allow: patterns}, nil, "")
	r.must(err)
	r.set, _ = guard.Roots([]string{r.host})
}

// pastSecrets leaves a SECRET in each way that a history can have one.
const pastSecrets = `
	commit() { git add -Af; git commit -qm "$1"; }
	seq 500 > notes; echo A= > .env.example; cp .env.example .env; : > .npmrc; : > empty; commit first
	(seq 500; echo SECRET1) > .env; commit "a version that others are deltas of"
	mkdir .aws; echo SECRET2 > .aws/credentials; echo SECRET3 > old; commit folder
	git mv old renamed.pem; git rm -qr .aws; echo more >> notes; commit renamed
	echo SECRET4 > .env; commit amended; echo SECRET5 > .env; git commit -qa --amend -m amended
	echo SECRET6 > .env; git stash -q
	printf -- '-----BEGIN PRIVATE %s-----\nSECRET7\n' KEY > deploy; commit key
	big=$(echo SECRET8 | sha256sum | cut -c-64); to=.git/lfs/objects/$(echo $big | cut -c-2)/$(echo $big | cut -c3-4)
	mkdir -p $to; echo SECRET8 > $to/$big; printf 'version 1\noid sha256:%s\nsize 8\n' $big > big.p12; commit large
	echo SECRET9 > .env.local; git add .env.local; git reset -q; rm .env.local
	echo staged > staged; git add staged
`

func TestDeniedFilesAreWithheldFromHistory(t *testing.T) {
	for name, script := range map[string]string{
		"loose":  "git init -q" + pastSecrets + "cp -r .git/objects .git/objects-; mv .git/objects- .git/objects/incoming",
		"packed": "git init -q" + pastSecrets + "git repack -qadkb; git multi-pack-index write",
		"sha256": "git init -q --object-format=sha256" + pastSecrets + "git gc -q",
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, script)
			r.want("secrets on the host", strings.Count(r.sh(r.host, everyObject), "SECRET"), "9")
			o := r.run("true", ".")
			r.want("secrets", strings.Count(r.sh(r.box, everyObject), "SECRET"), "0")
			r.want("left in objects", r.sh(r.box, "find .git/objects -path '*incoming*' -type f"), "")
			r.want("told", fmt.Sprint(len(o.Withheld), o.Withheld[0].Size, o.Withheld[0].Kind), "1 8 0")
			r.want("shown", r.sh(r.box, "git show HEAD:.env | cut -c-8; git show HEAD:.env.example HEAD:empty; git status --porcelain -uno"), "# MASKED\nA=\nA  staged")
			r.want("the other files' log", r.sh(r.box, "git log --all -p notes; git blame notes"), r.sh(r.host, "git log --all -p notes; git blame notes"))
			r.sh(r.box, "git log --all -p --stat; git diff HEAD~5; echo x >> notes; git commit -qam next; git stash list; git gc -q; git bundle create -q out/b HEAD~..HEAD")
			r.want("the commit", r.sh(r.host, "git fetch -q "+r.box+"/out/b HEAD; git diff --name-only HEAD FETCH_HEAD"), "notes\nstaged")
		})
	}
}

func TestHistoryCannotBeHadInParts(t *testing.T) {
	const script = "git init -q; echo SECRET > .env; git add .; git commit -qm one; git clone -q --bare . bare; echo /bare > .git/info/exclude"
	const inflate = `find . -type f -path '*objects/??/*' | while read -r f; do (printf '\37\213\10\0\0\0\0\0'; cat $f) | gzip -d 2>/dev/null || true; done`
	r := newRig(t, script)
	blob, tree := r.sh(r.host, "git rev-parse HEAD:.env"), r.sh(r.host, "git rev-parse HEAD:")
	r.want("on the host", strings.Count(r.sh(r.host, inflate), "SECRET"), "2")
	object := ".git/objects/" + blob[:2] + "/" + blob[2:]
	r.sh(r.host, "mkdir links; ln -s ../"+object+" links/file; ln -s ../.git/objects/"+blob[:2]+" links/folder")
	for _, name := range []string{object, "bare" + object[4:], "links/file"} {
		if _, err := r.set.Open(name); err == nil || !strings.Contains(err.Error(), "git-objects") {
			t.Errorf("%s: %v", name, err)
		}
	}
	for _, c := range []struct{ files, exclude string }{
		{".git/objects", ""}, {".git/objects/" + blob[:2], ""}, {".", tree[2:] + " index"}, {".git", "refs HEAD"}, {"bare", ""}, {"links", ""},
	} {
		box := newRig(t, "true")
		box.set, box.exclude = r.set, strings.Fields(c.exclude)
		box.wantChanges(box.run("true", c.files), "")
		box.want(fmt.Sprint(c), strings.Count(box.sh(box.box, inflate), "SECRET"), "0")
	}
	r.allow(".env")
	r.run("true", ".")
	r.want("allowed", r.sh(r.box, "git show HEAD:.env"), "SECRET")
}

func TestAVerdictSparesTheNextBoxTheWalk(t *testing.T) {
	r := newRig(t, "git init -q; echo SECRET > .env; echo a > a; git add .; git commit -qm one; git gc -q")
	// secrets counts those in a new box, and sends what tell makes of that box's verdicts.
	secrets := func(fresh bool, tell func(verdicts string) string) int {
		box := newRig(t, "true")
		box.set = r.set
		transfer := box.begin(".")
		_, err := transfer.Verdicts(fresh).Write([]byte(tell(string(box.dir.Verdicts()))))
		r.must(errors.Join(err, transfer.Finish().Err))
		return strings.Count(box.sh(box.box, everyObject), "SECRET")
	}
	lie := func(verdicts string) string { return strings.Replace(verdicts, `"denied"`, `"other"`, 1) }
	r.want("at first", secrets(false, lie), "0")
	r.want("after a session's lie", secrets(true, func(verdicts string) string { return verdicts + lie(verdicts) }), "0")
	r.want("after a late lie", secrets(true, lie), "0")
	r.want("once a verdict is believed", secrets(true, strings.Clone), "1")
	r.sh(r.host, "echo b > a; git add a")
	r.want("once the history has changed", secrets(true, strings.Clone), "0")
}

func TestASessionCannotUncoverHistory(t *testing.T) {
	r := newRig(t, "git init -q; echo SECRET > .env; echo a > a; git add .; git commit -qm one")
	r.run("git update-index --add --cacheinfo 100644,$(git rev-parse HEAD:.env),innocent; git commit -qm mine; git branch mine", ".")
	r.sh(r.host, "echo SECRET2 > .env; git commit -qam two; git gc -q")
	r.run("true", ".")
	r.want("secrets", strings.Count(r.sh(r.box, everyObject+"; git log -p mine"), "SECRET"), "0")
}

func TestACleanHistoryComesUnchanged(t *testing.T) {
	r := newRig(t, "git init -q; echo a > a; git add .; git commit -qm one; git gc -q; echo b > a; git commit -qam two")
	o := r.run("git fsck --strict", ".")
	const sums = "find .git/objects -type f -exec sha1sum {} + | sort"
	r.want("objects", fmt.Sprint(o.Withheld, r.sh(r.box, sums)), "[]"+r.sh(r.host, sums))
}

func TestAHistoryThatCannotBeReadIsLeftOut(t *testing.T) {
	r := newRig(t, "git init -q; echo SECRET > .env; git add .; git commit -qm one; git gc -q; f=$(ls .git/objects/pack/*.idx); rm -f $f; echo damaged > $f")
	if o := r.run("true", "."); len(o.Withheld) != 1 || o.Withheld[0].Kind != wire.Folder {
		t.Errorf("told %v", o.Withheld)
	}
	r.want("packs", r.sh(r.box, "ls .git/objects/pack"), "")
}
