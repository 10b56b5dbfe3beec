package e2e

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"cofferdam/internal/dev/harness"
	"cofferdam/tools"
)

// A writable is a folder that a server may change.
type writable string

func (w writable) put(t *testing.T, name, content string) {
	t.Helper()
	path := filepath.Join(string(w), name)
	os.MkdirAll(filepath.Dir(path), 0o755)
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

// want takes "" for a file that is not there.
func (w writable) want(t *testing.T, name, content string) {
	t.Helper()
	if got, err := os.ReadFile(filepath.Join(string(w), name)); string(got) != content || content == "" && err == nil {
		t.Fatalf("%s holds %q, %v; want %q", name, got, err, content)
	}
}

func TestWrites(t *testing.T) {
	dir, readOnly := writable(t.TempDir()), writable(t.TempDir())
	s := harness.HTTP(t, harness.Options{
		Args:   []string{"--compat", "filesystem", "--sessions", "1", "--write", string(dir), string(readOnly)},
		Config: fmt.Sprintf("[profiles.reader]\nsubjects = ['reader']\nroots = [%q]\n[profiles.bot]\nsubjects = ['bot']\nwrite = [%[1]q]\nwrites = 'allow'\n", dir),
	})
	as := func(t *testing.T, subject string, options ...harness.ClientOption) *harness.Client {
		return s.Connect(t, append(options, harness.Token(s.Home.Token(t, "--subject", subject, "--scope", "run_code,read_file,write_file")))...)
	}
	yes := harness.Approver(func(string) bool { return true })
	bash := func(t *testing.T, c *harness.Client, files, code string) harness.Result {
		t.Helper()
		return c.Call(t, "run_code", harness.Args{"language": "bash", "code": code, "files": []string{files}}).Want(t, tools.OK)
	}
	write := func(path, content string) harness.Args {
		return harness.Args{"path": string(dir) + "/" + path, "content": content}
	}

	t.Run("it takes a folder, a scope and a yes", func(t *testing.T) {
		for _, c := range []*harness.Client{s.Connect(t), as(t, "reader")} {
			if _, listed := c.Tools(t)["apply_changes"]; listed {
				t.Error("apply_changes is listed for a caller who may not write")
			}
		}
		as(t, "reader", yes).Call(t, "write_file", write("a", "x")).Want(t, tools.Denied, "profiles.reader.write")
		as(t, "ada").Call(t, "write_file", write("a", "x")).Want(t, tools.Denied, "cannot ask", "--writes allow")
		as(t, "ada", yes).Call(t, "write_file", harness.Args{"path": string(readOnly) + "/a", "content": "x"}).Want(t, tools.Denied, "--write DIR")
		as(t, "ada", yes, harness.Roots("file://"+string(readOnly))).Call(t, "write_file", write("a", "x")).Want(t, tools.Denied, "the client")
		for _, no := range []mcp.ElicitationResponse{
			{Action: mcp.ElicitationResponseActionDecline}, {Action: mcp.ElicitationResponseActionAccept},
			{Action: mcp.ElicitationResponseActionAccept, Content: harness.Args{"allow": false}},
		} {
			as(t, "ada", harness.Answering(no)).Call(t, "write_file", write("a", "x")).Want(t, tools.Denied)
		}
		dir.want(t, "a", "")
		as(t, "bot").Call(t, "write_file", write("a", "x")).Want(t, tools.OK)
		dir.want(t, "a", "x")

		blind := s.Connect(t, yes, harness.Token(s.Home.Token(t, "--scope", "write_file")))
		blind.Call(t, "edit_file", harness.Args{"path": "a", "edits": []any{}, "dryRun": true}).Want(t, tools.Denied, "read_file")
	})

	t.Run("a yes is for the bytes that were shown", func(t *testing.T) {
		for _, revision := range []string{harness.Legacy, harness.Modern} {
			dir.put(t, "raced", "first\n")
			var asked int
			c := as(t, "ada", harness.Revision(revision), harness.Approver(func(string) bool {
				if asked++; asked == 1 {
					dir.put(t, "raced", "typed meanwhile\n")
				}
				return asked == 1
			}))
			c.Call(t, "write_file", write("raced", "agent\n")).Want(t, tools.Denied)
			if forms := c.Questions(); len(forms) != 2 || !strings.Contains(forms[1], "-typed meanwhile\n") {
				t.Errorf("the forms were %q", forms)
			}
			dir.want(t, "raced", "typed meanwhile\n")
		}
	})

	t.Run("the record, and undo", func(t *testing.T) {
		dir.put(t, "windows.txt", "\ufeffone\r\ntwo\r\n")
		edit := harness.Args{"path": "windows.txt", "edits": []harness.Args{{"oldText": "one\ntwo", "newText": "1\n2\n3"}}}
		id := as(t, "ada", yes).Call(t, "edit_file", edit).Want(t, tools.OK, "+3\n", "cofferdam undo").Meta.CallID
		dir.want(t, "windows.txt", "\ufeff1\r\n2\r\n3\r\n")
		record, sum := s.Home.Record(t, id), func(text string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))) }
		if c := record.Changes; len(c) != 1 || c[0].Before != sum("\ufeffone\r\ntwo\r\n") || c[0].After != sum("\ufeff1\r\n2\r\n3\r\n") ||
			len(record.Approvals) != 1 || !record.Approvals[0].Approved || record.Approvals[0].Digest == "" {
			t.Errorf("the record has %+v and %+v", record.Changes, record.Approvals)
		}

		dir.put(t, "windows.txt", "theirs")
		if out := s.Home.Run(t, "undo", id); out.Code != 1 || !strings.Contains(out.Stderr, "changed again") {
			t.Errorf("undo of a changed file: %+v", out)
		}
		dir.put(t, "windows.txt", "\ufeff1\r\n2\r\n3\r\n")
		words := strings.Fields(s.Home.Run(t, "undo", id[:8]).Stdout)
		dir.want(t, "windows.txt", "\ufeffone\r\ntwo\r\n")
		if undo := s.Home.Record(t, words[len(words)-1]); undo.Tool != "undo" || undo.Changes[0].After != record.Changes[0].Before {
			t.Errorf("the undo's record is %+v", undo)
		}
		if out := s.Home.Run(t, "audit", "verify"); out.Code != 0 {
			t.Error(out.Stdout)
		}
	})

	t.Run("from code", func(t *testing.T) {
		for _, name := range []string{"edit", "gone", "raced"} {
			dir.put(t, "code/"+name, "old\n")
		}
		c := as(t, "ada", yes)
		ran := bash(t, c, "code", "cd code; echo new >edit; echo new >raced; rm gone; mkdir -p sub .vscode; echo new >sub/run; chmod +x sub/run; ln -s edit link; echo {} >.vscode/tasks.json")
		apply := func(paths ...string) harness.Args {
			if paths == nil {
				return harness.Args{"call_id": ran.Meta.CallID}
			}
			return harness.Args{"call_id": ran.Meta.CallID, "paths": paths}
		}
		as(t, "eve", yes).Call(t, "apply_changes", apply()).Want(t, tools.Failed, "No changes are kept")
		c.Call(t, "apply_changes", apply()).Want(t, tools.Denied, "self-running", "paths")
		c.Call(t, "apply_changes", apply("code/typo")).Want(t, tools.Invalid)
		dir.put(t, "code/raced", "theirs\n")
		c.Call(t, "apply_changes", apply("code/edit", "code/raced")).Want(t, tools.Failed, "changed on the host")
		dir.want(t, "code/edit", "old\n")
		if forms := c.Questions(); len(forms) > 0 {
			t.Errorf("a person was asked about what could not be done: %q", forms)
		}

		rest := apply("code/edit", "code/gone", "./code/sub/", string(dir)+"/code/link")
		c.Call(t, "apply_changes", rest).Want(t, tools.OK, "Not applied, since paths leaves them out: 2 changes", "executable")
		for name, content := range map[string]string{"edit": "new\n", "link": "new\n", "sub/run": "new\n", "gone": "", "raced": "theirs\n", ".vscode/tasks.json": ""} {
			dir.want(t, "code/"+name, content)
		}
		c.Call(t, "apply_changes", rest).Want(t, tools.OK, "Nothing to do")
		bash(t, s.Connect(t), "code", "echo again >code/edit").Want(t, tools.OK, "scope write_file")
	})

	t.Run("a person writes to two files during an apply", func(t *testing.T) {
		for i := 100; i < 400; i++ {
			dir.put(t, fmt.Sprint("many/", i), "old\n")
		}
		c := as(t, "bot")
		ran := bash(t, c, "many", "for f in many/*; do echo new >$f; done")
		first, last := string(dir)+"/many/100", string(dir)+"/many/399"
		applying, answered := context.WithCancel(t.Context())
		until := func(due func() bool) bool {
			for !due() && applying.Err() == nil {
				time.Sleep(time.Millisecond)
			}
			return applying.Err() == nil
		}
		var person sync.WaitGroup
		person.Go(func() {
			// The last file is held open from the first draft on, so the apply waits at it.
			until(func() bool { all, _ := os.ReadDir(string(dir) + "/many"); return len(all) > 300 })
			held, _ := os.OpenFile(last, os.O_WRONLY|os.O_APPEND, 0)
			defer held.Close()
			if until(func() bool { text, _ := os.ReadFile(first); return string(text) == "new\n" }) {
				file, _ := os.OpenFile(first, os.O_WRONLY|os.O_APPEND, 0)
				defer file.Close()
				file.WriteString("theirs\n")
				held.WriteString("theirs\n")
			}
		})
		result := c.Call(t, "apply_changes", harness.Args{"call_id": ran.Meta.CallID})
		answered()
		person.Wait()
		if text, _ := os.ReadFile(first); string(text) != "new\ntheirs\n" || result.Meta.Outcome == tools.OK {
			t.Logf("the person came too late to meet the apply: %s", result.Text)
			return
		}
		result.Want(t, tools.Failed, "failed part of the way", "Not put back: `"+first, "cofferdam undo "+result.Meta.CallID)
		changes := s.Home.Record(t, result.Meta.CallID).Changes
		if len(changes) != 2 || changes[0].Path != first || !strings.Contains(result.Text, changes[1].Path) || strings.Contains(result.Text, "Nothing was changed") {
			t.Fatalf("the record has %+v, and the result says %s", changes, result.Text)
		}
		dir.want(t, "many/"+filepath.Base(changes[1].Path), "old\n")
		dir.want(t, "many/200", "old\n")
		dir.want(t, "many/399", "old\ntheirs\n")
		if out := s.Home.Run(t, "undo", result.Meta.CallID); out.Code != 0 || !strings.Contains(out.Stdout, ".undone.kept") {
			t.Errorf("undo: %+v", out)
		}
		dir.want(t, "many/100", "old\n")
	})

	t.Run("from a session, twice", func(t *testing.T) {
		dir.put(t, "lasting/f", "0\n")
		c, args := as(t, "ada", yes), harness.Args{"language": "bash", "session": "work", "code": "echo more >>lasting/f", "files": []string{"lasting"}}
		for _, want := range []string{"0\nmore\n", "0\nmore\nmore\n"} {
			id := c.Call(t, "run_code", args).Want(t, tools.OK).Meta.CallID
			c.Call(t, "apply_changes", harness.Args{"call_id": id}).Want(t, tools.OK, "Applied 1 change")
			dir.want(t, "lasting/f", want)
			delete(args, "files")
		}
	})
}
