package workspace

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"cofferdam/internal/wire"
)

func TestTheCopyIsLikeTheHosts(t *testing.T) {
	r := newRig(t, `mkdir -p p/bin p/empty p/shared; cd p; echo 1 >bin/run; echo 2 >"$(printf 'caf\351')"; head -c 700000 /dev/urandom >big; : >ro
		chmod 755 bin/run; chmod 444 ro; chmod 666 big; chmod 777 shared; ln -s bin/run link; touch -hd '2001-02-03 04:05:06.789' * bin/run`)
	r.wantChanges(r.run(":", "p"), "")
	const describe = `find p -printf '%p %y %m %T@ %l\n' | sort; find p -type f | sort | xargs sha256sum`
	r.want("the copy", r.sh(r.box, describe), r.sh(r.host, describe))
}

func TestChangesAreWhatGitWouldShow(t *testing.T) {
	r := newRig(t, `git init -q; mkdir -p p/dir p/build; cd p; for f in same edit gone mode sly dir/a swap forced.log build/x; do echo old >$f; done
		ln -s same link; printf '*.log\nbuild/\n' >../.gitignore; git add -f forced.log; echo old >../beside`)
	const edits = `cd p; touch same; echo new >edit; rm -r gone dir; chmod +x mode; ln -sf edit link; echo new >forced.log; echo 1 >new.log; echo new >build/x
		cp -p sly ../ref; echo sly >sly; touch -r ../ref sly; rm ../ref swap; mkdir swap empty __pycache__ node_modules; echo 1 >swap/in; echo 1 >dir; mkfifo pipe
		echo 1 >__pycache__/x; echo 1 >node_modules/x; echo 1 >../out/result; echo 1 >../scratch`
	o := r.run(edits, "p")
	r.wantChanges(o, "~p/build/x +p/dir -p/dir/a ~p/edit ~p/forced.log -p/gone ~p/link ~p/mode ~p/sly -p/swap +p/swap/in")
	r.wantLeftOut(o, "tools:p/__pycache__ tools:p/node_modules ignored:p/new.log unplaced:scratch")
	edit := o.Changes.List[3]
	if edit.HostPath != r.host+"/p/edit" || string(edit.Content) != "new\n" || edit.Before.Sum != sha256.Sum256([]byte("old\n")) || edit.After.Sum != sha256.Sum256(edit.Content) {
		t.Errorf("the edit is %+v", edit)
	}
	r.want("the host", r.sh(r.host, "cat p/edit"), "old")

	// The index shows that new.log is tracked, and a named path counts whatever the rules say.
	r.wantChanges(r.run("git add -f p/new.log; echo 1 >p/build/y", ".", "p/build"),
		"~p/build/x +p/build/y +p/dir -p/dir/a ~p/edit ~p/forced.log -p/gone ~p/link ~p/mode +p/new.log ~p/sly -p/swap +p/swap/in +scratch")
}

func TestGitIsNotMisledByWhatIsLeftOut(t *testing.T) {
	for _, form := range []string{"", "--object-format=sha256", "; git config index.version 4", "; git config index.version 3; : >late; git add -N late"} {
		r := newRig(t, `mkdir p shared; echo 1 >shared/x; cd p; git init -q `+form+`; mkdir docs docs2; for f in a .npmrc docs/1 docs/2 docs2/1 deleted; do echo old >$f; done
			ln -s ../shared lib; ln -s /etc/passwd far; git add .; git commit -qm first; rm deleted`)
		r.exclude = []string{"docs/"}
		r.run(":", "p")
		r.want("git status", r.sh(r.box, "cd p; git fsck; git status --short | grep -v lib/"), "D deleted")
		r.want("what a commit takes", r.sh(r.box, "cd p; echo new >a; git commit -qam second; git show --format= --name-only"), "a\ndeleted")

		r.run("echo new >p/docs/1", "p/docs/1")
		r.want("git status, once a file has come after all", r.sh(r.box, "cd p; git status --short | grep -v lib/"), "M docs/1")
	}
}

func TestNamingFilesAgainNeverUndoesAnEdit(t *testing.T) {
	r := newRig(t, `mkdir -p p/old; cd p; for f in host box both alike touched removed dropped contested old/x; do echo 0 >$f; done`)
	r.run(`cd p; for f in box both touched contested new; do echo box >$f; done; echo same >alike; rm removed`, "p")
	r.sh(r.host, `cd p; for f in host both removed added new; do echo host >$f; done; echo same >alike; touch touched; rm -r dropped contested old`)

	o := r.run(":", "p")
	r.want("the box", r.sh(r.box, "cd p; grep . * | xargs"), "added:host alike:same both:box box:box contested:box host:host new:box removed:host touched:box")
	r.want("kept and restored", [][]string{o.Kept, o.Restored}, "[[p/contested p/both p/new] [p/removed]]")
	r.wantChanges(o, "~p/both ~p/box ~p/contested +p/new ~p/touched")
	if o.Changes.List[0].Before.Sum != sha256.Sum256([]byte("0\n")) {
		t.Error("applying the box's version would overwrite the host's unseen one")
	}

	r.run("rm p/both")
	r.wantChanges(r.run("grep -q host p/both", "p"), "~p/box ~p/contested +p/new ~p/touched")
}

