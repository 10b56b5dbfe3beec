package roots

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func aFile() State { return State{Type: Regular, Mode: 0o644} }

// put does what package writes does with one path whose folder exists.
func put(w *Writer, path string, after State) error {
	real, err := w.Resolve(path, after.Type != Link)
	if err != nil {
		return err
	}
	before, _, err := w.Inspect(real, 0)
	if err != nil {
		return err
	}
	draft := real[:strings.LastIndexByte(real, '/')+1] + DraftPrefix + "test"
	if err := w.Draft(draft, real, after, []byte("written")); err != nil {
		return err
	}
	return errors.Join(w.Swap(real, draft, before, after), w.Discard(draft))
}

func (tr tree) wantRule(what string, err error, rule string) {
	tr.Helper()
	if e, ok := errors.AsType[*Error](err); !ok || e.Kind != Denied || e.Rule != rule {
		tr.Errorf("%s: %v; want a denial by rule %s", what, err, rule)
	}
}

func TestNamesThatAreNotWritten(t *testing.T) {
	for name, rule := range map[string]string{
		".git/hooks/pre-commit": "self-running", ".GIT/config": "self-running", "sub/.Git": "self-running", ".git./config": "self-running",
		"GIT~1/config": "self-running", "bare.git/hooks/update": "self-running", "docs/HEAD": "self-running",
		".mcp.json": "self-running", ".MCP.Json": "self-running", "a/.vscode/tasks.json": "self-running", ".VSCode/settings.json": "self-running",
		".vſcode/settings.json": "self-running", ".cursor/mcp.json": "self-running", ".claude/settings.json": "self-running",
		".codex/config.toml": "self-running", ".envrc": "self-running", ".BashRC": "self-running", ".config/fish/config.fish": "self-running",
		".github/workflows/ci.yml": "self-running", ".env": "deny-list", ".SSH/authorized_keys": "deny-list", "a/Server.PEM": "deny-list",
		".npmrc": "deny-list", "x.private": "deny-list",
	} {
		tr := newTree(t, "w/"+name)
		path := tr.path("w/" + name)
		// Neither an exception for reading nor a broad one for writing opens it.
		for _, cfg := range []Config{{}, {Allow: []string{"*"}}, {AllowWrite: []string{"w/**", "*"}}} {
			cfg.Deny = []string{"*.private"}
			tr.wantRule(name, put(tr.guarded(cfg, nil, "w").Writer(), path, aFile()), rule)
		}
		tr.wantContent(tr.guarded(Config{Allow: []string{"*"}}, nil, "w"), path, "w/"+name)

		allowed := tr.guarded(Config{Allow: []string{name}, AllowWrite: []string{name}}, nil, "w")
		tr.must(put(allowed.Writer(), path, aFile()))
		tr.wantContent(allowed, path, "written")
	}
}

func TestNamesThatAreWritten(t *testing.T) {
	for _, name := range []string{".gitignore", ".gitattributes", ".github/CODEOWNERS", ".env.example", "src/Head/index.js", "Makefile", "digit", "é 名.txt"} {
		tr := newTree(t, "w/"+name)
		tr.must(put(tr.set("w").Writer(), name, aFile()))
		tr.wantContent(tr.set("w"), name, "written")
	}
}

func TestNoWayOut(t *testing.T) {
	tr := newTree(t, "w/ok", "w/dir/f", "w-private/f", "out/f", "w/state/key", "w/.git/config", "w/real/settings.json",
		"w/to-file -> ../out/f", "w/to-folder -> $TOP/out", "w/to-nothing -> ../out/new", "w/to-git -> .git", "w/to-state -> state",
		"w/.vscode -> real", "w/hard => out/f", "w/inside -> dir/f", "w/setuid",
		"w/.bare/HEAD", "w/.bare/objects/", "w/.bare/refs/", "w/.bare/config")
	tr.write("w/deploy", "-----BEGIN OPENSSH PRIVATE KEY-----\n")
	tr.must(errors.Join(unix.Mkfifo(tr.path("w/fifo"), 0o600), os.Chmod(tr.path("w/setuid"), 0o755|fs.ModeSetuid)))
	set := tr.guarded(Config{}, []string{"w/state", "w/.local/cache"}, "w")
	for path, rule := range map[string]string{
		"../out/f": "outside-writable", "$TOP/w-private/f": "outside-writable", "to-file": "outside-writable", "to-folder/new": "outside-writable",
		"to-nothing": "outside-writable", "$TOP/w": "outside-writable", "to-git/config": "self-running", ".vscode/settings.json": "self-running",
		".g\u200cit/config": "self-running", ".bare/config": "self-running", "state/key": "server-files", "STATE/new": "server-files",
		"to-state/key": "server-files", "hard": "hard-link", "fifo": "special-file", "setuid": "setuid", "deploy": "private-key",
	} {
		tr.wantRule(path, put(set.Writer(), tr.expand(path), aFile()), rule)
	}
	if set.Writer().Judge(tr.path("w/"+DraftPrefix+"x"), State{}) == nil {
		t.Error("a caller may remove a draft")
	}
	tr.wantRule("a setuid file", put(set.Writer(), "new", State{Type: Regular, Mode: 0o755 | fs.ModeSetuid}), "setuid")
	for _, link := range [][2]string{
		{"l", "../out"}, {"l", tr.path("w/ok")}, {"l", "to-folder/f"}, {"l", "dir/../../out"}, {"l", "dir/../ok"}, {"l", ".git/hooks"}, {"l", ".env"},
		{"l", "state"}, {".config", "dir"}, {".github", "dir"}, {".local", "dir"},
	} {
		tr.wantRule(link[0]+" -> "+link[1], put(set.Writer(), link[0], State{Type: Link, Target: link[1]}), "link")
	}
	tr.wantContent(tr.set("out"), "f", "out/f")
	tr.wantListing(tr.set("out"), ".", "f")

	tr.must(put(set.Writer(), "dir/l", State{Type: Link, Target: "../ok"}))
	tr.must(put(set.Writer(), "inside", aFile()))
	tr.wantContent(set, "dir/f", "written")
	tr.must(put(tr.set("w", "out").Writer(), tr.path("w/to-folder/new"), aFile()))
	tr.wantContent(tr.set("out"), "new", "written")
}

