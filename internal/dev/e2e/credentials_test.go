package e2e

import (
	"archive/zip"
	"bytes"
	"crypto/rand"
	"os/exec"
	"strings"
	"testing"

	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

func wordFile(t *testing.T, runs ...string) string {
	t.Helper()
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	part, _ := archive.Create("word/document.xml")
	part.Write([]byte(`<w:document xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"><w:body><w:p><w:r><w:t>` +
		strings.Join(runs, "</w:t></w:r><w:r><w:t>") + `</w:t></w:r></w:p></w:body></w:document>`))
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	return file.String()
}

func TestCredentialsStayOnTheHost(t *testing.T) {
	dir, secret := writable(t.TempDir()), (rand.Text() + rand.Text())[:36]
	token := "ghp_" + secret
	settings := "token = '" + token + "'\ndb = 'postgres://app:" + secret[:9] + "@db/app'\nport = 1\n"
	dir.put(t, "app/local.py", settings)
	dir.put(t, "app/.env.production", "KEY="+secret+"\n")
	dir.put(t, "app/main.py", "print(1)\n")
	dir.put(t, "docs/long.log", strings.Repeat("x", 64<<10-10)+" "+token+"\n"+strings.Repeat("line\n", 40_000)+"last "+token+"\n")
	dir.put(t, "docs/notes.docx", wordFile(t, "Use:"+token[:10], token[10:]))
	dir.put(t, "open/notes.docx", wordFile(t, token))
	dir.put(t, "open/local.py", settings)
	git := exec.CommandContext(t.Context(), "sh", "-ec", "git init -q; git add main.py .env.production; git -c user.name=a -c user.email=a@b commit -qm first; git gc -q; "+
		"git remote add origin https://me:"+secret+"@example.com/app")
	git.Dir = string(dir) + "/app"
	if out, err := git.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	s := harness.HTTP(t, harness.Options{Args: []string{"--compat", "filesystem", "--sessions", "1", "--write", string(dir)}, Config: "[files]\nallow = ['open']\n"})
	c := s.Connect(t, harness.Approver(func(string) bool { return true }), harness.Token(s.Home.Token(t, "--scope", "run_code,read_file,write_file")))
	hidden := func(tool string, args harness.Args, outcome tools.Outcome, texts ...string) harness.Result {
		t.Helper()
		r := c.Call(t, tool, args).Want(t, outcome, texts...)
		if shown := r.Text + strings.Join(c.Questions(), ""); strings.Contains(shown, secret[:6]) || strings.Contains(shown, secret[30:]) {
			t.Errorf("%s %v shows the credential: %s", tool, args, shown)
		}
		return r
	}

	shown := hidden("read_file", harness.Args{"path": "app/local.py"}, tools.OK, "MASKED_", "github-pat, url-password", "`allow`").Content()
	hidden("read_file", harness.Args{"path": "docs/long.log", "start_index": 64<<10 - 5, "limit": 1}, tools.OK, "xxx")
	hidden("read_file", harness.Args{"path": "docs/long.log", "tail": 1}, tools.OK, "last MASKED_")
	hidden("read_multiple_files", harness.Args{"paths": []string{"app/.git/config", "docs/notes.docx"}}, tools.OK, "me:MASKED_", "Use:MASKED", "notes.docx")
	hidden("read_file", harness.Args{"path": "docs", "find": secret[10:14]}, tools.OK, "No line matched")
	c.Call(t, "read_file", harness.Args{"path": "open", "find": secret[10:14]}).Want(t, tools.OK, "2 lines matched", secret)

	edit := func(old, replacement string) harness.Args {
		return harness.Args{"path": "app/local.py", "edits": []any{harness.Args{"oldText": old, "newText": replacement}}}
	}
	hidden("edit_file", edit("port = 1", "port = 2"), tools.OK, " token = 'MASKED_", "real credentials were written")
	dir.want(t, "app/local.py", strings.Replace(settings, "port = 1", "port = 2", 1))
	hidden("edit_file", edit("postgres://", ""), tools.Failed, "same user and host")
	hidden("move_file", harness.Args{"source": "app/local.py", "destination": "app/local.csv"}, tools.Denied, "masked less")
	hidden("write_file", harness.Args{"path": "app/copy.py", "content": shown}, tools.Failed, "does not hold")
	hidden("write_file", harness.Args{"path": "app/local.py", "content": strings.TrimSpace(shown) + "\n"}, tools.OK)
	dir.want(t, "app/local.py", settings)

	bash := func(code string) harness.Args {
		return harness.Args{"language": "bash", "session": "s", "files": []string{"app"}, "code": "cd /work/app; " + code}
	}
	ran := hidden("run_code", bash("git remote -v; git log -p; git show HEAD:.env.production; cat local.py; echo 'x = 1' >> local.py; mv local.py moved.py"),
		tools.OK, "+print(1)", "stays on the host", "Withheld from the history", "app/.git/config")
	hidden("apply_changes", harness.Args{"call_id": ran.Meta.CallID}, tools.OK)
	dir.want(t, "app/moved.py", settings+"x = 1\n")
	dir.want(t, "app/local.py", "")
}