func TestARefreshedIndexIsNoEditButAStagedChangeIs(t *testing.T) {
	r := newRig(t, "git init -q; echo 0 >a; echo 0 >b; touch -d 2001-01-01 a b; git add .; git commit -qm first")
	r.run("git status", ".")
	r.sh(r.host, "echo 1 >a; git commit -qam second")
	r.want("kept", r.run(":", ".").Kept, "[]")
	r.want("git", r.sh(r.box, "git status --short; git log -1 --format=%s"), "second")

	r.run("echo 1 >b; git add b")
	r.sh(r.host, "echo 2 >a; git add a")
	r.want("kept", r.run(":", ".").Kept, "[.git/index]")
}

func TestALinkPlantedInTheBoxIsNotWrittenThrough(t *testing.T) {
	r, elsewhere := newRig(t, "mkdir -p p/dir; echo 0 >p/dir/a; echo 0 >p/b"), t.TempDir()
	r.run(fmt.Sprintf("cd p; rm -r dir b; ln -s %[1]s dir; ln -s %[1]s/b b", elsewhere), "p")
	r.sh(r.host, "echo 1 >p/dir/a; echo 1 >p/b")
	r.want("kept", r.run(":", "p").Kept, "[p/b p/dir/a]")
	r.want("elsewhere", r.sh(elsewhere, "ls -A"), "")
}

func TestFilesAreReportedOnce(t *testing.T) {
	r := newRig(t, "mkdir out; echo 0 >out/earlier; echo 0 >in")
	for _, step := range [][2]string{
		{"echo 1 >out/a; echo 1 >b", "[{{b 2} true} {{out/a 2} true}]"},
		{":", "[]"},
		{"echo 22 >out/a; echo 1 >out/earlier", "[{{out/a 3} true} {{out/earlier 2} false}]"},
	} {
		r.run(step[0], ".")
		r.want(step[0], r.written, step[1])
	}
}

func TestALostReportLosesNoFile(t *testing.T) {
	r := newRig(t, "mkdir p; echo 0 >p/a; echo 0 >p/b")
	if o := r.begin("p").Finish(); o.Reported {
		t.Errorf("with no report: %+v", o)
	}
	r.wantChanges(r.run("echo 1 >p/a"), "~p/a")
}

func TestASessionFollowsWhatItWasGiven(t *testing.T) {
	r := newRig(t, "mkdir p q d; for f in p/a p/b p/skip q/a d/one d/two d/other; do echo 0 >$f; done")
	r.exclude = []string{"skip"}
	r.run(":", "p", "d/one", "d/two")
	r.exclude = nil
	r.apply(r.run("echo box >d/made", "q").Changes)
	r.sh(r.host, "for f in p/a p/new p/skip d/one d/other d/made; do echo host >$f; done; rm -r p/b q d/two")
	o := r.run(":")
	r.want("the box", r.sh(r.box, "grep -r . * | sort | xargs"), "d/made:host d/one:host p/a:host p/new:host")
	r.wantChanges(o, "")

	r.sh(r.host, "echo back >d/two")
	r.run("grep -q back d/two")

	// What no longer fits stays as it is, and the session goes on.
	r.sh(r.host, "truncate -s 2G p/huge; rm p/a")
	r.want("unfollowed", r.begin().selection.Unfollowed, "[p]")
	r.run("test -f p/a")
}

func TestEditsComeFirstAndTheRestIsNamed(t *testing.T) {
	r := newRig(t, "mkdir p; echo old >p/z; echo gone >p/gone; echo moved >p/y")
	o := r.run(fmt.Sprintf("cd p; echo new >z; rm gone; mv y zz; truncate -s %d 0big; seq 1500 | xargs touch", wire.MaxChangeBytes+1), "p")
	c := o.Changes
	r.wantChanges(Outcome{Changes: Changes{List: c.List[len(c.List)-3:]}}, "-p/y ~p/z +p/zz")
	r.wantLeftOut(Outcome{Changes: Changes{LeftOut: c.LeftOut[:2]}}, "unsure:p/gone large:p/0big")
	r.want("listed, and new files left out", []int{len(c.List), c.Count(wire.TooManyNew), c.Len()}, "[1000 503 1504]")
}

