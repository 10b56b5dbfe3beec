package e2e

import (
	"strings"
	"testing"

	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

func TestCommitsComeHome(t *testing.T) {
	root := folderWith(t, map[string]string{
		"main/a.txt": "one\n", "main/.env": "TOKEN=hidden\n",
		"gitconfig": "[user]\nname = Ann\nemail = ann@example.com\n[core]\nautocrlf = true\n[alias]\nprivate = status\n",
	})
	onHost(t, root, "cd main; git init -q; git add .; git commit -qm first; git -c core.autocrlf=true worktree add -q ../ticket")
	home := harness.NewHome(t)
	// A branch takes a person's yes even so.
	flags := harness.Heavy("--sessions", "1", "--write", root, "--writes", "allow")
	server := harness.HTTP(t, harness.Options{Home: home, Args: flags, Env: []string{"GIT_CONFIG_GLOBAL=" + root + "/gitconfig"}})
	client := server.Connect(t, harness.Token(home.Token(t, "--scope", "run_code,read_file,write_file")))
	bash := func(code string) harness.Result {
		return client.Call(t, "run_code", harness.Args{"language": "bash", "code": code, "files": []string{"ticket"}, "session": "s", "timeout_seconds": 240})
	}

	ran := bash(`cd /work/ticket; touch a.txt; echo "[$(git status -s)$(git config alias.private)]"; printf 'two\r\n' >>a.txt; git commit -qam second`)
	ran.Want(t, tools.OK, "[]", "1 commit", "a name as branch")
	args := harness.Args{"call_id": ran.Meta.CallID, "branch": "ticket"}
	client.Call(t, "apply_changes", args).Want(t, tools.Denied, "checked out")
	args["branch"] = "fix"
	asked := client.Call(t, "apply_changes", args).Want(t, tools.Denied, "is waiting")
	if got := onHost(t, root+"/main", "git branch --list fix; ls .git/objects/pack"); got != "" {
		t.Fatalf("before the yes: %s", got)
	}
	command := func(args ...string) string {
		t.Helper()
		out, err := home.Command(t, args...).CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v\n%s", args, err, out)
		}
		return string(out)
	}
	command("approve", asked.Meta.Question, "--yes")
	applied := client.Call(t, "apply_changes", args).Want(t, tools.OK, "Made the branch `fix`", "second")
	if got := onHost(t, root+"/ticket", "git log -1 --format='%an %ae' fix; git show fix:a.txt fix:.env; cat a.txt"); got != "Ann ann@example.com\none\ntwo\nTOKEN=hidden\none\r\n" {
		t.Errorf("the host has %q", got)
	}
	if r := bash(":").Want(t, tools.OK); r.Meta.Commits != 0 {
		t.Errorf("the host has them, and yet: %s", r.Text)
	}

	if record := command("audit", "show", applied.Meta.CallID); !strings.Contains(record, "refs/heads/fix") {
		t.Error(record)
	}
	command("undo", applied.Meta.CallID)
	if got := onHost(t, root+"/main", "git branch --list fix"); got != "" {
		t.Errorf("after undo: %s", got)
	}

	client.Call(t, "run_code", harness.Args{"session": "s", "end_session": true}).Want(t, tools.OK)
	ran = bash("cd /work/ticket; git commit -q --allow-empty -m last")
	client.Call(t, "run_code", harness.Args{"session": "s", "end_session": true}).Want(t, tools.OK, ran.Meta.CallID, "a name as branch")
}
