package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

// onHost runs a script in one of the host's folders.
func onHost(t *testing.T, dir, script string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), "sh", "-ec", script)
	command.Dir = dir
	command.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "EMAIL=a@example.com", "GIT_AUTHOR_NAME=a", "GIT_COMMITTER_NAME=a")
	out, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func TestWorkspace(t *testing.T) {
	root := folderWith(t, map[string]string{
		"shop/calc.py":      "def add(a, b):\n    return a - b\n",
		"shop/test_calc.py": "from calc import add\n\n\ndef test_add():\n    assert add(2, 2) == 4\n",
		"shop/Makefile":     "built: calc.py\n\tpython3 -c 'import calc; print(\"sum\", calc.add(2, 2))' | tee $@\n",
		"shop/tool.sh":      "#!/bin/sh\necho the tool ran\n", "shop/node_modules/.bin/tool": "-> ../../tool.sh",
		"shop/.gitignore": "node_modules/\nbuilt\n__pycache__/\n", "shop/.npmrc": "token=secret", "shop/wal.db": script(t, "workspace/wal.db"),

		"app/package.json": `{"dependencies": {"dep": "file:dep"}}`, "app/dep/package.json": `{"name": "dep", "version": "1.0.0"}`, "app/dep/index.js": "module.exports = 42",
		"big/.gitignore": "node_modules/\n*.csv\n", "big/data.csv": "1,2\n", "big/notes.log": "", "big/node_modules/0": "",
		"notes/host": "0", "notes/both": "0",
	})
	onHost(t, root+"/shop", "chmod 750 tool.sh; touch -d @1000000000 tool.sh; git init -q; git add .; git commit -qm first")
	home := harness.NewHome(t)
	server := harness.HTTP(t, harness.Options{Home: home, Args: harness.Heavy("--sessions", "2", "--write", root, "--writes", "allow")})
	client := server.Connect(t, harness.Token(home.Token(t, "--scope", "run_code,read_file,write_file")))
	apply := func(t *testing.T, ran harness.Result, paths ...string) harness.Result {
		t.Helper()
		args := harness.Args{"call_id": ran.Meta.CallID}
		if len(paths) > 0 {
			args["paths"] = paths
		}
		return client.Call(t, "apply_changes", args)
	}
	bash := func(t *testing.T, code string, args harness.Args) harness.Result {
		t.Helper()
		all := harness.Args{"language": "bash", "code": code, "timeout_seconds": 240}
		for key, value := range args {
			all[key] = value
		}
		return client.Call(t, "run_code", all)
	}

	t.Run("a repository works as on the host, which does not change", func(t *testing.T) {
		r := bash(t, script(t, "workspace/work.sh"), harness.Args{"files": []string{"shop"}})
		r.Want(t, tools.OK, "status: .", "owners: user = user", "tool.sh 750 1000000000", "the tool ran\n11\n1 failed", "sum 4", "1 file changed", "changed\tshop/calc.py")
		if status := onHost(t, root+"/shop", "git status --short"); r.Meta.Changes != 1 || status != "" {
			t.Errorf("%d changes, and on the host %q:\n%s", r.Meta.Changes, status, r.Text)
		}
	})

	t.Run("npm installs into it", func(t *testing.T) {
		r := bash(t, `cd app; npm install --offline --no-audit && node -p 'require("dep")'`, harness.Args{"files": []string{"app"}})
		r.Want(t, tools.OK, "\n42\n", "```\nadded\tapp/package-lock.json\n```")
	})

	t.Run("a heap that git ignores is left out, and a data file is not", func(t *testing.T) {
		for i := 1; i < 11_000; i++ {
			must(t, os.Link(root+"/big/node_modules/0", fmt.Sprint(root, "/big/node_modules/", i)))
		}
		bash(t, "ls big", harness.Args{"files": []string{"big"}, "exclude": []string{"*.log"}}).Want(t, tools.OK, "`big/node_modules`", "```\ndata.csv\n```")
	})

	t.Run("a session gets the host's changes, keeps its own, and reports a file once", func(t *testing.T) {
		in := harness.Args{"files": []string{"notes"}, "session": "s"}
		if r := bash(t, "echo box >notes/both; echo 1 >out/a.txt", in).Want(t, tools.OK); len(r.Links) != 1 {
			t.Errorf("links: %v", r.Links)
		}
		onHost(t, root, "echo host >notes/host; echo host >notes/both")
		r := bash(t, "cat notes/both notes/host", harness.Args{"session": "s"}).Want(t, tools.OK, "box\nhost\n", "Updated from the host: 1 file", "version stays: `notes/both`")
		if len(r.Links) > 0 || strings.Contains(r.Text, "a.txt") || r.Meta.Changes != 1 {
			t.Errorf("%v, %d changes:\n%s", r.Links, r.Meta.Changes, r.Text)
		}
	})

	t.Run("a move is applied whole, and what cannot be is named", func(t *testing.T) {
		r := bash(t, "cd shop; git reset -q --hard; git checkout HEAD .npmrc || echo x >.npmrc; mv Makefile built; mv tool.sh .env; echo '# end' >>calc.py",
			harness.Args{"files": []string{"shop"}}).Want(t, tools.OK, "shop/.npmrc\tits name is on the list", "shop/tool.sh\tit is one change with shop/.env")
		apply(t, r, "shop/.npmrc").Want(t, tools.Denied)
		apply(t, r, "shop/Makefile").Want(t, tools.OK, "a move is applied whole")
		apply(t, r).Want(t, tools.OK, "Applied 1 change", "shop/tool.sh\t")
		if got := onHost(t, root+"/shop", "git status --short --ignored; cat .npmrc"); got != " D Makefile\n M calc.py\n!! built\n!! node_modules/\ntoken=secret" {
			t.Errorf("the host has:\n%s", got)
		}
	})

	t.Run("a large file of Git LFS's is clean, and never becomes its pointer", func(t *testing.T) {
		onHost(t, root, script(t, "workspace/lfs.sh"))
		in := harness.Args{"files": []string{"lfs"}}
		if r := bash(t, `cd lfs; echo "status: $(git status --short)."; git checkout -- .; wc -l <big.bin`, in).Want(t, tools.OK, "status: .\n2000\n"); r.Meta.Changes != 0 {
			t.Error(r.Text)
		}
		r := bash(t, "cd lfs; git checkout HEAD~ -- big.bin; head -1 big.bin", in).Want(t, tools.OK, "version https", "lfs/big.bin\tit is a Git LFS pointer")
		apply(t, r).Want(t, tools.Failed, "Nothing was changed")
	})

	t.Run("a session's work outlives it", func(t *testing.T) {
		in := harness.Args{"files": []string{"shop"}, "session": "work"}
		r := bash(t, `cd shop; git config user.name a; git config user.email a@example.com; git switch -qc side; git commit -q --allow-empty -m aside
			git switch -q -; echo stashed >>test_calc.py; git stash -q -- test_calc.py; echo unapplied >notes`, in).Want(t, tools.OK, "1 commit and 1 stashed change", "side, stash@{0}")
		ended := client.Call(t, "run_code", harness.Args{"session": "work", "end_session": true}).Want(t, tools.OK, "added\tshop/notes", r.Meta.CallID, "side, stash@{0}")
		fetch := regexp.MustCompile("git fetch [^`]*").FindString(ended.Text)
		if got := onHost(t, root+"/shop", fetch+" -q; git log -1 --format=%s cofferdam/heads/side; git show cofferdam/stashes/0:test_calc.py | tail -1"); got != "aside\nstashed\n" {
			t.Errorf("the bundle gives %q", got)
		}
		if len(ended.Links) != 1 {
			t.Fatalf("links: %v", ended.Links)
		}
		if bundle, err := client.Read(t.Context(), ended.Links[0].URI); err != nil || !bytes.HasPrefix(bundle.Blob, []byte("# v2 git bundle")) {
			t.Errorf("the link gives %.20q, %v", bundle.Blob, err)
		}
		bash(t, ":", harness.Args{"session": "work", "end_session": true}).Want(t, tools.OK, "left 1 change unapplied", "git bundle")
		apply(t, r).Want(t, tools.OK, "shop/notes")
	})

	t.Run("a heap of results is counted, and the session lives", func(t *testing.T) {
		in := harness.Args{"session": "s"}
		bash(t, "kept=yes; for n in {1..2100}; do echo >out/$n; done", in).Want(t, tools.OK, "Only the first 1000 files in out/ were kept, and not the other 1100")
		bash(t, "echo $kept", in).Want(t, tools.OK, "yes\n")
	})

	t.Run("results reach their subject, exactly", func(t *testing.T) {
		r := bash(t, `printf 'a,\033[2Jb\r\n' >'out/Q3 (final).csv'; printf '\0\1' >'out/[id].bin'`, nil).Want(t, tools.OK)
		if len(r.Links) != 2 || r.Links[0].Name != "Q3 (final).csv" || r.Links[1].Name != "[id].bin" {
			t.Fatalf("links: %+v", r.Links)
		}
		text, err := client.Read(t.Context(), r.Links[0].URI)
		must(t, err)
		exact, err := client.Read(t.Context(), r.Links[0].URI+"?offset=0")
		must(t, err)
		if strings.Contains(text.Text, "\x1b") || !strings.HasPrefix(text.Text, "a,b") || !bytes.Equal(exact.Blob, []byte("a,\x1b[2Jb\r\n")) {
			t.Errorf("as text %q, and as bytes %q", text.Text, exact.Blob)
		}
		other := server.Connect(t, harness.Token(home.Token(t, "--subject", "other")))
		if _, err := other.Read(t.Context(), r.Links[0].URI); err == nil {
			t.Error("another subject read it")
		}
	})

	t.Run("what was written before the time ran out is kept", func(t *testing.T) {
		r := bash(t, "echo so far >out/partial.txt; sleep 60", harness.Args{"timeout_seconds": 3}).Want(t, tools.Limit)
		if !slices.ContainsFunc(r.Links, func(link tools.Link) bool { return link.Name == "partial.txt" && link.Size == 7 }) {
			t.Errorf("links: %+v\n%s", r.Links, r.Text)
		}
	})

	t.Run("depth has a limit", func(t *testing.T) {
		must(t, os.MkdirAll(filepath.Join(root, strings.Repeat("d/", 1500)), 0o700))
		bash(t, "find d | wc -l", harness.Args{"files": []string{"d"}}).Want(t, tools.OK, "more than 256 folders deep", "\n256\n")
	})
}