func TestAHostileReport(t *testing.T) {
	r := newRig(t, "mkdir p; echo 0 >p/a")
	r.run(":", "p")
	report := func(entries ...wire.Entry) Outcome {
		transfer := r.begin()
		w := wire.NewEntryWriter(transfer.Report())
		for _, e := range entries {
			_, err := w.Write(e, nil)
			r.must(err)
		}
		r.must(errors.Join(w.Close(), transfer.Report().Close()))
		return transfer.Finish()
	}
	changed := func(path string) wire.Entry {
		return wire.Entry{Op: wire.OpChanged, Path: path, State: wire.State{Kind: wire.Link, Target: "x"}}
	}
	r.wantChanges(report(changed("p/b"), changed(".ssh/config")), "+p/b")
	for _, entries := range [][]wire.Entry{
		{changed("p/../../x")}, {changed("/etc/x")}, {changed("p//b")}, {changed("p/\x00")}, {changed(".")}, {changed("p/b"), changed("p/b")},
		{{Op: wire.OpLeftOut, Path: "p/b"}}, {{Op: wire.OpMore, Tag: uint16(wire.LastReason) + 1}},
		{{Op: wire.OpPut, Path: "p/b"}}, {{Op: wire.OpChanged, Path: "p/b", State: wire.State{Kind: wire.Folder}}},
	} {
		if o := report(entries...); !errors.Is(o.Err, wire.ErrProtocol) || o.Changes.Len() > 0 {
			t.Errorf("%+v gave %+v", entries, o)
		}
	}
}

func FuzzReport(f *testing.F) {
	var seed bytes.Buffer
	w := wire.NewEntryWriter(&seed)
	w.Write(wire.Entry{Op: wire.OpChanged, Path: "p/a", State: wire.State{Kind: wire.Regular, Size: 2}}, strings.NewReader("hi"))
	w.Write(wire.Entry{Op: wire.OpKept, Path: "p/b"}, nil)
	w.Close()
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := readReport(data)
		for _, c := range r.changes.List {
			if err == nil && (!filepath.IsLocal(c.Path) || c.Content != nil && c.After.Sum != sha256.Sum256(c.Content)) {
				t.Errorf("accepted %+v", c)
			}
		}
	})
}

// While the two sides take turns, either's changes reach the other exactly.
func TestTheTwoSidesStayAlike(t *testing.T) {
	for seed := range uint64(10) {
		random, r := rand.New(rand.NewPCG(seed, 0)), newRig(t, "mkdir p")
		r.run(":", "p")
		for step := range 15 {
			var o Outcome
			if random.IntN(2) == 0 {
				scramble(random, r.host)
				o = r.do(func() {}, "p")
			} else {
				r.apply(r.do(func() { scramble(random, r.box) }).Changes)
				o = r.do(func() {}, []string{"p"}[:random.IntN(2)]...)
			}
			if host, box := filesIn(r.host), filesIn(r.box); host != box || o.Changes.Len()+len(o.Kept) > 0 {
				t.Fatalf("seed %d, step %d: the host has\n%s\nthe box\n%s\n%+v", seed, step, host, box, o)
			}
		}
	}
}

// scramble makes a few changes among so few names that they often collide.
func scramble(random *rand.Rand, top string) {
	for range 4 {
		name := filepath.Join(top, "p")
		for range 1 + random.IntN(3) {
			if info, err := os.Lstat(name); err != nil || !info.IsDir() {
				os.Remove(name)
				os.Mkdir(name, 0o755)
			}
			name = filepath.Join(name, string(rune('a'+random.IntN(2))))
		}
		os.RemoveAll(name)
		switch random.IntN(5) {
		case 0:
		case 1:
			os.Symlink(fmt.Sprint("target", random.IntN(2)), name)
		default:
			os.WriteFile(name, fmt.Append(nil, random.IntN(3)), fs.FileMode(0o644+0o111*random.IntN(2)))
		}
	}
}

func filesIn(top string) string {
	var files strings.Builder
	filepath.Walk(filepath.Join(top, "p"), func(name string, info fs.FileInfo, _ error) error {
		if !info.IsDir() {
			content, _ := os.ReadFile(name)
			target, _ := os.Readlink(name)
			fmt.Fprintf(&files, "%s %v %s%s\n", name[len(top):], info.Mode()&0o100, content, target)
		}
		return nil
	})
	return files.String()
}

func TestRulesFromAboveHoldUpToARepositorysTop(t *testing.T) {
	r := newRig(t, "echo '*.log' >.gitignore; mkdir -p plain repo/src; git init -q repo; echo '*.tmp' >repo/.gitignore")
	r.wantChanges(r.run("touch plain/a.log plain/a.tmp repo/src/a.log repo/src/a.tmp", "plain", "repo/src"), "+plain/a.tmp +repo/src/a.log")
}