func TestFolderSwappedForALinkAfterItWasJudged(t *testing.T) {
	for _, target := range []string{"../out", ".git"} {
		tr := newTree(t, "w/dir/f", "out/f", "w/.git/f")
		w, path, draft := tr.set("w").Writer(), tr.path("w/dir/f"), tr.path("w/"+DraftPrefix+"x")
		tr.must(w.Draft(draft, path, aFile(), []byte("written")))
		tr.must(os.RemoveAll(tr.path("w/dir")))
		tr.make("w/dir -> " + target)
		if err := w.Swap(path, draft, aFile(), aFile()); err == nil {
			t.Errorf("wrote through a link to %s", target)
		}
		tr.wantContent(tr.set("."), "out/f", "out/f")
		tr.wantContent(tr.set("."), "w/.git/f", "w/.git/f")
	}
}

func TestAMoveIsJudgedAtBothEnds(t *testing.T) {
	tr := newTree(t, "w/config/prod.yml", "w/repo/.git/config", "w/ci/workflows/x.yml", "w/deep/er/l -> ../../ok", "w/ok", "w/plain/f", "w/.env")
	w := tr.guarded(Config{Deny: []string{"config/prod.yml"}}, nil, "w").Writer()
	for move, rule := range map[[2]string]string{
		{"config", "readable"}: "deny-list", {".env", "readable"}: "deny-list", {"ok", ".env"}: "deny-list", {"repo", "other"}: "self-running",
		{"ci", ".github"}: "self-running", {"plain", ".vscode"}: "self-running", {"deep/er", "er"}: "link", {"ok", "../ok"}: "outside-writable",
	} {
		tr.wantRule(move[0]+" to "+move[1], w.Move(tr.path("w/"+move[0]), tr.path("w/"+move[1]), State{}), rule)
	}
	from, to := tr.path("w/plain"), tr.path("w/moved")
	state, err := w.Survey(from, to)
	tr.must(err)
	tr.make("w/plain/late")
	if err := w.Move(from, to, state); err == nil {
		t.Error("moved a folder that had changed")
	}
	state, err = w.Survey(from, to)
	tr.must(errors.Join(err, w.Move(from, to, state)))
	tr.wantContent(tr.set("w"), "moved/f", "w/plain/f")
}

func TestRelativePathsAmongFolders(t *testing.T) {
	tr := newTree(t, "a/src/f", "b/docs/f", "a/both", "b/both")
	w := tr.set("a", "b").Writer()
	for path, want := range map[string]string{"src/f": "a/src/f", "docs/new/f": "b/docs/new/f", "both": "", "new": ""} {
		for _, follow := range []bool{true, false} {
			got, err := w.Resolve(path, follow)
			if want == "" && (err == nil || kindOf(err) != Invalid) || want != "" && got != tr.path(want) {
				t.Errorf("%s leads to %q, %v; want %q", path, got, err, want)
			}
		}
	}
}

func TestAReplacedFileKeepsItsAttributes(t *testing.T) {
	tr := newTree(t, "w/f")
	tr.must(unix.Setxattr(tr.path("w/f"), "user.tag", []byte("kept"), 0))
	tr.must(put(tr.set("w").Writer(), "f", aFile()))
	value := make([]byte, 4)
	if _, err := unix.Getxattr(tr.path("w/f"), "user.tag", value); string(value) != "kept" {
		t.Errorf("the attribute is %q, %v", value, err)
	}
}
